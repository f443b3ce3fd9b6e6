"""Makes a notified handler a debt, which outlasts the apply until the handler has succeeded.

Ansible forgets a notification when its run ends. The task has converged by then, so no later run
would notify again. Here a debt is recorded before a task that notifies acts, and is taken back if
the task changes nothing. The next apply notifies the handler as it passes that task, so that the
handler runs at the flush at which the playbook would have run it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.task_include import TaskInclude

from terraform_ansible.control import debt_files, debt_names, reach, scope
from terraform_ansible.control.debt_account import Account, required_settings
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import Debt, TaskResult
from terraform_ansible.report import dataflow, structure, tasks
from terraform_ansible.seam import fork, internals, methods, moments, views, wrapping


@dataclass
class _Batch:
    """One of the user's plays, on some of its hosts."""

    play_name: str
    hosts: dict[str, views.Host]
    # The id of a `meta: noop` before the play's last flush, if a host has inherited a debt.
    last_call_id: str | None = None
    # The strategy and the iterator are known once the batch has asked for its first task.
    strategy: views.Strategy | None = None
    iterator: views.PlayIterator | None = None
    # By host, the handler that is under way. One that includes tasks lasts until they end.
    running: dict[str, views.Handler] = field(default_factory=dict)
    # The hosts that have failed, been lost, or had a handler fail. They keep their debts.
    troubled: set[str] = field(default_factory=set)


_play_names: dict[str, str] = {}
_accounts: dict[str, Account] = {}
_batch: _Batch | None = None

# The hosts whose files could not be read yet, since they had not answered.
_unread: set[str] = set()

# The hosts and the ids of the inherited debts whose handlers the playbook still has.
_payable: set[tuple[str, str]] = set()

_has_stopped_hosts = False


def install() -> None:
    moments.plays_reported.add(_name_plays)
    moments.before_batch.add(_begin_batch)
    moments.task_ended.add(_account_for_result)
    moments.before_stats.add(_finish)
    methods.RUN_BATCH.around(_run_batch)
    methods.GET_HOSTS_LEFT.before(_remember_strategy)
    methods.QUEUE_TASK.before(_queue_task)
    methods.RUN_META.around(_run_meta)
    methods.NOTIFY_HANDLER.before(_note_notification)
    methods.CREATE_ACTION.after(_extend_new_action)


def _name_plays(playbook: views.Playbook, user_plays: list[moments.PlayWithHosts]) -> None:
    _play_names.update(debt_names.of_plays([each.play for each in user_plays]))


def _begin_batch(play: views.Play) -> None:
    """`play` is Ansible's copy for this batch, which it has yet to compile."""
    global _batch
    hosts = internals.inventory_of(play).get_hosts(play.hosts)
    applied = {host.name: host for host in hosts if not scope.is_bystander(host.name)}
    _batch = _Batch(_play_names[play._uuid], applied)
    _open_accounts(list(applied))
    if any(_accounts[host].inherited or _accounts[host].has_strays() for host in applied):
        block = Block.load(
            [{"meta": "noop"}],
            play=play,
            variable_manager=play.get_variable_manager(),
            loader=play.get_loader(),
        )
        # No tag leaves out an implicit task.
        block.block[0].implicit = True
        _batch.last_call_id = block.block[0]._uuid
        play.post_tasks = [*play.post_tasks, block]


def _open_accounts(hosts: list[str]) -> None:
    apply = this_run.as_apply()
    known_hosts = set(apply["reach"]["known_hosts"] if apply else [])
    answered_late = [host for host in hosts if host in _unread and reach.contact_with(host)]
    unopened = [host for host in hosts if host not in _accounts]
    for host, on_host in debt_files.read_and_prune([*unopened, *answered_late]).items():
        if host not in _accounts:
            _accounts[host] = Account(host)
        _accounts[host].inherit(on_host, is_new_host=host not in known_hosts)
    _unread.difference_update(answered_late)
    _unread.update(host for host in unopened if not reach.contact_with(host))


def _remember_strategy(strategy: views.Strategy, iterator: views.PlayIterator) -> None:
    if _batch:
        _batch.strategy, _batch.iterator = strategy, iterator


def _run_batch(run: wrapping.Call[int], queue_manager: views.QueueManager, play: views.Play) -> int:
    global _batch, _has_stopped_hosts
    status = run()
    batch, _batch = _batch, None
    if batch is None:
        return status
    batch.troubled.update(*internals.stopped_hosts(queue_manager))
    _has_stopped_hosts |= bool(status)
    for host in batch.hosts:
        account = _accounts[host]
        for debt in _inherited_in(batch, account):
            if batch.iterator and debt_names.handler_for(debt, _handlers(batch)):
                _payable.add((host, debt["id"]))
        if host not in batch.troubled and _has_finished(batch, host):
            _end_handler(batch, host)
            # The playbook has chosen to go without these handlers, as by `meta: end_host`.
            account.remove_new(batch.play_name)
            account.save()
    return status


def _has_finished(batch: _Batch, host: str) -> bool:
    """A strategy can also give up on a play without marking any host as failed."""
    return batch.iterator is not None and internals.is_through(batch.iterator, batch.hosts[host])


def _unharmed_hosts(batch: _Batch) -> set[str]:
    assert batch.strategy
    batch.troubled.update(*internals.stopped_hosts(batch.strategy._tqm))
    return batch.hosts.keys() - batch.troubled


def _finish() -> None:
    """Only a run that went through every play shows that a handler no longer exists."""
    for host, account in _accounts.items() if not _has_stopped_hosts else []:
        gone = [key for key in account.inherited if (host, key) not in _payable]
        for debt in [*map(account.remove, gone), *account.give_up_strays()]:
            emit({"debt_dropped": {"host": host, "handler": debt["handler"]}})
        account.save()
    debt_files.finish_all_changes()


def _extend_new_action(action: views.Action) -> None:
    task, assignment = action._task, fork.assignment()
    can_notify = task.notify and not tasks.never_changes(task)
    is_applied = _batch and assignment and assignment.host in _batch.hosts
    if can_notify and is_applied and not dataflow.is_inside_an_action():
        wrapping.around_run(action, _announce_and_run)


def _announce_and_run(run: Callable[[], Any], action: views.Action) -> Any:
    task = action._task
    assert _batch and _batch.strategy and _batch.iterator
    host = fork.required_assignment().host
    with dataflow.unobserved():
        handlers = [
            handler
            for notification in tasks.as_list(task.notify)
            for handler in internals.handlers_for(_batch.strategy, _batch.iterator, notification)
        ]
        cause = None if isinstance(task, Handler) else task
        _accounts[host].announce([_new_debt(_batch, host, each, cause) for each in handlers])
    return run()


def _note_notification(handler: views.Handler, host: views.Host) -> None:
    """A fork cannot announce a handler that is loaded after its task, as by `include_role`."""
    if _batch and host.name in _batch.hosts and not _debts_to(_batch, host.name, handler):
        _accounts[host.name].add(_new_debt(_batch, host.name, handler, None))
        _accounts[host.name].save()


def _new_debt(batch: _Batch, host: str, handler: views.Handler, task: views.Task | None) -> Debt:
    """With no `task`, the debt has the cause of the handler that is under way, if there is one."""
    notifier = change = ""
    if task:
        notifier, change = debt_names.of_notifier(task), debt_names.of_change(task)
    elif host in batch.running and (paying := _debts_to(batch, host, batch.running[host])):
        notifier, change = paying[0]["notifier"], paying[0]["change"]
    name = debt_names.of_handler(handler)
    return {
        "id": debt_files.digest(batch.play_name, name),
        "owners": required_settings()["owners"],
        "playbook": required_settings()["playbook"],
        "play": batch.play_name,
        "handler": debt_names.label_of(handler),
        "handler_name": name,
        "notifier": notifier,
        "change": change,
    }


def _account_for_result(task: views.Task, result: TaskResult) -> None:
    batch, host = _batch, result["host"]
    if batch is None or host not in batch.hosts:
        return
    account = _accounts[host]
    for debt in account.take_announced():
        account.adopt_strays_of(debt["change"])
        if _may_have_changed(result):
            account.add(debt)

    has_failed = result["status"] in ("failed", "unreachable") and not result["ignored"]
    if isinstance(task, Handler):
        if has_failed:
            batch.running.pop(host, None)
            batch.troubled.add(host)
        elif not isinstance(task, TaskInclude) and _outermost(task) is task:
            _end_handler(batch, host)
    elif not has_failed and account.inherited:
        _notify_inherited(batch, host, debt_names.of_notifier(task))
    account.save()


def _may_have_changed(result: TaskResult) -> bool:
    """A loop that fails can have changed its earlier items, which a retry will find converged."""
    has_lost_result = result["status"] == "unreachable" and not result["delegated"]
    has_answered = reach.contact_with(result["host"]) is not None
    has_changed = any(item["status"] == "changed" for item in result["steps"])
    return has_changed or (has_lost_result and has_answered)


def _queue_task(
    strategy: views.Strategy, host: views.Host, task: views.Task, task_vars: views.Variables
) -> None:
    if _batch and host.name in _batch.hosts:
        _note_start(_batch, host.name, task)
        debt_files.finish_change(host.name)


def _run_meta(
    run: wrapping.Call[list[Any]],
    strategy: views.Strategy,
    task: views.Task,
    iterator: views.PlayIterator,
    target_host: views.Host,
) -> list[Any]:
    batch, host = _batch, target_host.name
    if batch and host in batch.hosts:
        if task._uuid == batch.last_call_id:
            _notify_inherited(batch, host, None)
        elif not task.implicit:
            _note_start(batch, host, task)
    if batch and internals.free_form_argument(task) == "clear_host_errors":
        batch.troubled.update(*internals.stopped_hosts(strategy._tqm))
    results = run()
    if batch and isinstance(task, Handler) and _outermost(task) is task:
        # Ansible runs most `meta` handlers once, for all the hosts that notified them.
        for name in _unharmed_hosts(batch):
            _pay(batch, name, task)
    return results


def _note_start(batch: _Batch, host: str, task: views.Task) -> None:
    """A handler that includes tasks has succeeded once its host goes on to another task."""
    handler = _outermost(task) if isinstance(task, Handler) else None
    running = batch.running.get(host)
    if running and not (handler and handler._uuid == running._uuid):
        _end_handler(batch, host)
    if handler:
        batch.running[host] = handler


def _end_handler(batch: _Batch, host: str) -> None:
    if handler := batch.running.pop(host, None):
        # Ansible takes the notifications of all the hosts for one run of such a handler.
        for name in _unharmed_hosts(batch) if handler.run_once else []:
            _pay(batch, name, handler)
        _pay(batch, host, handler)


def _pay(batch: _Batch, host: str, handler: views.Handler) -> None:
    for debt in _debts_to(batch, host, handler):
        _accounts[host].remove(debt["id"])
    _accounts[host].save()


def _notify_inherited(batch: _Batch, host: str, notifier: str | None) -> None:
    """Notifies the handlers owed to `notifier`, or with None all, before the play's last flush."""
    for debt in _inherited_in(batch, _accounts[host]):
        if notifier in (None, debt["notifier"]):
            assert batch.strategy and batch.iterator
            internals.evaluate_handler_names(batch.strategy, batch.iterator)
            if handler := debt_names.handler_for(debt, _handlers(batch)):
                handler.notify_host(batch.hosts[host])


def _inherited_in(batch: _Batch, account: Account) -> list[Debt]:
    return [account.debts[key] for key in account.inherited if _is_in(batch, account.debts[key])]


def _debts_to(batch: _Batch, host: str, handler: views.Handler) -> list[Debt]:
    name, label = debt_names.of_handler(handler), debt_names.label_of(handler)

    def is_paid_by_it(debt: Debt) -> bool:
        if not _is_in(batch, debt) or debt["handler"] != label:
            return False
        payer = debt_names.handler_for(debt, _handlers(batch))
        return payer is not None and debt_names.of_handler(payer) == name

    return list(filter(is_paid_by_it, _accounts[host].debts.values()))


def _is_in(batch: _Batch, debt: Debt) -> bool:
    """The debt of a play that has been renamed goes to the first play that has its handler."""
    return debt["play"] == batch.play_name or debt["play"] not in _play_names.values()


def _handlers(batch: _Batch) -> list[views.Handler]:
    assert batch.iterator
    return cast("list[views.Handler]", list(structure.tasks_in(batch.iterator._play.handlers)))


def _outermost(handler: views.Handler) -> views.Handler:
    """Returns the handler that included this one, or else this one."""
    includes = structure.dynamic_includes_of(handler)
    return next((each for each in reversed(includes) if isinstance(each, Handler)), handler)
