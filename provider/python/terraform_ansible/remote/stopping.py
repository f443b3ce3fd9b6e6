"""Lets one job stop another.

The end of a worker's command does not always reach the job: `docker exec` and `kubectl exec` leave
their process running. So the provider sends a second job, which leaves a request in a file.
"""

from __future__ import annotations

import contextlib
import glob
import os
import time
from pathlib import Path

from terraform_ansible.remote import slot
from terraform_ansible.remote.job import Heading, Stop

_REQUEST_PREFIX = ".terraform-ansible-stop-"

# A job gets this long to end Ansible and to release the locks.
_STOP_SECONDS = 15

# A job that has not started after this long never will.
_OLDEST_REQUEST_SECONDS = 3600


def machine_id() -> str:
    """Returns an id that is the same for two jobs that see the same files and processes."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return " ".join([boot, *(os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "pid"))])
    except OSError:
        return ""


def is_requested(heading: Heading) -> bool:
    return any(map(os.path.exists, _requests(heading["parents"], heading["id"])))


def remove_request(parents: list[str], job: str) -> None:
    for request in _requests(parents, job):
        with contextlib.suppress(OSError):
            os.unlink(request)


def stop(target: Stop, parents: list[str], own_slot: str) -> bool:
    """Asks the job to stop, and returns whether it is known to be over."""
    _remove_old_requests(os.path.dirname(own_slot))
    # The request stays if the job is not found, since it may still be on its way here.
    Path(_requests([os.path.dirname(own_slot)], target["id"])[0]).touch()
    was_here = bool(target["machine"]) and target["machine"] == machine_id()
    deadline = time.monotonic() + _STOP_SECONDS
    while any(glob.glob(f"{parent}/*/{target['id']}") for parent in parents):
        was_here = True
        if time.monotonic() > deadline:
            return False
        # A launcher that was killed cannot end its Ansible.
        slot.sweep(parents)
        time.sleep(0.05)
    if was_here:
        remove_request(parents, target["id"])
    return was_here


def _requests(parents: list[str], job: str) -> list[str]:
    return [f"{parent}/{_REQUEST_PREFIX}{job}" for parent in parents]


def _remove_old_requests(parent: str) -> None:
    for request in glob.glob(f"{parent}/{_REQUEST_PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - os.lstat(request).st_mtime > _OLDEST_REQUEST_SECONDS:
                os.unlink(request)
