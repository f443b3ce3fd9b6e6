"""Puts the provider's SSH options around the user's own.

Options from the environment or from flags would replace those of `ansible.cfg`, and lose to host
variables. So they are added after Ansible has resolved its own. `ssh` keeps the first value that it
gets for an option: what must hold goes first, and defaults go last.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from typing import Any

from terraform_ansible import compat
from terraform_ansible.protocol.channel import settings


def install() -> None:
    compat.SET_CONNECTION_OPTIONS.wrap(set_options)
    compat.CREATE_ACTION.wrap(_create_action)


def is_openssh(connection: Any) -> bool:
    if getattr(connection, "transport", None) != "ssh":
        return False
    return all(connection.has_option(name) for name in ("ssh_args", "ssh_common_args", "password"))


def has_own_password(connection: Any) -> bool:
    """Whether `ansible_password` is set, which Ansible then answers with by itself."""
    return bool(connection.get_option("password"))


def set_options(
    original: Any,
    connection: Any,
    task_keys: Any = None,
    var_options: Any = None,
    direct: Any = None,
) -> None:
    original(connection, task_keys=task_keys, var_options=var_options, direct=direct)
    if not is_openssh(connection):
        return
    # The user's options are kept, so that ours can be added again for another host.
    connection.terraform_user_options = (
        connection.get_option("ssh_args") or "",
        connection.get_option("ssh_common_args") or "",
    )
    variables = var_options or {}
    _add_options(connection, str(variables.get("inventory_hostname")))


def _create_action(original: Any, action: Any, *args: Any, **kwargs: Any) -> None:
    original(action, *args, **kwargs)
    connection = compat.connection_of(action)
    if not hasattr(connection, "terraform_user_options"):
        return
    # Under delegation, `inventory_hostname` still names the host that delegates.
    if delegate := compat.task_of(action).delegate_to:
        _add_options(connection, str(delegate))
    if not has_own_password(connection):
        os.environ.update(settings()["ssh"]["password_environment"])


def _add_options(connection: Any, host: str) -> None:
    ours = settings()["ssh"]
    user_args, user_common_args = connection.terraform_user_options
    first = list(ours["hosts"].get(host, ours["other_hosts"]))
    if not re.search(r"controlpath[= ]+none", f"{user_args} {user_common_args}", re.IGNORECASE):
        # A master from another run, or for another name, would skip the check of the host's key.
        socket_name = hashlib.sha256(host.encode()).hexdigest()[:8]
        first += ["-o", f"ControlPath={ours['sockets']}/{socket_name}%C"]
    if not has_own_password(connection):
        first += ours["password"]
    first += ours["first"]
    connection.set_option("ssh_args", f"{shlex.join(first)} {user_args}")
    connection.set_option("ssh_common_args", f"{user_common_args} {shlex.join(ours['last'])}")
