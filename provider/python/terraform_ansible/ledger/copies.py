"""Has each module of an apply save the files that it overwrites, unless an apply wrote them.

`host/modules/terraform_copies.py` does the saving, and the copies stay on the host.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import time
from typing import Any

from ansible import constants

from terraform_ansible.control.names_by_host import NamesByHost
from terraform_ansible.host import writes
from terraform_ansible.host.modules import terraform_copies
from terraform_ansible.ledger import arguments, beside_module, entries
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit
from terraform_ansible.report import controller_tasks, dataflow, other_hosts
from terraform_ansible.seam import fork, internals, methods, views, wrapping

# The forks inherit both, so all the copies of a run are in folders of one name.
_SOURCE = beside_module.source_of("modules/terraform_copies")
_APPLY = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"

# By the host that a task runs for, the keys of the files as the tasks of this run have left them.
_written = NamesByHost("written")

# The request for the module that is being prepared.
_request: dict[str, Any] | None = None


def install() -> None:
    methods.ADD_INTERNAL_ARGUMENTS.after(_prepare_request)
    methods.BUILD_PAYLOAD.around(_add_saver)
    methods.EXECUTE_COMMAND.around(_take_report)


def _is_on_a_host(action: views.Action) -> bool:
    """What a task builds on the controller for the other hosts is nobody's hand fix."""
    task, connection = action._task, action._connection
    if internals.runs_modules_on_controller(connection):
        return False
    is_for_another_host = task.delegate_to and task.delegate_to not in constants.LOCALHOST
    if connection.transport != "local" or connection.become or is_for_another_host:
        return True
    return not controller_tasks.is_errand(task)


def report(task: views.Task, path: str, copy: str | None) -> None:
    """`no_log` hides the file's name, so its copy is given as the folder of this run."""
    if task.no_log:
        path, copy = "", copy and copy.removesuffix(path)
    assignment = fork.required_assignment()
    emit(
        {
            "overwritten": {
                "host": assignment.host,
                "task": assignment.task,
                "delegate": other_hosts.delegate_of(task),
                "path": path,
                "copy": copy,
            }
        }
    )


def _prepare_request(
    action: views.Action, module_name: str, module_args: views.Variables, task_vars: views.Variables
) -> None:
    global _request
    _request = None
    task, module = action._task, module_name.rpartition(".")[2]
    if not fork.assignment() or task.async_val or not arguments.can_write(task, module):
        return
    with dataflow.unobserved():
        if _is_on_a_host(action):
            _request = _request_for(action, module, module_args)


def _request_for(action: views.Action, module: str, given: views.Variables) -> dict[str, Any]:
    apply, task, host = this_run.as_apply(), action._task, fork.required_assignment().host
    assert apply
    target = other_hosts.delegate_of(task) or host
    stored = apply["written"]
    known = [*stored["common"], *stored["hosts"][target]] if target in stored["hosts"] else []
    of_this_run = (entry.rpartition(" ") for entry in _written[host] | _written[target])
    known += [key for on, _, key in of_this_run if on == target]

    named: list[str] = []
    # Arguments that make no sense are for the module to refuse.
    with contextlib.suppress(Exception):
        for path, name_in_folder, _ in arguments.managed_by(module, given).paths:
            named += [path, f"{path}/{name_in_folder}"] if name_in_folder else [path]
    at_risk = _files_of_command(task, given, target) if module in ("command", "expect") else []
    return {
        "apply": _APPLY,
        "salt": entries.salt(),
        "known": known,
        "named": named + at_risk,
        "at_risk": at_risk,
        "is_own_machine": action._connection.transport == "local",
    }


def _files_of_command(task: views.Task, given: views.Variables, target: str) -> list[str]:
    """Returns the files that a command is likely to overwrite.

    Those are the ones that it wrote in an earlier apply, those that it names and any command wrote,
    and the configuration that it redirects its output to.
    """
    of_commands, text = entries.variant_of(target), arguments.text_of(given)
    own = of_commands.get(entries.id_of(task))
    files = {name for name in own["things"] if name.startswith("/")} if own else set()
    of_any = {name for entry in of_commands.values() for name in entry["things"]}
    files.update(of_any.intersection(arguments.paths_in(text)))
    files.update(filter(writes.is_kept, arguments.paths_redirected_to(text)))
    return sorted(files)


def _add_saver(build: wrapping.Call[Any]) -> Any:
    return beside_module.add(build(), _SOURCE, _request) if _request else build()


def _take_report(
    execute: wrapping.Call[views.CommandResult], action: views.Action, cmd: str, in_data: Any
) -> views.CommandResult:
    if not _request:
        return execute()
    result, line = beside_module.take_report(execute(), terraform_copies.MARKER)
    if line is None:
        return result
    told, task, host = json.loads(line), action._task, fork.required_assignment().host
    for path, copy in told["files"]:
        report(task, str(path), copy and str(copy))
    target = other_hosts.delegate_of(task) or host
    _written[host] |= {f"{target} {key}" for key in told["written"]}
    others = [key for key, is_named in told["written"].items() if target != host or not is_named]
    if others:
        emit({"wrote": {"host": host, "on": target, "keys": others}})
    if told["error"]:
        failure = {"failed": True, "msg": f"{told['error']}. The task has left it as it was."}
        return beside_module.with_output(result, json.dumps(failure))
    return result
