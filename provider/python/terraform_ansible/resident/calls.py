"""Sends module calls to the runners."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from terraform_ansible.control import task_execution
from terraform_ansible.host import fingerprint
from terraform_ansible.ledger import beside_module
from terraform_ansible.protocol import this_run
from terraform_ansible.report import other_hosts
from terraform_ansible.resident import (
    exchange,
    launch,
    payload,
    pool,
    replayed_answers,
    shared_code,
    temporary_folders,
)
from terraform_ansible.resident.suitability import suits_a_runner
from terraform_ansible.seam import fork, internals, methods, moments, views, wrapping
from terraform_ansible.seam.names import USED_BY_RUNNERS

RELIES_ON = USED_BY_RUNNERS


@dataclass
class _Call:
    """One module's call, while its action prepares it."""

    # The payload without the shared code, which only a runner can use.
    payload: bytes | None = None
    additions: list[beside_module.Addition] = field(default_factory=list)
    build_whole_payload: Callable[[], Any] | None = None


_call: _Call | None = None

# The items of a loop share a connection, which must be wrapped only once.
_wrapped_connections: weakref.WeakSet[views.Connection] = weakref.WeakSet()


def install() -> None:
    # What the main process has made, each fork inherits.
    launch.program()
    pool.start(first=shared_code.zipped)
    replayed_answers.install()
    shared_code.install()
    temporary_folders.install()
    methods.CREATE_ACTION.after(_retire_with_connection)
    methods.EXECUTE_MODULE.around(_execute_module)
    methods.BUILD_PAYLOAD.around(_build_payload)
    methods.EXECUTE_COMMAND.around(_execute_command)
    methods.RUN_META.before(_retire_on_reset)
    moments.before_stats.add(pool.end)


def _execute_module(original: wrapping.Call[Any], action: views.Action, wrap_async: bool) -> Any:
    global _call
    suits = suits_a_runner(action) and not wrap_async
    outer, _call = _call, _Call() if suits and not shared_code.is_overridden() else None
    try:
        return original()
    finally:
        _call = outer


def _build_payload(build: wrapping.Call[Any]) -> Any:
    if _call is None:
        return build()
    with shared_code.left_out(), beside_module.kept_apart() as _call.additions:
        built = build()
    _call.payload = internals.bytes_of_payload(built)
    _call.build_whole_payload = build
    return built


def _execute_command(
    original: wrapping.Call[views.CommandResult], action: views.Action, cmd: str, in_data: Any
) -> views.CommandResult:
    def execute(command: str, stdin: Any) -> views.CommandResult:
        return original(cmd=command, in_data=stdin)

    if _call and _call.build_whole_payload and in_data is _call.payload:
        if result := _run_on_a_runner(action, cmd, in_data, _call.additions, execute):
            return result
        in_data = internals.bytes_of_payload(_call.build_whole_payload())
    replayed_answers.before_asking_host(action, in_data)
    try:
        return execute(cmd, in_data)
    finally:
        # The runners of a check do not watch their surroundings, as those of an apply do.
        is_in_check = fork.assignment() and not this_run.is_apply()
        if is_in_check and not task_execution.only_reads(action._task):
            pool.retire(_host_of(action))


def _run_on_a_runner(
    action: views.Action,
    python: str,
    stdin: bytes,
    additions: list[beside_module.Addition],
    execute: Callable[..., object],
) -> views.CommandResult | None:
    """Returns None if the call has to go Ansible's own way."""
    try:
        parsed = payload.parse(stdin)
    except payload.UnusualPayloadError:
        return None
    if parsed is None:
        return None
    become = action._connection.become
    password = become and become.get_option("become_pass")
    # An apply does not trust `changed_when: false`, which is often set on tasks that do change.
    can_change = this_run.is_apply() and not action._task.check_mode
    answer = replayed_answers.take(
        action, parsed.module, lambda: launch.command_line_for(python, execute)
    )
    if answer is None:
        replayed_answers.before_asking_host(action, stdin)
        answer = exchange.ask(
            exchange.Request(parsed, additions, can_change),
            lambda: launch.runner_for(_host_of(action), python, password, execute),
        )
    if answer is None:
        return None

    if not can_change:
        result = fingerprint.parse_result(answer.stdout)
        if result is None or result.get("exception"):
            # The crash could be the runner's doing, and its traceback would be.
            return None
    if answer.apt_state:
        parsed.module["apt"] = {"state": answer.apt_state, "output": answer.stdout}
    return {
        "rc": answer.code,
        "stdout": answer.stdout,
        "stdout_lines": answer.stdout.splitlines(),
        "stderr": answer.stderr,
        "stderr_lines": answer.stderr.splitlines(),
    }


def _host_of(action: views.Action) -> str:
    return other_hosts.delegate_of(action._task) or fork.required_assignment().host


def _retire_on_reset(
    strategy: views.Strategy, task: views.Task, _: views.PlayIterator, host: views.Host
) -> None:
    if internals.free_form_argument(task) == "reset_connection":
        pool.retire(host.name)


def _retire_with_connection(action: views.Action) -> None:
    """An action such as `reboot` resets its connection, so that it has to log in again."""
    connection = action._connection
    if not fork.assignment() or connection in _wrapped_connections:
        return
    _wrapped_connections.add(connection)

    def retire_and_reset(reset: Callable[[], None]) -> None:
        pool.retire(_host_of(action))
        reset()

    if hasattr(connection, "reset"):
        wrapping.wrap(connection, "reset", retire_and_reset)
