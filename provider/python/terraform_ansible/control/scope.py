"""Selects hosts by name.

No pattern of Ansible's can do that: `!db` also drops the group `db`, and a name can hold any of
the characters that patterns are made of.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator

from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import settings
from terraform_ansible.report import current
from terraform_ansible.seam import internals, methods, views, wrapping


class _Hosts:
    def __init__(self, only: list[str] | None = None, excluded: Iterable[str] = ()) -> None:
        self.only = None if only is None else frozenset(only)
        self.excluded = frozenset(excluded)

    def __contains__(self, host: str) -> bool:
        return (self.only is None or host in self.only) and host not in self.excluded


_scope = _applied = _Hosts()

# The hosts that may take part from outside the scope, in an apply that has bystanders.
_may_stand_by: _Hosts | None = None

# The hosts of other workers.
_elsewhere: frozenset[str] = frozenset()

# The test for the hosts that Ansible is not given when it resolves a pattern, if there are any.
_is_hidden: Callable[[str], bool] | None = None

_hosts_by_alias: dict[str, list[views.Host]] = {}


def install() -> None:
    global _scope, _applied, _may_stand_by, _elsewhere, _is_hidden
    _scope, _applied = _Hosts(**settings()["scope"]), _Hosts(**this_run.tasks()["applied"])
    apply = this_run.as_apply()
    if apply and apply["left_out"]["take_part"]:
        _may_stand_by = _Hosts(excluded=apply["left_out"]["down"])
    if worker := settings()["worker"]:
        _elsewhere = frozenset(worker["elsewhere"])
    if _scope.only is not None or _scope.excluded or _elsewhere:
        _is_hidden = is_excluded
    methods.GET_HOSTS.around(_get_hosts)


def has_bystanders() -> bool:
    return _may_stand_by is not None


def is_elsewhere(host: str) -> bool:
    """Returns whether another worker runs the playbook on the host."""
    return host in _elsewhere


def is_bystander(host: str) -> bool:
    """Returns whether the host is outside the scope, and takes part in check mode."""
    may_stand_by = _may_stand_by is not None and host in _may_stand_by
    return may_stand_by and host not in _scope and not is_elsewhere(host)


def is_applied(host: str) -> bool:
    """Returns whether the host has had this playbook with these arguments, and is not held."""
    return host in _applied


def is_withheld(host: str) -> bool:
    """Returns whether the host is known to be held, or to have missed an apply."""
    return host in _applied.excluded


def is_excluded(host: str) -> bool:
    """Returns whether no play has the host, whatever its pattern."""
    return is_elsewhere(host) or not (host in _scope or is_bystander(host))


def is_passed_over(host: str) -> bool:
    """Returns whether the host is a bystander that gives up its place among the hosts of a play.

    `run_once` picks the first host of each batch. So a host that a repair merely has no need of
    keeps its place, or the task would move to a host on which no whole run has ever run it.
    """
    apply = this_run.as_apply()
    keeps_place = apply is not None and apply["left_out"]["has_run_once"] and is_applied(host)
    return is_bystander(host) and not keeps_place


@contextlib.contextmanager
def hiding(is_hidden: Callable[[str], bool] | None) -> Iterator[None]:
    """Meanwhile, patterns select all hosts but those for which `is_hidden` is true."""
    global _is_hidden
    before, _is_hidden = _is_hidden, is_hidden
    try:
        yield
    finally:
        _is_hidden = before


def hosts_before_scope(play: views.Play) -> list[str]:
    """Returns the hosts that `play` would have in a run that leaves none out."""
    with hiding(None):
        hosts = internals.inventory_of(play).get_hosts(play.hosts, ignore_restrictions=True)
    return [host.name for host in hosts]


def alias_for(hosts: list[views.Host]) -> str:
    """Returns a value for the `hosts` of a play, which selects exactly these hosts."""
    alias = f"terraform-prologue-{len(_hosts_by_alias)}"
    _hosts_by_alias[alias] = hosts
    return alias


def _get_hosts(
    original: wrapping.Call[list[views.Host]],
    inventory: views.Inventory,
    pattern: object,
    ignore_limits: bool,
) -> list[views.Host]:
    first = pattern[0] if isinstance(pattern, list) and pattern else pattern
    if isinstance(first, str) and first in _hosts_by_alias:
        return list(_hosts_by_alias[first])

    hosts = original()
    # A lookup can make an inventory of its own, to which no limit applies.
    is_the_playbooks = inventory is getattr(current, "inventory", None)
    if ignore_limits or not is_the_playbooks or _is_hidden is None:
        return hosts
    return [host for host in hosts if not _is_hidden(host.name)]
