"""Manages a job's *slot*: its private folder, whose path is stable since templates can show it."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import hashlib
import os
import shutil
import stat
import tempfile
import time

from terraform_ansible.remote import processes
from terraform_ansible.remote.job import Heading

# A provider on this machine names and locks its folders in the same way.
_PREFIX = "tf-ansible-"

# `ansible-runner` unpacks a job into such a folder, which the launcher empties as it starts.
_DELIVERY_PREFIX = "terraform-ansible-job-"
_LONGEST_DELIVERY_SECONDS = 600


def claim(heading: Heading) -> str:
    """Makes a slot that stays locked until this process has ended."""
    # Ansible resolves the links in its plugins' paths, and these must still be recognised as ours.
    parents = [os.path.realpath(parent) for parent in heading["parents"]]
    parent = next((each for each in parents if os.access(each, os.W_OK)), parents[0])
    # The folder gets its name only once it is locked, or a sweep could take it in between.
    unnamed = tempfile.mkdtemp(prefix=f".{_PREFIX}", dir=parent)
    fcntl.flock(os.open(unnamed, os.O_RDONLY), fcntl.LOCK_EX)
    # A rename replaces an empty folder, so a slot must never be empty.
    os.mkdir(f"{unnamed}/p")
    sweep(parents)
    seed = f"{os.getuid()} {heading['seed']}".encode()
    slot = f"{parent}/{_PREFIX}{hashlib.sha256(seed).hexdigest()[:8]}"
    try:
        os.rename(unnamed, slot)
    except OSError:
        slot = f"{parent}/{os.path.basename(unnamed).lstrip('.')}"
        os.rename(unnamed, slot)
    return slot


def clear(slot: str) -> None:
    processes.end_users_of(slot)
    shutil.rmtree(slot, ignore_errors=True)


def sweep(parents: list[str]) -> None:
    """Clears the slots that killed jobs of this user have left."""
    for parent in parents:
        for slot in filter(_is_own_folder, glob.glob(f"{parent}/{_PREFIX}*")):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                lock = os.open(slot, os.O_RDONLY)
                stack.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Another job may have cleared this slot and taken its name meanwhile.
                if os.path.samestat(os.fstat(lock), os.stat(slot)):
                    clear(slot)


def sweep_deliveries(workers_folder: str) -> None:
    """Removes the jobs that a killed `ansible-runner` unpacked and never started."""
    for folder in (glob.escape(workers_folder), f"{glob.escape(tempfile.gettempdir())}/*"):
        for delivery in filter(_is_own_folder, glob.glob(f"{folder}/{_DELIVERY_PREFIX}*")):
            with contextlib.suppress(OSError):
                if time.time() - os.stat(delivery).st_ctime > _LONGEST_DELIVERY_SECONDS:
                    shutil.rmtree(delivery)


def _is_own_folder(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
