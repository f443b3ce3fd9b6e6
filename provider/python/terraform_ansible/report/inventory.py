"""Reads hosts and groups from Ansible's inventory."""

from __future__ import annotations

from ansible.errors import AnsibleError
from ansible.inventory.helpers import get_group_vars
from ansible.template import Templar

from terraform_ansible.protocol.events import Group, Inventory
from terraform_ansible.seam import internals, views

# The variables that say how to reach a host. No other is reported, since it could be a secret.
CONNECTION_VARIABLES = ("ansible_host", "ansible_port", "ansible_user", "ansible_connection")


def describe(inventory: views.Inventory) -> Inventory:
    groups = {
        name: _describe_group(group)
        for name, group in inventory.groups.items()
        if name not in ("all", "ungrouped")
    }
    hosts = {name: _connection_variables(host) for name, host in inventory.hosts.items()}
    return {"hosts": hosts, "groups": groups}


def pattern_of(play: views.Play) -> str:
    return play.hosts if isinstance(play.hosts, str) else ",".join(map(str, play.hosts))


def hosts_of(play: views.Play) -> list[views.Host]:
    """Returns the hosts that `play` targets, or none if the run has yet to settle them."""
    pattern = play.hosts
    try:
        if "{" in str(pattern):
            variables = play.get_variable_manager().get_vars(play=play)
            pattern = Templar(loader=play.get_loader(), variables=variables).template(pattern)
        return list(internals.inventory_of(play).get_hosts(pattern, ignore_restrictions=True))
    except AnsibleError:
        return []


def _describe_group(group: views.Group) -> Group:
    return {
        "hosts": sorted(host.name for host in group.hosts),
        "children": sorted(child.name for child in group.child_groups),
    }


def _connection_variables(host: views.Host) -> dict[str, str | int]:
    variables = {**get_group_vars(host.get_groups()), **host.vars}
    # A vaulted value is neither a string nor a number, and so is left out.
    return {
        name: variables[name]
        for name in CONNECTION_VARIABLES
        if isinstance(variables.get(name), (str, int))
    }
