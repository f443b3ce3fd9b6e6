"""Applies the `group_vars` and `host_vars` of more folders, as if each held an inventory."""

from __future__ import annotations

import os

from ansible import context
from ansible.plugins.loader import vars_loader
from ansible.utils.display import Display
from ansible.utils.vars import combine_vars

from terraform_ansible.protocol.channel import settings
from terraform_ansible.seam import methods, moments, views, wrapping


def install() -> None:
    moments.playbook_loaded.add(_warn_of_unused_variables)
    if settings()["vars_directories"]:
        methods.READ_INVENTORY_VARIABLES.around(_add_variables)


def _add_variables(
    read: wrapping.Call[object], loader: views.DataLoader, entities: object
) -> object:
    variables = read()
    plugin = vars_loader.get("ansible.builtin.host_group_vars")
    for folder in settings()["vars_directories"]:
        variables = combine_vars(variables, plugin.get_vars(loader, folder, entities))
    return variables


def _warn_of_unused_variables(playbook: views.Playbook) -> None:
    """Warns of variables beside the playbook, which an imported play in another folder misses."""
    folder = _folder_of(context.CLIARGS["args"][0])
    files = [play.get_path().rpartition(":")[0] for play in playbook.get_plays()]
    if all(_folder_of(file) == folder for file in files):
        return
    in_use = [*context.CLIARGS["inventory"], *settings()["vars_directories"]]
    if any(folder in (os.path.realpath(path), _folder_of(path)) for path in in_use):
        return
    # Unlike `stat`, `access` does not make a missing folder a local input.
    names = ("group_vars", "host_vars")
    if unused := [name for name in names if os.access(f"{folder}/{name}", os.F_OK)]:
        Display().warning(
            f"The plays that the playbook imports from other folders do not get the variables in "
            f"{' and '.join(unused)} beside it. Add its folder to `vars_directories`."
        )


def _folder_of(path: str) -> str:
    return os.path.realpath(os.path.dirname(path))
