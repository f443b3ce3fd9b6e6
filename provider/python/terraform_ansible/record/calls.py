"""Reports each command that a fork runs on a host, and what came back."""

from __future__ import annotations

import contextlib
import hashlib
import json
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from terraform_ansible import login_output
from terraform_ansible.control import ssh, task_execution
from terraform_ansible.host import fingerprint
from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.protocol.events import BecomePrompt, Call, Module, ModuleAction, ShellAction
from terraform_ansible.record import bundle, places, real_calls, templates, unread_results
from terraform_ansible.report import dataflow, hazards
from terraform_ansible.report.hazards import NotReplayableError
from terraform_ansible.resident import payload
from terraform_ansible.resident.launch import RANDOM_MARKER
from terraform_ansible.seam import fork, internals, methods, views, wrapping

_SENDS_A_FILE = "it sends a file to the host; if all modules do, turn pipelining on"

_withheld_calls: list[Call] | None = None

# While a task stages files on the controller, this tells whether it has copied one for its module.
_has_staged_a_copy: bool | None = None


def install() -> None:
    methods.EXECUTE_COMMAND.around(_execute_and_report)
    methods.MAKE_TEMPORARY_FOLDER.around(_make_temporary_folder)
    methods.REMOVE_TEMPORARY_FOLDER.around(_remove_temporary_folder)
    methods.TRANSFER_FILE.before(_transfer_file)
    methods.CREATE_ACTION.after(_extend_new_action)


def _execute_and_report(
    original: wrapping.Call[views.CommandResult], action: views.Action, cmd: str, in_data: Any
) -> views.CommandResult:
    is_marked = _ignores_login_output(action, in_data)
    command = login_output.marked(cmd) if is_marked else cmd
    with fork.collect_command_lines() as command_lines:
        result = original(cmd=command)
    with hazards.instead_of_errors():
        _report(_describe_call(action, command_lines[-1], _module_in(in_data), in_data, result))
    if is_marked:
        output = "".join(login_output.split(result["stdout"]))
        return {**result, "stdout": output, "stdout_lines": output.splitlines()}
    return result


def _ignores_login_output(action: views.Action, stdin: str | bytes | None) -> bool:
    """Returns whether the command is a shell line of Ansible's own, whose output no task sees."""
    connection = action._connection
    return (
        internals.is_own_shell_line(action, stdin)
        and connection.allow_executable
        and not internals.has_windows_shell(connection)
    )


def _make_temporary_folder(original: wrapping.Call[str], action: views.Action) -> str:
    """A replay makes the folder too, as that fails when a home was deleted, and then removes it."""
    with _withholding_calls() as calls:
        path = original()
    if calls and not internals.runs_modules_on_controller(action._connection):
        calls[-1]["line"][-1] += f" && rmdir {shlex.quote(path)}"
        for call in calls:
            call["real"] = False
            _report(call)
    return path


def _remove_temporary_folder(original: wrapping.Call[None]) -> None:
    with _withholding_calls():
        original()


def _transfer_file() -> None:
    global _has_staged_a_copy
    if _has_staged_a_copy is None:
        hazards.report(_SENDS_A_FILE)
    else:
        _has_staged_a_copy = True


def _extend_new_action(action: views.Action) -> None:
    is_outermost = fork.assignment() and not dataflow.is_inside_an_action()
    if is_outermost and task_execution.only_stages_files(action._task, action._connection):
        wrapping.around_run(action, _stage_files)


def _stage_files(run: Callable[[], Any], action: views.Action) -> Any:
    """A replay does without a task that unpacks or copies a local file, and had nothing to do.

    That file is a recorded input, and so is each of the task's products that a later task reads.
    """
    global _has_staged_a_copy
    _has_staged_a_copy = False
    calls: list[Call] = []
    is_idle = False
    try:
        with _withholding_calls() as calls:
            result = run()
        is_idle = not (result.get("changed") or result.get("failed"))
        return result
    finally:
        has_copied, _has_staged_a_copy = _has_staged_a_copy, None
        is_piped = internals.pipes_modules_as_usual(action)
        if has_copied and not (is_idle and is_piped):
            hazards.report(_SENDS_A_FILE)
        elif has_copied:
            hazards.account_for_task()
        for call in [] if has_copied else calls:
            _report(call)


@contextlib.contextmanager
def _withholding_calls() -> Iterator[list[Call]]:
    """Yields a list that gains the calls made meanwhile, which are not reported."""
    global _withheld_calls
    outer = _withheld_calls
    _withheld_calls = []
    try:
        yield _withheld_calls
    finally:
        _withheld_calls = outer


def _report(call: Call) -> None:
    if _withheld_calls is None:
        emit({"call": call})
    else:
        _withheld_calls.append(call)


def _module_in(stdin: str | bytes | None) -> Module | None:
    try:
        parsed = payload.parse(stdin) if isinstance(stdin, bytes) else None
    except payload.UnusualPayloadError as error:
        raise NotReplayableError(str(error)) from error
    if parsed is None:
        return None
    bundle.add(parsed.code)
    return parsed.module


def _describe_call(
    action: views.Action,
    line: list[str],
    module: Module | None,
    stdin: str | bytes | None,
    result: views.CommandResult,
) -> Call:
    connection = action._connection
    if ssh.is_openssh(connection) and ssh.has_own_password(connection):
        raise NotReplayableError("`ansible_password` is set; use `ssh.password` in its place")
    assignment = fork.required_assignment()
    # The last word is the command for the host, with its environment and its interpreter.
    templates.examine_text(line[-1])
    if connection.transport == "local":
        places.bind("user")
    is_real = not action._task.check_mode
    folder = internals.working_folder_of(connection)
    setting = json.dumps([folder, line, None if module else repr(stdin)])
    prompt = _become_prompt(connection.become, line[-1], module)

    what_ran: ModuleAction | ShellAction
    if module:
        module = real_calls.prepare(module, action, result["stdout"])
        module = unread_results.with_result_key(module, action, result["stdout"])
        expected = fingerprint.digests(module, result["stdout"])
        if expected is None:
            raise NotReplayableError("its module gave no result")
        templates.examine_module_parameters(module["parameters"])
        if not internals.builtin_name(action):
            _refuse_private_paths(module)
        what_ran = {"module": {"module": module, "expected": expected}}
    else:
        what_ran = _shell_action(line, stdin, result, is_real or not internals.builtin_name(action))
    return {
        "host": assignment.host,
        "task": assignment.task,
        "setting": hashlib.sha256(RANDOM_MARKER.sub("", setting).encode()).hexdigest()[:16],
        "line": line,
        "folder": folder,
        "prompt": prompt,
        "real": is_real,
        "action": what_ran,
    }


def _refuse_private_paths(module: Module) -> None:
    """A plugin such as `synchronize` passes on our SSH options, whose files a replay lacks."""
    if any(folder in module["parameters"] for folder in settings()["folders"]):
        raise NotReplayableError("its action plugin names a file that only this run has")


def _shell_action(
    line: list[str], stdin: str | bytes | None, result: views.CommandResult, sees_errors: bool
) -> ShellAction:
    # A terminal merges the streams, and leaves only the remarks of `ssh` itself in this one.
    has_terminal = "-tt" in line
    is_users = login_output.MARKER not in line[-1]
    stderr = result["stderr"] if sees_errors and is_users and not has_terminal else None
    text = stdin.decode() if isinstance(stdin, bytes) else stdin or ""
    return {
        "shell": {"input": text, "code": result["rc"], "stdout": result["stdout"], "stderr": stderr}
    }


def _become_prompt(become: Any, command: str, module: Module | None) -> BecomePrompt | None:
    if not become or not become.success or become.success not in command:
        return None
    password = become.get_option("become_pass")
    if not password:
        return None
    if become.name != "sudo" or not module:
        raise NotReplayableError("a `become` password is replayed only for modules under sudo")
    return {"question": become.prompt, "answer": str(password), "success": become.success}
