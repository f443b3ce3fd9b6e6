"""Keeps the check of a first plan to the hosts that are local, or whose key is already trusted.

Whatever answers at the address of another host need not be the machine that the apply will
configure. `ssh -G` and `ssh-keygen -F` tell whether a key is known, and neither connects.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from terraform_ansible.control import ssh
from terraform_ansible.protocol.channel import RUN_FOLDER, emit
from terraform_ansible.seam import fork, methods, views, wrapping

_TIME_LIMIT = 10

# A configuration can make a jump host its own jump host.
_MOST_JUMPS = 5


def install() -> None:
    methods.CREATE_ACTION.after(_guard_new_action)


def is_known(command: list[str], destination: list[str], jumps: int = 0) -> bool:
    """Returns whether `ssh` has a key for the destination, and for each jump host on the way."""
    lines = _output_of([*command, "-G", *destination]).splitlines()
    options = dict(line.partition(" ")[::2] for line in lines)
    if "hostname" not in options or jumps > _MOST_JUMPS:
        return False
    host, port = options["hostname"], options["port"]
    name = options.get("hostkeyalias") or (host if port == "22" else f"[{host}]:{port}")
    files = f"{options.get('userknownhostsfile', '')} {options.get('globalknownhostsfile', '')}"
    searches = (["ssh-keygen", "-F", name, "-f", os.path.expanduser(at)] for at in files.split())
    if not any(map(_output_of, searches)):
        return False

    # The connection to a jump host inherits the configuration file, and no other option.
    config = [word for at, flag in enumerate(command) if flag == "-F" for word in command[at:][:2]]
    hops = filter(None, options.get("proxyjump", "").split(","))
    return all(is_known([command[0], *config], [f"ssh://{hop}"], jumps + 1) for hop in hops)


def _guard_new_action(action: views.Action) -> None:
    if fork.assignment() and action._requires_connection:
        wrapping.around_run(action, _run_if_trusted)


def _run_if_trusted(run: Callable[[], Any], action: views.Action) -> Any:
    connection = action._connection
    if connection.transport == "local" or (ssh.is_openssh(connection) and _has_key(connection)):
        return run()
    if action._task.delegate_to:
        return {"skipped": True, "msg": "The key of the delegate is not trusted yet."}
    emit({"not_contacted": {"host": fork.required_assignment().host}})
    raise AnsibleConnectionFailure("The key of the host is not trusted yet.")


def _has_key(connection: views.Connection) -> bool:
    option = connection.get_option
    texts = (option(name) or "" for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"))
    command = [str(option("ssh_executable")), *shlex.split(" ".join(texts))]
    port = ["-p", str(option("port"))] if option("port") else []
    destination = [*port, "--", str(option("host"))]

    # Each task has a fork of its own, which would ask again.
    question = hashlib.sha256(shlex.join([*command, *destination]).encode()).hexdigest()
    answer = RUN_FOLDER / f"trusted-{question}"
    if not answer.exists() and is_known(command, destination):
        answer.touch()
    return answer.exists()


def _output_of(command: list[str]) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_TIME_LIMIT
        ).stdout.decode(errors="replace")
    return ""
