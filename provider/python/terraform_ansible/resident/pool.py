"""Holds the pipes to the runners between tasks, since each task has a fork process of its own.

The pool is a copy of Ansible's main process. It lends a runner's pipes to one fork at a time, and
closes them unless that fork gives them back. A runner ends when its pipes are closed, so none
outlives a fork that was killed in mid-call, or Ansible itself.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import selectors
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from terraform_ansible.protocol.channel import settings

# By default sshd allows 10 sessions on a connection, and Ansible's own calls need some.
_MOST_FOR_A_HOST = 4

# Each runner keeps an `ssh` on the controller. Further hosts go Ansible's own way.
_MOST_IN_ALL = 1000

# At the end of a run, the runners get this long to clear their hosts.
_ENDING_SECONDS = 2

_LONGEST_MESSAGE = 1 << 16


@dataclass
class Runner:
    """The pipes to and from a host's Python."""

    host: str
    # The digest of the command line and of all else that went into the runner's start.
    key: str
    requests: int
    answers: int
    # The digests of the zips of code that the runner has already got.
    zips: list[str] = field(default_factory=list)
    # This is 0 until the runner's first answer.
    answered_at: float = 0

    def description(self) -> list[Any]:
        return [self.host, self.key, self.zips, self.answered_at]

    def close(self) -> None:
        os.close(self.requests)
        os.close(self.answers)


class RefusedError(Exception):
    """The pool is full or gone, or such a runner has failed before, so none is to be started."""


def start(first: Callable[[], object]) -> None:
    """Starts the pool. The main process calls this before it has threads or forks.

    The pool has nothing to do while Ansible loads the playbook, so it calls `first` meanwhile.
    """
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_address())
    listener.listen(socket.SOMAXCONN)
    # Every process of the run inherits the second end, and none writes to it.
    lifeline, lifeline_end = os.pipe()
    if os.fork() == 0:
        try:
            os.close(lifeline_end)
            with contextlib.suppress(OSError):
                first()
            _Pool(listener, lifeline).serve()
        finally:
            os._exit(0)
    listener.close()
    os.close(lifeline)


def borrow(key: str) -> Runner | None:
    """Returns a runner that waits for a call, or None if the caller may start one."""
    answer, descriptors = _ask({"borrow": key})
    if answer.get("refused"):
        raise RefusedError
    return _runner_from(answer["runner"], descriptors) if descriptors else None


def give_back(runner: Runner) -> None:
    _ask({"keep": runner.description()}, [runner.requests, runner.answers])


def refuse(key: str) -> None:
    """Notes a start that has failed, so that it is not tried again for each later task."""
    _ask({"refuse": key})


def retire(host: str) -> None:
    """Ends a host's runners, since it may have changed in a way that only a new process sees."""
    _ask({"retire": host})


def end() -> None:
    """Waits for all the runners to end."""
    _ask({"end": True})


def _address() -> str:
    return os.path.join(settings()["sockets"], "runners")


def _ask(request: Any, descriptors: list[int] | None = None) -> tuple[Any, list[int]]:
    """If the pool is gone, every request is refused."""
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(_address())
        _send(connection, request, descriptors or [])
        return _receive(connection)
    return {"refused": True}, []


def _send(connection: socket.socket, message: Any, descriptors: list[int]) -> None:
    socket.send_fds(connection, [json.dumps(message).encode()], descriptors)


def _receive(connection: socket.socket) -> tuple[Any, list[int]]:
    message, descriptors, _, _ = socket.recv_fds(connection, _LONGEST_MESSAGE, 2)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return json.loads(message), descriptors


def _runner_from(fields: list[Any], descriptors: list[int]) -> Runner:
    host, key, zips, answered_at = fields
    requests, answers = descriptors
    return Runner(host, key, requests, answers, zips, answered_at)


class _Pool:
    def __init__(self, listener: socket.socket, lifeline: int) -> None:
        self._listener = listener
        self._lifeline = lifeline
        # The runners that wait for a call, with the one that was used last at the end.
        self._runners: list[Runner] = []
        self._refused_keys: set[str] = set()
        self._capacity = min(_MOST_IN_ALL, (_raise_limit_on_files() - 64) // 2)

    def serve(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        # The provider waits for the end of Ansible's output.
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nothing, descriptor)
        while select.select([self._listener, self._lifeline], [], [])[0] == [self._listener]:
            connection, _ = self._listener.accept()
            with connection, contextlib.suppress(OSError, ValueError):
                self._answer(connection, *_receive(connection))

    def _answer(self, connection: socket.socket, request: Any, descriptors: list[int]) -> None:
        if "borrow" in request:
            self._lend(connection, request["borrow"])
            return
        if "keep" in request:
            self._runners.append(runner := _runner_from(request["keep"], descriptors))
            self._trim(runner.host, _MOST_FOR_A_HOST)
        elif "refuse" in request:
            self._refused_keys.add(request["refuse"])
        elif "retire" in request:
            self._trim(request["retire"], 0)
        else:
            self._end_all()
        _send(connection, {}, [])

    def _lend(self, connection: socket.socket, key: str) -> None:
        runner = next((each for each in self._runners if each.key == key), None)
        if runner is None:
            is_full = len(self._runners) >= self._capacity
            _send(connection, {"refused": is_full or key in self._refused_keys}, [])
            return
        try:
            _send(connection, {"runner": runner.description()}, [runner.requests, runner.answers])
        finally:
            self._drop(runner)

    def _trim(self, host: str, most: int) -> None:
        """Ends all but the `most` runners of `host` that were used last."""
        newest_first = [each for each in reversed(self._runners) if each.host == host]
        for runner in newest_first[most:]:
            self._drop(runner)

    def _drop(self, runner: Runner) -> None:
        self._runners.remove(runner)
        runner.close()

    def _end_all(self) -> None:
        selector = selectors.DefaultSelector()
        for runner in self._runners:
            os.close(runner.requests)
            selector.register(runner.answers, selectors.EVENT_READ)
        self._runners.clear()
        deadline = time.monotonic() + _ENDING_SECONDS
        while selector.get_map() and (left := deadline - time.monotonic()) > 0:
            for ended, _ in selector.select(left):
                selector.unregister(ended.fd)


def _raise_limit_on_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * _MOST_IN_ALL
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
