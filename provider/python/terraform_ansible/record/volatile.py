"""Reports the volatile keys whose values a check uses.

A volatile key of a module's result changes on a host that has not drifted, as `uptime_seconds`
does. A replay compares such a key only if the check used it, either by name or with all that is
around it: when a whole result is compared, hashed, written out, or gone through value by value.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from terraform_ansible.host.fingerprint import VOLATILE_KEYS, VOLATILE_TABLES
from terraform_ansible.protocol.channel import emit
from terraform_ansible.seam import fork, internals

_KEYS = {key for keys in VOLATILE_KEYS.values() for key in keys}

_EVERYTHING = _KEYS | {f"{table}.*" for table in VOLATILE_TABLES}

# Users' own data has these everyday names too. So each counts only beside the key that it maps to,
# as it always stands in a module's result.
_ONLY_BESIDE = {
    "start": "delta", "end": "delta", "src": "elapsed", "date": "elapsed", "version": "inode",
}  # fmt: skip

# Matches a key as JSON or Python writes it before its value, however often that was quoted.
_DUMPED_KEY = re.compile(r"""["'](\w+)\\*["']: """)

_WORD = re.compile(r"\w+")

_reported: set[str] = set()


def note_name(variable: str) -> None:
    """Notes a fact that is read as a variable. No other volatile key is a variable of its own."""
    if variable.startswith("ansible_"):
        report(_KEYS & {variable.removeprefix("ansible_")})


def note_key(container: Any, key: Any) -> None:
    if isinstance(container, Mapping) and isinstance(key, str):
        report(_volatile_among([key], container))


def note_dumped_keys(text: str) -> None:
    if "{" in text:
        keys = set(_DUMPED_KEY.findall(text))
        report(_volatile_among(keys, keys))
        report(f"{table}.*" for table, marker in VOLATILE_TABLES.items() if marker in keys)


def note_all_in(values: Iterable[Any]) -> None:
    for value in values:
        report(_held_by(value))


def holds_any(value: Any) -> bool:
    return any(_held_by(value))


def note_values_of(mapping: Any) -> None:
    """Notes all of a mapping's own keys, whose values a template takes out and can use unseen."""
    if isinstance(mapping, Mapping):
        report(_own_keys(mapping))


def note_comparison(operand: Any, ignores_values: bool) -> None:
    """`ignores_values` says that the values of a mapping cannot decide this comparison."""
    if isinstance(operand, str):
        note_dumped_keys(operand)
    elif not ignores_values and isinstance(operand, dict):
        report(_held_by(operand))


def note_method(owner: Any, name: str, arguments: Sequence[Any], result: Any) -> None:
    if isinstance(owner, str):
        note_operation([owner, *arguments], result)
    elif name in ("items", "values", "popitem"):
        note_values_of(owner)
    elif arguments:
        note_key(owner, arguments[0])


def note_operation(arguments: Sequence[Any], result: Any) -> None:
    """A filter or a test of Ansible's or of Jinja's has made `result` from `arguments`."""
    texts = [each for each in arguments if isinstance(each, str)]
    for text in texts:
        note_dumped_keys(text)
    containers = [each for each in arguments if isinstance(each, (Mapping, list, tuple))]
    if not containers:
        return
    # An argument such as that of `rekey_on_member` names a key.
    report(_KEYS.difference(_ONLY_BESIDE) & {w for text in texts for w in _WORD.findall(text[:99])})
    compares = len(containers) > 1 and sum(map(holds_any, containers)) > 1
    if isinstance(result, str) or (compares and not isinstance(result, Mapping)):
        note_all_in(each for each in containers if isinstance(each, (dict, list, tuple)))
        if isinstance(result, str):
            note_dumped_keys(result)
        if isinstance(result, str) and _is_other_mapping(arguments[0]):
            report(_EVERYTHING)
    elif isinstance(result, (list, Iterator)):
        note_values_of(arguments[0])


def _is_other_mapping(value: Any) -> bool:
    """`hostvars` and its entries cannot be looked into without evaluating all that they hold."""
    return isinstance(value, Mapping) and not isinstance(value, dict)


def _volatile_among(keys: Iterable[Any], beside: Any) -> Iterator[str]:
    is_plain = isinstance(beside, (dict, set))
    table = next(
        (t for t, marker in VOLATILE_TABLES.items() if is_plain and marker in beside), None
    )
    for key in keys:
        name = str(key).removeprefix("ansible_")
        if table and isinstance(beside, dict):
            yield f"{table}.{key}"
        elif name in _KEYS and (name not in _ONLY_BESIDE or _ONLY_BESIDE[name] in beside):
            yield name


def _own_keys(mapping: Mapping[Any, Any]) -> Iterable[str]:
    if isinstance(mapping, dict):
        return _volatile_among(dict.keys(mapping), mapping)
    return _KEYS.intersection(VOLATILE_KEYS["setup"])


def _held_by(value: Any) -> Iterator[str]:
    """Yields the volatile keys at any depth, without evaluating a template in `value`."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if _is_other_mapping(each):
            yield from _EVERYTHING
        elif isinstance(each, (dict, list, tuple)):
            yield from _own_keys(each) if isinstance(each, dict) else ()
            pending.extend(internals.stored_values(each))


def report(keys: Iterable[str]) -> None:
    if new := set(keys) - _reported:
        _reported.update(new)
        emit({"used_keys": {"keys": sorted(new), "task": fork.task_id()}})
