"""Starts the launcher as the child of an `ansible-runner worker`."""

from __future__ import annotations

import json
import os
import select
import shutil
import stat
import sys
from pathlib import Path

from terraform_ansible.remote import launcher, processes, slot


def main() -> None:
    delivery = os.path.dirname(os.path.abspath(sys.argv[0]))
    worker = os.getppid()
    workers_parent = processes.parent_of(worker)
    # `ansible-runner` has added variables that would put its own callback in place of the user's,
    # so the job gets the environment that `ansible-runner` itself started with.
    entries = os.fsdecode(Path(f"/proc/{worker}/environ").read_bytes()).split("\0")
    inherited = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    first_process = os.getpid()

    def is_wanted() -> bool:
        try:
            is_in_place = processes.parent_of(worker) == workers_parent
        except OSError:
            return False
        return is_in_place and os.getppid() == first_process and _has_reader(worker)

    with open(f"{delivery}/job", "rb") as source:
        parents = json.loads(source.readline())["parents"]
        source.seek(0)
        # When cancelled, `ansible-runner` kills its child's group. The launcher leaves that group,
        # so that it can still release the locks and remove the secrets.
        if os.fork() == 0:
            os.setsid()
            launcher.serve(source, inherited, is_wanted, delivery)
            return
    os.wait()
    shutil.rmtree(delivery, ignore_errors=True)
    slot.sweep(parents)
    slot.sweep_deliveries(os.path.dirname(delivery))


def _has_reader(worker: int) -> bool:
    """Returns whether the output of `ansible-runner` is still read. It ignores a failed write."""
    output = f"/proc/{worker}/fd/1"
    try:
        if not stat.S_ISFIFO(os.stat(output).st_mode):
            return True
        pipe = os.open(output, os.O_WRONLY | os.O_NONBLOCK)
    except PermissionError:
        # The pipe is another user's, as after `sudo`.
        return True
    except OSError:
        return False
    try:
        errors = select.poll()
        errors.register(pipe, select.POLLERR)
        return not errors.poll(0)
    finally:
        os.close(pipe)
