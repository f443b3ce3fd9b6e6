"""Installs a `requirements_file` into this machine's cache, once for each content."""

from __future__ import annotations

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable

from terraform_ansible.remote.job import Requirements
from terraform_ansible.remote.link import STDOUT, Link
from terraform_ansible.remote.processes import Command, run_to_end

_ATTEMPTS = 3
_TIME_LIMIT_SECONDS = 600


class InstallError(Exception):
    pass


def install(requirements: Requirements, ansible: Command, link: Link) -> None:
    """The layout and the lock are those of a provider on this machine."""
    folder = os.path.expanduser(requirements["folder"])
    parent = os.path.dirname(folder)
    os.makedirs(parent, mode=0o700, exist_ok=True)
    status = os.stat(parent)
    if status.st_uid not in (0, os.getuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise InstallError(f"Other users can write to `{parent}`, so its code cannot be trusted.")

    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        attempt = 1
        while not os.path.isdir(folder):
            link.send(STDOUT, f"installing the requirements, attempt {attempt}".encode())
            try:
                _download(requirements["file"], folder, ansible, link.is_given_up)
            except (InstallError, OSError):
                if attempt == _ATTEMPTS or link.is_given_up():
                    raise
                time.sleep(attempt)
                attempt += 1
    os.symlink(folder, requirements["link"])


def _download(file: str, folder: str, ansible: Command, is_given_up: Callable[[], bool]) -> None:
    # The folder appears whole or not at all.
    partial = f"{folder}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    os.mkdir(partial, mode=0o700)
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
        galaxy = run_to_end(
            Command(line, ansible.folder, environment),
            lambda: is_given_up() or time.monotonic() > deadline,
        )
        if galaxy.status() != 0:
            raise InstallError(galaxy.stderr.decode(errors="replace"))
        os.rename(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
