"""Waits for a host, and finds the command line that runs a shell command on it."""

from __future__ import annotations

import hashlib
import json
import re
import time
from pathlib import Path
from typing import Any, TypedDict

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from terraform_ansible import compat, fork
from terraform_ansible.control import bastion, ssh
from terraform_ansible.protocol.channel import RUN_FOLDER, emit, settings

# This is valid in `sh`, `cmd` and PowerShell, and needs no Python on the host.
PROBE = "echo terraform"

_RETRY_SECONDS = 1

_NOT_WORTH_A_WAIT = ("Host key verification failed", bastion.REFUSED, ssh.NO_CLIENT)

# A new machine can start sshd before it has its accounts, so a refused login is tried again.
# Trying more often or for longer would invite a ban.
_LOGIN_RETRY_SECONDS = 4
_LONGEST_LOGIN_SECONDS = 15

_clock_started = 0.0


class Contact(TypedDict):
    """What is known of a host that has answered."""

    posix: bool
    # With a shell command added as its last argument, this runs that command on the host.
    route: list[str] | None


class ReachAction(ActionBase):
    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        connection = compat.connection_of(self)
        host = fork.required_assignment().host
        if getattr(connection, "force_persistence", False):
            # This is a network device, which has no shell to probe.
            _report(host, {"posix": False, "route": None})
            return {}
        if _wait_and_report(connection, host):
            return {}
        return {"msg": "The host did not answer."}


def start_clock() -> None:
    """All hosts share one start, or each wave of forks would add its own wait."""
    global _clock_started
    _clock_started = time.monotonic()


def stop_waiting() -> None:
    """From here on each host gets one attempt."""
    global _clock_started
    _clock_started = float("-inf")


def contact_with(host: str) -> Contact | None:
    """It is None unless the host has answered."""
    try:
        contact: Contact = json.loads(_contact_file(host).read_text())
    except FileNotFoundError:
        return None
    return contact


def route_of_probe(command_lines: list[list[str]]) -> list[str] | None:
    """The command line that last ran the probe, without the probe."""
    routes = [line[:-1] for line in command_lines if line[-1] == PROBE]
    if not routes:
        return None
    route = routes[-1]
    if route and route[0] == "sshpass":
        # Its password came through a pipe that is gone, but the SSH master is still open.
        has_prompt_option = route[2] == "-P"
        return route[4:] if has_prompt_option else route[2:]
    return route


def _wait_and_report(connection: Any, host: str) -> bool:
    """Returns whether the host answered in time."""
    deadline = _clock_started + _seconds_to_wait(host)
    while True:
        try:
            with fork.collect_command_lines() as command_lines:
                _, output, _ = connection.exec_command(PROBE, sudoable=False)
            break
        except AnsibleConnectionFailure as error:
            if any(words in str(error) for words in _NOT_WORTH_A_WAIT):
                return False
            pause = _RETRY_SECONDS
            if re.search("Permission denied|authentication fail", str(error)):
                pause = _LOGIN_RETRY_SECONDS
                deadline = min(deadline, time.monotonic() + _LONGEST_LOGIN_SECONDS)
            if time.monotonic() + pause >= deadline:
                return False
            emit({"waiting": {"host": host}})
            time.sleep(pause)

    posix = not compat.has_windows_shell(connection) and b"terraform" in output
    _report(host, {"posix": posix, "route": route_of_probe(command_lines)})
    return True


def _report(host: str, contact: Contact) -> None:
    """The main process gets the contact in a file, since Ansible censors a task's result."""
    _contact_file(host).write_text(json.dumps(contact))
    emit({"reached": {"host": host}})


def _contact_file(host: str) -> Path:
    return RUN_FOLDER / f"contact-{hashlib.sha256(host.encode()).hexdigest()}.json"


def _seconds_to_wait(host: str) -> int:
    waits = settings()["reach"]
    if waits is None:
        return 0
    return waits["known_seconds"] if host in waits["known_hosts"] else waits["new_seconds"]
