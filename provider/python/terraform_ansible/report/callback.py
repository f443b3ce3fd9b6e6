"""Turns Ansible's callbacks into events, and calls the `hooks` of the other features."""

from __future__ import annotations

import functools
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, ParamSpec

from ansible.playbook.handler import Handler
from ansible.plugins.callback import CallbackBase

from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import ItemResult, Status, Tally, TaskResult
from terraform_ansible.report import (
    inventory,
    labels,
    local_inputs,
    real_paths,
    results,
    structure,
    tasks,
)
from terraform_ansible.seam import fork, internals, methods, moments, task_results, views, wrapping

Parameters = ParamSpec("Parameters")


def install() -> None:
    """Reports what only a fork can see. Ansible loads the callback itself, from `plugins`."""
    methods.RUN_ACTION.before(_report_no_log_action)
    methods.LOAD_LOOKUP.around(_report_lookup)


def reports_failure(method: Callable[Parameters, None]) -> Callable[Parameters, None]:
    """Ansible carries on when a callback raises, and a lost event could pass for a clean host."""

    @functools.wraps(method)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        try:
            method(*args, **kwargs)
        except Exception as error:
            try:
                emit({"broken": {"error": f"{method.__name__}: {type(error).__name__}: {error}"}})
            except OSError:
                os._exit(os.EX_IOERR)

    return wrapper


class EventCallback(CallbackBase):
    def __init__(self) -> None:
        super().__init__()
        self._user_play_ids: list[str] = []
        self._in_prologue = False
        self._play: Any = None
        self._started_play_ids: set[str] = set()
        self._reported_task_ids: set[str] = set()
        self._reported_block_ids: set[str] = set()
        self._reported_handler_blocks = 0
        # By the name of the count and of the host, what the prologue added to Ansible's stats.
        self._prologue_counts: Counter[tuple[str, str]] = Counter()
        # The results of a loop's items wait here for the result of the whole loop.
        self._item_results: dict[fork.Assignment, list[ItemResult]] = {}

    @reports_failure
    def v2_playbook_on_start(self, playbook: Any) -> None:
        moments.playbook_loaded(playbook)

        methods.COUNT_RESULT.after(self._note_prologue_count)
        plays = playbook.get_plays()
        emit({"inventory": inventory.describe(internals.inventory_of(plays[0]))})
        self._user_play_ids = [play._uuid for play in plays]
        user_plays = [moments.PlayWithHosts(play, inventory.hosts_of(play)) for play in plays]
        for each in user_plays:
            emit(
                {"play": {"pattern": inventory.pattern_of(each.play), "hosts": _names(each.hosts)}}
            )
            for role in each.play.get_roles():
                local_inputs.report_role(role)

        moments.plays_reported(playbook, user_plays)

    @reports_failure
    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._in_prologue = play._uuid not in self._user_play_ids
        if self._in_prologue:
            return
        moments.before_batch(play)

        index = self._user_play_ids.index(play._uuid)
        batch_hosts = _names(internals.inventory_of(play).get_hosts(play.hosts))
        # Repeating them for each batch would be quadratic under `serial: 1`.
        is_first_batch = play._uuid not in self._started_play_ids
        play_hosts = _names(inventory.hosts_of(play)) if is_first_batch else []
        self._started_play_ids.add(play._uuid)
        emit({"batch": {"play": index, "hosts": batch_hosts, "play_hosts": play_hosts}})
        local_inputs.report_handler_files(play)
        self._play = play
        self._reported_handler_blocks = 0

    @reports_failure
    def v2_playbook_on_no_hosts_remaining(self) -> None:
        emit({"aborted": {}})

    @reports_failure
    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        if not self._in_prologue:
            self._report_task(task)

    @reports_failure
    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        fork.assign(host.name, task._uuid)
        if not self._in_prologue:
            self._report_task(task)
            emit({"start": {"host": host.name, "task": task._uuid, "at": time.time()}})

    @reports_failure
    def v2_runner_item_on_ok(self, result: Any) -> None:
        self._keep_item_result("ok", _unpack(result))

    @reports_failure
    def v2_runner_item_on_failed(self, result: Any) -> None:
        self._keep_item_result("failed", _unpack(result))

    @reports_failure
    def v2_runner_item_on_skipped(self, result: Any) -> None:
        self._keep_item_result("skipped", _unpack(result))

    @reports_failure
    def v2_runner_on_ok(self, result: Any) -> None:
        self._report_result("ok", _unpack(result))

    @reports_failure
    def v2_runner_on_skipped(self, result: Any) -> None:
        self._report_result("skipped", _unpack(result))

    @reports_failure
    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._report_result("failed", _unpack(result), ignored=bool(ignore_errors))

    @reports_failure
    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._report_result("unreachable", _unpack(result))

    @reports_failure
    def v2_playbook_on_stats(self, stats: Any) -> None:
        moments.before_stats()
        tallies = {host: self._tally(host, stats.summarize(host)) for host in stats.processed}
        # JSON has no infinity and no NaN, so those become text.
        published = json.dumps(stats.custom, default=str, skipkeys=True)
        emit({"stats": {"hosts": tallies, "published": json.loads(published, parse_constant=str)}})

    def _note_prologue_count(self, what: str, host: str) -> None:
        if self._in_prologue:
            self._prologue_counts[what, host] += 1

    def _tally(self, host: str, summary: dict[str, int]) -> Tally:
        return {
            "ok": summary["ok"] - self._prologue_counts["ok", host],
            "changed": summary["changed"] - self._prologue_counts["changed", host],
            "skipped": summary["skipped"] - self._prologue_counts["skipped", host],
            "failures": summary["failures"],
            "unreachable": summary["unreachable"],
            "rescued": summary["rescued"],
        }

    def _report_task(self, task: Any) -> None:
        """Also reports the tasks that this one decides about, which may never be reached."""
        self._describe(task)
        # An `include_role` adds its handlers to the play.
        new_handlers = self._play.handlers[self._reported_handler_blocks :]
        self._reported_handler_blocks += len(new_handlers)
        self._describe_all(new_handlers)

    def _describe_all(self, entries: list[Any]) -> None:
        for task in structure.tasks_in(entries):
            if isinstance(task, Handler) or structure.is_selected(task, self._play):
                self._describe(task)

    def _describe(self, task: Any) -> None:
        if task._uuid in self._reported_task_ids:
            return
        self._reported_task_ids.add(task._uuid)
        emit({"task": tasks.describe(task, labels.is_probe(task))})
        if role := task._role:
            local_inputs.report_role(role)
        for block in structure.blocks_with_rescue(task):
            if block._uuid not in self._reported_block_ids:
                self._reported_block_ids.add(block._uuid)
                self._describe_all([*block.block, *block.rescue])

    def _keep_item_result(self, status: Status, result: task_results.Result) -> None:
        assignment = fork.Assignment(result.host, result.task._uuid)
        item_result = results.describe(_final(status, result), result.task, result.values)
        self._item_results.setdefault(assignment, []).append(item_result)

    def _report_result(
        self, status: Status, result: task_results.Result, ignored: bool = False
    ) -> None:
        task = result.task
        whole = results.describe(_final(status, result), task, result.values)
        if self._in_prologue:
            moments.prologue_result(result, whole)
            return

        self._report_task(task)
        items = self._item_results.pop(fork.Assignment(result.host, task._uuid), [])
        # A loop can fail or change as a whole though no item did.
        if not any(item["status"] == whole["status"] for item in items):
            items.append(whole)
        described: TaskResult = {
            "host": result.host,
            "task": task._uuid,
            "at": time.time(),
            "status": whole["status"],
            "steps": items,
            "ignored": ignored,
            "notify": tasks.as_list(task.notify),
            "delegated": bool(task.delegate_to),
        }
        emit({"result": described})
        moments.task_ended(task, described)


def _unpack(result: Any) -> task_results.Result:
    return task_results.unpack_result(result, real_paths.choose)


def _names(hosts: list[Any]) -> list[str]:
    return [host.name for host in hosts]


def _final(status: Status, result: task_results.Result) -> Status:
    """`status` is what the callback's name says, which is the same for a change as for none."""
    if result.is_unreachable:
        return "unreachable"
    if status == "ok" and result.is_changed:
        return "changed"
    return status


def _report_no_log_action(action: views.Action) -> None:
    """`no_log` makes a skip by `when` look like a skip by check mode. Only the second gets here."""
    assignment = fork.assignment()
    if assignment and action._task.no_log:
        emit({"acted": {"host": assignment.host, "task": assignment.task}})


def _report_lookup(load: wrapping.Call[Any], name: str) -> Any:
    if not load.kwargs.get("class_only"):
        emit({"lookup": {"name": name, "task": fork.task_id()}})
    return load()
