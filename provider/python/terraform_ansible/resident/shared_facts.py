"""Spares Ansible the two deep copies of a host's facts that it makes for each task.

After `package_facts` those take a third of the time of its main process. They protect the stored
facts from a task, which runs in a fork and so cannot reach them anyway. Ansible's own functions
still decide which name each fact gets, from the names alone.
"""

from __future__ import annotations

import json
from typing import Any

from terraform_ansible.seam import internals, methods, wrapping

Facts = dict[str, Any]

# Ansible drops a key that starts so from the top-level variables, at any depth.
_INTERNAL_KEY = '"_ansible_'

# By the names of a host's facts and the folders of the connection plugins, the names that may
# become top-level variables.
_allowed_names: dict[tuple[tuple[str, ...], str], list[str]] = {}


def install() -> None:
    methods.NAMESPACE_FACTS.around(_namespace_without_copying)
    methods.CLEAN_FACTS.around(_clean_without_copying)


def _namespace_without_copying(namespace: wrapping.Call[Facts], facts: Facts) -> Facts:
    renamed = namespace(facts={name: name for name in facts})["ansible_facts"]
    return {"ansible_facts": {new: facts[old] for new, old in renamed.items()}}


def _clean_without_copying(clean: wrapping.Call[Facts], facts: Facts) -> Facts:
    # The encoder is compiled code, and so is the quickest way through all the inner keys.
    if _INTERNAL_KEY in json.dumps(list(facts.values()), skipkeys=True, default=lambda _: None):
        return clean()
    key = (tuple(facts), internals.connection_plugin_folders())
    if key not in _allowed_names:
        _allowed_names[key] = list(clean(facts=dict.fromkeys(facts)))
    return {name: facts[name] for name in _allowed_names[key]}
