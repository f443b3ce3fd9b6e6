"""Really runs, in a check, the tasks that the user vouches for in `probes`."""

from __future__ import annotations

import fnmatch
import os
from pathlib import PurePath
from typing import Any

from ansible import context

from terraform_ansible import compat
from terraform_ansible.protocol.channel import settings
from terraform_ansible.report import tasks


def install() -> None:
    compat.RUN_TASK.wrap(_turn_off_check_mode)


def is_probe(task: Any) -> bool:
    """A task that can report a change is never one, so that a glob cannot catch it by mistake."""
    if not settings()["probes"] or not tasks.never_changes(task):
        return False
    name = tasks.written_name(task).strip() or _default_name(task)
    role = compat.role_of(task)
    names = [name, f"{role.get_name()} : {name}"] if role else [name]
    # As in `ignore_drift`, only `*` and `?` are special.
    globs = [glob.replace("[", "[[]") for glob in settings()["probes"]]
    return any(fnmatch.fnmatchcase(name, glob) for name in names for glob in globs)


def _default_name(task: Any) -> str:
    """This is what `unchecked` calls a task that has no name."""
    place = PurePath(task.get_path() or "")
    playbook_folder = PurePath(os.path.abspath(context.CLIARGS["args"][0])).parent
    if place.is_relative_to(playbook_folder):
        short_place = place.relative_to(playbook_folder)
    else:
        short_place = PurePath(*place.parts[-3:])
    return f"{tasks.short_action(task)} at {short_place}"


def _turn_off_check_mode(run: Any, executor: Any, *args: Any, **kwargs: Any) -> Any:
    task = compat.task_of(executor)
    if is_probe(task):
        task.check_mode = False
    return run(executor, *args, **kwargs)
