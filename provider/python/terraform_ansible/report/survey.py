"""Reads a playbook before it is split among workers, for what only works on one.

A file that a task includes is found by its name, in which a template stands for any text.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.role.include import RoleInclude

from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import Survey
from terraform_ansible.report import structure, tasks
from terraform_ansible.seam import internals, moments

# With one of these, what happens on a host depends on the play's other hosts.
_TASK_KEYWORDS = ("run_once", "any_errors_fatal", "throttle")
_PLAY_KEYWORDS = ("serial", "max_fail_percentage")

_TEMPLATE = re.compile(r"\{\{.*?\}\}")


def install() -> None:
    moments.plays_reported.add(_report)


def keyword_that_ties(task: Any) -> str | None:
    return next((keyword for keyword in _TASK_KEYWORDS if _is_on(getattr(task, keyword))), None)


def _is_on(value: Any) -> bool:
    return bool(value) and str(value).lower() not in ("false", "no", "0")


def _report(playbook: Any, plays: list[moments.PlayWithHosts]) -> None:
    survey: Survey = {"ties": [], "set_by_tasks": [], "has_group_by": False}
    for index, each in enumerate(plays):
        _PlayReader(each.play, index, survey).read()
    survey["set_by_tasks"] = sorted(set(survey["set_by_tasks"]))
    emit({"survey": survey})


class _PlayReader:
    def __init__(self, play: Any, index: int, survey: Survey) -> None:
        self._play = play
        self._index = index
        self._survey = survey
        self._seen_files: set[str] = set()

    def read(self) -> None:
        play = self._play
        for keyword in _PLAY_KEYWORDS:
            # A percentage of 0 is the strictest.
            if getattr(play, keyword) not in (None, []):
                self._tie(keyword, structure.place_of(play))
        handlers = list(structure.tasks_in([*play.compile_roles_handlers(), *play.handlers]))
        selected = [
            it for it in structure.tasks_in(play.compile()) if structure.is_selected(it, play)
        ]
        for task in (*selected, *handlers):
            place = structure.place_of(task)
            action = tasks.short_action(task)
            if action != "meta" and (of_task := keyword_that_ties(task)):
                self._tie(of_task, place)
            self._survey["set_by_tasks"] += tasks.as_list(task.register)
            arguments = {"file": internals.free_form_argument(task), **task.args}
            self._read_action(action, arguments, place, task.get_search_path())

    def _read_action(
        self, action: str, arguments: Mapping[str, Any], place: str, folders: list[str]
    ) -> None:
        if action == "set_fact":
            self._survey["set_by_tasks"] += map(str, arguments)
        elif action == "group_by":
            self._survey["has_group_by"] = True
        elif action == "add_host":
            self._tie("add_host", place)
        elif action == "set_stats" and not _is_on(arguments.get("per_host")):
            self._tie("set_stats", place)
        elif action in ("include_tasks", "import_tasks") and arguments.get("file"):
            folders = [os.path.dirname(place.rpartition(":")[0]), *folders]
            for folder in (*folders, *(f"{folder}/tasks" for folder in folders)):
                self._read_files(folder, str(arguments["file"]), folders)
        elif action in ("include_role", "import_role"):
            self._read_role(arguments.get("name"), str(arguments.get("tasks_from", "main")))

    def _read_role(self, name: Any, first_file: str) -> None:
        play = self._play
        # The guard in each fork is there for a role that cannot be found yet.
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

    def _read_written(self, entries: Any, path: str, folders: list[str]) -> None:
        place = f"{path}:0"
        for entry in _written_tasks(entries):
            self._survey["set_by_tasks"] += tasks.as_list(entry.get("register"))
            for key, value in entry.items():
                if key in _TASK_KEYWORDS and _is_on(value):
                    self._tie(key, place)
                arguments = value if isinstance(value, Mapping) else {"file": value}
                self._read_action(str(key).rpartition(".")[2], arguments, place, folders)

    def _tie(self, keyword: str, place: str) -> None:
        ties = self._survey["ties"]
        if not any(tie["play"] == self._index and tie["keyword"] == keyword for tie in ties):
            ties.append(
                {"play": self._index, "keyword": keyword, "place": place.removesuffix(":0")}
            )


def _written_tasks(entries: Any) -> Iterator[Mapping[str, Any]]:
    """The tasks and blocks in the content of a file. It has none if it is a playbook."""
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, Mapping) and "hosts" not in entry:
            yield entry
            for section in ("block", "rescue", "always"):
                yield from _written_tasks(entry.get(section))
