"""The order of all hooks, by their module or their own name. Installation has no say in it.

At a moment, the hook of an earlier module runs first. On a method, the hook of an earlier module is
nearer to Ansible's own code: it is the last to see the arguments and the first to see the result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

ORDER = (
    # First, so that only the plugin's own `run` is watched, and not what the others add to it.
    "record.users_plugins._watch_new_action",
    # Inside all other hooks, so that they see each task once.
    "ledger.avoided_tasks._run_task",
    # Before `prologue`, so that the batches of the prologue's plays also pass through its hook.
    "control.debts",
    # Early, so that the other hooks see the mode that a task really runs in. After `debts`, so that
    # a trial in check mode includes the announcement of the task's debts.
    "control.task_execution",
    # After `task_execution`, which skips a task when this module runs it for the second time.
    "control.task_repair",
    "control.ignored_drift",
    "control.ssh",
    "control.logins",
    "control.side_connections",
    "control.scope",
    "control.module_diffs",
    "control.inventory_cache",
    "control.fact_cache",
    "control.prompts",
    "report.callback",
    "report.dataflow",
    "report.other_hosts",
    "report.changes",
    "control.missing_values",
    "control.spared_failures",
    "control.vars_directories",
    "report.vault",
    "control.output",
    "report.privacy",
    "report.local_inputs",
    "report.controller_tasks",
    "control.inline_playbook",
    "control.gap_guard",
    "report.opened_vault",
    "report.survey",
    "control.workers",
    "control.prologue",
    "control.locks",
    "control.bystanders",
    "control.task_execution._guard_held_delegate",
    "ledger.applies",
    "ledger.checks",
    "ledger.avoided_tasks",
    "ledger.copies",
    "ledger.large_files",
    "ledger.names",
    "ledger.units",
    "ledger.excuses",
    # After `locks`, so that a host is locked before its notes are read.
    "ledger.neighbours",
    # After `changes` and `privacy`, whose additions to a result the search for a patch reads.
    "patch.proposals",
    "patch.trial",
    "resident.shared_code",
    "resident.calls",
    "resident.pool",
    "resident.temporary_folders",
    "resident.quick_forks",
    "resident.shared_facts",
    # After the runners, so that these also take their reports out of a runner's answer.
    "ledger.applies._take_report",
    "ledger.copies._take_report",
    # The recording follows the runners, so that it also sees the calls which they answer.
    "record.known_plugins",
    "record.environment",
    "record.templates",
    "record.calls",
    "record.unread_results",
    "record.early_plugins",
    # After `calls`, so that the recording's own work is not taken for a plugin's.
    "record.users_plugins",
    "record.recording",
    # After the recording, which then takes the question about debts for a call of its own.
    "control.debts_in_checks",
    # Outside all that could connect to a host.
    "control.trusted_hosts",
    # Last, so that tasks may start only once the hooks of all guards have run without an error.
    "control.interlock",
)

# A worker's reason to refuse a value tells the user more than that a host was left out.
WORKERS_FIRST = ("control.workers", *ORDER)

# A group that a worker refuses to give is not a value that the recording has to note.
RECORDING_FIRST = ("record.templates", *ORDER)


def rank(hook: Callable[..., Any], order: Sequence[str] = ORDER) -> int:
    """Returns the place of the hook, or else of its module. Raises an error if it has neither."""
    function = hook.func if isinstance(hook, functools.partial) else hook
    module = function.__module__.partition(".")[2]
    own_entry = f"{module}.{function.__name__}"
    return order.index(own_entry if own_entry in order else module)
