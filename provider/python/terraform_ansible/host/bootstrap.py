"""Starts the program that the provider sends to a host's Python as its input.

The provider follows this text with a call of `install`, which gets the other files of this package.
After that they can be imported as usual, though none is on the host's disk.
"""

from __future__ import annotations

import sys

# As in Ansible's own wrapper, the working folder must not shadow the standard library.
sys.path = [path for path in sys.path if path]

from importlib.machinery import ModuleSpec  # noqa: E402
from types import ModuleType  # noqa: E402
from typing import Any  # noqa: E402


def install(sources: dict[str, str]) -> None:
    """Makes `sources` importable. Each key is a path, such as `package/module.py`."""
    sys.meta_path.insert(0, _SourceImporter(sources))


class _SourceImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        stem = name.replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self._sources:
                return ModuleSpec(name, loader, origin=file, is_package=file != f"{stem}.py")
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = vars(module)["__spec__"].origin
        exec(compile(self._sources[file], file, "exec", dont_inherit=True), vars(module))
