"""The two ways in which the provider starts Python in an execution environment."""

from __future__ import annotations

import contextlib
import glob
import os
import pwd
import select
import signal
import sys
import time
from pathlib import Path

from terraform_ansible.remote import launcher

# The provider writes to the container's input much more often than this.
_LONGEST_SILENCE_SECONDS = 60

# How long the jobs get to release their locks once the provider is gone.
_GRACE_SECONDS = 8


def run_job() -> None:
    """The provider closes the input to cancel the job, and so does its death."""

    def is_wanted() -> bool:
        return not select.select([sys.stdin], [], [], 0)[0]

    os.environ["HOME"] = pwd.getpwuid(os.getuid()).pw_dir
    launcher.serve(sys.stdin.buffer, dict(os.environ), is_wanted)


def keep_container(user: int, group: int, scratch: str, ssh_folder: str | None) -> None:
    """The first process. It runs as root, and the container goes when it ends."""
    # Orphans come to this process.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    home = _home_of(user, group, scratch)
    if ssh_folder:
        with contextlib.suppress(FileExistsError):
            os.symlink(ssh_folder, f"{home}/.ssh")
    print("ready", flush=True)

    while select.select([0], [], [], _LONGEST_SILENCE_SECONDS)[0] and os.read(0, 1024):
        pass
    deadline = time.monotonic() + _GRACE_SECONDS
    while glob.glob(f"{scratch}/tf-ansible-*") and time.monotonic() < deadline:
        time.sleep(0.05)


def _home_of(user: int, group: int, scratch: str) -> str:
    """`ssh` refuses a user who is not in `/etc/passwd`, and Ansible needs a home to write to."""
    with contextlib.suppress(KeyError, OSError):
        home = pwd.getpwuid(user).pw_dir
        if os.stat(home).st_uid == user:
            return home
    home = f"{scratch}/home"
    os.mkdir(home, 0o700)
    os.chown(home, user, group)
    accounts = Path("/etc/passwd")
    # The first entry for an id counts.
    accounts.write_text(f"terraform:x:{user}:{group}::{home}:/bin/sh\n{accounts.read_text()}")
    return home
