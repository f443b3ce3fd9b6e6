"""Lets the playbook's tasks run, once every guard is in place.

The provider tells Ansible to start at a task that no playbook has, so Ansible by itself runs
nothing. That holds when these plugins are never loaded, or fail half way.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from terraform_ansible.protocol.channel import settings
from terraform_ansible.seam import internals, moments, views


def install() -> None:
    moments.plays_reported.add(_start_at_first_task)


@contextlib.contextmanager
def starting_at_users_task() -> Iterator[None]:
    """Applies `start_at_task` to one of the user's plays. The prologue must run in any case."""
    task = settings()["start_at_task"]
    if task is None or internals.task_to_start_at() is not None:
        yield
        return
    internals.set_option("start_at_task", task)
    try:
        yield
    finally:
        internals.set_option("start_at_task", None)


def _start_at_first_task(playbook: views.Playbook, user_plays: list[moments.PlayWithHosts]) -> None:
    if internals.task_to_start_at() == settings()["interlock_task"]:
        internals.set_option("start_at_task", None)
