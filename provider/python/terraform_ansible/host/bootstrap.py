"""Starts the program that the provider sends to a host's Python as its input.

The provider follows this text with a call of `install`, which gets the other files of this package.
After that they can be imported as usual, though none is on the host's disk.
"""

from __future__ import annotations

import sys

# As in Ansible's own wrapper, the working folder must not shadow the standard library.
sys.path = [path for path in sys.path if path]

import importlib.machinery  # noqa: E402
from typing import Any  # noqa: E402


def install(sources: dict[str, str]) -> None:
    """`sources` has the text of each file under its path, such as `package/module.py`."""
    importer: Any = _SourceImporter(sources)
    sys.meta_path.insert(0, importer)


class _SourceImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        loader: Any = self
        stem = name.replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self._sources:
                is_package = file.endswith("/__init__.py")
                return importlib.machinery.ModuleSpec(
                    name, loader, origin=file, is_package=is_package
                )
        return None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        file = module.__spec__.origin
        exec(compile(self._sources[file], file, "exec", dont_inherit=True), vars(module))
