"""Names a task as the provider's messages do, and matches users' globs against such names."""

from __future__ import annotations

import fnmatch
import os
from pathlib import PurePath

from ansible import context

from terraform_ansible.protocol import this_run
from terraform_ansible.report import tasks
from terraform_ansible.seam import views


def names_of(task: views.Task) -> list[str]:
    """Returns the task's label, and for a task in a role also its name without the role."""
    name = tasks.written_name(task).strip() or _default_name(task)
    role = task._role
    return [f"{role.get_name()} : {name}", name] if role else [name]


def matches(glob: str, text: str) -> bool:
    """Matches a glob in which only `*` and `?` are special, and both match a slash."""
    return fnmatch.fnmatchcase(text, glob.replace("[", "[[]"))


def is_probe(task: views.Task) -> bool:
    """Matches `probes`. A task that can report a change never does, however wide the glob."""
    if not this_run.tasks()["probes"] or not tasks.never_changes(task):
        return False
    return any(
        matches(glob, name) for name in names_of(task) for glob in this_run.tasks()["probes"]
    )


def _default_name(task: views.Task) -> str:
    place = PurePath(task.get_path() or "")
    playbook_folder = PurePath(os.path.abspath(context.CLIARGS["args"][0])).parent
    if place.is_relative_to(playbook_folder):
        short_place = place.relative_to(playbook_folder)
    else:
        short_place = PurePath(*place.parts[-3:])
    return f"{tasks.short_action(task)} at {short_place}"
