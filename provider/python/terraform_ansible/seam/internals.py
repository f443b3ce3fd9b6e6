"""Asks of Ansible's internals what takes more than one member of a view, or differs by release."""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import ansible
import jinja2
from ansible import context
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader, module_loader, module_utils_loader

from terraform_ansible.seam import views, wrapping
from terraform_ansible.seam.checks import ANSIBLE_RELEASE
from terraform_ansible.seam.names import FREE_FORM_KEY

ANSIBLE_FOLDER = Path(ansible.__file__).parent


def is_through(iterator: views.PlayIterator, host: views.Host) -> bool:
    """Returns whether the play has no task left for the host."""
    return iterator.get_next_task_for_host(host, peek=True)[1] is None


def handlers_for(
    strategy: views.Strategy, iterator: views.PlayIterator, notification: str
) -> list[views.Handler]:
    return list(strategy.search_handlers_by_notification(notification, iterator))


def evaluate_handler_names(strategy: views.Strategy, iterator: views.PlayIterator) -> None:
    """Ansible fills in a handler's name when a search first passes it, and this one passes all."""
    handlers_for(strategy, iterator, "\0")


def fact_cache_of(variable_manager: views.VariableManager) -> Any:
    """Returns the cache plugin. Before 2.19 it is None if the configured one failed to load."""
    cache = variable_manager._fact_cache
    return cache if ANSIBLE_RELEASE >= (2, 19) else getattr(cache, "_plugin", None)


def stopped_hosts(queue_manager: views.QueueManager) -> tuple[dict[str, bool], dict[str, bool]]:
    """Returns Ansible's own lists of the hosts that have failed, and of the unreachable ones."""
    return queue_manager._failed_hosts, queue_manager._unreachable_hosts


def run_on_host(action: views.Action, script: str, may_become: bool = True) -> views.CommandResult:
    return action._low_level_execute_command(script, sudoable=may_become)


def pipes_modules_as_usual(action: views.Action) -> bool:
    """Returns whether a payload goes untouched from Ansible's builder to a host's Python."""
    steps = ("_configure_module", "_low_level_execute_command")
    is_usual = all(getattr(type(action), name) is getattr(ActionBase, name) for name in steps)
    return is_usual and bool(action._is_pipelining_enabled("new"))


def is_own_shell_line(action: views.Action, stdin: str | bytes | None) -> bool:
    """Returns whether a command is one that Ansible has written, and not a task's or a module."""
    return builtin_name(action) not in (None, "raw", "script") and not isinstance(stdin, bytes)


def bytes_of_payload(built: Any) -> bytes:
    content: bytes = built[0] if isinstance(built, tuple) else built.b_module_data
    return content


def with_payload(built: Any, content: bytes) -> Any:
    if isinstance(built, tuple):
        return (content, *built[1:])
    return dataclasses.replace(built, b_module_data=content)


def run_module(
    action: views.Action, name: str, arguments: views.Variables, task_vars: views.Variables
) -> Any:
    """In a collection's role, Ansible would not look for a bare name among our own modules."""
    full_name = name if "." in name else f"ansible.legacy.{name}"
    return action._execute_module(module_name=full_name, module_args=arguments, task_vars=task_vars)


def is_users_own_module(name: str) -> bool:
    """Returns whether the module comes from a `library` folder, and so from no collection."""
    file = None if "." in name else module_loader.find_plugin(name)
    if not file or "/ansible_collections/" in file:
        return False
    return not Path(file).is_relative_to(ANSIBLE_FOLDER)


def connection_plugin_folders() -> str:
    return str(connection_loader.print_paths())


def module_utils_folders() -> list[str]:
    return list(module_utils_loader._get_paths(subdirs=False))


def builtin_name(plugin: object) -> str | None:
    """Returns the name of the plugin's file, if that file is part of Ansible.

    The name that a playbook uses would not do, since a user's plugin can take a built-in name.
    """
    file = file_of_plugin(plugin)
    is_builtin = file.startswith(f"{ANSIBLE_FOLDER}/")
    return os.path.basename(file).removesuffix(".py") if is_builtin else None


def file_of_plugin(plugin: object) -> str:
    return sys.modules[type(plugin).__module__].__file__ or ""


def stored_values(container: Any) -> list[Any]:
    """Returns the values in a dictionary, a list or a tuple, with no template evaluated."""
    if isinstance(container, dict):
        values: Iterable[Any] = dict.values(container)
    else:
        values = (list if isinstance(container, list) else tuple).__iter__(container)
    return [each.value if type(each).__name__ == "_LazyValue" else each for each in values]


def serves_plugins(file: str) -> bool:
    """Returns whether `file` is part of Ansible's own machinery, which any plugin can call on."""
    if not file.startswith(f"{ANSIBLE_FOLDER}/"):
        return False
    inside = file.removeprefix(f"{ANSIBLE_FOLDER}/")
    machinery = ("_internal/", "config/", "parsing/", "template/", "utils/", "vars/", "playbook/")
    kinds = ("", "action/", "lookup/", "vars/")
    bases = ("plugins/loader.py", *(f"plugins/{kind}__init__.py" for kind in kinds))
    reaches_out = inside.startswith(("utils/cmd_functions.py", "utils/encrypt.py"))
    return inside.startswith((*machinery, *bases)) and not reaches_out


def free_form_argument(task: views.Task) -> Any:
    """Returns the argument that has no name, as `end_play` in `meta: end_play`."""
    return task.args.get(FREE_FORM_KEY)


@contextlib.contextmanager
def changed_keywords(task: views.Task, **keywords: object) -> Iterator[None]:
    """Gives a task other keywords for a while. A keyword that Ansible lacks raises an error."""
    before = {name: getattr(task, name) for name in keywords}
    for name, value in keywords.items():
        setattr(task, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(task, name, value)


def inventory_of(play: views.Play) -> views.Inventory:
    return play.get_variable_manager()._inventory


def task_to_start_at() -> Any:
    return context.CLIARGS.get("start_at_task")


def set_option(name: str, value: object) -> None:
    """Changes what this process takes to have been on Ansible's command line."""
    context.CLIARGS = context.CLIArgs({**context.CLIARGS, name: value})


def wrap_ssh_attempt(connection: views.Connection, wrapper: Callable[..., Any]) -> None:
    """Wraps each single start of `ssh`. A plugin that only passes for Ansible's has none."""
    if hasattr(connection, "_bare_run"):
        wrapping.wrap(connection, "_bare_run", wrapper)


def collect_copied_files(action: views.Action) -> list[str]:
    """Returns a list that gains each file that `copy` changes, by its path inside the folder."""
    changed: list[str] = []

    def copy_file(copy: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = copy(*args, **kwargs)
        if result and result.get("changed"):
            changed.extend(map(str, args[1:2]))
        return result

    if hasattr(action, "_copy_file"):
        wrapping.wrap(action, "_copy_file", copy_file)
    return changed


def working_folder_of(connection: views.Connection) -> str:
    """Returns the folder in which a connection starts its programs on the controller."""
    return os.fsdecode(getattr(connection, "cwd", None) or os.getcwd())


def has_windows_shell(connection: views.Connection) -> bool:
    return bool(getattr(connection._shell, "_IS_WINDOWS", False))


def runs_modules_on_controller(connection: views.Connection) -> bool:
    """Returns true for the connections to network devices."""
    return bool(getattr(connection, "_remote_is_local", False))


def file_of_jinja_plugin(plugin: views.JinjaPlugin) -> str:
    """Returns the file that a filter or a test was loaded from, or nothing for Jinja's own."""
    return str(getattr(plugin, "_original_path", None) or "")


def add_to_template_environments(name: str, function: Callable[..., Any]) -> None:
    """Lets compiled templates call `function` as `environment.name`."""
    setattr(jinja2.Environment, name, staticmethod(function))


def set_fork_socket_folder(folder: str) -> None:
    vars(multiprocessing.current_process())["_config"]["tempdir"] = folder
