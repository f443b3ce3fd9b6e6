"""Checks the host's key for actions that go round Ansible's connection to it.

`synchronize` is the usual one. It runs `rsync` on the controller, with an `ssh` that accepts any
key.
"""

from __future__ import annotations

import re
import shlex

from terraform_ansible.control import reach, ssh
from terraform_ansible.protocol import this_run
from terraform_ansible.report import hazards
from terraform_ansible.seam import methods, views
from terraform_ansible.seam.names import RSYNC_SSH_ARGUMENT

# `rsync` takes `[user@]machine:path` for a remote path, with brackets around an IPv6 address.
_REMOTE_PATH = re.compile(r"\[(?:[^]]*@)?([^]]+)\]:|(?:[^/:]*@)?([^/:]+):(?!//)")


def install() -> None:
    methods.CREATE_ACTION.after(_remember_connection)
    methods.ADD_INTERNAL_ARGUMENTS.after(_check_key_first)


def remote_machine(path: str) -> str | None:
    match = _REMOTE_PATH.match(path)
    return match and (match[1] or match[2])


def _remember_connection(action: views.Action) -> None:
    action.terraform_connection = action._connection


def _check_key_first(
    action: views.Action, module_name: str, module_args: views.Variables, task_vars: views.Variables
) -> None:
    given = action.terraform_connection
    used = action._connection
    if used is not given and ssh.is_openssh(given):
        # If the host's key is wrong, this command raises the error that any other task would.
        given.exec_command(reach.PROBE, sudoable=False)
        _refuse_replay()
    if module_name.rpartition(".")[2] == "synchronize" and used.transport == "local":
        _add_options_to_rsync(module_args, task_vars)


def _add_options_to_rsync(module_args: views.Variables, task_vars: views.Variables) -> None:
    machines = [remote_machine(str(module_args.get(key))) for key in ("src", "dest")]
    machine = machines[0] or machines[1]
    if machine is None:
        return
    host = str(task_vars["inventory_hostname"])
    address = task_vars["hostvars"][host].get("ansible_host", host)
    name = host if machine == address else machine
    users = ssh.UserOptions(module_args.get(RSYNC_SSH_ARGUMENT) or "")
    # Unless it is told to verify, the module puts options of its own before these.
    module_args["verify_host"] = True
    first = ssh.overriding_options(name, [users], uses_own_password=False)
    module_args[RSYNC_SSH_ARGUMENT] = f"{shlex.join(first)} {users.text}"
    _refuse_replay()


def _refuse_replay() -> None:
    if this_run.fast()["recording"] is not None:
        hazards.report("it makes an SSH connection of its own")
