"""Selects hosts by name.

No pattern of Ansible's can do that: `!db` also drops the group `db`, and a name can hold any of
the characters that patterns are made of.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import settings
from terraform_ansible.seam import internals, methods, moments, views, wrapping

# A lookup can make an inventory of its own, to which no limit applies.
_inventory: Any = None

_only: frozenset[str] | None = None
_excluded: frozenset[str] = frozenset()

# See `is_applied`. None stands for every host that is not withheld.
_applied: frozenset[str] | None = None
_withheld: frozenset[str] = frozenset()

# It is None unless the hosts outside the scope are bystanders. Those that it names are not.
_down: frozenset[str] | None = None

# The hosts of other workers.
_elsewhere: frozenset[str] = frozenset()

_applies_scope = True

# While `without_passed_over` is in force, no play has those bystanders.
_hides_passed_over = False

_hosts_by_alias: dict[str, list[Any]] = {}


def install() -> None:
    global _only, _excluded, _down, _elsewhere, _applied, _withheld
    scope, applied = settings()["scope"], this_run.tasks()["applied"]
    if applied["only"] is not None:
        _applied = frozenset(applied["only"])
    _withheld = frozenset(applied["excluded"])
    if scope["only"] is not None:
        _only = frozenset(scope["only"])
    _excluded = frozenset(scope["excluded"])
    apply = this_run.as_apply()
    if apply and apply["left_out"]["take_part"]:
        _down = frozenset(apply["left_out"]["down"])
    if worker := settings()["worker"]:
        _elsewhere = frozenset(worker["elsewhere"])
    methods.GET_HOSTS.around(_get_hosts)
    moments.playbook_loaded.add(_remember_inventory)


def has_bystanders() -> bool:
    return _down is not None


def is_elsewhere(host: str) -> bool:
    """Whether another worker runs the playbook on the host."""
    return host in _elsewhere


def is_bystander(host: str) -> bool:
    """Whether the host is outside the scope, and takes part in check mode. See `bystanders`."""
    if _down is None or host in _down or is_elsewhere(host):
        return False
    return not _is_in_scope(host)


def is_applied(host: str) -> bool:
    """Whether the host has had this playbook with these arguments, and is not held."""
    return host not in _withheld and (_applied is None or host in _applied)


def is_withheld(host: str) -> bool:
    """Whether the host is known to be held, or to have missed an apply."""
    return host in _withheld


def is_excluded(host: str) -> bool:
    """Whether no play has the host, whatever its pattern."""
    return is_elsewhere(host) or not (_is_in_scope(host) or is_bystander(host))


def is_passed_over(host: str) -> bool:
    """Whether the host is a bystander that gives up its place among the hosts of a play.

    `run_once` picks the first host of each batch. So a host that a repair merely has no need of
    keeps its place, or the task would move to a host on which no whole run has ever run it.
    """
    apply = this_run.as_apply()
    keeps_place = apply is not None and apply["left_out"]["has_run_once"] and is_applied(host)
    return is_bystander(host) and not keeps_place


@contextlib.contextmanager
def without_passed_over() -> Iterator[None]:
    global _hides_passed_over
    _hides_passed_over = True
    try:
        yield
    finally:
        _hides_passed_over = False


def hosts_before_scope(play: Any) -> list[str]:
    """The hosts that `play` would have in a run that leaves none out."""
    global _applies_scope
    _applies_scope = False
    try:
        return [host.name for host in _inventory.get_hosts(play.hosts, ignore_restrictions=True)]
    finally:
        _applies_scope = True


def alias_for(hosts: list[Any]) -> str:
    """A value for the `hosts` of a play, which selects exactly these."""
    alias = f"terraform-prologue-{len(_hosts_by_alias)}"
    _hosts_by_alias[alias] = hosts
    return alias


def _is_in_scope(host: str) -> bool:
    return (_only is None or host in _only) and host not in _excluded


def _remember_inventory(playbook: Any) -> None:
    global _inventory
    _inventory = internals.inventory_of(playbook.get_plays()[0])


def _get_hosts(
    original: wrapping.Call[list[views.Host]],
    inventory: views.Inventory,
    pattern: Any,
    ignore_limits: bool,
) -> list[views.Host]:
    first = pattern[0] if isinstance(pattern, list) and pattern else pattern
    if isinstance(first, str) and first in _hosts_by_alias:
        return list(_hosts_by_alias[first])

    hosts = original()
    leaves_out_none = _only is None and not _excluded and not _elsewhere
    if ignore_limits or inventory is not _inventory or leaves_out_none or not _applies_scope:
        return hosts
    if _hides_passed_over:
        hosts = [host for host in hosts if not is_passed_over(host.name)]
    return [host for host in hosts if not is_excluded(host.name)]
