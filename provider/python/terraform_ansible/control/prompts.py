"""Refuses prompts. With no terminal, Ansible would go on as if they had been answered."""

from __future__ import annotations

import os

from ansible.errors import AnsibleActionFail

from terraform_ansible.protocol.channel import emit
from terraform_ansible.report import tasks
from terraform_ansible.seam import methods, moments, views


def install() -> None:
    moments.playbook_loaded.add(_exit_on_unanswered_variables)
    methods.RUN_ACTION.before(_fail_on_endless_pause)


def _exit_on_unanswered_variables(playbook: views.Playbook) -> None:
    plays = playbook.get_plays()
    answered = plays[0].get_variable_manager().extra_vars
    asked = {prompt["name"] for play in plays for prompt in play.vars_prompt or []}
    unanswered = sorted(name for name in asked if name not in answered)
    if unanswered:
        emit({"prompts": {"variables": unanswered}})
        os._exit(os.EX_USAGE)


def _fail_on_endless_pause(action: views.Action) -> None:
    task = action._task
    is_timed = task.args.get("seconds") is not None or task.args.get("minutes") is not None
    if tasks.short_action(task) == "pause" and not is_timed:
        raise AnsibleActionFail(
            "This `pause` waits for an answer, and nobody can give one under Terraform. "
            "Give it `seconds`, or skip it with `when` and a variable set in `extra_vars`."
        )
