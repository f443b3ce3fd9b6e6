"""Fails a task that would need something of another worker's host.

Each worker runs the playbook on its own hosts. It has the whole inventory, and nothing that a task
has learned of the others.
"""

from __future__ import annotations

import os
import sys

from terraform_ansible.control import missing_values, scope
from terraform_ansible.protocol.channel import settings
from terraform_ansible.protocol.settings import WorkerSettings
from terraform_ansible.report import current, inventory, other_hosts, survey, tasks
from terraform_ansible.seam import fork, methods, moments, views

_ADVICE = "Give these hosts one `worker`, or pass the value in through Terraform."

# The number of hosts in each group before any task has run.
_first_sizes: dict[str, int] = {}

# A host of the present play that is another worker's, if there is one.
_absent_peer: str | None = None


def install() -> None:
    moments.playbook_loaded.add(_remember_groups)
    moments.playbook_loaded.add(_exit_on_other_inventory)
    moments.before_batch.add(_find_absent_peer)
    moments.value_read.add(_check_value)
    moments.play_hosts_read.add(_check_play_hosts)
    moments.group_read.add(_check_group)
    methods.CREATE_ACTION.after(_check_action)


def _own() -> WorkerSettings:
    own = settings()["worker"]
    assert own is not None
    return own


def _remember_groups(playbook: views.Playbook) -> None:
    for name, group in current.inventory.groups.items():
        _first_sizes[name] = len(group.get_hosts())


def _exit_on_other_inventory(playbook: views.Playbook) -> None:
    """Exits if the workers' inventories differ, since some host would be run twice or never."""
    here = {host for host in current.inventory.hosts if not scope.is_elsewhere(host)}
    if different := here.symmetric_difference(_own()["here"]):
        message = f"ERROR! The workers' inventories differ: only some have {min(different)}."
        print(message, file=sys.__stderr__, flush=True)
        os._exit(os.EX_CONFIG)


def _find_absent_peer(play: views.Play) -> None:
    global _absent_peer
    _absent_peer = next(filter(scope.is_elsewhere, scope.hosts_before_scope(play)), None)


def _check_value(host: str, name: str, is_present: bool) -> None:
    # No task sets a connection variable, so a template may ask whether the inventory does.
    if not scope.is_elsewhere(host) or name in inventory.CONNECTION_VARIABLES:
        return
    # The inventory can hold a default for what a task sets.
    if not is_present or name == "ansible_facts" or name in _own()["set_by_tasks"]:
        missing_values.refuse(f"`{name}` of {host}, which runs on another worker", _ADVICE)


def _check_play_hosts(omits_stopped_hosts: bool) -> None:
    if _absent_peer:
        what = f"the list of the play's hosts, of which {_absent_peer} runs on another worker"
        missing_values.refuse(what, "Use `groups`, or give these hosts one `worker`.")


def _check_group(name: str) -> None:
    group = current.inventory.groups.get(name)
    size = len(group.get_hosts()) if group else None
    # `group_by` makes a group only on the workers that have a host for it.
    if size != _first_sizes.get(name) or (size is None and _own()["has_group_by"]):
        what = f"the group `{name}`, which `group_by` fills with this worker's hosts only"
        missing_values.refuse(what, _ADVICE)


def _check_action(action: views.Action) -> None:
    if not fork.assignment():
        return
    task = action._task
    delegate = other_hosts.delegate_of(task)
    if delegate in _own()["assigned_elsewhere"]:
        # In this worker's network, its address could be another machine's.
        what = f"a connection to {delegate}, which only another worker reaches"
        missing_values.refuse(what, _ADVICE, raises=False)
    elif tasks.short_action(task) == "add_host" and _own()["elsewhere"]:
        missing_values.refuse("every worker to learn of a new host", _ADVICE, raises=False)
    elif _absent_peer and (keyword := survey.whole_play_keyword(task)):
        # The survey could not find this task, whose file is only named as the playbook runs.
        what = (
            f"all its play's hosts on one worker for `{keyword}`, and {_absent_peer} is on another"
        )
        missing_values.refuse(what, _ADVICE, raises=False)
