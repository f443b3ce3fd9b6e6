"""Turns the values in a task's result into text that is safe to pass on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

LONGEST_MESSAGE = 16 * 1024

# A shorter text also occurs by chance, and replacing it would garble the message.
_SHORTEST_HIDDEN_ITEM = 4


def as_text(value: Any) -> str:
    """The value much as a playbook would spell it."""
    if isinstance(value, (list, tuple)):
        return ", ".join(map(as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def shortened(text: str, longest: int) -> str:
    """A secret cut in two would escape masking, so the cut falls between lines."""
    if len(text) <= longest:
        return text
    end_of_last_line = text.rfind("\n", 0, longest) + 1
    return text[:end_of_last_line] + "..."


def without_loop_item(text: str, result: Mapping[str, Any]) -> str:
    """Hides the strings of the item that `result` is for, since items often hold secrets."""
    item = result.get(result.get("ansible_loop_var", ""))
    for value in sorted(_strings_in(item), key=len, reverse=True):
        if len(value) >= _SHORTEST_HIDDEN_ITEM:
            text = text.replace(value, "(item)")
    return text


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings_in(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for element in value:
            yield from _strings_in(element)
