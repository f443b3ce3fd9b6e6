"""Finds the declarations that a feature relies on, by following the names in its compiled code.

Start-up asks only once a declaration has failed, to learn which features cannot work. Attributes
are matched by their bare name, so a feature can be blamed for a namesake of one that it uses.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from terraform_ansible.seam.checks import DECLARED, Name
from terraform_ansible.seam.wrapping import Method


def of(feature: ModuleType) -> set[Name]:
    """Returns what the module and the functions that it calls rely on.

    A module names anything else that it relies on, code or declarations, in a global `RELIES_ON`.
    """
    pending = list(vars(feature).values())
    reached: dict[int, object] = {}
    words: set[str] = set()
    while pending:
        value = pending.pop()
        if id(value) in reached:
            continue
        reached[id(value)] = value
        if isinstance(value, str):
            words.add(value)
        elif isinstance(value, tuple):
            pending += value
        elif inspect.isclass(value) and _is_ours(value.__module__):
            pending += vars(value).values()
        elif inspect.isclass(value):
            # A class of Ansible's can be imported under another name.
            words.add(value.__name__)
        elif callable(value) and _is_ours(getattr(value, "__module__", None)):
            pending += _used_by(inspect.unwrap(value))
    return {
        name
        for name in DECLARED
        if id(name) in reached or (name.last_part in words and not isinstance(name, Method))
    }


def _is_ours(module: str | None) -> bool:
    return str(module).startswith("terraform_ansible.")


def _used_by(function: Any) -> Iterator[object]:
    """Yields the names and constants in a function, and the globals that those names could mean."""
    for code in _with_inner_code(function.__code__) if inspect.isfunction(function) else ():
        yield from (*code.co_names, *code.co_consts)
        for value in map(function.__globals__.get, code.co_names):
            if isinstance(value, ModuleType) and _is_ours(value.__name__):
                yield from map(vars(value).get, code.co_names)
            else:
                yield value


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
