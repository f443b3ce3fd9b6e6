"""Makes each task run on each host in the way that `task_mode` decides."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionSkip, AnsibleError
from ansible.playbook.handler import Handler
from ansible.playbook.task_include import TaskInclude

from terraform_ansible.control import ignored_drift, retries, scope, task_holds, task_repair
from terraform_ansible.control.task_mode import ActionFacts, Decision, Mode, Situation, decide
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.settings import IgnoreRuleSettings
from terraform_ansible.report import controller_tasks, dataflow, labels, other_hosts, tasks
from terraform_ansible.seam import fork, internals, methods, views, wrapping

# All that these modules do is to write the files that their arguments name.
_STAGING_MODULES = (
    "archive", "assemble", "copy", "file", "get_url", "git", "subversion", "tempfile", "template",
    "unarchive",
)  # fmt: skip


def install() -> None:
    methods.RUN_TASK.before(_impose_mode)
    methods.CREATE_ACTION.after(_fit_action)
    methods.CREATE_ACTION.after(_guard_held_delegate)


def only_reads(task: views.Task) -> bool:
    """Returns whether a task that has its final mode can be taken to change nothing."""
    return bool(task.check_mode) or tasks.never_changes(task)


def _impose_mode(executor: views.TaskExecutor) -> None:
    task = executor._task
    mode = decide(_situation(task, None)).mode
    if mode is Mode.HELD:
        task_repair.note_held(task)
    if mode in (Mode.SKIPPED, Mode.HELD):
        task_repair.skip(task)
    elif mode is not Mode.AS_WRITTEN:
        task.check_mode = mode is Mode.CHECK_MODE
        # The rest of this fork behaves as it would in a check.
        internals.set_option("check", True)


def _fit_action(action: views.Action) -> None:
    decision = _decision_on(action)
    if decision.mode is Mode.HELD_BACK:
        # Ansible fails an `async` task in check mode.
        action._task.check_mode, action._task.async_val = True, 0
        assignment = fork.required_assignment()
        emit({"held_back": {"host": assignment.host, "task": assignment.task}})
    if decision.mode is Mode.HELD:
        action._task.check_mode, action._task.async_val = True, 0
        wrapping.around_run(action, _pass_over)
    if decision.spares_ignored_drift:
        rules = ignored_drift.rules_for(action._task)
        wrapping.around_run(action, functools.partial(_run_unless_ignored, rules))
    if decision.spares_any_change:
        wrapping.around_run(action, _run_unless_judged)
    if decision.cuts_retries:
        retries.cut_short(action)


def _guard_held_delegate(action: views.Action) -> None:
    """`seam/order.py` puts this hook outside those that report, so they all see its check mode."""
    if _decision_on(action).mode is Mode.FAILS_IF_IT_CHANGES:
        wrapping.around_run(action, _fail_if_it_changes)


def _decision_on(action: views.Action) -> Decision:
    """An action outside a fork belongs to no task, and is left as it is."""
    return decide(_situation(action._task, _facts_of(action))) if fork.assignment() else Decision()


def _situation(task: views.Task, action: ActionFacts | None) -> Situation:
    host = fork.required_assignment().host
    return Situation(
        is_apply=this_run.is_apply(),
        check_mode=task.check_mode,
        host_is_bystander=scope.is_bystander(host),
        host_is_applied=scope.is_applied(host),
        never_changes=tasks.never_changes(task),
        is_probe=labels.is_probe(task),
        is_vouched_for=labels.is_probe(task) or tasks.is_vouched_for(task),
        is_include=isinstance(task, TaskInclude),
        is_handler=isinstance(task, Handler),
        is_held=task_holds.is_held(task) or task_repair.needs_held_result(),
        is_left_out=task_repair.is_left_out(),
        precedes_repair=task_repair.precedes_repair(),
        action=action,
    )


def _facts_of(action: views.Action) -> ActionFacts:
    task, apply = action._task, this_run.as_apply()
    delegate = other_hosts.delegate_of(task)
    delegate_is_held = apply is not None and delegate in apply["left_out"]["held"]
    if dataflow.is_inside_an_action():
        return ActionFacts(is_nested=True, delegate_is_held=delegate_is_held)
    return ActionFacts(
        needs_connection=action._requires_connection,
        only_stages_files=only_stages_files(task, action._connection),
        is_slow_and_without_effect=tasks.short_action(task) in ("gather_facts", "pause", "setup"),
        may_match_ignore_rule=bool(ignored_drift.rules_for(task)),
        has_ignored_ledger_finding=ignored_drift.has_ignored_ledger_finding(task),
        has_retries=bool(task.until or task.retries),
        is_async=bool(task.async_val),
        delegate_is_held=delegate_is_held,
        delegate_is_withheld=delegate is not None and scope.is_withheld(delegate),
        is_held_on_delegate=delegate is not None and task_holds.is_held_on(delegate, task),
    )


def only_stages_files(task: views.Task, connection: views.Connection) -> bool:
    module = tasks.short_action(task)
    if module == "fetch":
        return True
    return module in _STAGING_MODULES and can_stage_files(task, connection)


def can_stage_files(task: views.Task, connection: views.Connection) -> bool:
    # With `become` a task configures the controller, which staging does not need.
    if connection.transport != "local" or connection.become:
        return False
    is_for_another_host = task.delegate_to and task.delegate_to not in constants.LOCALHOST
    return controller_tasks.is_errand(task) and not is_for_another_host


def _pass_over(run: Callable[[], Any], action: views.Action) -> Any:
    """Only the items of a loop that are delegated to the host with the hold come here."""
    task = action._task
    task_repair.note_held(task)
    task.until = [True] if task.until else task.until
    return _leave_alone(task, {"skipped": True, "msg": "The task is held."})


def _fail_if_it_changes(run: Callable[[], Any], action: views.Action) -> Any:
    delegate = other_hosts.delegate_of(action._task)
    trial = _try_in_check_mode(run, action._task)
    if isinstance(trial, Mapping) and (trial.get("changed") or trial.get("skipped")):
        raise AnsibleError(f"This task could change {delegate}, which is held.")
    return trial


def _run_unless_ignored(
    rules: list[IgnoreRuleSettings], run: Callable[[], Any], action: views.Action
) -> Any:
    task = action._task
    # The diff names each file that would change. An action can take arguments out of its task.
    trial = _try_in_check_mode(run, task, diff=True, async_val=0, args=dict(task.args))
    is_ignored = ignored_drift.match_change(rules, task, trial)
    if is_ignored or ignored_drift.has_ignored_ledger_finding(task):
        return _leave_alone(task, trial)
    return run()


def _run_unless_judged(run: Callable[[], Any], action: views.Action) -> Any:
    """A result that check mode skips or fails could be read by a later task, so it must be real."""
    task = action._task
    trial = _try_in_check_mode(run, task, args=dict(task.args))
    if not isinstance(trial, Mapping) or trial.get("skipped") or trial.get("failed"):
        return run()
    return _leave_alone(task, trial) if trial.get("changed") else trial


def _leave_alone(task: views.Task, trial: Mapping[str, Any]) -> dict[str, Any]:
    """The change that `trial` has found counts as no change, and notifies no handler."""
    assignment = fork.required_assignment()
    emit({"left_alone": {"host": assignment.host, "task": assignment.task}})
    task.notify = None
    task.changed_when = [False]
    return {**{key: value for key, value in trial.items() if key != "diff"}, "changed": False}


def _try_in_check_mode(run: Callable[[], Any], task: views.Task, **keywords: object) -> Any:
    """Runs the action in check mode and with other `keywords`, and gives the task its own back."""
    try:
        with internals.changed_keywords(task, check_mode=True, **keywords):
            return run()
    except AnsibleActionSkip:
        return {"skipped": True}
