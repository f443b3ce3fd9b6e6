"""Spares a check the retries of a task whose result check mode has made up.

Every attempt would give the same result, so `until` would only sleep through all of its delays.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from ansible import context

from terraform_ansible.report import dataflow, tasks
from terraform_ansible.seam import views, wrapping


def cut_short(action: views.Action) -> None:
    task = action._task
    wrapping.around_run(action, _run_once_if_made_up)
    if _reads_made_up_result(task, action._templar.available_variables):
        # With no retry at all, Ansible would not evaluate the condition.
        task.retries, task.delay = 1, 0


def _reads_made_up_result(task: views.Task, variables: Mapping[str, Any]) -> bool:
    """Returns whether the task's arguments or `until` use the result of a task that was skipped."""
    names = {*dataflow.reads_so_far(), *re.findall(r"\w+", str(task.until))}
    values = [variables.get(name) for name in names - set(tasks.as_list(task.register))]
    is_check = bool(context.CLIARGS.get("check"))
    return is_check and any(
        isinstance(value, dict) and value.get("skipped") and "false_condition" not in value
        for value in values
    )


def _run_once_if_made_up(run: Callable[[], Any], action: views.Action) -> Any:
    task = action._task
    result = run()
    if not task.check_mode or not isinstance(result, Mapping) or result.get("failed"):
        return result
    if result.get("skipped") or result.get("changed"):
        # Ansible has counted the attempts by now, and evaluates the condition after each.
        task.until = [True]
    return result
