"""Imports modules and `module_utils` from the zips that the controller has sent."""

from __future__ import annotations

import contextlib
import errno
import io
import marshal
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any, BinaryIO

# These fact collectors never match on Linux. Compiling them takes a fifth of the `setup` module.
_COLLECTORS_OF_OTHER_SYSTEMS = re.compile(
    r"ansible\.module_utils\.facts\.(hardware|network|virtual)"
    r"\.(aix|darwin|dragonfly|freebsd|hpux|hurd|netbsd|openbsd|sunos)$"
)


class BundleImporter:
    """A finder and loader for `sys.meta_path`. Unlike `zipimport`, it compiles each file once."""

    def __init__(self, zip_path: str) -> None:
        """The code claims to come from `zip_path`, which exists only after `write_zip`."""
        self.zip_path = zip_path
        # The zips are read from memory, since forks would share the position in a file.
        self._archives: dict[str, zipfile.ZipFile] = {}
        self._first_zip = b""
        self._unwritten: list[str] = []
        self._compiled: dict[str, CodeType] = {}

    def add(self, zip_content: bytes) -> None:
        """Adds the files of a zip, except those that an earlier zip had."""
        archive = zipfile.ZipFile(io.BytesIO(zip_content))
        new_files = [file for file in archive.namelist() if file not in self._archives]
        if self._archives:
            self._unwritten += new_files
        else:
            self._first_zip = zip_content
        self._archives.update(dict.fromkeys(new_files, archive))

    def write_zip(self) -> None:
        if not os.path.exists(self.zip_path):
            with open(self.zip_path, "wb") as file:
                file.write(self._first_zip)
        if self._unwritten:
            with zipfile.ZipFile(self.zip_path, "a") as archive:
                for name in self._unwritten:
                    archive.writestr(name, self._read(name))
            self._unwritten = []

    @contextlib.contextmanager
    def saving_new_code_to(self, file: BinaryIO) -> Iterator[None]:
        """Saves the code that a fork compiles, so that `keep_code` can keep it for the next one."""
        process = os.getpid()
        known = set(self._compiled)
        yield
        if os.getpid() == process:
            new = {name: code for name, code in self._compiled.items() if name not in known}
            file.write(marshal.dumps(new))

    def keep_code(self, saved: bytes) -> None:
        with contextlib.suppress(EOFError):
            self._compiled.update(marshal.loads(saved))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self._file_of(name)
        if file is None:
            return None
        loader: Any = self
        origin = f"{self.zip_path}/{file}"
        spec = ModuleSpec(name, loader, origin=origin)
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = vars(module)["__spec__"].name
        if sys.platform == "linux" and _COLLECTORS_OF_OTHER_SYSTEMS.match(name):
            source = self.get_source(name)
            classes = re.findall(r"^class (\w+)", source, re.MULTILINE)
            vars(module).update(dict.fromkeys(classes, _CollectorThatNeverMatches))
        else:
            exec(self.get_code(name), vars(module))

    def get_code(self, name: str) -> CodeType:
        if name not in self._compiled:
            file = self._required_file_of(name)
            origin = f"{self.zip_path}/{file}"
            self._compiled[name] = compile(self._read(file), origin, "exec", dont_inherit=True)
        return self._compiled[name]

    def get_source(self, name: str) -> str:
        """A module that starts itself again sends source code to the other Python."""
        return self._read(self._required_file_of(name)).decode()

    def get_data(self, path: str) -> bytes:
        return self._read(path[len(self.zip_path) + 1 :])

    def _read(self, file: str) -> bytes:
        if file not in self._archives:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), file)
        return self._archives[file].read(file)

    def _required_file_of(self, name: str) -> str:
        """Python counts on this error when it asks for the source of `__main__` in a traceback."""
        file = self._file_of(name)
        if file is None:
            raise ImportError(f"No module named {name!r}", name=name)
        return file

    def _file_of(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self._archives:
                return file
        return None


class _CollectorThatNeverMatches:
    @classmethod
    def platform_match(cls, platform: object) -> None:
        return None
