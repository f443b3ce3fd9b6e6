"""Says where a task stands among includes and blocks, and finds tasks that may never be reached."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ansible.playbook.block import Block
from ansible.playbook.task_include import TaskInclude


@dataclass
class Position:
    """Each list starts with the innermost. An entry is a `file:line`, as another run has it too."""

    # The includes that loaded the task.
    includes: list[str] = field(default_factory=list)
    # The blocks whose `rescue` runs if the task fails, each by the first task of that `rescue`.
    rescued_by: list[str] = field(default_factory=list)
    # The blocks whose `rescue` the task is part of.
    rescues: list[str] = field(default_factory=list)


def position_of(task: Any) -> Position:
    position = Position()
    # A block knows the tasks that were written in it, and not those that an include loaded.
    written = task._uuid
    for ancestor in _ancestors(task):
        if isinstance(ancestor, TaskInclude) and not ancestor.statically_loaded:
            position.includes.append(place_of(ancestor))
            written = ancestor._uuid
        elif isinstance(ancestor, Block) and (rescue := list(tasks_in(ancestor.rescue))):
            block = place_of(rescue[0])
            if written in [each._uuid for each in rescue]:
                position.rescues.append(block)
            elif written not in [each._uuid for each in tasks_in(ancestor.always)]:
                position.rescued_by.append(block)
    return position


def place_of(task: Any) -> str:
    """`file:line`. Ansible knows neither for its own tasks, nor before 2.19 for those in JSON."""
    return str(task.get_path() or ":0")


def blocks_with_rescue(task: Any) -> list[Any]:
    return [each for each in _ancestors(task) if isinstance(each, Block) and each.rescue]


def dynamic_includes_of(task: Any) -> list[Any]:
    """Returns the includes that loaded the task while its play ran, from the innermost on."""
    includes = (each for each in _ancestors(task) if isinstance(each, TaskInclude))
    return [include for include in includes if not include.statically_loaded]


def is_selected(task: Any, play: Any) -> bool:
    """Whether `tags` and `skip_tags` leave the task in. If its tags need variables, they may."""
    if any("{" in str(tag) for tag in task.tags or []):
        return True
    return bool(task.evaluate_tags(play.only_tags, play.skip_tags, {}))


def tasks_in(entries: Iterable[Any] | None) -> Iterator[Any]:
    for entry in entries or []:
        if isinstance(entry, Block):
            yield from tasks_in([*entry.block, *entry.rescue, *entry.always])
        else:
            yield entry


def _ancestors(task: Any) -> Iterator[Any]:
    ancestor = task._parent
    while ancestor is not None:
        yield ancestor
        ancestor = ancestor._parent
