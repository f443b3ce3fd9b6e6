"""Reads hosts and groups from Ansible's inventory."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.helpers import get_group_vars
from ansible.template import Templar

# Any other variable could be a secret.
_COORDINATES = ("ansible_host", "ansible_port", "ansible_user", "ansible_connection")


def describe(inventory: Any) -> dict[str, Any]:
    groups = {
        name: {
            "hosts": sorted(host.name for host in group.hosts),
            "children": sorted(child.name for child in group.child_groups),
        }
        for name, group in inventory.groups.items()
        if name not in ("all", "ungrouped")
    }
    hosts = {name: _coordinates(host) for name, host in inventory.hosts.items()}
    return {"hosts": hosts, "groups": groups}


def _coordinates(host: Any) -> dict[str, Any]:
    variables = {**get_group_vars(host.get_groups()), **host.vars}
    found = ((name, variables.get(name)) for name in _COORDINATES)
    # A vaulted value is neither of these types.
    return {name: value for name, value in found if isinstance(value, (str, int))}


def hosts_of(play: Any) -> list[Any] | None:
    """The hosts that `play` targets, or None if that is only settled as the playbook runs."""
    manager = play.get_variable_manager()
    pattern = play.hosts
    try:
        if "{" in str(pattern):
            templar = Templar(loader=play.get_loader(), variables=manager.get_vars(play=play))
            pattern = templar.template(pattern)
        return list(manager._inventory.get_hosts(pattern, ignore_restrictions=True))
    except AnsibleError:
        return None
