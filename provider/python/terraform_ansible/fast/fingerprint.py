"""Digests of a module's result. This also runs on the hosts, so it must suit Python 3.7."""

from __future__ import annotations

import hashlib
import json
import os
import time
from typing import Any

_FILE = ["atime", "mtime", "ctime", "size", "blocks", "nlink", "inode", "dev"]

_UNIT = [
    "CPUUsageNSec", "MemoryCurrent", "MemoryPeak", "MemoryAvailable", "MemorySwapCurrent",
    "MemorySwapPeak", "MemoryZSwapCurrent", "TasksCurrent", "IOReadBytes", "IOReadOperations",
    "IOWriteBytes", "IOWriteOperations", "IPIngressBytes", "IPIngressPackets", "IPEgressBytes",
    "IPEgressPackets", "WatchdogTimestamp", "WatchdogTimestampMonotonic",
]  # fmt: skip

# By module: the keys, at any depth, whose values change on a host that has not drifted, or are
# slow to get. They are compared only if the playbook names them.
VOLATILE = {
    "setup": [
        "date_time", "uptime_seconds", "loadavg", "memfree_mb", "swapfree_mb", "free", "used",
        "cached", "size_available", "block_available", "block_used", "inode_available",
        "inode_used", "env", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
        "SUDO_COMMAND", "XDG_SESSION_ID",
    ],
    "stat": [
        *_FILE, "disk_usage_bytes", "mimetype", "charset", "version", "attributes", "attr_flags",
    ],
    "file": _FILE,
    "find": _FILE,
    "command": ["start", "end", "delta"],
    "apt": ["cache_update_time"],
    "get_url": ["elapsed", "src"],
    "uri": ["elapsed", "date"],
    "wait_for": ["elapsed"],
    "systemd": _UNIT,
    "systemd_service": _UNIT,
}  # fmt: skip

# Facts that come in another order each time.
_UNORDERED = ("interfaces", "mounts", "virtualization_tech_guest", "virtualization_tech_host")

# These repeat the arguments, or name temporary files.
_NO_RESULT = ("invocation", "exception")

_APT_STATE = ("/etc/apt", "/var/lib/apt", "/var/lib/dpkg/updates")


def digests(module: str, output: str) -> dict[str, str] | None:
    """One for each volatile key that occurs, and under "" one for all the rest."""
    try:
        result = json.JSONDecoder().raw_decode(output, f"\n{output}".index("\n{"))[0]
    except ValueError:
        return None
    package, _, name = module.rpartition(".")
    keys = VOLATILE.get(name, []) if package == "ansible.modules" else []
    parts: dict[str, Any] = {}
    kept = {key: value for key, value in result.items() if key not in _NO_RESULT}
    parts[""] = _without(kept, keys, parts) if keys else kept
    return {key: _digest(value) for key, value in parts.items()}


def apt_state(arguments: dict[str, Any]) -> str | None:
    """A digest of all that decides what the `apt` module reports. None if that is not all known.

    The module takes longer than all the others of a typical check together.
    """
    if arguments.get("deb") or arguments.get("autoclean") or "APT_CONFIG" in os.environ:
        return None
    paths = ["/var/lib/dpkg/status", "/var/lib/dpkg/arch", "/usr/bin/apt-get", "/usr/bin/dpkg"]
    for root in _APT_STATE:
        for folder, _, names in os.walk(root):
            paths += [folder, *(os.path.join(folder, name) for name in names)]
    state: list[Any] = []
    try:
        for path in sorted(filter(os.path.exists, paths)):
            status = os.stat(path)
            state.append([path, status.st_ino, status.st_size, status.st_ctime_ns])
            if path.startswith("/etc/apt/apt.conf") and os.path.isfile(path):
                with open(path, "rb") as file:
                    settings = file.read().lower()
                if any(word in settings for word in (b"dir::state", b"dir::etc", b"dir {",
                                                     b'dir "', b"#include")):  # fmt: skip
                    return None
        stamps = ("/var/lib/apt/periodic/update-success-stamp", "/var/lib/apt/lists")
        age = time.time() - os.stat(next(filter(os.path.exists, stamps))).st_mtime
        valid = int(arguments.get("cache_valid_time") or 0)
    except (OSError, ValueError, StopIteration):
        return None
    # The module reads the clock a little later than this does.
    return None if valid and -300 < age - valid < 1 else _digest([state, age > valid])


def _without(value: Any, keys: list[str], parts: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_without(item, keys, parts) for item in value]
    if not isinstance(value, dict):
        return value
    rest = {}
    for key, item in sorted(value.items()):
        name = key[len("ansible_") :] if key.startswith("ansible_") else key
        if name in _UNORDERED and isinstance(item, list):
            item = sorted(item, key=lambda it: str(it.get("mount") if isinstance(it, dict) else it))
        # Custom facts can use any name.
        custom = name == "local" or name.startswith(("facter", "ohai"))
        kept = item if custom else _without(item, keys, parts)
        if name in keys:
            parts.setdefault(name, []).append(kept)
        else:
            rest[key] = kept
    return rest


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
