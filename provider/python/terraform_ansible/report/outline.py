"""Reports the tasks that plays have before any include is loaded."""

from __future__ import annotations

from collections.abc import Iterable

from terraform_ansible.protocol.channel import emit
from terraform_ansible.report import current, labels, structure, tasks
from terraform_ansible.seam import views


def report(plays: Iterable[views.Play]) -> None:
    for index, play in enumerate(plays):
        current.play = play
        written = structure.tasks_in(play.compile())
        selected = [task for task in written if structure.is_selected(task, play)]
        selected += structure.tasks_in([*play.compile_roles_handlers(), *play.handlers])
        described = [tasks.describe(task, labels.is_probe(task)) for task in selected]
        name = str(play.get_ds().get("name") or "")
        emit({"outline": {"play": index, "name": name, "tasks": described}})
