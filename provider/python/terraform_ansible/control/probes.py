"""Really runs, in a check, the tasks that the user vouches for in `probes`."""

from __future__ import annotations

from typing import Any

from terraform_ansible import compat
from terraform_ansible.report import labels


def install() -> None:
    compat.RUN_TASK.wrap(_turn_off_check_mode)


def _turn_off_check_mode(run: Any, executor: Any, *args: Any, **kwargs: Any) -> Any:
    task = compat.task_of(executor)
    if labels.is_probe(task):
        task.check_mode = False
    return run(executor, *args, **kwargs)
