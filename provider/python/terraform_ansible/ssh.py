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

from ansible.plugins.action import ActionBase
from ansible.plugins.connection import ConnectionBase

from terraform_ansible.channel import SETTINGS
from terraform_ansible.patch import around

_OPTIONS = SETTINGS["ssh"]


def install() -> None:
    @around(ConnectionBase, "set_options")
    def _(original: Any, self: Any, task_keys: Any = None, var_options: Any = None,
          direct: Any = None) -> None:  # fmt: skip
        original(self, task_keys=task_keys, var_options=var_options, direct=direct)
        if is_openssh(self):
            self.terraform_own = (self.get_option("ssh_args"), self.get_option("ssh_common_args"))
            _apply(self, str((var_options or {}).get("inventory_hostname")))

    @around(ActionBase, "__init__")
    def _(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if hasattr(self._connection, "terraform_own"):
            # Under delegation `inventory_hostname` still names the host that delegates.
            if self._task.delegate_to:
                _apply(self._connection, str(self._task.delegate_to))
            if not has_own_password(self._connection):
                os.environ.update(_OPTIONS["password_environment"])


def is_openssh(connection: Any) -> bool:
    return bool(getattr(connection, "transport", None) == "ssh") and all(
        connection.has_option(name) for name in ("ssh_args", "ssh_common_args", "password")
    )


def has_own_password(connection: Any) -> bool:
    """Whether `ansible_password` is set, which Ansible then answers with by itself."""
    return bool(connection.get_option("password"))


def _apply(connection: Any, host: str) -> None:
    own, own_common = (text or "" for text in connection.terraform_own)
    first = list(_OPTIONS["hosts"].get(host, _OPTIONS["other_hosts"]))
    if not re.search(r"controlpath[= ]+none", f"{own} {own_common}", re.IGNORECASE):
        # A master from another run, or for another name, would skip the check of the host's key.
        name = hashlib.sha256(host.encode()).hexdigest()[:8]
        first += ["-o", f"ControlPath={_OPTIONS['sockets']}/{name}%C"]
    if not has_own_password(connection):
        first += _OPTIONS["password"]
    connection.set_option("ssh_args", f"{shlex.join(first + _OPTIONS['first'])} {own}")
    connection.set_option("ssh_common_args", f"{own_common} {shlex.join(_OPTIONS['last'])}")
