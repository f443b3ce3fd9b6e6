"""Describes a task as it was written. Templated text could hold a secret, or one host's values."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ansible.playbook.handler import Handler

from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.events import Task
from terraform_ansible.report import current, structure
from terraform_ansible.seam import internals, views

_COMMAND_MODULES = ("command", "shell", "raw", "script", "win_command", "win_shell")


def describe(task: views.Task, is_probe: bool) -> Task:
    file, _, line = structure.place_of(task).rpartition(":")
    role = task._role
    return {
        "id": task._uuid,
        "name": written_name(task),
        "action": str(task.action),
        "role": role.get_name() if role else None,
        "file": file,
        "line": int(line) if line.isdigit() else 0,
        "handler": isinstance(task, Handler),
        "answers_to": _names_that_notify(task) if isinstance(task, Handler) else [],
        "arguments": sorted(map(str, task.args)),
        "registers": as_list(task.register),
        "when": " and ".join(map(str, task.when or [])),
        "never_changes": never_changes(task),
        "run_once": bool(task.run_once),
        "probe": is_probe,
        "vouched": is_probe or is_vouched_for(task),
        "delegate_to": str(task.delegate_to or ""),
        "notifies": as_list(task.notify),
        "command": _written_command(task),
        "signature": signature(task),
        "is_tagged_always": is_tagged_always(task),
        **structure.position_of(task),
    }


def signature(task: views.Task) -> str:
    """Returns a digest that is the same in each run of an unedited playbook, in any checkout."""
    role = task._role.get_name() if task._role else None
    line = structure.place_of(task).rpartition(":")[2]
    parts = [role, line, str(task.action), written_name(task), sorted(map(str, task.args))]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def is_tagged_always(task: views.Task) -> bool:
    return "always" in (task.tags or [])


def written_name(task: views.Task) -> str:
    written = task.get_ds()
    name = written.get("name") if isinstance(written, Mapping) else task.name
    return str(name or "")


def never_changes(task: views.Task) -> bool:
    """Looks for a literal `changed_when: false`. One is enough, since all conditions must hold."""
    conditions = task.changed_when if isinstance(task.changed_when, list) else [task.changed_when]
    return any(str(condition).strip() in ("False", "false") for condition in conditions)


def is_vouched_for(task: views.Task) -> bool:
    """Looks for a literal `changed_when: false` with `check_mode: false`, the mark of a read.

    In an apply `check_mode` is false by default, so there the playbook's text has to show it.
    """
    if task.check_mode is not False or not never_changes(task):
        return False
    # The prologue's tasks run before any of the user's plays has started.
    entries = filter(None, (task, *structure.ancestors(task), getattr(current, "play", None)))
    texts = (entry.get_ds() for entry in entries)
    is_written = (isinstance(text, Mapping) and "check_mode" in text for text in texts)
    return not this_run.is_apply() or any(is_written)


def short_action(task: views.Task) -> str:
    """Returns the action's name without its collection."""
    return str(task.action).rpartition(".")[2]


def as_list(keyword: Any) -> list[str]:
    """Returns the value of a keyword that takes one name or several, as a list."""
    if not keyword:
        return []
    if isinstance(keyword, str):
        return [keyword]
    return list(map(str, keyword))


def is_http_read(task: views.Task) -> bool:
    """Returns whether the task is a request by `uri` that HTTP defines to change nothing."""
    method = task.args.get("method", "GET")
    is_read = isinstance(method, str) and method.upper() in ("GET", "HEAD")
    return short_action(task) == "uri" and is_read


def _written_command(task: views.Task) -> str:
    """Returns a command's text, from which a user can tell whether it only reads."""
    if task.no_log or task.delegate_to:
        return ""
    arguments = {name: value for name, value in task.args.items() if isinstance(value, str | list)}
    if short_action(task) == "uri":
        return f"GET {arguments['url']}" if is_http_read(task) and "url" in arguments else ""
    if short_action(task) not in _COMMAND_MODULES:
        return ""
    command = internals.free_form_argument(task) or arguments.get("cmd") or arguments.get("argv")
    words = command if isinstance(command, list) else [command]
    # A word of another type is a vault's value.
    return " ".join(word if isinstance(word, str) else "..." for word in words if word)


def _names_that_notify(handler: views.Handler) -> list[str]:
    names = [handler.name, handler.get_name(), handler.get_name(include_role_fqcn=False)]
    names.extend(handler.listen or [])
    return sorted({str(name) for name in names if name})
