"""Reports, for each module that an apply runs, how its things stood before it and after it.

`host/observer.py` does the looking. It travels in the module's own payload.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ansible.playbook.handler import Handler

from terraform_ansible.host import observer
from terraform_ansible.ledger import arguments, beside_module, entries, neighbours, units
from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import Handled
from terraform_ansible.report import dataflow, labels, tasks
from terraform_ansible.seam import fork, internals, methods, views, wrapping
from terraform_ansible.seam.names import INTERNAL_ARGUMENT_PREFIX


@dataclass
class _Call:
    """The call of a module that is being prepared."""

    request: dict[str, Any]
    # The digest of a command's arguments, by which the ledger knows what it wrote before.
    arguments: str
    is_whole: bool


@dataclass
class _Progress:
    """What the outermost action has done so far."""

    has_run_a_command: bool = False
    has_reported: bool = False
    acts_once: bool = False
    # The units that the task's handlers restart or reload.
    units: list[str] = field(default_factory=list)


_sources: dict[str, str] = {}
_call: _Call | None = None
_progress = _Progress()


def install() -> None:
    # The forks inherit the sources, and would otherwise each read them.
    for name in ("modules/terraform_things", "writes", "observer"):
        _sources[name] = beside_module.source_of(name)
    methods.CREATE_ACTION.after(_extend_new_action)
    methods.ADD_INTERNAL_ARGUMENTS.after(_prepare_call)
    methods.BUILD_PAYLOAD.around(_add_observer)
    methods.EXECUTE_COMMAND.around(_take_report)


def _prepare_call(
    action: views.Action, module_name: str, module_args: views.Variables, task_vars: views.Variables
) -> None:
    global _call
    _call = None
    task, module = action._task, module_name.rpartition(".")[2]
    if not fork.assignment() or task.async_val or not arguments.can_write(task, module):
        return
    # Arguments that make no sense are for the module to refuse.
    with contextlib.suppress(Exception), dataflow.unobserved():
        if entries.acts_on_own_host(action):
            _call = _call_of(action, module_name, module_args)


def _call_of(action: views.Action, module_name: str, module_args: views.Variables) -> _Call:
    task, module = action._task, module_name.rpartition(".")[2]
    given = {
        name: value
        for name, value in module_args.items()
        if not name.startswith(INTERNAL_ARGUMENT_PREFIX)
    }
    sends_whole_file = (
        internals.builtin_name(action) in ("copy", "assemble")
        and arguments.is_true(task.args, "force", default=True)
        and given.get("state") not in ("directory", "link")
    )
    managed = arguments.managed_by(module, given, sends_whole_file, entries.account_of(action))
    request: dict[str, Any] = {
        "salt": entries.salt(),
        "paths": managed.paths,
        "things": managed.things,
        "earlier": [],
        "scan": None,
    }
    if not _may_write_anything(task, module_name):
        return _Call(request, "", managed.is_whole)
    digest = entries.digest(dict(sorted(given.items())))
    is_own_machine = action._connection.transport == "local"
    request["scan"] = arguments.scan_for(given, is_own_machine)
    if given.get("creates"):
        request["scan_unless"] = os.path.join(str(given.get("chdir") or ""), str(given["creates"]))
    known = entries.entry_of(task)["things"]
    request["earlier"] = [name for name in known if known[name] == digest and name[0] == "/"]
    return _Call(request, digest, is_whole=not is_own_machine)


def _may_write_anything(task: views.Task, module_name: str) -> bool:
    """Tells whether only watching the module shows what it writes."""
    is_command = module_name.rpartition(".")[2] in ("command", "expect")
    only_reads = labels.is_probe(task) or tasks.is_vouched_for(task)
    is_opaque = is_command or internals.is_users_own_module(module_name)
    return is_opaque and not (isinstance(task, Handler) or only_reads or task.no_log)


def _add_observer(build: wrapping.Call[Any]) -> Any:
    if _call is None:
        return build()
    things = (_sources["modules/terraform_things"], "look_at_all")
    scan = (_sources["writes"] if _call.request["scan"] else "", "Scan")
    return beside_module.add(build(), _sources["observer"], _call.request, things, scan)


def _take_report(
    execute: wrapping.Call[views.CommandResult], action: views.Action, cmd: str, in_data: Any
) -> views.CommandResult:
    _progress.has_run_a_command = True
    if not _call:
        return execute()
    result, line = beside_module.take_report(execute(), observer.MARKER)
    if line is None:
        return result
    with contextlib.suppress(ValueError, KeyError, TypeError):
        report = json.loads(line)
        is_partial = report["is_partial"] or not _call.is_whole
        observed: Handled = {
            **entries.unobserved(action._task, []),
            "arguments": _call.arguments,
            "window": report["window"],
            "things": report["things"],
            "is_partial": is_partial,
            "uncovered": report["uncovered"],
        }
        _report(observed)
    return result


def _extend_new_action(action: views.Action) -> None:
    if fork.assignment() and not dataflow.is_inside_an_action():
        wrapping.around_run(action, _run_and_report_the_unobserved)


def _run_and_report_the_unobserved(run: Callable[[], Any], action: views.Action) -> Any:
    """An action that no observer saw can have changed anything, or still lay claim to its path."""
    global _call, _progress
    _call, _progress, task = None, _Progress(), action._task
    module, given = tasks.short_action(task), dict(task.args)
    with contextlib.suppress(Exception), dataflow.unobserved():
        _progress.acts_once = arguments.acts_once(module, given)
        _progress.units = units.restarted_by_handlers(action)
    result = run()
    _call = None
    is_unobserved = _progress.has_run_a_command and not _progress.has_reported
    if is_unobserved and arguments.can_write(task, module):
        paths = []
        with contextlib.suppress(Exception), dataflow.unobserved():
            if entries.acts_on_own_host(action):
                paths = [path for path, *_ in arguments.managed_by(module, given).paths]
        _report(entries.unobserved(task, paths))
    return result


def _report(handled: Handled) -> None:
    _progress.has_reported = True
    neighbours.add_claims(handled["host"], (thing["name"] for thing in handled["things"]))
    emit({"handled": {**handled, "acts_once": _progress.acts_once, "units": _progress.units}})
