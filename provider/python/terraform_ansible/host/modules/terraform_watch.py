#!/usr/bin/python
"""An Ansible module that lists all under some paths, each entry with a digest of its state.

Ansible sends this file to the host by itself, so it cannot import the rest of the package.
"""

from __future__ import annotations

import errno
import glob
import hashlib
import json
import os
import stat

from ansible.module_utils.basic import AnsibleModule

# State holds each entry, so there is a limit for one path, and one for all the paths of a host.
MOST_ENTRIES = 5000
MOST_ENTRIES_IN_ALL = 20000


def main() -> None:
    module = AnsibleModule({"request": {"type": "str"}}, supports_check_mode=True)
    request = json.loads(bytes.fromhex(module.params["request"]))
    module.exit_json(listings=list_all(request["paths"], request["salt"]))


def list_all(patterns: list[str], salt: str) -> dict[str, dict[str, object]]:
    """A path that does not fit gets an error, and never a part of its listing."""
    listings: dict[str, dict[str, object]] = {}
    room = MOST_ENTRIES_IN_ALL
    for pattern in patterns:
        try:
            entries = list_entries(pattern, salt)
            if len(entries) > room:
                why = f"the watched paths hold more than {MOST_ENTRIES_IN_ALL} entries in all"
                raise OSError(errno.E2BIG, why, pattern)
        except OSError as error:
            listings[pattern] = {"error": f"cannot read {error.filename}: {error.strerror}"}
        else:
            listings[pattern] = {"entries": entries}
            room -= len(entries)
    return listings


def list_entries(pattern: str, salt: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    pending = _paths_matching(pattern)
    while pending:
        path = pending.pop()
        try:
            status = os.lstat(path)
            state = _describe(path, status, salt)
            if stat.S_ISDIR(status.st_mode):
                pending.extend(os.path.join(path, name) for name in os.listdir(path))
        except FileNotFoundError:
            # It was removed after its folder was listed.
            continue
        entries[os.fsencode(path).decode(errors="backslashreplace")] = state
        if len(entries) > MOST_ENTRIES:
            raise OSError(errno.E2BIG, f"it holds more than {MOST_ENTRIES} entries", pattern)
    return entries


def _paths_matching(pattern: str) -> list[str]:
    """A pattern that is itself the name of a file is not taken for a glob."""
    path = os.path.expanduser(pattern)
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return glob.glob(path)
    # What a watched link points at is watched too. Links further down are not followed.
    target = os.path.realpath(path)
    if os.path.islink(path) and os.path.exists(target):
        return [path, target]
    return [path]


def _describe(path: str, status: os.stat_result, salt: str) -> str:
    content = hashlib.sha256(salt.encode())
    if stat.S_ISLNK(status.st_mode):
        content.update(os.fsencode(os.readlink(path)))
    elif stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            for block in iter(lambda: file.read(1024 * 1024), b""):
                content.update(block)
    owner = f"{status.st_uid}:{status.st_gid}"
    return f"{stat.filemode(status.st_mode)} {owner} {content.hexdigest()[:16]}"


if __name__ == "__main__":
    main()
