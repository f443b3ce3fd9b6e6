"""Keeps some hosts' failures from ending the playbook for the others.

Ansible stops when all hosts of a batch have failed, and under `any_errors_fatal` when one has. An
apply must not stop for a bystander. A check must not stop for any host, or one that is dead or
blank would hide the others. Such a host still takes no further part, and its results are reported.
"""

from __future__ import annotations

from typing import Any

from terraform_ansible.control import missing_values, scope
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit
from terraform_ansible.report import structure
from terraform_ansible.seam import internals, methods, task_results, views, wrapping

# The spared hosts that are hidden from Ansible's two lists between batches, when it counts them.
_failed: set[str] = set()
_unreachable: set[str] = set()

_spared: set[str] = set()
_with_own_failure: set[str] = set()


def install() -> None:
    methods.RUN_BATCH.around(_run_batch)
    methods.PROCESS_RESULTS.around(_process_results)


def _is_spared(ending: task_results.Ending) -> bool:
    if this_run.is_apply():
        return scope.is_bystander(ending.host)
    # A `run_once` task runs for all the hosts, so its failure is that of all of them.
    if ending.task.run_once:
        return False
    # Under `any_errors_fatal`, a failure that is rescued takes all hosts into the `rescue`.
    return ending.is_unreachable or not structure.position_of(ending.task)["rescued_by"]


def _process_results(
    process: wrapping.Call[list[Any]], strategy: views.Strategy, iterator: views.PlayIterator
) -> list[Any]:
    results = process()
    failed, unreachable = internals.stopped_hosts(strategy._tqm)
    counted = []
    for result in results:
        ending = task_results.ending_of(result)
        host = ending.host
        went_wrong = ending.has_failed or ending.is_unreachable
        if went_wrong:
            _with_own_failure.add(host)
        if went_wrong and _is_spared(ending):
            _spared.add(host)
        else:
            counted.append(result)
        has_stopped = host in unreachable or (scope.is_bystander(host) and host in failed)
        missing_values.note_whether_stopped(host, has_stopped)
    for host in _spared.intersection(failed):
        del failed[host]
    if counted and iterator.batch_size > 1 and scope.has_bystanders():
        # `max_fail_percentage` is a share of this number.
        real = [name for name in strategy._hosts_cache if not scope.is_bystander(name)]
        iterator.batch_size = max(len(real), 1)
    return counted


def _run_batch(run: wrapping.Call[int], queue_manager: views.QueueManager, play: views.Play) -> int:
    failed, unreachable = internals.stopped_hosts(queue_manager)
    failed.update(dict.fromkeys(_failed, True))
    unreachable.update(dict.fromkeys(_unreachable, True))
    stopped_before = {*failed, *unreachable}
    batch = [host.name for host in internals.inventory_of(play).get_hosts(play.hosts)]
    try:
        status = run()
    finally:
        # Ansible has replaced its list of failed hosts.
        failed, unreachable = internals.stopped_hosts(queue_manager)
        all_stopped = {*failed, *unreachable}
        _hide_spared(failed, _failed)
        _hide_spared(unreachable, _unreachable)

    stopped = {*failed, *unreachable}
    real = {name for name in batch if not scope.is_bystander(name)}
    if (real & all_stopped) - stopped_before - _with_own_failure:
        # No callback tells that `any_errors_fatal` or `run_once` has stopped the other hosts.
        emit({"aborted": {}})
    if not this_run.is_apply():
        return status & ~queue_manager.RUN_FAILED_BREAK_PLAY
    if real and len(real) < len(batch) and real <= stopped - stopped_before:
        return status | queue_manager.RUN_FAILED_BREAK_PLAY
    if _spared and not stopped:
        return status & queue_manager.RUN_FAILED_BREAK_PLAY
    return status


def _hide_spared(listed: dict[str, bool], hidden: set[str]) -> None:
    hidden.clear()
    hidden.update(host for host in listed if not this_run.is_apply() or scope.is_bystander(host))
    for host in hidden:
        del listed[host]
