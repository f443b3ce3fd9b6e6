"""Reports when a check depends on where it runs: on a folder's path, the machine or the user.

Such a check *binds* its recording to that place. A path that only leads to a file binds nothing,
since the provider looks for that file in the new folder. A path binds if it reaches a host, or if a
template takes it apart or compares it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.protocol.events import Place
from terraform_ansible.seam import internals

_PATH_VARIABLES = {
    "ansible_config_file", "ansible_inventory_sources", "ansible_parent_role_paths",
    "ansible_playbook_python", "ansible_search_path", "inventory_dir", "inventory_file",
    "playbook_dir", "role_path", "template_fullpath", "template_path",
}  # fmt: skip

_PLACE_OF_VARIABLE: dict[str, Place] = {"template_host": "machine", "template_uid": "user"}

# The filters and tests that only ask for a value's type, or look at the disk, which is recorded.
_OPERATIONS_THAT_HOLD_ANYWHERE = {
    "defined", "directory", "exists", "falsy", "file", "fileglob", "is_dir", "is_file", "is_link",
    "iterable", "link", "link_exists", "mapping", "none", "sequence", "string", "truthy",
    "undefined",
}  # fmt: skip


def install() -> None:
    # Each fork would otherwise compile them for itself.
    _patterns()


@functools.cache
def bind(place: Place) -> None:
    """Reports that the recording holds only in this place. The cache makes it do so only once."""
    emit({"bound": {"to": place}})


def note_name(variable: str) -> None:
    if variable in _PLACE_OF_VARIABLE:
        bind(_PLACE_OF_VARIABLE[variable])


def note_variable(name: str, value: Any) -> None:
    if name in _PATH_VARIABLES:
        note_found_paths(value)


def note_found_paths(value: Any) -> None:
    """A path outside the known folders cannot be followed through templates."""
    for text in _texts_in(value):
        is_private = text.startswith(tuple(settings()["folders"]))
        if text.startswith("/") and not is_private and not _folders_in(text):
            bind("any_folder")


def note_paths_in(text: str) -> None:
    for folder in _folders_in(text):
        bind(folder)


def note_use(value: Any) -> None:
    """Notes that a template compares `value`, or takes a part of it."""
    if isinstance(value, str):
        note_paths_in(value)


def note_operation(name: str, arguments: Sequence[Any], result: Any) -> None:
    if name == "expanduser":
        bind("home")
    given = {folder for each in arguments if isinstance(each, str) for folder in _folders_in(each)}
    if not given or name in _OPERATIONS_THAT_HOLD_ANYWHERE:
        return
    if name == "basename" and arguments[0] not in (this_run.fast()["recording"] or {}).values():
        return
    kept = {folder for text in _texts_in(result) for folder in _folders_in(text)}
    for folder in given - kept:
        bind(folder)


def note_all_in(values: Iterable[Any]) -> None:
    for text in _texts_in(list(values)):
        note_paths_in(text)


def _texts_in(value: Any) -> Iterable[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for each in internals.stored_values(value):
            yield from _texts_in(each)


def _folders_in(text: str) -> list[Place]:
    if "/" not in text:
        return []
    return [folder for folder, pattern in _patterns().items() if pattern.search(text)]


@functools.cache
def _patterns() -> dict[Place, re.Pattern[str]]:
    folders = (this_run.fast()["recording"] or {}).items()
    return {name: re.compile(re.escape(path) + r"(?![\w.-])") for name, path in folders}
