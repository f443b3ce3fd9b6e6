"""Keeps what check mode learns out of the user's fact cache.

A check can make up a value, such as the output of a command that it skips. A later run, or another
resource, would take the cached value for real. So the facts of a host in check mode stay in memory.
"""

from __future__ import annotations

import copy
from collections.abc import Callable

from terraform_ansible.control import scope
from terraform_ansible.protocol import this_run
from terraform_ansible.seam import internals, methods, views, wrapping

# By host, the facts that replace the cached ones. None means that they were cleared.
_in_memory: dict[str, object] = {}

_is_protected = False


def install() -> None:
    methods.SET_FACTS.before(_protect_before_write)
    methods.CLEAR_FACTS.before(_protect_before_write)


def _protect_before_write(variable_manager: views.VariableManager) -> None:
    global _is_protected
    if not _is_protected and (plugin := internals.fact_cache_of(variable_manager)) is not None:
        _is_protected = True
        wrapping.wrap(plugin, "get", _get)
        wrapping.wrap(plugin, "contains", _contains)
        wrapping.wrap(plugin, "set", _set)
        wrapping.wrap(plugin, "delete", _delete)


def _is_in_check_mode(host: str) -> bool:
    return not this_run.is_apply() or scope.is_bystander(host)


def _get(get: Callable[[str], object], host: str) -> object:
    if not _is_in_check_mode(host):
        return get(host)
    if host not in _in_memory:
        # Ansible updates what it gets in place, and some plugins write all that they hold.
        _in_memory[host] = copy.copy(get(host))
    if _in_memory[host] is None:
        raise KeyError(host)
    return _in_memory[host]


def _contains(contains: Callable[[str], bool], host: str) -> bool:
    return _in_memory[host] is not None if host in _in_memory else bool(contains(host))


def _set(store: Callable[[str, object], None], host: str, facts: object) -> None:
    if _is_in_check_mode(host):
        _in_memory[host] = facts
    else:
        store(host, facts)


def _delete(delete: Callable[[str], None], host: str) -> None:
    if _is_in_check_mode(host):
        _in_memory[host] = None
    else:
        delete(host)
