"""Says where a task stands among includes and blocks, and finds tasks that may never be reached."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ansible.playbook.block import Block
from ansible.playbook.task_include import TaskInclude

from terraform_ansible.protocol.events import Position
from terraform_ansible.seam import views


def position_of(task: views.Task) -> Position:
    position: Position = {"includes": [], "rescued_by": [], "rescues": []}
    # A block knows the tasks that were written in it, and not those that an include loaded.
    written = task._uuid
    for ancestor in ancestors(task):
        if isinstance(ancestor, TaskInclude) and not ancestor.statically_loaded:
            position["includes"].append(place_of(ancestor))
            written = ancestor._uuid
        elif isinstance(ancestor, Block) and (rescue := list(tasks_in(ancestor.rescue))):
            block = place_of(rescue[0])
            if written in [each._uuid for each in rescue]:
                position["rescues"].append(block)
            elif written not in [each._uuid for each in tasks_in(ancestor.always)]:
                position["rescued_by"].append(block)
    return position


def place_of(task: views.PlaybookEntry) -> str:
    """Returns `file:line`, or `:0` for Ansible's own tasks and, before 2.19, for those in JSON."""
    return str(task.get_path() or ":0")


def blocks_with_rescue(task: views.Task) -> list[views.Block]:
    return [each for each in ancestors(task) if isinstance(each, Block) and each.rescue]


def dynamic_includes_of(task: views.Task) -> list[views.Task]:
    """Returns the includes that loaded the task while its play ran, from the innermost on."""
    includes = (each for each in ancestors(task) if isinstance(each, TaskInclude))
    return [include for include in includes if not include.statically_loaded]


def is_selected(task: views.Task, play: views.Play) -> bool:
    """Returns whether `tags` and `skip_tags` leave the task in. A tag with a template does."""
    if any("{" in str(tag) for tag in task.tags or []):
        return True
    return bool(task.evaluate_tags(play.only_tags, play.skip_tags, {}))


def tasks_in(entries: Iterable[Any] | None) -> Iterator[views.Task]:
    for entry in entries or []:
        if isinstance(entry, Block):
            yield from tasks_in([*entry.block, *entry.rescue, *entry.always])
        else:
            yield entry


def ancestors(task: views.Task) -> Iterator[Any]:
    ancestor = task._parent
    while ancestor is not None:
        yield ancestor
        ancestor = ancestor._parent
