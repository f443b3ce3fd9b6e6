"""Gives a route to a host whose connection plugin has no command line to repeat.

`aws_ssm` and `paramiko_ssh` talk to the host through a library. For such a host, a copy of the fork
that reached it stays behind with the connection, and runs the commands that
`plugins/relay_client.py` sends to its socket.
"""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import os
import select
import shlex
import signal
import socket
import sys
import time
from collections.abc import Iterator

from ansible.module_utils.common.text.converters import to_text

from terraform_ansible.control import logins, ssh
from terraform_ansible.protocol.channel import RUN_FOLDER, settings
from terraform_ansible.seam import views

# The lock keeper still needs the route after Ansible has been ended, to release the locks.
_SECONDS_AFTER_ANSIBLE = 5

_LONGEST_COMMAND_SECONDS = 120

# These bytes stand for themselves in a quoted format of `printf`.
_PLAIN_BYTES = frozenset(range(0x20, 0x7F)) - frozenset(b"'\\%!-")


def start(connection: views.Connection, host: str) -> list[str]:
    """Starts the relay and returns its route. The caller is a fork, and `connection` is closed."""
    name = hashlib.sha256(host.encode()).hexdigest()[:16]
    address = os.path.join(settings()["sockets"], f"relay-{name}")
    ansible_process = os.getppid()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        if os.fork() == 0:
            try:
                _detach()
                _serve(listener, connection, ansible_process)
            finally:
                os._exit(0)
    return [sys.executable, "-S", str(RUN_FOLDER / "plugins/relay_client.py"), address]


def execute(connection: views.Connection, command: str, data: bytes = b"") -> tuple[int, str, str]:
    """Runs `command` with `data` as its input. Plugins answer in bytes, in text or with files."""
    code, *streams = connection.exec_command(command, in_data=data or None, sudoable=False)
    output, errors = (
        to_text(stream.read() if hasattr(stream, "read") else stream or "", errors="replace")
        for stream in streams
    )
    return code or 0, output, errors


@contextlib.contextmanager
def one_use(connection: views.Connection) -> Iterator[None]:
    """Closes the connection afterwards and restores its attributes, so that it is as good as new.

    Ansible makes a connection for each task, and plugins rely on that. After a failed login `psrp`
    keeps a session that it takes for open, and `aws_ssm` the id of one. No public method undoes
    this in all of them: `reset` logs in again, and `close` can fail half way.
    """
    attributes = {
        name: copy.copy(value) if isinstance(value, (dict, list, set)) else value
        for name, value in vars(connection).items()
    }
    try:
        yield
    finally:
        with contextlib.suppress(Exception):
            connection.close()
        vars(connection).clear()
        vars(connection).update(attributes)


def _detach() -> None:
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # The provider waits for the end of Ansible's output.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)


def _serve(listener: socket.socket, connection: views.Connection, ansible_process: int) -> None:
    """Takes one command at a time, and ends at a refused password so as not to send it again."""
    ansible_last_seen = time.monotonic()
    while time.monotonic() < ansible_last_seen + _SECONDS_AFTER_ANSIBLE:
        with contextlib.suppress(OSError):
            os.kill(ansible_process, 0)
            ansible_last_seen = time.monotonic()
        if not select.select([listener], [], [], 1)[0]:
            continue
        client, _ = listener.accept()
        is_refused = False
        # The caller may have given up waiting.
        with contextlib.suppress(OSError, ValueError), client, client.makefile("rb") as request:
            command, data = json.loads(request.readline()), request.read()
            try:
                answer = _run(connection, command, data)
            except Exception as error:
                answer = (ssh.FAILED, "", str(error))
                is_refused = logins.is_refused_password(connection, error)
            client.sendall(json.dumps(answer).encode())
        if is_refused:
            return


def _run(connection: views.Connection, command: str, data: bytes) -> tuple[int, str, str]:
    if data and not connection.has_pipelining:
        # Such a plugin passes on no input, and may type the command into a terminal as one line.
        escaped = "".join(chr(byte) if byte in _PLAIN_BYTES else f"\\{byte:03o}" for byte in data)
        command, data = f"printf '{escaped}' | ( {command} )", b""
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_LONGEST_COMMAND_SECONDS)
    try:
        with one_use(connection):
            return execute(connection, f"/bin/sh -c {shlex.quote(command)}", data)
    finally:
        signal.alarm(0)


def _give_up(number: int, frame: object) -> None:
    raise TimeoutError("The host did not answer in time.")
