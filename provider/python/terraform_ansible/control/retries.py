"""Spares a check the retries of a task whose result check mode has made up.

Every attempt would give the same result, so `until` would only sleep through all of its delays.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from terraform_ansible import compat, fork
from terraform_ansible.report import dataflow


def install() -> None:
    compat.CREATE_ACTION.wrap(_extend_new_action)


def _extend_new_action(create: Any, action: Any, *args: Any, **kwargs: Any) -> None:
    create(action, *args, **kwargs)
    task = compat.task_of(action)
    if (task.until or task.retries) and fork.assignment() and not dataflow.is_inside_an_action():
        compat.wrap(action, "run", functools.partial(_run_once_if_made_up, task))


def _run_once_if_made_up(task: Any, run: Any, *args: Any, **kwargs: Any) -> Any:
    result = run(*args, **kwargs)
    if not task.check_mode or not isinstance(result, Mapping) or result.get("failed"):
        return result
    if result.get("skipped") or result.get("changed"):
        # Ansible has counted the attempts by now, and evaluates the condition after each.
        task.until = [True]
    return result
