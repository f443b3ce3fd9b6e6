"""Sends a check's module calls to the runners."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ansible.module_utils.common.text.converters import to_text

from terraform_ansible import compat, fork, hooks
from terraform_ansible.host import fingerprint, frames
from terraform_ansible.report import other_hosts, tasks
from terraform_ansible.resident import launch, payload, pool, shared_code
from terraform_ansible.resident.pool import Runner

# Each of these starts a process for a command, and talks to it through pipes.
_CONNECTIONS = ("ssh", "local", "community.docker.docker")

_SHARED_ZIP = "shared"


@dataclass
class _Call:
    """One module's call, while its action prepares it."""

    # This lacks the shared code.
    payload: bytes | None = None
    build_whole_payload: Callable[[], Any] | None = None


_call: _Call | None = None


def install() -> None:
    pool.start()
    shared_code.install()
    compat.EXECUTE_MODULE.wrap(_execute_module)
    compat.BUILD_PAYLOAD.wrap(_build_payload)
    compat.EXECUTE_COMMAND.wrap(_execute_command)
    compat.RUN_META.wrap(_run_meta)
    hooks.before_stats.append(pool.end)


def suits_a_runner(action: Any) -> bool:
    """Whether the modules of this action only read, and would be piped to a POSIX host's Python."""
    task, connection = compat.task_of(action), compat.connection_of(action)
    return (
        _only_reads(task)
        and not task.async_val
        and fork.assignment() is not None
        and connection.transport in _CONNECTIONS
        and not compat.has_windows_shell(connection)
        and compat.pipes_modules_as_usual(action)
    )


def _only_reads(task: Any) -> bool:
    return bool(task.check_mode) or tasks.never_changes(task)


def _execute_module(original: Any, action: Any, *args: Any, **kwargs: Any) -> Any:
    global _call
    suits = suits_a_runner(action) and not kwargs.get("wrap_async")
    outer, _call = _call, _Call() if suits and not shared_code.is_overridden() else None
    try:
        return original(action, *args, **kwargs)
    finally:
        _call = outer


def _build_payload(build: Any, *args: Any, **kwargs: Any) -> Any:
    if _call is None:
        return build(*args, **kwargs)
    with shared_code.left_out():
        built = build(*args, **kwargs)
    _call.payload = compat.bytes_of_payload(built)
    _call.build_whole_payload = functools.partial(build, *args, **kwargs)
    return built


def _execute_command(
    original: Any,
    action: Any,
    cmd: str,
    sudoable: bool = True,
    in_data: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The arguments have Ansible's names, since its callers give them by keyword."""

    def execute(command: str, stdin: Any) -> Any:
        return original(action, command, sudoable, stdin, *args, **kwargs)

    if _call and _call.build_whole_payload and in_data is _call.payload:
        if result := _run_on_a_runner(action, cmd, in_data, execute):
            return result
        in_data = compat.bytes_of_payload(_call.build_whole_payload())
    try:
        return execute(cmd, in_data)
    finally:
        if fork.assignment() and not _only_reads(compat.task_of(action)):
            pool.retire(_host_of(action))


def _run_on_a_runner(action: Any, python: str, stdin: bytes, execute: Any) -> Any:
    """It is None if the call has to go Ansible's own way."""
    try:
        parsed = payload.parse(stdin)
    except payload.UnusualPayloadError:
        return None
    if parsed is None:
        return None
    become = compat.connection_of(action).become
    password = become and become.get_option("become_pass")
    runner = launch.runner_for(_host_of(action), python, password, execute)
    if runner is None:
        return None
    try:
        summary, stdout, stderr = _exchange(runner, parsed)
        pool.give_back(runner)
    except (OSError, EOFError):
        return None
    finally:
        runner.close()

    output, errors = (to_text(each, errors="surrogate_then_replace") for each in (stdout, stderr))
    result = fingerprint.parse_result(output)
    if result is None or result.get("exception"):
        # The crash could be the runner's doing, and its traceback would be.
        return None
    answer = json.loads(summary)
    parsed.module["apt_state"] = answer["apt_state"]
    return {
        "rc": answer["code"],
        "stdout": output,
        "stdout_lines": output.splitlines(),
        "stderr": errors,
        "stderr_lines": errors.splitlines(),
    }


def _exchange(runner: Runner, parsed: payload.Payload) -> list[bytes]:
    zips = []
    if _SHARED_ZIP not in runner.zips:
        runner.zips.append(_SHARED_ZIP)
        zips.append(shared_code.zipped())
    name = hashlib.sha256(parsed.code.encode()).hexdigest()[:12]
    if name not in runner.zips:
        runner.zips.append(name)
        zips.append(base64.b64decode(parsed.code))
    request = json.dumps({"module": parsed.module, "zips": len(zips)}).encode()
    with open(runner.requests, "wb", closefd=False) as requests:
        frames.write(requests, request, *zips)
    with open(runner.answers, "rb", closefd=False) as answers:
        return [frames.read(answers) for _ in range(3)]


def _host_of(action: Any) -> str:
    return other_hosts.delegate_of(compat.task_of(action)) or fork.required_assignment().host


def _run_meta(
    run: Any, strategy: Any, task: Any, play_context: Any, iterator: Any, target_host: Any
) -> Any:
    """The parameters have Ansible's names, since the `free` strategy passes one by keyword."""
    if compat.free_form_argument(task) == "reset_connection":
        pool.retire(target_host.name)
    return run(strategy, task, play_context, iterator, target_host)
