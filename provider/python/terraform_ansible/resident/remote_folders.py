"""Spares `copy` and `template` their temporary folder on the host, which a check puts nothing in.

Making and removing it takes three commands for each file. It is still made once for each host and
user, since a failure to make it is news.
"""

from __future__ import annotations

import hashlib
import json

from terraform_ansible.protocol.channel import RUN_FOLDER
from terraform_ansible.resident import calls
from terraform_ansible.seam import fork, internals, methods, views, wrapping


def install() -> None:
    methods.NEEDS_TEMPORARY_FOLDER.around(_needs_folder)


def _needs_folder(original: wrapping.Call[bool], action: views.Action) -> bool:
    task = action._task
    is_spared = internals.builtin_name(action) in ("copy", "template") and task.check_mode
    if not is_spared or not calls.suits_a_runner(action):
        return original()
    user = [action._get_remote_user(), action._is_become_unprivileged()]
    parent = action.get_shell_option("remote_tmp")
    place = [
        str(part) for part in (fork.required_assignment().host, task.delegate_to, *user, parent)
    ]
    made = RUN_FOLDER / f"folder-{hashlib.sha256(json.dumps(place).encode()).hexdigest()}"
    if not made.exists():
        action._remove_tmp_path(action._make_tmp_path())
        made.touch()
    return False
