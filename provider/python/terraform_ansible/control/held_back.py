"""Keeps `check_mode: false` from deploying in a check.

On a host that has had this playbook, such a task only repeats what an apply did. On a host that
has not, or that is held, it would write what nobody has approved. There it stays in check mode,
unless it says that it changes nothing or it only stages files on the controller.
"""

from __future__ import annotations

from typing import Any

from ansible import constants

from terraform_ansible.control import scope
from terraform_ansible.protocol.channel import emit
from terraform_ansible.report import controller_tasks, dataflow, other_hosts, tasks
from terraform_ansible.seam import fork, methods, views

# All that these modules do is to write the files that their arguments name.
_STAGING_MODULES = (
    "archive", "assemble", "copy", "file", "get_url", "git", "subversion", "tempfile", "template",
    "unarchive",
)  # fmt: skip


def install() -> None:
    methods.CREATE_ACTION.after(_hold_back_new_action)


def _hold_back_new_action(action: views.Action) -> None:
    task, assignment = action._task, fork.assignment()
    if task.check_mode or not assignment or dataflow.is_inside_an_action():
        return
    if not _would_deploy(action, task, assignment.host):
        return
    # Ansible fails an `async` task in check mode.
    task.check_mode, task.async_val = True, 0
    emit({"held_back": {"host": assignment.host, "task": assignment.task}})


def _would_deploy(action: Any, task: Any, host: str) -> bool:
    delegate = other_hosts.delegate_of(task)
    if scope.is_applied(host) and not (delegate and scope.is_withheld(delegate)):
        return False
    changes_nothing = tasks.never_changes(task) or not action._requires_connection
    return not (changes_nothing or _only_stages_files(action, task))


def _only_stages_files(action: Any, task: Any) -> bool:
    module = tasks.short_action(task)
    if module == "fetch":
        return True
    # With `become` a task configures the controller, which staging does not need.
    connection = action._connection
    if module not in _STAGING_MODULES or connection.transport != "local" or connection.become:
        return False
    is_for_another_host = task.delegate_to and task.delegate_to not in constants.LOCALHOST
    return controller_tasks.is_errand(task) and not is_for_another_host
