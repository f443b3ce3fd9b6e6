"""Reports what only a worker can see. Workers are forks, so they inherit these hooks."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import lookup_loader

from terraform_ansible.channel import emit
from terraform_ansible.patch import around

_MAIN_PROCESS = os.getpid()

# The callback sets this just before each fork.
_next_work: dict[str, str] = {}

_spawned: list[list[str]] | None = None


def assign(host: str, task: str) -> None:
    _next_work.update(host=host, task=task)


def work() -> dict[str, str]:
    """The host and the task of this worker. Empty in the main process."""
    return {} if os.getpid() == _MAIN_PROCESS else _next_work


@contextlib.contextmanager
def spawned() -> Iterator[list[list[str]]]:
    """Collect the command lines that a connection plugin starts."""
    global _spawned
    outer, _spawned = _spawned, []
    try:
        yield _spawned
    finally:
        _spawned = outer


def install() -> None:
    sys.addaudithook(_audit)

    @around(ActionBase, "run")
    def _(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        task = self._task
        # `no_log` makes a skip by `when` look like a skip by check mode. Only the second gets here.
        if task.no_log and work():
            emit("acted", **work())
        timed = task.args.get("seconds") is not None or task.args.get("minutes") is not None
        if task.action.rpartition(".")[2] == "pause" and not timed:
            # With no terminal, Ansible would go on as if the prompt had been answered.
            raise AnsibleActionFail(
                "This `pause` waits for an answer, and nobody can give one under Terraform. "
                "Give it `seconds`, or skip it with `when` and a variable set in `extra_vars`."
            )
        return original(self, *args, **kwargs)

    @around(lookup_loader, "get")
    def _(original: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("class_only"):
            emit("lookup", name=name, task=work().get("task"))
        return original(name, *args, **kwargs)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen" and _spawned is not None:
        _spawned.append([os.fsdecode(argument) for argument in arguments[1]])
