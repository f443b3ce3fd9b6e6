#!/usr/bin/python
"""Runs on a host: lists everything under some paths, each entry with a digest of its state."""

from __future__ import annotations

import errno
import glob
import hashlib
import json
import os
import stat

from ansible.module_utils.basic import AnsibleModule

MOST_ENTRIES = 5000


def state_of(path: str, salt: str) -> str:
    status = os.lstat(path)
    content = hashlib.sha256(salt.encode())
    if stat.S_ISLNK(status.st_mode):
        content.update(os.fsencode(os.readlink(path)))
    elif stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            for block in iter(lambda: file.read(1 << 20), b""):
                content.update(block)
    owner = f"{status.st_uid}:{status.st_gid}"
    return f"{stat.filemode(status.st_mode)} {owner} {content.hexdigest()[:16]}"


def matches(pattern: str) -> list[str]:
    path = os.path.expanduser(pattern)
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return glob.glob(path)
    # What a watched link points at is watched too. Links further down are not followed.
    target = os.path.realpath(path)
    return [path, target] if os.path.islink(path) and os.path.exists(target) else [path]


def listing_of(pattern: str, salt: str) -> dict[str, str]:
    listing: dict[str, str] = {}
    pending = matches(pattern)
    while pending:
        path = pending.pop()
        try:
            state = state_of(path, salt)
            if state.startswith("d"):
                pending.extend(os.path.join(path, name) for name in os.listdir(path))
        except FileNotFoundError:
            continue
        listing[os.fsencode(path).decode(errors="backslashreplace")] = state
        if len(listing) > MOST_ENTRIES:
            raise OSError(errno.E2BIG, f"it holds more than {MOST_ENTRIES} entries", pattern)
    return listing


def main() -> None:
    module = AnsibleModule({"request": {"type": "str"}}, supports_check_mode=True)
    request = json.loads(bytes.fromhex(module.params["request"]))
    listings: dict[str, dict[str, object]] = {}
    for pattern in request["paths"]:
        try:
            listings[pattern] = {"entries": listing_of(pattern, request["salt"])}
        except OSError as error:
            listings[pattern] = {"error": f"cannot read {error.filename}: {error.strerror}"}
    module.exit_json(listings=listings)


if __name__ == "__main__":
    main()
