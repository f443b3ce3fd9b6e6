"""Selects hosts by name.

No pattern of Ansible's can do that: `!db` also drops the group `db`, and a name can hold any of
the characters that patterns are made of.
"""

from __future__ import annotations

from typing import Any

from terraform_ansible import compat, hooks
from terraform_ansible.protocol.channel import settings

# A lookup can make an inventory of its own, to which no limit applies.
_inventory: Any = None

_only: frozenset[str] | None = None
_excluded: frozenset[str] = frozenset()

_hosts_by_alias: dict[str, list[Any]] = {}


def install() -> None:
    global _only, _excluded
    scope = settings()["scope"]
    if scope["only"] is not None:
        _only = frozenset(scope["only"])
    _excluded = frozenset(scope["excluded"])
    compat.GET_HOSTS.wrap(_get_hosts)
    hooks.playbook_loaded.append(_remember_inventory)


def alias_for(hosts: list[Any]) -> str:
    """A value for the `hosts` of a play, which selects exactly these."""
    alias = f"terraform-prologue-{len(_hosts_by_alias)}"
    _hosts_by_alias[alias] = hosts
    return alias


def _remember_inventory(playbook: Any) -> None:
    global _inventory
    _inventory = compat.inventory_of(playbook.get_plays()[0])


def _get_hosts(
    original: Any,
    inventory: Any,
    pattern: Any = "all",
    ignore_limits: bool = False,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The arguments have Ansible's names, since its callers give them by keyword."""
    first = pattern[0] if isinstance(pattern, list) and pattern else pattern
    if isinstance(first, str) and first in _hosts_by_alias:
        return list(_hosts_by_alias[first])

    hosts = original(inventory, pattern, ignore_limits, *args, **kwargs)
    if ignore_limits or inventory is not _inventory:
        return hosts
    if _only is not None:
        hosts = [host for host in hosts if host.name in _only]
    if _excluded:
        hosts = [host for host in hosts if host.name not in _excluded]
    return hosts
