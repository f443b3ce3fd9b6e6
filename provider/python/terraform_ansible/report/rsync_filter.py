"""Translates the rules by which `rsync` leaves files out, so that those are no inputs of a run.

A rule that is not understood here is passed over, and so are filter files in subfolders.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from terraform_ansible.protocol.events import FilterRule

_OPTION = re.compile(r"--(exclude|include|exclude-from|include-from|filter)(?:=(.*))?|-f(.+)?")

_RULE = re.compile(r"(-|\+|exclude|include|[.:][-+]?|merge|dir-merge)[ _](.+)")

_WILDCARD = re.compile(r"\*\*+|\*|\?|\[!?[\w.-]+\]|.", re.S)


def rules(source: str, options: list[str], locate: Callable[[str], str]) -> list[FilterRule]:
    """Returns the rules in a task's `rsync_opts`. `locate` finds a file that they name."""
    # Without a final slash, `rsync` sends the folder under its own name, which patterns then see.
    top = os.path.basename(source)
    # The module passes `-F`, which reads this file, before the task's own options.
    found = list(_rules_of_line(": .rsync-filter", top, source, locate))
    words = iter(_words(options))
    for word in words:
        option = _OPTION.fullmatch(word)
        if option is None:
            continue
        name = option[1] or "filter"
        value = option[2] or option[3] or next(words, "")
        sign = {"exclude": "-", "include": "+", "exclude-from": ".-", "include-from": ".+"}
        line = f"{sign[name]} {value}" if name in sign else value
        found.extend(_rules_of_line(line, top, source, locate))
    return found


def _words(options: list[str]) -> list[str]:
    """Splits the options as a shell would, since the module joins them into one command line."""
    try:
        return shlex.split(" ".join(options))
    except ValueError:
        return []


def _rules_of_line(
    line: str, top: str, source: str, locate: Callable[[str], str]
) -> Iterator[FilterRule]:
    rule = _RULE.fullmatch(line)
    if rule is None:
        return
    kind, text = rule.groups()
    if kind in ("-", "+", "exclude", "include"):
        yield {"pattern": _expression(text, top), "excludes": kind in ("-", "exclude")}
        return

    is_in_source = kind.startswith((":", "dir-"))
    file = os.path.join(source, text) if is_in_source else locate(text)
    if not os.access(file, os.R_OK):
        return
    for entry in Path(file).read_text(errors="replace").splitlines():
        if not entry or entry.startswith(("#", ";")):
            continue
        has_sign = entry.startswith(("- ", "+ ")) or not kind.endswith(("-", "+"))
        signed = entry if has_sign else f"{kind[-1]} {entry}"
        # A file that merges other files could merge itself.
        if signed.startswith(("-", "+", "exclude", "include")):
            yield from _rules_of_line(signed, "" if is_in_source else top, source, locate)


def _expression(pattern: str, top: str) -> str:
    ending = "/" if pattern.endswith("/") else "/?"
    if pattern.endswith("/***"):
        pattern, ending = pattern.removesuffix("/***"), "/.*"
    name = pattern.strip("/")
    choices = [] if pattern.startswith("/") else [f"(.*/)?{_translate(name)}"]
    first, _, rest = name.partition("/")
    if not top:
        choices.append(_translate(name))
    elif rest and re.fullmatch(_translate(first), top):
        choices.append(_translate(rest))
    return f"^({'|'.join(choices)}){ending}$"


def _translate(pattern: str) -> str:
    """Returns a regular expression that means the same to Python and to the provider."""
    return "".join(map(_translate_part, _WILDCARD.findall(pattern)))


def _translate_part(part: str) -> str:
    if part.startswith("**"):
        return ".*"
    if len(part) > 1:
        return part.replace("[!", "[^")
    if part in r"\.+()|[]{}^$":
        return f"\\{part}"
    return {"*": "[^/]*", "?": "[^/]"}.get(part, part)
