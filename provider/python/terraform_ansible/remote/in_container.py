"""The two ways in which the provider starts Python in an execution environment."""

from __future__ import annotations

import glob
import json
import os
import pwd
import select
import signal
import sys
import time
from pathlib import Path
from typing import TypedDict

from terraform_ansible.remote import launcher, login

# The provider writes to the container's input much more often, so this silence means it is gone.
_LONGEST_SILENCE_SECONDS = 60

# The jobs get this long to release their locks once the provider is gone.
_GRACE_SECONDS = 8


class Setup(TypedDict):
    user: int
    group: int
    scratch: str
    # The parts of the user's home folder that are mounted.
    from_home: list[str]
    # The socket of the user's agent, and the place to offer it at.
    agent: list[str] | None


def run_job() -> None:
    """Runs one job. The input closes when the provider cancels the job, or dies."""

    def is_wanted() -> bool:
        return not select.select([sys.stdin], [], [], 0)[0]

    os.environ["HOME"] = pwd.getpwuid(os.getuid()).pw_dir
    launcher.serve(sys.stdin.buffer, dict(os.environ), is_wanted)


def keep_container(setup_as_json: str) -> None:
    """Runs as the container's first process, as root. The container is removed when it returns."""
    setup: Setup = json.loads(setup_as_json)
    user, scratch = setup["user"], setup["scratch"]
    # The first process inherits all orphans, which would otherwise stay as zombies.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    login.make_home(user, setup["group"], Path(scratch, "home"), setup["from_home"])
    if sockets := setup["agent"]:
        login.relay_agent(sockets[0], sockets[1], user)
    print("ready", flush=True)

    while select.select([0], [], [], _LONGEST_SILENCE_SECONDS)[0] and os.read(0, 1024):
        pass
    deadline = time.monotonic() + _GRACE_SECONDS
    while glob.glob(f"{scratch}/tf-ansible-*") and time.monotonic() < deadline:
        time.sleep(0.05)
