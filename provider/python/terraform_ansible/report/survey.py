"""Reads a playbook without running it: for its outline, and for what needs all hosts on one worker.

A file that a task includes is found by its name, in which a template stands for any text.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Mapping

from ansible.errors import AnsibleError
from ansible.playbook.role.include import RoleInclude

from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import Survey
from terraform_ansible.report import outline, structure, tasks
from terraform_ansible.seam import internals, moments, views

# With one of these keywords, what happens on a host depends on the play's other hosts.
_TASK_KEYWORDS = ("run_once", "any_errors_fatal", "throttle")
_PLAY_KEYWORDS = ("serial", "max_fail_percentage")

_TEMPLATE = re.compile(r"\{\{.*?\}\}")


def install() -> None:
    moments.plays_reported.add(_report)


def whole_play_keyword(task: views.Task) -> str | None:
    """Returns a keyword of the task that needs all the hosts of its play in one run."""
    return next((keyword for keyword in _TASK_KEYWORDS if _is_on(getattr(task, keyword))), None)


def _is_on(value: object) -> bool:
    return bool(value) and str(value).lower() not in ("false", "no", "0")


def _report(playbook: views.Playbook, plays: list[moments.PlayWithHosts]) -> None:
    survey: Survey = {"keywords": [], "set_by_tasks": [], "has_group_by": False}
    for index, each in enumerate(plays):
        _PlayReader(each.play, index, survey).read()
    survey["set_by_tasks"] = sorted(set(survey["set_by_tasks"]))
    emit({"survey": survey})
    outline.report(each.play for each in plays)


class _PlayReader:
    def __init__(self, play: views.Play, index: int, survey: Survey) -> None:
        self._play = play
        self._index = index
        self._survey = survey
        self._seen_files: set[str] = set()

    def read(self) -> None:
        play = self._play
        for keyword in _PLAY_KEYWORDS:
            # A percentage of 0 is the strictest.
            if getattr(play, keyword) not in (None, []):
                self._note_keyword(keyword, structure.place_of(play))
        handlers = list(structure.tasks_in([*play.compile_roles_handlers(), *play.handlers]))
        compiled = structure.tasks_in(play.compile())
        selected = [task for task in compiled if structure.is_selected(task, play)]
        for task in (*selected, *handlers):
            place = structure.place_of(task)
            action = tasks.short_action(task)
            if action != "meta" and (of_task := whole_play_keyword(task)):
                self._note_keyword(of_task, place)
            self._survey["set_by_tasks"] += tasks.as_list(task.register)
            arguments = {"file": internals.free_form_argument(task), **task.args}
            self._read_action(action, arguments, place, task.get_search_path())

    def _read_action(
        self, action: str, arguments: Mapping[str, object], place: str, folders: list[str]
    ) -> None:
        if action == "set_fact":
            self._survey["set_by_tasks"] += map(str, arguments)
        elif action == "group_by":
            self._survey["has_group_by"] = True
        elif action == "add_host":
            self._note_keyword("add_host", place)
        elif action == "set_stats" and not _is_on(arguments.get("per_host")):
            self._note_keyword("set_stats", place)
        elif action in ("include_tasks", "import_tasks") and arguments.get("file"):
            folders = [os.path.dirname(place.rpartition(":")[0]), *folders]
            for folder in (*folders, *(f"{folder}/tasks" for folder in folders)):
                self._read_files(folder, str(arguments["file"]), folders)
        elif action in ("include_role", "import_role"):
            self._read_role(arguments.get("name"), str(arguments.get("tasks_from", "main")))

    def _read_role(self, name: object, first_file: str) -> None:
        play = self._play
        # A role that cannot be found yet is left to `control/workers.py`, as its tasks run.
        with contextlib.suppress(AnsibleError):
            loaders = {"variable_manager": play.get_variable_manager(), "loader": play.get_loader()}
            folder = RoleInclude.load(str(name), play=play, **loaders).get_role_path()
            for ending in ("", ".yml", ".yaml"):
                self._read_files(f"{folder}/tasks", first_file + ending, [folder])
                self._read_files(f"{folder}/handlers", f"main{ending}", [folder])

    def _read_files(self, folder: str, name: str, folders: list[str]) -> None:
        # A name that is all template would match every playbook in the folder.
        if not _TEMPLATE.sub("", name).strip():
            return
        pattern = "*".join(map(glob.escape, _TEMPLATE.split(name)))
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
            if os.path.isfile(path) and path not in self._seen_files:
                self._seen_files.add(path)
                with contextlib.suppress(AnsibleError):
                    self._read_written(self._play.get_loader().load_from_file(path), path, folders)

    def _read_written(self, entries: object, path: str, folders: list[str]) -> None:
        place = f"{path}:0"
        for entry in _written_tasks(entries):
            self._survey["set_by_tasks"] += tasks.as_list(entry.get("register"))
            for key, value in entry.items():
                if key in _TASK_KEYWORDS and _is_on(value):
                    self._note_keyword(key, place)
                arguments = value if isinstance(value, Mapping) else {"file": value}
                self._read_action(str(key).rpartition(".")[2], arguments, place, folders)

    def _note_keyword(self, keyword: str, place: str) -> None:
        found = self._survey["keywords"]
        if not any(each["play"] == self._index and each["keyword"] == keyword for each in found):
            place = place.removesuffix(":0")
            found.append({"play": self._index, "keyword": keyword, "place": place})


def _written_tasks(entries: object) -> Iterator[Mapping[str, object]]:
    """Yields the tasks and blocks in a file's content. A playbook yields none."""
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, Mapping) and "hosts" not in entry:
            yield entry
            for section in ("block", "rescue", "always"):
                yield from _written_tasks(entry.get(section))
