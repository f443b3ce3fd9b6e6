"""Describes a task as it was written. Templated text could hold a secret, or one host's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.playbook.handler import Handler

from terraform_ansible.protocol.events import Task
from terraform_ansible.report import structure
from terraform_ansible.seam import internals

_COMMAND_MODULES = ("command", "shell", "raw", "script", "win_command", "win_shell")


def describe(task: Any, is_probe: bool) -> Task:
    position = structure.position_of(task)
    file, _, line = structure.place_of(task).rpartition(":")
    is_handler = isinstance(task, Handler)
    role = task._role
    return {
        "id": task._uuid,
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
        "run_once": bool(task.run_once),
        "probe": is_probe,
        "notifies": as_list(task.notify),
        "command": _written_command(task),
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


def _written_command(task: Any) -> str:
    """Only a command's text tells a user whether it reads. A module's name says what it does."""
    if task.no_log or task.delegate_to:
        return ""
    arguments = {name: value for name, value in task.args.items() if isinstance(value, str | list)}
    if short_action(task) == "uri":
        is_read = str(arguments.get("method", "GET")).upper() in ("GET", "HEAD")
        return f"GET {arguments['url']}" if is_read and "url" in arguments else ""
    if short_action(task) not in _COMMAND_MODULES:
        return ""
    command = internals.free_form_argument(task) or arguments.get("cmd") or arguments.get("argv")
    words = command if isinstance(command, list) else [command]
    # A word of another type is a vault's value.
    return " ".join(word if isinstance(word, str) else "..." for word in words if word)


def _names_that_notify(handler: Any) -> list[str]:
    names = [handler.name, handler.get_name(), handler.get_name(include_role_fqcn=False)]
    names.extend(handler.listen or [])
    return sorted({str(name) for name in names if name})
