"""Lets the hosts that an apply leaves out take part in it, in check mode.

Such a *bystander* gathers its facts and registers its values, so that the other hosts get what
they would get from a run on all. It has no say in anything else.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleActionSkip, AnsibleError
from ansible.playbook.task_include import TaskInclude

from terraform_ansible import compat, fork
from terraform_ansible.control import scope
from terraform_ansible.protocol.channel import settings
from terraform_ansible.report import labels, other_hosts, tasks


def install() -> None:
    compat.RUN_TASK.wrap(_run_in_check_mode)
    compat.QUEUE_TASK.wrap(_queue_as_in_a_check)
    compat.GET_HOSTS_LEFT.wrap(_put_bystanders_last)
    compat.MAKE_BATCHES.wrap(_give_bystanders_own_batches)
    compat.RUN_META.wrap(_keep_play_going)
    compat.CREATE_ACTION.wrap(_guard_new_action)


def _only_reads(task: Any) -> bool:
    """Whether the user vouches for that. `check_mode: false` alone is also put on writes."""
    return labels.is_probe(task) or (task.check_mode is False and tasks.never_changes(task))


def _run_in_check_mode(run: Any, executor: Any, *args: Any, **kwargs: Any) -> Any:
    task = compat.task_of(executor)
    is_bystander = scope.is_bystander(fork.required_assignment().host)
    # The tasks that an include loads are shared by all hosts, and would inherit its check mode.
    if is_bystander and not isinstance(task, TaskInclude):
        task.check_mode = not _only_reads(task)
        compat.set_option("check", True)
    return run(executor, *args, **kwargs)


def _queue_as_in_a_check(
    queue: Any, strategy: Any, host: Any, task: Any, variables: Any, play_context: Any
) -> Any:
    if scope.is_bystander(host.name):
        variables["ansible_check_mode"] = True
        is_picked = not scope.is_passed_over(host.name)
        if task.run_once and not (is_picked or _has_only_bystanders(compat.batch_of(strategy))):
            # No other host has come to this task, and none may get its result or its failure.
            task = task.copy()
            task.run_once = False
    return queue(strategy, host, task, variables, play_context)


def _has_only_bystanders(names: list[str]) -> bool:
    return all(map(scope.is_bystander, names))


def _put_bystanders_last(get: Any, strategy: Any, iterator: Any) -> Any:
    """`run_once` picks the first of these hosts. The lists that templates see keep their order."""
    return sorted(get(strategy, iterator), key=lambda host: scope.is_passed_over(host.name))


def _give_bystanders_own_batches(make: Any, executor: Any, play: Any) -> Any:
    """A bystander must not take the place of a canary, nor be drained along with a batch."""
    batches = make(executor, play)
    if len(batches) < 2:
        return batches
    hosts = [host for batch in batches for host in batch]
    positions = {host.name: position for position, host in enumerate(hosts)}
    bystanders = [host for host in reversed(hosts) if scope.is_passed_over(host.name)]
    with scope.without_passed_over():
        real_batches = make(executor, play)

    merged = []
    for batch in real_batches:
        earlier = []
        while bystanders and positions[bystanders[-1].name] < positions[batch[0].name]:
            earlier.append(bystanders.pop())
        merged += [earlier, batch]
    return [batch for batch in [*merged, bystanders[::-1]] if batch]


def _keep_play_going(
    run: Any, strategy: Any, task: Any, play_context: Any, iterator: Any, target_host: Any
) -> Any:
    """A bystander can end a batch of bystanders, and nothing more."""
    if not scope.is_bystander(target_host.name):
        return run(strategy, task, play_context, iterator, target_host)
    ends_batch = compat.free_form_argument(task) in ("end_play", "end_batch")
    if ends_batch and not _has_only_bystanders(compat.batch_of(strategy)):
        return []
    results = run(strategy, task, play_context, iterator, target_host)
    if ends_batch:
        iterator.end_play = False
    return results


def _guard_new_action(create: Any, action: Any, *args: Any, **kwargs: Any) -> None:
    create(action, *args, **kwargs)
    task = compat.task_of(action)
    left_out = settings()["left_out"]
    if not left_out or not fork.assignment() or task.check_mode:
        return
    delegate = other_hosts.delegate_of(task)
    if delegate not in left_out["held"] or _only_reads(task):
        return

    def run_unless_it_changes(run: Any, *args: Any, **kwargs: Any) -> Any:
        task.check_mode = True
        try:
            result = run(*args, **kwargs)
        except AnsibleActionSkip:
            result = {"skipped": True}
        finally:
            task.check_mode = False
        if isinstance(result, Mapping) and (result.get("changed") or result.get("skipped")):
            raise AnsibleError(f"This task could change {delegate}, which is held.")
        return result

    compat.wrap(action, "run", run_unless_it_changes)
