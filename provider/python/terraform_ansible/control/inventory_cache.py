"""Keeps the cached facts of a run that refreshes the caches of inventory plugins.

Ansible parses the inventory before these plugins load, so only `--flush-cache` can make it ask the
source again. That option also clears each host's cached facts, which are the user's to keep.
"""

from __future__ import annotations

from terraform_ansible.report import current
from terraform_ansible.seam import methods, views, wrapping


def install() -> None:
    methods.CLEAR_FACTS.around(_clear_only_for_tasks)


def _clear_only_for_tasks(
    clear: wrapping.Call[None], variable_manager: views.VariableManager
) -> None:
    # `--flush-cache` acts before the playbook is loaded, and so before the inventory is set.
    if hasattr(current, "inventory"):
        clear()
