"""Imports modules and `module_utils` from the zip that a recording holds."""

from __future__ import annotations

import importlib.machinery
import io
import os
import re
import sys
import zipfile
from typing import Any

# These fact collectors never match on Linux. Compiling them takes a fifth of the `setup` module.
_COLLECTORS_OF_OTHER_SYSTEMS = re.compile(
    r"ansible\.module_utils\.facts\.(hardware|network|virtual)"
    r"\.(aix|darwin|dragonfly|freebsd|hpux|hurd|netbsd|openbsd|sunos)$"
)


class BundleImporter:
    """A finder and loader for `sys.meta_path`. Unlike `zipimport`, it compiles each file once."""

    def __init__(self, zip_path: str, zip_content: bytes) -> None:
        self._zip_path = zip_path
        # It is read from memory, since forks would share the position in a file.
        self._archive = zipfile.ZipFile(io.BytesIO(zip_content))
        self._files = set(self._archive.namelist())
        self._compiled: dict[str, Any] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        file = self._file_of(name)
        if file is None:
            return None
        loader: Any = self
        origin = f"{self._zip_path}/{file}"
        spec = importlib.machinery.ModuleSpec(name, loader, origin=origin)
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        if sys.platform == "linux" and _COLLECTORS_OF_OTHER_SYSTEMS.match(name):
            source = self._archive.read(str(self._file_of(name))).decode()
            classes = re.findall(r"^class (\w+)", source, re.MULTILINE)
            vars(module).update(dict.fromkeys(classes, _CollectorThatNeverMatches))
        else:
            exec(self.get_code(name), vars(module))

    def get_code(self, name: str) -> Any:
        if name not in self._compiled:
            file = str(self._file_of(name))
            origin = f"{self._zip_path}/{file}"
            source = self._archive.read(file)
            self._compiled[name] = compile(source, origin, "exec", dont_inherit=True)
        return self._compiled[name]

    def get_data(self, path: str) -> bytes:
        return self._archive.read(path[len(self._zip_path) + 1 :])

    def _file_of(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self._files:
                return file
        return None


class _CollectorThatNeverMatches:
    @classmethod
    def platform_match(cls, platform: Any) -> None:
        return None
