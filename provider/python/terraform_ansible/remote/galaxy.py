"""Installs a `requirements_file` into this machine's cache, once for each content."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import time

from terraform_ansible.remote.job import Requirements
from terraform_ansible.remote.link import STDOUT, Link
from terraform_ansible.remote.processes import Command, run_to_end

_ATTEMPTS = 3
_TIME_LIMIT_SECONDS = 600


class InstallError(Exception):
    pass


def install(requirements: Requirements, ansible: Command, link: Link) -> None:
    """Installs with the layout and the lock of a local provider, so that the two share a cache."""
    folder = os.path.expanduser(requirements["folder"])
    parent = os.path.dirname(folder)
    os.makedirs(parent, mode=0o700, exist_ok=True)
    status = os.stat(parent)
    if status.st_uid not in (0, os.getuid()) or _is_open(status, os.stat(os.path.dirname(parent))):
        raise InstallError(f"Other users can write to `{parent}`, so its code cannot be trusted.")

    with open(f"{folder}.lock", "w") as lock:
        # Some file systems have no locks. The lock only saves work.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        attempt = 1
        while not os.path.isdir(folder):
            link.send(STDOUT, f"installing the requirements, attempt {attempt}".encode())
            try:
                _download(requirements["file"], folder, ansible, link)
            except (InstallError, OSError):
                if attempt == _ATTEMPTS or link.is_given_up():
                    raise
                time.sleep(attempt)
                attempt += 1
    os.symlink(folder, requirements["link"])


def _is_open(folder: os.stat_result, cache: os.stat_result) -> bool:
    """Returns whether other users can write to `folder`.

    Under `fsGroup`, Kubernetes hands every folder of a volume to the pod's own group. Such a group
    does not count as other users.
    """
    shared = stat.S_ISGID | stat.S_IWGRP
    if folder.st_mode & cache.st_mode & shared == shared and folder.st_gid == cache.st_gid:
        return bool(folder.st_mode & stat.S_IWOTH)
    return bool(folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _download(file: str, folder: str, ansible: Command, link: Link) -> None:
    # The folder appears whole or not at all.
    parent, name = os.path.split(folder)
    partial = tempfile.mkdtemp(prefix=f"{name}-attempt-", dir=parent)
    environment = {
        **ansible.environment,
        "ANSIBLE_ROLES_PATH": f"{partial}/roles",
        "ANSIBLE_COLLECTIONS_PATH": f"{partial}/collections",
        "GIT_TERMINAL_PROMPT": "0",
    }
    # Without `--force`, what is installed elsewhere on this machine would be left out.
    line = ["ansible-galaxy", "install", "--force", "-r", file]
    deadline = time.monotonic() + _TIME_LIMIT_SECONDS
    try:
        galaxy = run_to_end(Command(line, ansible.folder, environment), deadline, link)
        if galaxy.status() != 0:
            raise InstallError(galaxy.stderr.decode(errors="replace"))
        try:
            os.rename(partial, folder)
        except OSError:
            # With no lock, another process can be first.
            if not os.path.isdir(folder):
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
