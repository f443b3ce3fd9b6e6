"""Digests everything that decides the `apt` module's result, so that a replay can skip the module.

The module takes longer than all the others of a typical check together. A recording sends this file
to the host by itself, so it imports only the standard library.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from typing import Any

_FILES = (
    "/var/lib/dpkg/status",
    "/var/lib/dpkg/arch",
    "/usr/bin/apt-get",
    "/usr/bin/dpkg",
    # The machine's id decides whether a phased update is offered.
    "/etc/machine-id",
)

_FOLDERS = ("/etc/apt", "/var/lib/apt", "/var/lib/dpkg/updates")

# The module takes the age of the package lists from the first of these that exists.
_UPDATE_STAMPS = ("/var/lib/apt/periodic/update-success-stamp", "/var/lib/apt/lists")

# With these in its configuration, apt may keep its state in other places than those above.
_RELOCATING_WORDS = (b"dir::state", b"dir::etc", b"dir {", b'dir "', b"#include")

# The module reads the clock after `digest` does, by at most this many seconds.
_CLOCK_MARGIN_SECONDS = 300


def digest(arguments: dict[str, Any]) -> str | None:
    """Returns the digest for a call with `arguments`, or None if other things could affect it."""
    if arguments.get("deb") or arguments.get("autoclean") or "APT_CONFIG" in os.environ:
        return None
    stamps = [path for path in _UPDATE_STAMPS if os.path.exists(path)]
    if not stamps:
        return None
    files = []
    try:
        for path in _existing_paths():
            status = os.stat(path)
            files.append([path, status.st_ino, status.st_size, status.st_ctime_ns])
            if _relocates_state(path):
                return None
        age = time.time() - os.stat(stamps[0]).st_mtime
        valid_seconds = int(arguments.get("cache_valid_time") or 0)
    except (OSError, ValueError):
        return None
    if valid_seconds and -_CLOCK_MARGIN_SECONDS < age - valid_seconds < 1:
        return None
    lists_are_stale = age > valid_seconds
    # `autoremove` spares the packages of the kernel that is running.
    kernel = os.uname().release
    return hashlib.sha256(json.dumps([files, lists_are_stale, kernel]).encode()).hexdigest()[:24]


def _existing_paths() -> list[str]:
    paths = list(_FILES)
    visited = set()
    for root in _FOLDERS:
        for folder, subfolders, names in os.walk(root, followlinks=True):
            paths.append(folder)
            subfolders.sort()
            # Links can form a circle, so only the first way into a folder leads further down.
            target = os.path.realpath(folder)
            if target in visited:
                subfolders.clear()
            visited.add(target)
            paths.extend(os.path.join(folder, name) for name in names)
    return sorted(path for path in paths if os.path.exists(path))


def _relocates_state(path: str) -> bool:
    if not path.startswith("/etc/apt/apt.conf") or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        configuration = file.read().lower()
    return any(word in configuration for word in _RELOCATING_WORDS)
