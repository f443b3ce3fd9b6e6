"""Asks each host in a check which handlers it is owed, since a killed apply leaves no state.

The question goes over the connection of the first task that runs a command there. So a host that
the playbook never contacts is not contacted for it, and a replay repeats it like any other call.
"""

from __future__ import annotations

from terraform_ansible.control import debt_account, debt_files
from terraform_ansible.protocol.channel import RUN_FOLDER, emit
from terraform_ansible.report import current
from terraform_ansible.seam import fork, internals, methods, moments, views

_has_handlers = False


def install() -> None:
    moments.plays_reported.add(_look_for_handlers)
    methods.EXECUTE_COMMAND.before(_ask_before_first_command)


def _look_for_handlers(playbook: views.Playbook, user_plays: list[moments.PlayWithHosts]) -> None:
    global _has_handlers
    plays = [each.play for each in user_plays]
    _has_handlers = any(play.handlers or play.compile_roles_handlers() for play in plays)


def _ask_before_first_command(action: views.Action, cmd: str, in_data: object) -> None:
    assignment = fork.assignment()
    # An `include_role` adds its handlers to the play as it runs.
    may_owe = hasattr(current, "play") and (_has_handlers or current.play.handlers)
    if assignment and may_owe and _is_first_use_of_login(action, assignment.host):
        owners = debt_account.required_settings()["owners"]
        script = debt_files.script_that_lists(assignment.host, owners)
        answer = internals.run_on_host(action, script, may_become=False)
        if debts := debt_files.debts_in(answer["stdout"]):
            emit({"owed": {"host": assignment.host, "debts": debts}})


def _is_first_use_of_login(action: views.Action, host: str) -> bool:
    """Each account on a host has its own folder, and plays can log in with different ones."""
    connection = action._connection
    if (
        action._task.delegate_to
        # The other end of a `raw` command need not be a shell.
        or internals.builtin_name(action) == "raw"
        or internals.has_windows_shell(connection)
        or internals.runs_modules_on_controller(connection)
    ):
        return False
    login = debt_files.digest(host, str(connection.transport), str(action._get_remote_user()))
    try:
        (RUN_FOLDER / f"asked-{login}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
