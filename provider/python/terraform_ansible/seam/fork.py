"""Tells code inside one of Ansible's forks what that fork does.

Ansible makes a fork for each task on each host. A fork inherits every hook and variable.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_MAIN_PROCESS = os.getpid()


@dataclass(frozen=True)
class Assignment:
    host: str
    task: str


_next_assignment: Assignment | None = None

_command_lines: list[list[str]] | None = None


def install() -> None:
    sys.addaudithook(_collect_command_line)


def assign(host: str, task: str) -> None:
    """Notes the work of the next fork. The callback calls this just before each fork is made."""
    global _next_assignment
    _next_assignment = Assignment(host, task)


def assignment() -> Assignment | None:
    """Returns the host and the task of this fork, or None in the main process."""
    if os.getpid() == _MAIN_PROCESS:
        return None
    return _next_assignment


def required_assignment() -> Assignment:
    """Returns the host and the task, to code that only a fork runs."""
    current = assignment()
    if current is None:
        raise RuntimeError("a task ran outside a fork")
    return current


def task_id() -> str | None:
    current = assignment()
    return current.task if current else None


@contextlib.contextmanager
def collect_command_lines() -> Iterator[list[list[str]]]:
    """Yields a list that gains the command line of each process that is started meanwhile."""
    global _command_lines
    outer = _command_lines
    own: list[list[str]] = []
    _command_lines = own
    try:
        yield own
    finally:
        if outer is not None:
            outer.extend(own)
        _command_lines = outer


def note_command_line(line: list[Any]) -> None:
    """Adds a line to the open list. A runner that is used again counts as a started process."""
    if _command_lines is not None:
        _command_lines.append([os.fsdecode(argument) for argument in line])


def _collect_command_line(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen":
        note_command_line(arguments[1])
