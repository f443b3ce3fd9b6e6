"""Picks from a task's result what the provider needs. Censoring and caps on size happen here."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from terraform_ansible.channel import SETTINGS

_LONGEST_MESSAGE = 16 << 10
_LONGEST_SIDE = 256 << 10
_CONTEXT_LINES = 3

# Arguments that say what a package, service or account should be. None is a secret.
_WANTED = ("name", "state", "enabled", "masked", "uid", "gid", "group", "groups", "shell", "home")


def describe(status: str, task: Any, result: Mapping[str, Any]) -> dict[str, Any]:
    """One step: the result of a task without a loop, or of one item."""
    if result.get("unreachable"):
        status = "unreachable"
    elif status == "ok" and result.get("changed"):
        status = "changed"
    step: dict[str, Any] = {
        "status": status,
        "for_real": task.check_mode is False,
        "become": task.become is True,
    }
    if status == "ok":
        return step
    if "censored" in result:
        return {**step, "censored": True}

    if status == "changed":
        step["path"] = _path(task, result)
        step["wanted"] = {key: _text(task.args[key]) for key in _WANTED if key in task.args}
        if task.diff:
            step["diffs"] = list(_diffs(result.get("diff"), step["path"]))
    elif status == "skipped" and ("false_condition" in result or _is_empty_loop(result)):
        step["by_condition"] = True
    else:
        parts = (result.get(key) for key in ("msg", "reason", "stderr", "module_stderr"))
        message = "\n".join(str(part).strip() for part in parts if part)
        if not SETTINGS["show_content"]:
            message = without_item(message, result)
        step["message"] = _whole_lines(message, _LONGEST_MESSAGE)
    return step


def without_item(text: str, result: Mapping[str, Any]) -> str:
    item = result.get(result.get("ansible_loop_var", ""))
    for value in sorted(_strings(item), key=len, reverse=True):
        if len(value) > 3:
            text = text.replace(value, "(item)")
    return text


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(each)


def _whole_lines(text: str, longest: int) -> str:
    """A secret cut in two would escape masking, so cuts fall between lines."""
    return text if len(text) <= longest else text[: text.rfind("\n", 0, longest) + 1] + "..."


def _is_empty_loop(result: Mapping[str, Any]) -> bool:
    return "No items in the list" in (result.get("skipped_reason"), result.get("skip_reason"))


def _text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return ", ".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _path(task: Any, result: Mapping[str, Any]) -> str | None:
    places = (source.get(key) for source in (result, task.args) for key in ("dest", "path"))
    return next((str(place) for place in places if place and isinstance(place, str)), None)


def _diffs(diffs: Any, path: str | None) -> Iterator[dict[str, Any]]:
    diffs = [diff for diff in (diffs if isinstance(diffs, list) else [diffs]) if diff]
    for diff in filter(lambda diff: isinstance(diff, Mapping), diffs):
        before, after = diff.get("before"), diff.get("after")
        where = _diff_path(diff, path, one_of_many=len(diffs) > 1)
        if isinstance(before, Mapping) or isinstance(after, Mapping):
            yield {"shape": "attributes", "path": where,
                   "before": _attributes(before), "after": _attributes(after)}  # fmt: skip
        elif diff.get("prepared"):
            yield {"shape": "prepared", "text": _whole_lines(str(diff["prepared"]), _LONGEST_SIDE)}
        elif any(diff.get(key) for key in ("dst_binary", "src_binary", "dst_larger", "src_larger")):
            binary = bool(diff.get("dst_binary") or diff.get("src_binary"))
            digest = None if before is None else _digest(before)
            yield {"shape": "opaque", "path": where, "binary": binary, "digest": digest}
        elif before or after:
            yield {"path": where, **_content(_decoded(before), _decoded(after))}


def _diff_path(diff: Mapping[str, Any], path: str | None, one_of_many: bool) -> str | None:
    header = diff.get("before_header")
    if isinstance(header, str) and header:
        return header.removesuffix(" (content)").removesuffix(" (file attributes)")
    before = diff.get("before")
    if isinstance(before, Mapping) and before.get("path"):
        return str(before["path"])
    # A file that is new in a copied folder is named only by its source.
    if path and (one_of_many or path.endswith("/")) and diff.get("after_header"):
        return os.path.join(path, os.path.basename(str(diff["after_header"])))
    return path


def _attributes(side: Any) -> dict[str, str]:
    if not isinstance(side, Mapping):
        return {}
    return {str(key): _whole_lines(_text(value), _LONGEST_MESSAGE) for key, value in side.items()}


def _decoded(side: Any) -> str:
    return side.decode(errors="surrogateescape") if isinstance(side, bytes) else str(side or "")


def _digest(side: Any) -> str:
    return hashlib.sha256(_decoded(side).encode(errors="backslashreplace")).hexdigest()


def _content(before: str, after: str) -> dict[str, Any]:
    digest, skipped = _digest(before), 0
    if max(len(before), len(after)) > _LONGEST_SIDE:
        old, new = before.split("\n"), after.split("\n")
        skipped = max(_shared(old, new) - _CONTEXT_LINES, 0)
        old, new = old[skipped:], new[skipped:]
        tail = max(_shared(old[::-1], new[::-1]) - _CONTEXT_LINES - 1, 0)
        before, after = ("\n".join(side[: len(side) - tail]) for side in (old, new))
        if tail:
            before, after = before + "\n", after + "\n"
    if max(len(before), len(after)) > _LONGEST_SIDE:
        return {"shape": "opaque", "binary": False, "digest": digest}
    return {"shape": "content", "before": before, "after": after,
            "skipped_lines": skipped, "digest": digest}  # fmt: skip


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both sides start with."""
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
