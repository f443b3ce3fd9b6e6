"""Notes what a task takes from other hosts: their variables, their names, or their services.

From that the provider learns which hosts cannot do without which.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from jinja2.utils import missing

from terraform_ansible.protocol.events import OtherHosts
from terraform_ansible.report import current
from terraform_ansible.seam import fork, methods, moments, views, wrapping

_FACTS = "ansible_facts"

_LISTS_OF_PLAY_HOSTS = ("ansible_play_hosts", "play_hosts", "ansible_play_hosts_all")


@dataclass
class _Uses:
    values: dict[str, dict[str, bool]] = field(default_factory=dict)
    groups: set[str] = field(default_factory=set)
    delegates: set[str] = field(default_factory=set)
    play_hosts: bool = False
    has_asked_hostvars: bool = False
    # The objects that `groups` has resolved to. Each template gets one of its own.
    group_lists: list[object] = field(default_factory=list)


# A fork has one task, so the record starts empty in each.
_uses = _Uses()

_names_by_address: dict[str, list[str]] = {}


def install() -> None:
    methods.READ_HOST.around(_label_variables)
    methods.READ_HOST_VARIABLE.before(_note_named_value)
    methods.TEST_HOST_VARIABLE.before(_note_named_value)
    methods.LIST_HOST_VARIABLES.before(_note_all_values)
    methods.LIST_HOSTS.before(_note_all_hosts)
    methods.RESOLVE_VARIABLE.around(_note_resolved_value)
    moments.playbook_loaded.add(_index_addresses)


def describe() -> OtherHosts:
    """Returns what the task of this fork has used of other hosts."""
    has_unknown_use_of_groups = bool(_uses.group_lists) and not _uses.groups
    return {
        "values": _uses.values,
        "groups": ["all"] if has_unknown_use_of_groups else sorted(_uses.groups),
        "delegates": sorted(_uses.delegates),
        "play_hosts": _uses.play_hosts,
    }


def delegate_of(task: views.Task) -> str | None:
    """Returns the inventory name of the host that `task` is delegated to, if it is another one.

    The task may give that host by its address.
    """
    if not task.delegate_to:
        return None
    name = str(task.delegate_to)
    if len(names := _names_by_address.get(name, [])) == 1:
        name = names[0]
    return name if name != fork.required_assignment().host else None


def note_delegation(task: views.Task) -> None:
    if delegate := delegate_of(task):
        _uses.delegates.add(delegate)


def note_value_in(variables: Mapping[str, object], name: str) -> None:
    """Notes a read of `name` from `variables`, which are all those of some host."""
    if _uses.has_asked_hostvars and name in variables:
        _note_value(variables.get("inventory_hostname"), name, is_present=True)


def _index_addresses(playbook: views.Playbook) -> None:
    hosts = current.inventory.hosts
    for name, host in hosts.items():
        address = host.vars.get("ansible_host")
        # A loopback address in `delegate_to` means the controller.
        if isinstance(address, str) and address not in (*hosts, "127.0.0.1", "::1", "localhost"):
            _names_by_address.setdefault(address, []).append(name)


def _note_value(host: object, name: str, is_present: bool) -> None:
    assignment = fork.assignment()
    if assignment is None or not isinstance(host, str) or host == assignment.host:
        return
    _uses.values.setdefault(host, {})[str(name)] = is_present
    moments.value_read(host, str(name), is_present)


def _label_variables(read: wrapping.Call[object], host: str) -> object:
    variables = read()
    if isinstance(variables, Mapping) and fork.assignment():
        _uses.has_asked_hostvars = True
        vars(variables)["terraform_host"] = host
    return variables


def _note_named_value(variables: views.VariablesOfHost, name: str) -> None:
    unevaluated = variables._vars
    is_present = bool(unevaluated.get(name)) if name == _FACTS else name in unevaluated
    _note_value(vars(variables).get("terraform_host"), name, is_present)


def _note_all_values(variables: views.VariablesOfHost) -> None:
    """Counts a loop over a host's variables as a read of its facts, which may be missing."""
    _note_named_value(variables, _FACTS)


def _note_all_hosts() -> None:
    if fork.assignment():
        _uses.groups.add("all")


def _note_resolved_value(resolve: wrapping.Call[object], context: object, name: str) -> object:
    value = resolve()
    if fork.assignment() is None:
        return value
    if name == "groups":
        _watch_groups(value)
    elif name in _LISTS_OF_PLAY_HOSTS or (name == "ansible_play_batch" and not current.play.serial):
        _uses.play_hosts = True
        moments.play_hosts_read(name != "ansible_play_hosts_all")
    elif _uses.has_asked_hostvars:
        # Another host's variable can be a template, which is evaluated with that host's variables.
        is_present = value is not missing and (name != _FACTS or bool(value))
        _note_value(resolve(key="inventory_hostname"), name, is_present)
    return value


def _watch_groups(groups: object) -> None:
    # Every template pays for these two wrappers, so only a fork that needs them gets them.
    if not _uses.group_lists:
        methods.GET_ITEM.before(_note_group)
        methods.GET_ATTRIBUTE.before(_note_group)
    _uses.group_lists.append(groups)


def _note_group(container: object, key: object) -> None:
    if any(container is groups for groups in _uses.group_lists):
        # A method such as `groups.items()` can reach every group.
        name = "all" if hasattr(dict, str(key)) else str(key)
        _uses.groups.add(name)
        moments.group_read(name)
