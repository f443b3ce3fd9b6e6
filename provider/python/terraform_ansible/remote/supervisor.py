"""Supervises one `ansible-playbook`: its events, its output, its deadline and its end."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from terraform_ansible.remote.inputs import Inputs
from terraform_ansible.remote.job import Run
from terraform_ansible.remote.link import EVENT, STDERR, STDOUT, Link
from terraform_ansible.remote.processes import Child, Command

# Ansible gets this long to end its forks by itself.
_TERMINATION_GRACE_SECONDS = 2

# The lock keeper gets this long to release the locks, once Ansible is gone.
_RELEASE_GRACE_SECONDS = 4


class Supervisor:
    def __init__(self, run: Run, ansible: Command, inputs: Inputs, link: Link) -> None:
        self._run = run
        self._inputs = inputs
        self._link = link
        self._events = os.open(run["events"], os.O_RDONLY)
        self._unsent_events = bytearray()
        self._pins_sent = os.path.getsize(run["known_hosts"])
        self._has_started_a_play = False
        self._holds_locks = False
        self._end: object = None
        self._lacking: list[str] = []
        self._child = Child(ansible)
        self._child.send(b"", is_last=True)

    def run_to_end(self) -> object:
        """Returns the last message for the provider, which tells how the run ended."""
        with contextlib.closing(self._child):
            if limit := self._run["start_seconds"]:
                self._supervise(limit, lambda: self._has_started_a_play)
            self._supervise(self._run["seconds"], lambda: False)
            self._wait(_RELEASE_GRACE_SECONDS, lambda: not self._holds_locks)
            self._wait(_TERMINATION_GRACE_SECONDS, self._child.is_through)
            self._pass_on_news()
        for kind, rest in ((STDOUT, self._child.stdout), (STDERR, self._child.stderr)):
            if rest:
                self._link.send(kind, self._inputs.with_providers_paths(bytes(rest)))
        if self._lacking:
            return {"lacks": self._lacking}
        return {"ended": self._end}

    def _supervise(self, limit: float, is_far_enough: Callable[[], bool]) -> None:
        deadline = time.monotonic() + limit
        while self._end is None and not is_far_enough():
            status = self._child.status()
            if status is not None:
                self._end = {"exited": status} if status >= 0 else {"killed": -status}
            elif self._link.is_given_up() or self._has_met_a_gap():
                self._terminate("cancelled")
            elif time.monotonic() >= deadline:
                self._terminate({"timed_out": limit})
            else:
                self._pass_on_news()
        self._pass_on_news()

    def _has_met_a_gap(self) -> bool:
        """Reads the file that `control/gap_guard.py` writes before it waits for the run's end."""
        with contextlib.suppress(FileNotFoundError):
            report = Path(self._run["events"]).with_name("lacking").read_bytes()
            for line in _take_lines(bytearray(report))[:1]:
                self._lacking = [
                    os.fsencode(path).decode(errors="replace") for path in json.loads(line)
                ]
        return bool(self._lacking)

    def _terminate(self, why: object) -> None:
        self._pass_on_news()
        self._link.tell("ending_early")
        self._child.signal_group(signal.SIGTERM)
        self._wait(_TERMINATION_GRACE_SECONDS, lambda: self._child.status() is not None)
        self._child.signal_group(signal.SIGKILL)
        self._end = why

    def _wait(self, seconds: float, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline:
            self._pass_on_news()

    def _pass_on_news(self) -> None:
        """Events go first, since they report a vault's secrets before Ansible can print them."""
        self._child.exchange()
        while data := os.read(self._events, 1 << 20):
            self._unsent_events += data
            for line in _take_lines(self._unsent_events):
                self._pass_on_event(line)
        for kind, output in ((STDOUT, self._child.stdout), (STDERR, self._child.stderr)):
            for line in _take_lines(output):
                self._link.send(kind, self._inputs.with_providers_paths(line))
        self._pass_on_pins()

    def _pass_on_event(self, line: bytes) -> None:
        self._has_started_a_play |= line.startswith(b'{"batch"')
        if line.startswith(b'{"lock"'):
            step = json.loads(line)["lock"]["step"]
            if step in ("claiming", "kept", "released"):
                self._holds_locks = step == "claiming"
        if event := self._inputs.for_provider(line):
            self._link.send(EVENT, event)

    def _pass_on_pins(self) -> None:
        """Sends new pins at once, since a trusted key has to be kept even if the link is lost."""
        file = Path(self._run["known_hosts"])
        if file.stat().st_size > self._pins_sent:
            lines = _take_lines(bytearray(file.read_bytes()[self._pins_sent :]))
            self._pins_sent += sum(len(line) + 1 for line in lines)
            self._link.tell({"pins": [line.decode(errors="replace") for line in lines if line]})


def _take_lines(buffer: bytearray) -> list[bytes]:
    """Removes the complete lines from `buffer`, and returns them."""
    end = buffer.rfind(b"\n") + 1
    lines = bytes(buffer[:end]).split(b"\n")[:-1]
    del buffer[:end]
    return lines
