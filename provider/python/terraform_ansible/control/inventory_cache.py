"""Keeps the cached facts of a run that refreshes the caches of inventory plugins.

Ansible parses the inventory before these plugins load, so only `--flush-cache` can make it ask the
source again. That option also clears each host's cached facts, which are the user's to keep.
"""

from __future__ import annotations

from typing import Any

from terraform_ansible import compat, hooks

_has_loaded_playbook = False


def install() -> None:
    compat.CLEAR_FACTS.wrap(_clear_only_for_tasks)
    hooks.playbook_loaded.append(_note_loaded_playbook)


def _clear_only_for_tasks(clear: Any, *args: Any, **kwargs: Any) -> None:
    if _has_loaded_playbook:
        clear(*args, **kwargs)


def _note_loaded_playbook(playbook: Any) -> None:
    global _has_loaded_playbook
    _has_loaded_playbook = True
