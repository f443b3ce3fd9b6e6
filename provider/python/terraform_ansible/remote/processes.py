"""Child processes with no terminal, so that a prompt fails where it would otherwise wait unseen."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from terraform_ansible.remote.job import Prompt
from terraform_ansible.remote.link import Link

# An SSH master that a child started can hold its pipes open, so they get this long after its exit.
_PIPE_GRACE_SECONDS = 0.3

_POLL_SECONDS = 0.02

# A process can fork between the listing and its death, so there can be several rounds.
_MOST_ROUNDS = 5


@dataclass
class Command:
    line: list[str]
    folder: str
    environment: dict[str, str]


class Child:
    """A process that leads a session of its own, with what it has printed so far."""

    def __init__(self, command: Command) -> None:
        self._process = subprocess.Popen(
            command.line,
            cwd=command.folder,
            env=command.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self.stdout, self.stderr = bytearray(), bytearray()
        self._stdin = self._process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = memoryview(b"")
        self._is_input_complete = False
        self._exited_at: float | None = None
        self._pipes = selectors.PollSelector()
        self._pipes.register(self._process.stdout, selectors.EVENT_READ, self.stdout)
        self._pipes.register(self._process.stderr, selectors.EVENT_READ, self.stderr)

    def send(self, data: bytes, is_last: bool) -> None:
        if data and not self._unsent:
            self._pipes.register(self._stdin, selectors.EVENT_WRITE)
        self._unsent = memoryview(bytes(self._unsent) + data)
        self._is_input_complete = is_last

    def exchange(self) -> None:
        """Waits a moment, and moves what can be moved through the pipes."""
        if self._is_input_complete and not self._unsent:
            self._stdin.close()
        for key, _ in self._pipes.select(_POLL_SECONDS if self._pipes.get_map() else 0.002):
            if key.data is None:
                self._write()
            elif data := os.read(key.fd, 1 << 16):
                key.data.extend(data)
            else:
                self._pipes.unregister(key.fd)

    def status(self) -> int | None:
        """Returns the exit status, which is negative after a signal and None until the exit."""
        return self._process.poll()

    def is_through(self) -> bool:
        """Returns whether the process has exited, and all its output is read."""
        if self.status() is None:
            return False
        self._exited_at = self._exited_at or time.monotonic()
        has_lingered = time.monotonic() - self._exited_at > _PIPE_GRACE_SECONDS
        return has_lingered or not self._pipes.get_map()

    def signal_group(self, number: int) -> None:
        """Signals the process group. After the exit its id may be reused, so nothing is sent."""
        if self.status() is None:
            os.killpg(self._process.pid, number)

    def close(self) -> None:
        self.signal_group(signal.SIGKILL)
        with self._process:
            self._pipes.close()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:
            # The exit status tells why it stopped reading.
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._pipes.unregister(self._stdin)


def run_to_end(
    command: Command, deadline: float, link: Link, data: bytes = b"", prompt: Prompt | None = None
) -> Child:
    """Runs a command with `data` as its input, which is held back until `prompt` is dealt with."""
    has_answered = False
    with contextlib.closing(Child(command)) as child:
        if prompt is None:
            child.send(data, is_last=True)
        while not child.is_through():
            if time.monotonic() > deadline or link.is_given_up():
                raise TimeoutError("it did not end in time")
            child.exchange()
            if prompt is None:
                continue
            questions = child.stderr.count(prompt["question"].encode())
            # After a refused password, the data would be taken for more passwords.
            if prompt["success"].encode() in child.stdout or questions > 1:
                child.send(data if questions < 2 else b"", is_last=True)
                prompt = None
            elif questions and not has_answered:
                child.send(f"{prompt['answer']}\n".encode(), is_last=False)
                has_answered = True
    return child


def end_users_of(slot: str) -> None:
    """Kills each Ansible, lock keeper and `ssh` that was started on `slot`, and all below them.

    A process group will not do: forks and SSH masters start sessions of their own. Nor will
    ancestry, since a master's parent exits.
    """
    for _ in range(_MOST_ROUNDS):
        doomed, children = _find_users(os.fsencode(f"{slot}/"))
        if not doomed:
            return
        while doomed:
            process = doomed.pop()
            doomed.extend(children.pop(process, []))
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)
        time.sleep(0.002)


def parent_of(process: int) -> int:
    return int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2].split()[1])


def _find_users(prefix: bytes) -> tuple[list[int], dict[int, list[int]]]:
    """Returns the processes that use the slot at `prefix`, and the children of every process."""
    users = []
    children: dict[int, list[int]] = {}
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError):
            children.setdefault(parent_of(process), []).append(process)
            line = Path(f"/proc/{process}/cmdline").read_bytes().split(b"\0")
            is_ssh = Path(f"/proc/{process}/comm").read_bytes().startswith(b"ssh")
            if any(prefix in word and (is_ssh or _names_a_run(word)) for word in line):
                users.append(process)
    return users, children


def _names_a_run(word: bytes) -> bool:
    return word.startswith(b"--inventory=") or word.endswith(b"/lock_keeper.py")
