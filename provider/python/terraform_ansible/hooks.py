"""The moments of a run at which a feature can act.

A feature appends a function to a list here when it is installed, and the callback calls them in
that order. So the callback need not know which features are on.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from terraform_ansible.compat import Result
from terraform_ansible.protocol.events import Evaluated, ItemResult, TaskResult


@dataclass(frozen=True)
class PlayWithHosts:
    play: Any
    # It is empty if the hosts are only settled as the playbook runs.
    hosts: list[Any]


# These get the playbook, before anything of it is reported.
playbook_loaded: list[Callable[[Any], None]] = []

# These get the playbook and the user's plays. A play that they add counts as part of the prologue.
plays_reported: list[Callable[[Any, list[PlayWithHosts]], None]] = []

# These get each result of the prologue, which the callback itself does not report.
prologue_result: list[Callable[[Result, ItemResult], None]] = []

# These get the hosts that the prologue has run on since the last call, before any play starts on
# them. The prologue calls them, so an exception here stops the run.
hosts_prepared: list[Callable[[list[Any]], None]] = []

# These get one of the user's plays, before each batch of its hosts.
before_batch: list[Callable[[Any], None]] = []

# These get each task of the user's plays that has ended on a host, and its result.
task_ended: list[Callable[[Any, TaskResult], None]] = []

# These run before the last event.
before_stats: list[Callable[[], None]] = []

# Those above are called in Ansible's main process, and those below in a fork.

# These get another host, the name of a variable that the task reads of it, and whether it is set.
value_read: list[Callable[[str, str, bool], None]] = []

# These learn that the task reads a list of the play's hosts, and whether that omits stopped ones.
play_hosts_read: list[Callable[[bool], None]] = []

# These get the name of a group whose members the task reads.
group_read: list[Callable[[str], None]] = []

# These get the name of each variable that is read, here or in the main process.
variable_read: list[Callable[[str], None]] = []

# These get the task and all that was seen of it.
task_evaluated: list[Callable[[Any, Evaluated], None]] = []
