"""Spares `copy` and `template` their temporary folder on the host, which a check puts nothing in.

Making and removing it takes three commands for each file. It is still made once for each host and
user, since a failure to make it is news.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from terraform_ansible import compat, fork
from terraform_ansible.protocol.channel import RUN_FOLDER
from terraform_ansible.resident import calls


def install() -> None:
    compat.NEEDS_TEMPORARY_FOLDER.wrap(_needs_folder)


def _needs_folder(original: Any, action: Any) -> Any:
    task = compat.task_of(action)
    is_spared = compat.builtin_name(action) in ("copy", "template") and task.check_mode
    if not is_spared or not calls.suits_a_runner(action):
        return original(action)
    place = [fork.required_assignment().host, task.delegate_to, *compat.temporary_place(action)]
    made = RUN_FOLDER / f"folder-{hashlib.sha256(json.dumps(place).encode()).hexdigest()}"
    if not made.exists():
        compat.make_and_remove_temporary_folder(action)
        made.touch()
    return False
