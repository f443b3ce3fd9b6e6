"""Describes a task as it was written. Templated text could hold a secret, or one host's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.playbook.handler import Handler

from terraform_ansible import compat
from terraform_ansible.protocol.events import Task
from terraform_ansible.report import structure


def describe(task: Any, is_probe: bool) -> Task:
    position = structure.position_of(task)
    file, _, line = structure.place_of(task).rpartition(":")
    is_handler = isinstance(task, Handler)
    role = compat.role_of(task)
    return {
        "id": compat.id_of(task),
        "name": written_name(task),
        "action": str(task.action),
        "role": role.get_name() if role else None,
        "file": file,
        "line": int(line) if line.isdigit() else 0,
        "handler": is_handler,
        "answers_to": _names_that_notify(task) if is_handler else [],
        "arguments": sorted(map(str, task.args)),
        "registers": as_list(task.register),
        "when": " and ".join(map(str, task.when or [])),
        "never_changes": never_changes(task),
        "probe": is_probe,
        "notifies": as_list(task.notify),
        "includes": position.includes,
        "rescued_by": position.rescued_by,
        "rescues": position.rescues,
    }


def written_name(task: Any) -> str:
    written = task.get_ds()
    name = written.get("name") if isinstance(written, Mapping) else task.name
    return str(name or "")


def never_changes(task: Any) -> bool:
    """Whether it has a literal `changed_when: false`. Several conditions must all hold."""
    conditions = task.changed_when if isinstance(task.changed_when, list) else [task.changed_when]
    return any(str(condition).strip() in ("False", "false") for condition in conditions)


def short_action(task: Any) -> str:
    """The action without its collection."""
    return str(task.action).rpartition(".")[2]


def as_list(keyword: Any) -> list[str]:
    """The value of a keyword that takes one name or several."""
    if not keyword:
        return []
    if isinstance(keyword, str):
        return [keyword]
    return list(map(str, keyword))


def _names_that_notify(handler: Any) -> list[str]:
    names = [handler.name, handler.get_name(), handler.get_name(include_role_fqcn=False)]
    names.extend(handler.listen or [])
    return sorted({str(name) for name in names if name})
