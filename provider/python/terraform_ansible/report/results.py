"""Picks from a task's result what the provider needs, and leaves out all else."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from terraform_ansible.protocol.channel import settings
from terraform_ansible.protocol.events import ItemResult, Status
from terraform_ansible.report import diffs, text

# These arguments say what a package, a service or an account should be. None is a secret.
_WANTED = ("name", "state", "enabled", "masked", "uid", "gid", "group", "groups", "shell", "home")


def describe(status: Status, task: Any, result: Mapping[str, Any]) -> ItemResult:
    """`result` is that of one item, or of a whole task."""
    described: ItemResult = {
        "status": status,
        "for_real": task.check_mode is False,
        "become": task.become is True,
    }
    if status == "ok":
        return described

    if "censored" in result:
        described["censored"] = True
    elif status == "changed":
        path = diffs.path_of(task, result)
        described["path"] = path
        described["wanted"] = {
            name: text.as_text(task.args[name]) for name in _WANTED if name in task.args
        }
        if task.diff:
            described["diffs"] = diffs.describe(result.get("diff"), path)
    elif status == "skipped" and ("false_condition" in result or _is_empty_loop(result)):
        described["by_condition"] = True
    else:
        described["message"] = _message(result)
    return described


def _is_empty_loop(result: Mapping[str, Any]) -> bool:
    return "No items in the list" in (result.get("skipped_reason"), result.get("skip_reason"))


def _message(result: Mapping[str, Any]) -> str:
    parts = [result.get(key) for key in ("msg", "reason", "stderr", "module_stderr")]
    message = "\n".join(str(part).strip() for part in parts if part)
    if not settings()["show_content"]:
        message = text.with_loop_item_marked(message, result)
    return text.shortened(message, text.LONGEST_MESSAGE)
