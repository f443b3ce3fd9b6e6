"""Describes a task as it was written. Templated text could hold a secret, or one host's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.playbook.handler import Handler


def describe(task: Any) -> dict[str, Any]:
    written = getattr(task, "_ds", None)
    name = written.get("name") if isinstance(written, Mapping) else task.name
    file, _, line = (task.get_path() or "").rpartition(":")
    is_handler = isinstance(task, Handler)
    role = task._role.get_name() if task._role else None
    register = task.register or []
    return {
        "id": task._uuid,
        "name": str(name or ""),
        "action": str(task.action),
        "role": role,
        "file": file,
        "line": int(line) if line.isdigit() else 0,
        "handler": is_handler,
        "answers_to": _answers_to(task) if is_handler else [],
        "arguments": sorted(map(str, task.args)),
        "registers": [register] if isinstance(register, str) else list(map(str, register)),
        "when": " and ".join(map(str, task.when or [])),
        "ends_play": task.action.rpartition(".")[2] == "meta"
        and str(task.args.get("_raw_params")).startswith("end_"),
    }


def _answers_to(handler: Any) -> list[str]:
    names = [handler.name, handler.get_name(), handler.get_name(include_role_fqcn=False)]
    return sorted({str(name) for name in [*names, *(handler.listen or [])] if name})
