"""Turns the values in a task's result into text that is safe to pass on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

LONGEST_MESSAGE = 16 * 1024

# A shorter text also occurs by chance, and replacing it would garble the message.
_SHORTEST_HIDDEN_ITEM = 4


def as_text(value: object) -> str:
    """Spells the value much as a playbook would."""
    if isinstance(value, (list, tuple)):
        return ", ".join(map(as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def shortened(text: str, longest: int) -> str:
    """Cuts the text between lines, since a secret that was cut in two would escape masking."""
    if len(text) <= longest:
        return text
    end_of_last_line = text.rfind("\n", 0, longest) + 1
    return text[:end_of_last_line] + "..."


def with_loop_item_marked(text: str, result: Mapping[str, object], shown: str = "") -> str:
    """Marks the strings of the item that `result` is for, since items often hold secrets.

    The provider hides them. Had they been removed here, it would not recognise the rest of a known
    secret that has one of them as a part. A string that is equal to `shown` gets no mark.
    """
    return _replace_loop_item(text, result, lambda item: shown if item[0] == shown else _mark(item))


def without_lines_of_loop_item(text: str, result: Mapping[str, object]) -> str:
    """Hides the loop item in text that goes to logs, where a mark would not do.

    The whole line goes, as the item can be a part of a longer secret.
    """
    marked = _replace_loop_item(text, result, lambda _: "\0")
    return "\n".join("(hidden)" if "\0" in line else line for line in marked.split("\n"))


def _mark(item: re.Match[str]) -> str:
    return f"(item:{item[0].encode(errors='replace').hex()})"


def _replace_loop_item(
    text: str, result: Mapping[str, object], replacement: Callable[[re.Match[str]], str]
) -> str:
    item = result.get(str(result.get("ansible_loop_var", "")))
    strings = {each for each in _strings_in(item) if len(each) >= _SHORTEST_HIDDEN_ITEM}
    found = sorted((each for each in strings if each in text), key=len, reverse=True)
    if not found:
        return text
    return re.sub("|".join(map(re.escape, found)), replacement, text)


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings_in(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for element in value:
            yield from _strings_in(element)
