"""Puts the provider's SSH options around the user's own.

Options from the environment or from flags would replace those of `ansible.cfg`, and lose to host
variables. So they are added after Ansible has resolved its own. `ssh` keeps the first value that it
gets for an option: what must hold goes first, and defaults go last. The flags `-S` and `-F` are
exceptions to that rule, and so are taken out of the user's options.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure

from terraform_ansible.control import bastion
from terraform_ansible.protocol.channel import settings
from terraform_ansible.seam import methods, views, wrapping

# The provider looks for these words.
NO_CLIENT = "There is no SSH client"

# `ssh` exits with this status when the connection is what failed.
FAILED = 255

# The settings of Ansible's connection that hold arguments for OpenSSH.
_USER_SETTINGS = (
    "ssh_args",
    "ssh_common_args",
    "ssh_extra_args",
    "scp_extra_args",
    "sftp_extra_args",
)

# Matches any flags of `ssh` that take no value, then one that does, then that value.
_FLAG_WITH_VALUE = re.compile(r"-([46AaCfGgKkMNnqsTtVvXxYy]*)([BbcDEeFIiJLlmOoPpQRSWw])(.*)", re.S)

# macOS allows 103 bytes. `%C` grows by 38 of them, and `ssh` adds 17 while it makes the socket.
_LONGEST_CONTROL_PATH = 48


class UserOptions:
    """Some of the user's arguments for OpenSSH, less those that would override ours."""

    def __init__(self, text: str, is_for_ssh: bool = True) -> None:
        self.text = text
        self.config_file: str | None = None
        self.forbids_masters = re.search(r"controlpath[= ]+none", text, re.IGNORECASE) is not None
        if "S" not in text and "F" not in text:
            return

        kept = []
        words = iter(shlex.split(text))
        for word in words:
            match = _FLAG_WITH_VALUE.fullmatch(word)
            # To `scp` and `sftp`, `-S` names a program, and other letters differ too.
            if match is None or not (is_for_ssh or match[2] == "F"):
                kept.append(word)
                continue
            plain_flags, flag, attached_value = match.groups()
            value = attached_value or next(words, "")
            if flag == "S":
                self.forbids_masters |= value == "none"
            elif flag == "F" and settings()["ssh"]["jump_config"]:
                self.config_file = value
            else:
                kept += [word] if attached_value else [word, value]
                continue
            if plain_flags:
                kept.append(f"-{plain_flags}")
        self.text = shlex.join(kept)


def install() -> None:
    methods.SET_CONNECTION_OPTIONS.after(set_options)
    methods.CREATE_ACTION.after(_create_action)


def overriding_options(host: str, users: list[UserOptions], uses_own_password: bool) -> list[str]:
    """Returns the arguments that go before all of the user's, on a connection to `host`."""
    ours = settings()["ssh"]
    extra = UserOptions(shlex.join(ours["first"]))
    users = [extra, *users]
    options = list(ours["hosts"].get(host, ours["other_hosts"]))

    # A master from another operation, or for another name, would skip the check of the host's key.
    socket_name = hashlib.sha256(host.encode()).hexdigest()[:8]
    control_path = f"{ours['sockets']}/{socket_name}%C"
    is_too_long = len(os.fsencode(control_path)) > _LONGEST_CONTROL_PATH
    if is_too_long or any(each.forbids_masters for each in users):
        control_path = "none"
    options += ["-o", f"ControlPath={control_path}"]

    if not uses_own_password:
        options += ours["password"]
    options += shlex.split(extra.text)
    if jump_config := ours["jump_config"]:
        if users_files := [each.config_file for each in users if each.config_file]:
            jump_config = _jump_config_around(users_files[-1], jump_config)
        options += ["-F", jump_config]
    return options


def is_openssh(connection: views.Connection) -> bool:
    if getattr(connection, "transport", None) != "ssh":
        return False
    return all(connection.has_option(name) for name in ("ssh_args", "ssh_common_args", "password"))


def has_own_password(connection: views.Connection) -> bool:
    """Returns whether `ansible_password` is set. Ansible then sends the password itself."""
    return bool(connection.get_option("password"))


def set_options(
    connection: views.Connection,
    task_keys: views.Variables | None,
    var_options: views.Variables | None,
) -> None:
    if not is_openssh(connection):
        return
    if not hasattr(connection, "terraform_user_options"):
        wrapping.wrap(connection, "exec_command", bastion.execute_or_explain)
        wrapping.wrap(connection, "exec_command", functools.partial(_explain_no_client, connection))
    # The user's options are kept, so that ours can be added again for another host.
    connection.terraform_user_options = {
        name: UserOptions(connection.get_option(name) or "", is_for_ssh=name.startswith("ssh_"))
        for name in _USER_SETTINGS
        if connection.has_option(name)
    }
    _add_options(connection, str((var_options or {}).get("inventory_hostname")))


def _explain_no_client(
    connection: views.Connection, execute: Callable[..., object], *args: object, **kwargs: object
) -> object:
    try:
        return execute(*args, **kwargs)
    except Exception:
        program = connection.get_option("ssh_executable")
        if shutil.which(program):
            raise
    raise AnsibleConnectionFailure(f"{NO_CLIENT}: `{program}` was not found.")


def _create_action(action: views.Action) -> None:
    connection = action._connection
    if not hasattr(connection, "terraform_user_options"):
        return
    # Under delegation, `inventory_hostname` still names the host that delegates.
    if delegate := action._task.delegate_to:
        _add_options(connection, str(delegate))
    if not has_own_password(connection):
        os.environ.update(settings()["ssh"]["password_environment"])


def _add_options(connection: views.Connection, host: str) -> None:
    users: dict[str, UserOptions] = connection.terraform_user_options
    first = overriding_options(host, list(users.values()), has_own_password(connection))
    last = settings()["ssh"]["last"]
    texts = {name: options.text for name, options in users.items()}
    texts["ssh_args"] = f"{shlex.join(first)} {texts['ssh_args']}"
    texts["ssh_common_args"] = f"{texts['ssh_common_args']} {shlex.join(last)}"
    for name, text in texts.items():
        connection.set_option(name, text)


def _jump_config_around(users_file: str, our_file: str) -> str:
    """Returns a copy of our file for jump hosts, with the user's in place of the usual ones."""
    name = hashlib.sha256(users_file.encode()).hexdigest()[:8]
    path = Path(f"{our_file}-{name}")
    if path.exists():
        return str(path)

    # `Include` would refuse a file that the group can write to, which `-F` accepts.
    users_text = b""
    if users_file != "none":
        # Opened by descriptor, it is no more a local input than it is when `ssh` reads it.
        with open(os.open(users_file, os.O_RDONLY), "rb") as file:
            users_text = file.read()
    head, *_, tail = re.split(rb"(?m)^Include .*$", Path(our_file).read_bytes())
    # Other forks may be making the same file.
    unfinished = Path(f"{path}.{os.getpid()}")
    unfinished.write_bytes(head + users_text + tail)
    unfinished.replace(path)
    return str(path)
