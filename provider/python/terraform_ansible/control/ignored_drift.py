"""Lets a repair leave alone what `ignore_drift` matches.

A task that a rule could match is first tried in check mode, for each item of its loop. If it would
change something that the rule matches, it counts as unchanged and notifies no handler.
"""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleActionSkip
from ansible.playbook.handler import Handler

from terraform_ansible.control import scope
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import TaskResult
from terraform_ansible.protocol.settings import IgnoreRuleSettings
from terraform_ansible.report import dataflow, diffs, labels, tasks
from terraform_ansible.seam import fork, methods, moments, views, wrapping

# A trial of these would only take their time twice.
_SLOW_AND_WITHOUT_EFFECT = ("gather_facts", "pause", "setup")

# By host and label, how many tasks have ended. The provider calls the second one `label (2)`.
_occurrences: Counter[tuple[str, str]] = Counter()


def install() -> None:
    moments.task_ended.add(_count_occurrence)
    methods.CREATE_ACTION.after(_extend_new_action)


def _count_occurrence(task: Any, result: TaskResult) -> None:
    _occurrences[result["host"], labels.names_of(task)[0]] += 1


def _extend_new_action(action: views.Action) -> None:
    task, assignment = action._task, fork.assignment()
    if not assignment or dataflow.is_inside_an_action() or not scope.is_applied(assignment.host):
        return
    # No such task is ever drift, and one that the user keeps in check mode still notifies.
    if isinstance(task, Handler) or tasks.never_changes(task) or not action._requires_connection:
        return
    if tasks.short_action(task) in _SLOW_AND_WITHOUT_EFFECT:
        return
    if task.check_mode and not this_run.is_apply():
        return
    rules = [
        rule for rule in this_run.tasks()["ignore_rules"] if _may_match(rule, assignment.host, task)
    ]
    if rules:
        globs = [rule["path"] for rule in rules]
        wrapping.around_run(action, functools.partial(_run_unless_ignored, globs))


def _may_match(rule: IgnoreRuleSettings, host: str, task: Any) -> bool:
    names = labels.names_of(task)
    if earlier := _occurrences[host, names[0]]:
        names += [f"{name} ({earlier + 1})" for name in names]
    if not _matches(rule["host"], [host]) or not _matches(rule["task"], names):
        return False
    path = diffs.path_of(task, {})
    if rule["path"] is None or path is None or not os.path.isabs(path) or "$" in path:
        return True
    # A task that is given a folder can report a file in it.
    start = re.split(r"[*?]", rule["path"])[0]
    spellings = (path, os.path.normpath(path))
    return any(each.startswith(start) or start.startswith(each) for each in spellings)


def _matches(glob: str | None, texts: list[str]) -> bool:
    return glob is None or any(labels.matches(glob, text) for text in texts)


def _run_unless_ignored(
    globs: list[str | None], run: Callable[[], Any], action: views.Action
) -> Any:
    task = action._task
    trial = _try_in_check_mode(task, run)
    if not trial.get("changed") or trial.get("failed") or trial.get("skipped"):
        return run()
    if not any(_matches(glob, _changed_paths(task, trial)) for glob in globs):
        return run()

    assignment = fork.required_assignment()
    emit({"left_alone": {"host": assignment.host, "task": assignment.task}})
    task.notify = None
    task.changed_when = [False]
    return {**{key: value for key, value in trial.items() if key != "diff"}, "changed": False}


def _try_in_check_mode(task: Any, run: Any) -> Mapping[str, Any]:
    """The diff names each file that would change. An action can take arguments out of its task."""
    before = task.check_mode, task.diff, task.async_val, dict(task.args)
    task.check_mode, task.diff, task.async_val = True, True, 0
    try:
        result: Mapping[str, Any] = run()
    except AnsibleActionSkip:
        result = {}
    finally:
        task.check_mode, task.diff, task.async_val, task.args = before
    return result


def _changed_paths(task: Any, trial: Mapping[str, Any]) -> list[str]:
    """Returns the paths that the provider's findings would name."""
    named = diffs.path_of(task, trial)
    paths = [path for _, path in diffs.entries_with_paths(trial.get("diff"), named)] or [named]
    return [path for path in paths if path]
