"""Gets a runner for a command: one from the pool, or a new one that Ansible's connection starts.

The connection makes the command line, logs in and answers `become` as it does for any module, so
every option applies and every error is its own. The connection is interrupted at the last moment:
before it starts a process if the pool has one with that command line, and else before it waits for
the process.
"""

from __future__ import annotations

import array
import fcntl
import functools
import hashlib
import json
import os
import re
import select
import shlex
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from terraform_ansible import host as host_package
from terraform_ansible.host import frames
from terraform_ansible.resident import pool
from terraform_ansible.resident.pool import Runner
from terraform_ansible.seam import fork

# Python reads a program from its input only up to the end, and a runner's input has to stay open.
# So this line reads a program whose first line is a comment with its length. It has no quote, so
# that any shell passes it on.
_READER = "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline()[1:])))"

# Matches the markers that differ between two commands that are otherwise the same.
RANDOM_MARKER = re.compile(r"(BECOME-SUCCESS-|key=)[a-z]{32}|ansible-tmp-[0-9.-]+")

# An interpreter that is a script can drop its arguments, and would then wait for ever.
_LONGEST_START_SECONDS = 20

# More than this on standard error is debugging output, which could fill the pipe.
_MOST_UNREAD_ERRORS = 12 << 10

_Popen: Any = subprocess.Popen


class _Stop(BaseException):
    """Leaves the connection's code, which would catch an `Exception` and try again."""

    def __init__(self, runner: Runner | None) -> None:
        self.runner = runner


def runner_for(
    host: str, python: str, secret: object, execute: Callable[..., Any]
) -> Runner | None:
    """Returns a runner for `python`, the command that takes a module, or None if there is none.

    `execute` runs a command with an input. `secret` is the `become` password, which also decides
    whether the command can start.
    """

    def start_process(line: Any, *args: Any, **options: Any) -> Any:
        words = _words_of(line, options)
        start = json.dumps([host, words, repr(options.get("cwd")), repr(secret)])
        key = hashlib.sha256(RANDOM_MARKER.sub("", start).encode()).hexdigest()
        keys.append(key)
        if runner := _borrow(key):
            fork.note_command_line(words)
            raise _Stop(runner)
        # The runner must outlive the fork's process group, and clears its host by itself.
        return _Starting(host, key, line, *args, **{**options, "start_new_session": True})

    keys: list[str] = []
    runner = _execute_reader(python, execute, start_process)
    if runner is None and keys:
        pool.refuse(keys[-1])
    return runner


def command_line_for(python: str, execute: Callable[..., Any]) -> list[str]:
    """Returns the command line that would start a runner, and starts none."""

    def note_line(line: Any, *args: Any, **options: Any) -> Any:
        words.extend(_words_of(line, options))
        raise _Stop(None)

    words: list[str] = []
    _execute_reader(python, execute, note_line)
    return words


def _execute_reader(
    python: str, execute: Callable[..., Any], start_reader: Callable[..., Any]
) -> Runner | None:
    """Has the connection call `start_reader` in place of `Popen`, for the runner's command only."""

    def start_process(line: Any, *args: Any, **options: Any) -> Any:
        is_reader = _READER in _words_of(line, options)[-1]
        return (start_reader if is_reader else _Popen)(line, *args, **options)

    vars(subprocess)["Popen"] = start_process
    try:
        execute(f"{python} -c {shlex.quote(_READER)}", program())
    except _Stop as stop:
        return stop.runner
    finally:
        vars(subprocess)["Popen"] = _Popen
    return None


def _words_of(line: Any, options: dict[str, Any]) -> list[str]:
    """Returns the program and the arguments that `Popen` would start."""
    words = [line] if isinstance(line, (str, bytes)) else line
    shell = [options.get("executable") or "/bin/sh", "-c"] if options.get("shell") else []
    return [os.fsdecode(word) for word in (*shell, *words)]


@functools.cache
def program() -> bytes:
    """Returns the input that makes a runner of the command."""
    folder = Path(host_package.__file__).parent
    sources = {
        f"terraform_ansible/host/{file.name}": file.read_text() for file in folder.glob("*.py")
    }
    bootstrap = sources.pop("terraform_ansible/host/bootstrap.py")
    sources["terraform_ansible/__init__.py"] = ""
    start = "from terraform_ansible.host.resident import main\nmain()\n"
    text = f"{bootstrap}\ninstall({sources!r})\n{start}".encode()
    return b"#%d\n%s" % (len(text), text)


def _borrow(key: str) -> Runner | None:
    try:
        runner = pool.borrow(key)
    except pool.RefusedError:
        raise _Stop(None) from None
    # A runner says nothing between calls, so this one has ended.
    if runner and select.select([runner.answers], [], [], 0)[0]:
        runner.close()
        return None
    return runner


class _Starting(_Popen):
    """A process that becomes a runner once the connection sends it the program.

    If it ends instead, the connection goes on as usual, and reads why from its standard error.
    """

    def __init__(self, host: str, key: str, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._host, self._key = host, key
        self._pipe: Any = vars(self)["stdin"]
        self.stdin: Any = self._pipe and _Input(self._pipe, self._send_program)

    def communicate(self, input: Any = None, timeout: Any = None) -> Any:
        if input and self._pipe:
            self._send_program()
        return super().communicate(None, timeout)

    def _send_program(self) -> None:
        requests, answers = self._pipe.fileno(), self.stdout.fileno()
        self._pipe.flush()
        os.set_blocking(requests, False)
        unsent, printed = program(), b""
        deadline = time.monotonic() + _LONGEST_START_SECONDS
        while not printed.endswith(frames.READY):
            if time.monotonic() > deadline:
                raise _Stop(None)
            self._drop_debugging_output()
            readable, writable, _ = select.select([answers], [requests] * bool(unsent), [], 0.1)
            if writable:
                try:
                    unsent = unsent[os.write(requests, unsent) :]
                except BrokenPipeError:
                    return
            if readable:
                if not (more := os.read(answers, 1 << 16)):
                    return
                printed = printed[-len(frames.READY) :] + more
        for descriptor in (requests, answers):
            os.set_blocking(descriptor, True)
        runner = Runner(self._host, self._key, os.dup(requests), os.dup(answers))
        raise _Stop(runner)

    def _drop_debugging_output(self) -> None:
        unread = array.array("i", [0])
        fcntl.ioctl(self.stderr, termios.FIONREAD, unread)
        if unread[0] > _MOST_UNREAD_ERRORS:
            os.read(self.stderr.fileno(), unread[0] - _MOST_UNREAD_ERRORS // 2)


class _Input:
    """A process's input. All but the program, such as a password, is passed on."""

    def __init__(self, pipe: Any, send_program: Callable[[], None]) -> None:
        self._pipe = pipe
        self._send_program = send_program

    def write(self, data: bytes) -> None:
        if data == program():
            self._send_program()
        else:
            self._pipe.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pipe, name)
