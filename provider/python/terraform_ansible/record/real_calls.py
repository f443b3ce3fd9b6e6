"""Keeps a replay from making a change that a full check would have made and reported.

A task with `check_mode: false` repairs what it finds. Had a replay run it, the full check that
follows would find nothing. So its module is first tried in check mode, unless the task is a probe.
"""

from __future__ import annotations

from typing import Any

from terraform_ansible.host import fingerprint
from terraform_ansible.protocol.events import Module
from terraform_ansible.report.hazards import NotReplayableError

_WHY = "it runs for real and can report a change; if it only reads, set `changed_when: false`"


class ModuleOnTrial(Module):
    """A replay runs this module for real only once check mode has said that nothing will change."""

    needs_trial: bool


def can_report_change(task: Any) -> bool:
    """Whether the task runs for real, and has no literal `changed_when: false`."""
    if task.check_mode:
        return False
    conditions = task.changed_when if isinstance(task.changed_when, list) else [task.changed_when]
    return not any(str(condition).lower() == "false" for condition in conditions)


def with_trial(module: Module, output: str) -> ModuleOnTrial:
    """`output` is what the module printed in the recorded check."""
    if (fingerprint.parse_result(output) or {}).get("changed"):
        raise NotReplayableError(_WHY)
    return {**module, "needs_trial": True}


def examine_action(name: str | None, task: Any) -> None:
    """These actions run the user's own command with no module, so there is nothing to try."""
    if name in ("raw", "script") and can_report_change(task):
        raise NotReplayableError(_WHY)
