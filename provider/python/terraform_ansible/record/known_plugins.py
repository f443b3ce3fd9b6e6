"""Reports a hazard for each plugin or setting whose effect a replay could miss.

The lists name what is known to be safe in the tested releases. All else is a hazard.
"""

from __future__ import annotations

import functools
import operator
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ansible
from ansible import constants

from terraform_ansible import compat, hooks
from terraform_ansible.control.reach import ReachAction
from terraform_ansible.protocol.channel import settings
from terraform_ansible.record import hazards, real_calls, scans

_SAFE_ACTIONS = {
    "add_host", "assert", "command", "copy", "debug", "dnf", "fail", "gather_facts", "group_by",
    "include_vars", "normal", "package", "pause", "raw", "script", "service", "set_fact",
    "set_stats", "shell", "template", "unarchive", "uri", "validate_argument_spec",
}  # fmt: skip

# These return at once in check mode.
_ACTIONS_SAFE_IN_CHECK_MODE = {"assemble", "fetch", "reboot", "wait_for_connection"}

_SAFE_LOOKUPS = {
    "csvfile", "dict", "env", "file", "fileglob", "first_found", "indexed_items", "ini",
    "inventory_hostnames", "items", "list", "nested", "sequence", "subelements", "template",
    "together", "unvault", "varnames", "vars",
}  # fmt: skip

_SAFE_CONNECTIONS = {"ssh", "local", "community.docker.docker"}

_SAFE_STRATEGIES = {"linear", "free"}

# These built-in filters and tests read more than their arguments.
_IMPURE_JINJA_PLUGINS = {
    "directory", "exists", "expanduser", "expandvars", "file", "fileglob", "is_dir", "is_file",
    "is_link", "is_mount", "is_same_file", "link", "link_exists", "mount", "password_hash",
    "random", "realpath", "relpath", "same_file", "shuffle", "strftime", "vault",
}  # fmt: skip


@dataclass(frozen=True)
class _Argument:
    position: int
    keyword: str


# Given this argument, one of those gives the same answer each time after all.
_ARGUMENT_THAT_MAKES_PURE = {
    "password_hash": _Argument(2, "salt"),
    "random": _Argument(4, "seed"),
    "shuffle": _Argument(1, "seed"),
    "strftime": _Argument(1, "second"),
}

# The filters and tests that come with Jinja are functions from these packages.
_JINJA_PACKAGES = {"jinja2", "markupsafe", "builtins", operator.eq.__module__}

_ANSIBLE_FOLDER = os.path.join(os.path.dirname(ansible.__file__), "")


def install() -> None:
    compat.LOAD_FILTER.wrap(functools.partial(load_jinja_plugin, "filter"))
    compat.LOAD_TEST.wrap(functools.partial(load_jinja_plugin, "test"))
    compat.LOAD_LOOKUP.wrap(_load_lookup)
    compat.CREATE_ACTION.wrap(_create_action)
    hooks.before_batch.append(_examine_play)


def load_jinja_plugin(kind: str, load: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    plugin = load(name, *args, **kwargs)
    if plugin is None:
        return None
    if not _is_part_of_ansible(plugin) and not _comes_with_jinja(plugin):
        hazards.report(f"the {kind} `{name}` is not built in, and could read anything")
        return plugin
    short_name = _short_name(name)
    if short_name in _IMPURE_JINJA_PLUGINS and _is_part_of_ansible(plugin):
        _wrap_once(plugin, functools.partial(_reporting_impure_calls, kind, short_name))
    elif short_name in scans.FILTERS_THAT_HIDE_KEYS:
        _wrap_once(plugin, scans.scanning_input)
    return plugin


def _wrap_once(plugin: Any, wrap: Callable[[Any], Callable[..., Any]]) -> None:
    """The loader can give the same plugin many times."""
    if not hasattr(plugin, "terraform_wrapped"):
        plugin.terraform_wrapped = True
        compat.set_function_of_jinja_plugin(plugin, wrap(compat.function_of_jinja_plugin(plugin)))


def _is_part_of_ansible(plugin: Any) -> bool:
    return compat.file_of_jinja_plugin(plugin).startswith(_ANSIBLE_FOLDER)


def _comes_with_jinja(plugin: Any) -> bool:
    if compat.file_of_jinja_plugin(plugin):
        return False
    module = str(getattr(compat.function_of_jinja_plugin(plugin), "__module__", ""))
    return module.partition(".")[0] in _JINJA_PACKAGES


def _reporting_impure_calls(kind: str, name: str, function: Any) -> Callable[..., Any]:
    argument = _ARGUMENT_THAT_MAKES_PURE.get(name)
    why = f"the {kind} `{name}` can give another answer each time"
    if argument:
        why += f", unless it is given `{argument.keyword}`"

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if argument is None or not _is_given(argument, args, kwargs):
            hazards.report(why)
        return function(*args, **kwargs)

    return wrapped


def _is_given(argument: _Argument, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    is_positional = len(args) > argument.position
    value = args[argument.position] if is_positional else kwargs.get(argument.keyword)
    return value not in (None, "")


def _load_lookup(load: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    plugin = load(name, *args, **kwargs)
    if plugin is None or kwargs.get("class_only"):
        return plugin
    if _builtin_name(plugin) not in _SAFE_LOOKUPS:
        hazards.report(f"the lookup `{name}` can give another answer each time")
    return plugin


def _create_action(original: Any, action: Any, *args: Any, **kwargs: Any) -> None:
    original(action, *args, **kwargs)
    with hazards.instead_of_errors():
        _examine_action(action)
        _examine_connection(compat.connection_of(action))


def _examine_action(action: Any) -> None:
    if isinstance(action, ReachAction):
        # The check after an apply has this for its locks, which no replay takes.
        return
    name = _builtin_name(action)
    task = compat.task_of(action)
    real_calls.examine_action(name, task)
    if name in _SAFE_ACTIONS or (name in _ACTIONS_SAFE_IN_CHECK_MODE and task.check_mode):
        return
    hazards.report(f"the action plugin of `{task.action}` could do anything")


def _examine_connection(connection: Any) -> None:
    name = _builtin_name(connection) or connection.transport
    if name not in _SAFE_CONNECTIONS or compat.has_windows_shell(connection):
        hazards.report(f"the connection `{name}` is not one of ssh, local and docker")


def _examine_play(play: Any) -> None:
    strategy = _short_name(str(play.strategy))
    if strategy not in _SAFE_STRATEGIES:
        safe = ", ".join(sorted(_SAFE_STRATEGIES))
        hazards.report(f"the strategy `{strategy}` is not one of {safe}")
    if _short_name(constants.CACHE_PLUGIN) != "memory":
        hazards.report("facts are kept in a persistent cache (`fact_caching`)")
    if re.search("[%{]", getattr(constants, "DEFAULT_MANAGED_STR", None) or ""):
        hazards.report("`ansible_managed` holds a time, a user or a machine's name")
    for name, module in list(sys.modules.items()):
        if ".plugins.vars." not in name:
            continue
        file = vars(module).get("__file__")
        if file and not file.startswith((_ANSIBLE_FOLDER, *settings()["folders"])):
            hazards.report(f"the vars plugin `{os.path.basename(file)}` could read anything")


def _short_name(name: str) -> str:
    return name.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _builtin_name(plugin: Any) -> str | None:
    """It goes by the plugin's file, since a user's plugin can take the name of a built-in one."""
    file = sys.modules[type(plugin).__module__].__file__ or ""
    if not file.startswith(_ANSIBLE_FOLDER):
        return None
    return os.path.basename(file).removesuffix(".py")
