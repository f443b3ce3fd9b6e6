"""Really runs, in a check, the tasks that the user vouches for in `probes`."""

from __future__ import annotations

from terraform_ansible.report import labels
from terraform_ansible.seam import methods, views


def install() -> None:
    methods.RUN_TASK.before(_turn_off_check_mode)


def _turn_off_check_mode(executor: views.TaskExecutor) -> None:
    task = executor._task
    if labels.is_probe(task):
        task.check_mode = False
