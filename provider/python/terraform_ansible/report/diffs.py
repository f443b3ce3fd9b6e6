"""Sorts the many forms of a module's `diff` into four shapes, and caps their size."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from terraform_ansible.protocol.channel import settings
from terraform_ansible.protocol.events import Diff
from terraform_ansible.report import text
from terraform_ansible.seam import views

# `privacy` adds this key to an entry of a module's diff. It says whether the text may be shown.
CLEARED = "terraform_cleared"

_LONGEST_SIDE = 256 * 1024

_CONTEXT_LINES = 3


def describe(module_diff: object, task_path: str | None) -> list[Diff]:
    """Describes a module's `diff`, which is a list, a dictionary, empty or None."""
    entries = entries_with_paths(module_diff, task_path)
    return [diff for entry, path in entries if (diff := _describe_entry(entry, path))]


def path_of(task: views.Task, result: Mapping[str, object]) -> str | None:
    """Returns the path that a task would change."""
    for source in (result, task.args):
        for key in ("dest", "path"):
            path = source.get(key)
            if path and isinstance(path, str):
                return str(path)
    return None


def entries_with_paths(module_diff: object, task_path: str | None) -> list[tuple[Any, str | None]]:
    entries = module_diff if isinstance(module_diff, list) else [module_diff]
    entries = [entry for entry in entries if entry]
    return [
        (entry, _path_of_entry(entry, task_path, one_of_many=len(entries) > 1))
        for entry in entries
        if isinstance(entry, Mapping)
    ]


def has_text(entry: Mapping[str, object]) -> bool:
    sides = [entry.get("before"), entry.get("after"), entry.get("prepared")]
    return any(side and not isinstance(side, Mapping) for side in sides)


def _describe_entry(entry: Mapping[str, object], path: str | None) -> Diff | None:
    before = entry.get("before")
    after = entry.get("after")
    if isinstance(before, Mapping) or isinstance(after, Mapping):
        return {
            "shape": "attributes",
            "path": path,
            "before": _attributes(before),
            "after": _attributes(after),
        }
    is_private = settings()["show_content"] and not entry.get(CLEARED)
    if prepared := entry.get("prepared"):
        shown = "differs" if is_private else text.shortened(str(prepared), _LONGEST_SIDE)
        return {"shape": "prepared", "text": shown}

    is_binary = bool(entry.get("dst_binary") or entry.get("src_binary"))
    if is_binary or entry.get("dst_larger") or entry.get("src_larger"):
        digest = None if before is None else _digest(_decoded(before))
        return {"shape": "opaque", "path": path, "binary": is_binary, "digest": digest}
    if before or after:
        diff = _describe_content(path, _decoded(before), _decoded(after))
        if is_private and diff["shape"] == "content":
            diff["private"] = True
        return diff
    return None


def _path_of_entry(
    entry: Mapping[str, object], task_path: str | None, one_of_many: bool
) -> str | None:
    header = entry.get("before_header")
    if isinstance(header, str) and header:
        return header.removesuffix(" (content)").removesuffix(" (file attributes)")
    before = entry.get("before")
    if isinstance(before, Mapping) and before.get("path"):
        return str(before["path"])
    # A file that is new in a copied folder is named only by its source.
    source = entry.get("after_header")
    if source and task_path and (one_of_many or task_path.endswith("/")):
        return os.path.join(task_path, os.path.basename(str(source)))
    return task_path


def _attributes(side: object) -> dict[str, str]:
    if not isinstance(side, Mapping):
        return {}
    return {
        str(name): text.shortened(text.as_text(value), text.LONGEST_MESSAGE)
        for name, value in side.items()
    }


def _describe_content(path: str | None, before: str, after: str) -> Diff:
    digest = _digest(before)
    skipped_lines = 0
    if _is_too_long(before, after):
        # Only the part that differs is kept, with some lines around it.
        old_lines = before.split("\n")
        new_lines = after.split("\n")
        skipped_lines = max(len(os.path.commonprefix([old_lines, new_lines])) - _CONTEXT_LINES, 0)
        del old_lines[:skipped_lines]
        del new_lines[:skipped_lines]
        equal_last_lines = len(os.path.commonprefix([old_lines[::-1], new_lines[::-1]]))
        # The empty text after the last newline counts as one of the equal lines.
        dropped_lines = max(equal_last_lines - _CONTEXT_LINES - 1, 0)
        before = _without_last_lines(old_lines, dropped_lines)
        after = _without_last_lines(new_lines, dropped_lines)
    if _is_too_long(before, after):
        return {"shape": "opaque", "path": path, "binary": False, "digest": digest}
    return {
        "shape": "content",
        "path": path,
        "before": before,
        "after": after,
        "skipped_lines": skipped_lines,
        "digest": digest,
    }


def _is_too_long(before: str, after: str) -> bool:
    return max(len(before), len(after)) > _LONGEST_SIDE


def _without_last_lines(lines: list[str], count: int) -> str:
    if count == 0:
        return "\n".join(lines)
    return "\n".join(lines[:-count]) + "\n"


def _decoded(side: object) -> str:
    if isinstance(side, bytes):
        return side.decode(errors="surrogateescape")
    return str(side or "")


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()
