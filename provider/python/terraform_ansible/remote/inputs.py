"""Sorts what a run used into the provider's files and this machine's own.

The provider can check only its own files for changes. The rest make up the machine's *state*, which
goes into a recording and comes back with each replay, to be verified here.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from terraform_ansible.remote.job import Job

# An input that is no file has one of these in place of a `FileAccess`.
_VARIABLE, _HOST_NAME = "variable", "host name"

_SETTING = re.compile("_?ANSIBLE_|PYTHON")


class Inputs:
    def __init__(self, job: Job, slot: str, environment: dict[str, str]) -> None:
        self._job = job
        self._slot = slot
        self._environment = environment
        self._shared = tuple(f"{folder}/" for folder in job["shared"])
        self._started = time.time()
        self._own = {("read", path) for path in self._config_files() if not self._is_shared(path)}
        settings = [value for name, value in environment.items() if name.startswith("ANSIBLE_")]
        for text in (*settings, self.config_text()):
            self._own.update((_VARIABLE, name) for name in re.findall(r"\$\{?(\w+)", text))

    def config_text(self) -> str:
        for path in filter(os.path.isfile, self._config_files()):
            if os.access(path, os.R_OK):
                return Path(path).read_bytes().decode(errors="replace")
        return ""

    def add_search_paths(self, paths: list[str]) -> None:
        self._own.update(("list", path) for path in paths if not self._is_shared(path))

    def with_providers_paths(self, line: bytes) -> bytes:
        return line.replace(f"{self._job['root']}/".encode(), b"/")

    def for_provider(self, line: bytes) -> bytes | None:
        """Returns the event with the provider's paths, or None if it concerns only this machine."""
        if line.startswith(b'{"call"'):
            # A call is replayed on this machine, so it keeps this machine's paths.
            return line
        if line.startswith((b'{"file"', b'{"variables"', b'{"bound"', b'{"recorded"')):
            event = json.loads(line)
            if not self._take_own_part(event):
                return None
            line = json.dumps(event, ensure_ascii=False).encode()
        return self.with_providers_paths(line)

    def is_unchanged(self, state: str) -> bool:
        recorded = json.loads(state)
        return bool(self._digest(recorded["inputs"]) == recorded["digest"])

    def _take_own_part(self, event: dict[str, Any]) -> bool:
        """Moves this machine's inputs out of the event, and returns whether anything is left."""
        if file := event.get("file"):
            if self._is_shared(file["path"]):
                file["at"] = self._job["copied_at"] or file["at"]
                return bool(file["path"] != self._job["root"])
            if file["how"] not in ("write", "role"):
                self._own.add((file["how"], file["path"]))
            return False
        if "variables" in event:
            self._own.update((_VARIABLE, name) for name in event["variables"]["names"])
        elif event.get("bound") == {"to": "machine"}:
            self._own.add((_HOST_NAME, ""))
        elif recorded := event.get("recorded"):
            self._own.update(("read", path) for path in [*recorded["files"], recorded["program"]])
            recorded.update(files=[], machine_state=self._state())
        return True

    def _state(self) -> str:
        inputs = sorted(self._own)
        read = [path for how, path in inputs if how == "read" and os.path.exists(path)]
        # If a file changed during the check, its digest is not of the content that the check saw.
        has_changed = any(self._started < os.stat(path).st_mtime <= time.time() for path in read)
        digest = None if has_changed else self._digest(inputs)
        return json.dumps({"inputs": inputs, "digest": digest})

    def _digest(self, inputs: list[tuple[str, str]]) -> str:
        settings = [pair for pair in self._environment.items() if _SETTING.match(pair[0])]
        # A recorded call can hold the path of a copied file, which is inside the slot.
        slot = self._slot if self._job["root"] else ""
        parts = [slot, os.getuid(), sorted(settings), [self._read(*each) for each in inputs]]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _read(self, how: str, name: str) -> object:
        try:
            if how == _VARIABLE:
                return self._environment.get(name)
            if how == _HOST_NAME:
                return os.uname().nodename
            if how == "list":
                return sorted(set(os.listdir(name)) - {"__pycache__"})
            if how == "glob":
                return sorted(glob.glob(name))
            if how == "read" and os.path.isfile(name):
                return hashlib.sha256(Path(name).read_bytes()).hexdigest()
            return os.stat(name).st_mode
        except OSError:
            return None

    def _is_shared(self, path: str) -> bool:
        return f"{path}/".startswith(self._shared)

    def _config_files(self) -> list[str]:
        """Returns the places where Ansible looks for its configuration, in its order."""
        folder = self._job["folder"]
        usual = [f"{folder}/ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"]
        if named := self._environment.get("ANSIBLE_CONFIG"):
            named = os.path.join(folder, os.path.expanduser(named))
            usual.insert(0, f"{named}/ansible.cfg" if os.path.isdir(named) else named)
        return [os.path.expanduser(path) for path in usual]
