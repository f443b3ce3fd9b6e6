"""A set of variable names for each host, which outlasts the fork that changes it."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from terraform_ansible.protocol.channel import RUN_FOLDER


class NamesByHost:
    """Only forks use such a set, so what one has read holds for one task."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._read: dict[str, frozenset[str]] = {}

    def __getitem__(self, host: str) -> frozenset[str]:
        if host not in self._read:
            try:
                self._read[host] = frozenset(json.loads(self._file_of(host).read_text()))
            except FileNotFoundError:
                self._read[host] = frozenset()
        return self._read[host]

    def __setitem__(self, host: str, names: frozenset[str]) -> None:
        if names != self[host]:
            # Other forks may be reading the file.
            unfinished = self._file_of(host).with_suffix(".unfinished")
            unfinished.write_text(json.dumps(sorted(names)))
            unfinished.replace(self._file_of(host))
            self._read[host] = names

    def _file_of(self, host: str) -> Path:
        return RUN_FOLDER / f"{self._kind}-{hashlib.sha256(host.encode()).hexdigest()}"
