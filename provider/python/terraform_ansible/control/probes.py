"""Really runs, in a check, the tasks that the user vouches for in `probes`."""

from __future__ import annotations

from typing import Any

from terraform_ansible import compat
from terraform_ansible.protocol.channel import settings
from terraform_ansible.report import labels, tasks


def install() -> None:
    compat.RUN_TASK.wrap(_turn_off_check_mode)


def is_probe(task: Any) -> bool:
    """A task that can report a change is never one, so that a glob cannot catch it by mistake."""
    if not settings()["probes"] or not tasks.never_changes(task):
        return False
    names = labels.names_of(task)
    return any(labels.matches(glob, name) for name in names for glob in settings()["probes"])


def _turn_off_check_mode(run: Any, executor: Any, *args: Any, **kwargs: Any) -> Any:
    task = compat.task_of(executor)
    if is_probe(task):
        task.check_mode = False
    return run(executor, *args, **kwargs)
