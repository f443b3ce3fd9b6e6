"""Lets the playbook's tasks run, once every guard is in place.

The provider tells Ansible to start at a task that no playbook has, so Ansible by itself runs
nothing. That holds when these plugins are never loaded, or fail half way.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from terraform_ansible import compat, hooks
from terraform_ansible.protocol.channel import settings


def install() -> None:
    """This is the last feature to be installed, so the hooks of all the others run before it."""
    hooks.plays_reported.append(_start_at_first_task)


@contextlib.contextmanager
def starting_at_users_task() -> Iterator[None]:
    """For one of the user's plays. The prologue has to run whatever `start_at_task` says."""
    task = settings()["start_at_task"]
    if task is None or compat.task_to_start_at() is not None:
        yield
        return
    compat.set_option("start_at_task", task)
    try:
        yield
    finally:
        compat.set_option("start_at_task", None)


def _start_at_first_task(playbook: Any, user_plays: list[hooks.PlayWithHosts]) -> None:
    if compat.task_to_start_at() == settings()["interlock_task"]:
        compat.set_option("start_at_task", None)
