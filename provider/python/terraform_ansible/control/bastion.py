"""Finds out why a connection through a bastion failed.

With `ControlPersist`, `ssh` discards the errors of the `ssh` that it starts for the bastion. All
that is left is "Connection closed by UNKNOWN", whether the bastion refused or the host is down.
"""

from __future__ import annotations

import contextlib
import re
import subprocess
from collections.abc import Callable

from ansible.errors import AnsibleConnectionFailure

from terraform_ansible.protocol.channel import RUN_FOLDER, settings
from terraform_ansible.seam import fork

# The provider looks for these words.
REFUSED = "The bastion refused the login"

_PROXY_ENDED = re.compile("UNKNOWN port 65535")
_LOGIN_REFUSED = re.compile("Permission denied|Too many authentication failures")

_TIME_LIMIT = 15

# With `ssh.proxy_jump` all hosts have the same bastion, and each refusal brings a ban nearer.
_REFUSAL_FILE = RUN_FOLDER / "bastion-refusal"

# This variable is set if the bastion gets a password, which must not be sent after a refusal.
_PASSWORD_FILE_VARIABLE = "TERRAFORM_ANSIBLE_ASKPASS_PROXY"


def execute_or_explain(execute: Callable[..., object], *args: object, **kwargs: object) -> object:
    """Wraps `exec_command`, and replaces an error that hides the bastion's own."""
    if _PASSWORD_FILE_VARIABLE in settings()["ssh"]["password_environment"]:
        with contextlib.suppress(FileNotFoundError):
            if refusal := _REFUSAL_FILE.read_text():
                raise AnsibleConnectionFailure(_explained(refusal))
    with fork.collect_command_lines() as command_lines:
        try:
            return execute(*args, **kwargs)
        except AnsibleConnectionFailure as error:
            if not command_lines or not _PROXY_ENDED.search(str(error)):
                raise
            message = str(error)
    if not _LOGIN_REFUSED.search(message):
        message = _errors_without_master(command_lines[-1]) or message
    # Had the host itself refused, the bastion's `ssh` would not have ended first.
    if _LOGIN_REFUSED.search(message) and _PROXY_ENDED.search(message):
        if settings()["ssh"]["jump_config"]:
            _REFUSAL_FILE.write_text(message)
        message = _explained(message)
    raise AnsibleConnectionFailure(message)


def _explained(refusal: str) -> str:
    lines = [line for line in refusal.splitlines() if _LOGIN_REFUSED.search(line)]
    return f"{REFUSED}: {lines[-1].rpartition('via ssh: ')[2]}"


def _errors_without_master(command_line: list[str]) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        if refusal := _REFUSAL_FILE.read_text():
            return refusal
    program, *arguments, _remote_command = command_line
    if program == "sshpass":
        return None
    try:
        attempt = subprocess.run(
            [program, "-o", "ControlPersist=no", "-o", "ControlMaster=no", *arguments, "exit"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        return None
    if attempt.returncode == 0:
        return None
    return f"Failed to connect to the host via ssh: {attempt.stderr.decode(errors='replace')}"
