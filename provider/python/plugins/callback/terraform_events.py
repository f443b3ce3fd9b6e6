"""Reports a run to the provider, beside whatever callbacks the user has."""

from __future__ import annotations

import os
import time
from typing import Any

from ansible.plugins.callback import CallbackBase

from terraform_ansible import inventory, prologue, results, sources, tasks, vault, worker
from terraform_ansible.channel import SETTINGS, emit, reported
from terraform_ansible.fast import hazards, recorder


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "terraform_events"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self._plays: list[str] = []
        self._described: set[str] = set()
        self._items: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self._in_prologue = False
        self._gate_open = SETTINGS["gate"] is None

    @reported
    def v2_playbook_on_start(self, playbook: Any) -> None:
        plays = playbook.get_plays()
        manager = plays[0].get_variable_manager()
        prompts = (prompt["name"] for play in plays for prompt in play.vars_prompt or [])
        if unanswered := sorted({name for name in prompts if name not in manager.extra_vars}):
            emit("prompts", variables=unanswered)
            os._exit(os.EX_USAGE)

        vault.report_early(plays[0].get_loader())
        emit("inventory", **inventory.describe(manager._inventory))
        self._plays = [play._uuid for play in plays]
        targets = [inventory.hosts_of(play) for play in plays]
        for play, hosts in zip(plays, targets, strict=True):
            pattern = play.hosts if isinstance(play.hosts, str) else ",".join(map(str, play.hosts))
            emit("play", pattern=pattern, hosts=[host.name for host in hosts or []])
            sources.report_roles(play.get_roles())
        prologue.insert(playbook, targets)

    @reported
    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._in_prologue = play._uuid not in self._plays
        if self._in_prologue:
            return
        if not self._gate_open:
            emit("gate")
            while not os.access(SETTINGS["gate"], os.F_OK):
                time.sleep(0.01)
            self._gate_open = True

        if SETTINGS["record"]:
            hazards.examine(play)
        known = play.get_variable_manager()._inventory
        emit(
            "batch",
            play=self._plays.index(play._uuid),
            hosts=[host.name for host in known.get_hosts(play.hosts)],
            play_hosts=[host.name for host in inventory.hosts_of(play) or []],
        )
        sources.report_handler_files(play, play.get_loader())

    @reported
    def v2_playbook_on_no_hosts_remaining(self) -> None:
        emit("aborted")

    @reported
    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._describe(task)

    @reported
    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        worker.assign(host.name, task._uuid)
        if not self._in_prologue:
            self._describe(task)
            emit("start", host=host.name, task=task._uuid, at=time.time())

    def v2_runner_item_on_ok(self, result: Any) -> None:
        self._item("ok", result)

    def v2_runner_item_on_failed(self, result: Any) -> None:
        self._item("failed", result)

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        self._item("skipped", result)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._result("ok", result, False)

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._result("skipped", result, False)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._result("failed", result, bool(ignore_errors))

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._result("unreachable", result, False)

    @reported
    def v2_playbook_on_stats(self, stats: Any) -> None:
        if SETTINGS["record"]:
            recorder.finish()
        hosts = {host: stats.summarize(host) for host in stats.processed}
        emit("stats", hosts=hosts, published=stats.custom)

    def _describe(self, task: Any) -> None:
        if not self._in_prologue and task._uuid not in self._described:
            self._described.add(task._uuid)
            emit("task", **tasks.describe(task))
            sources.report_roles([task._role] if task._role else [])

    @reported
    def _item(self, status: str, result: Any) -> None:
        step = results.describe(status, result._task, result._result)
        self._items.setdefault((result._host.name, result._task._uuid), []).append(step)

    @reported
    def _result(self, status: str, result: Any, ignored: bool) -> None:
        host, task = result._host.name, result._task
        whole = results.describe(status, task, result._result)
        if self._in_prologue:
            if task.action == prologue.WATCH:
                emit("watched", host=host, step=whole, listings=result._result.get("listings"))
            return

        self._describe(task)
        steps = self._items.pop((host, task._uuid), [])
        # A loop can fail or change as a whole though no item did.
        if not any(step["status"] == whole["status"] for step in steps):
            steps.append(whole)
        notify = task.notify or []
        emit(
            "result",
            host=host,
            task=task._uuid,
            at=time.time(),
            status=whole["status"],
            steps=steps,
            ignored=ignored,
            notify=[notify] if isinstance(notify, str) else list(map(str, notify)),
            delegated=bool(task.delegate_to),
        )
