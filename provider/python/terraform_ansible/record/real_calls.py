"""Keeps a replay from making a change that a full check would have made and reported.

A task with `check_mode: false` repairs what it finds. Had a replay run it, the full check that
follows would find nothing. So its module is first tried in check mode, unless the task only reads.
"""

from __future__ import annotations

from terraform_ansible.control import task_execution
from terraform_ansible.host import fingerprint
from terraform_ansible.protocol.events import Module
from terraform_ansible.report import tasks
from terraform_ansible.report.hazards import NotReplayableError
from terraform_ansible.seam import internals, views

_WHY = "it runs for real and can report a change; if it only reads, set `changed_when: false`"


class ModuleOnTrial(Module):
    """A replay runs this module for real only once check mode has said that nothing will change."""

    needs_trial: bool


def prepare(module: Module, action: views.Action, output: str) -> Module:
    """Marks a module for a trial if it needs one. `output` is what it printed in the check."""
    if task_execution.only_reads(action._task):
        return module
    if (fingerprint.parse_result(output) or {}).get("changed"):
        raise NotReplayableError(_WHY)
    if _only_fetches(action):
        return module
    on_trial: ModuleOnTrial = {**module, "needs_trial": True}
    return on_trial


def _only_fetches(action: views.Action) -> bool:
    """`uri` has no check mode to try. What it stages on the controller is no finding."""
    task = action._task
    if not (internals.builtin_name(action) and tasks.is_http_read(task)):
        return False
    return not task.args.get("dest") or task_execution.can_stage_files(task, action._connection)


def examine_action(name: str | None, task: views.Task, is_users: bool) -> None:
    """These actions can run a command with no module, so there is nothing to try."""
    if (is_users or name in ("raw", "script")) and not task_execution.only_reads(task):
        raise NotReplayableError(_WHY)
