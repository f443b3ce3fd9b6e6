"""Keeps the cached facts of a run that refreshes the caches of inventory plugins.

Ansible parses the inventory before these plugins load, so only `--flush-cache` can make it ask the
source again. That option also clears each host's cached facts, which are the user's to keep.
"""

from __future__ import annotations

from typing import Any

from terraform_ansible.seam import methods, moments, views, wrapping

_has_loaded_playbook = False


def install() -> None:
    methods.CLEAR_FACTS.around(_clear_only_for_tasks)
    moments.playbook_loaded.add(_note_loaded_playbook)


def _clear_only_for_tasks(
    clear: wrapping.Call[None], variable_manager: views.VariableManager
) -> None:
    if _has_loaded_playbook:
        clear()


def _note_loaded_playbook(playbook: Any) -> None:
    global _has_loaded_playbook
    _has_loaded_playbook = True
