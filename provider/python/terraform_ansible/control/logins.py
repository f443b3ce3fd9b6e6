"""Gives `ssh.password` to each connection that takes a password, and stops sending a wrong one.

Ansible logs in again for each task, loop item and retry, and a few refusals lock an account. So
once a host has refused a password, every further login with it fails on the controller. A password
that the host has accepted in this run is exempt, since a restarting host can refuse it for a while.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ansible.errors import AnsibleAuthenticationFailure, AnsibleConnectionFailure, AnsibleError

from terraform_ansible.control import bastion, login_errors, refusals, ssh
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import settings
from terraform_ansible.report import current
from terraform_ansible.seam import fork, internals, methods, views, wrapping

# The provider looks for these words.
PASSWORD_REFUSED = "The password was refused"

# This variable of `password_environment` names the file that holds `ssh.password`.
_PASSWORD_FILE_VARIABLE = "TERRAFORM_ANSIBLE_ASKPASS"

# Plugins have their own names for these options, such as `remote_password` and `vm_password`.
_PASSWORD_OPTION = re.compile(r"(?!become)(\w+_)?pass(word)?")
_MACHINE_OPTIONS = ("host", "remote_addr", "port")


def install() -> None:
    methods.SET_CONNECTION_OPTIONS.around(_set_options)
    methods.CREATE_ACTION.after(_create_action)
    # Only an apply can make a refused password right, as by creating the account.
    if this_run.is_apply():
        methods.RUN_BATCH.around(_reconsider_after_batch)


def login_of(connection: views.Connection) -> refusals.Login | None:
    """Returns the login that the connection would make, or None if it has no password to send."""
    names = [name for name in connection.option_definitions if _PASSWORD_OPTION.fullmatch(name)]
    # A plugin with no such option can still take the password from the play's context.
    passwords = [*map(connection.get_option, names)] or [connection.terraform_login["password"]]
    if ssh.is_openssh(connection) and not any(passwords):
        passwords = [_providers_password()]
    if not any(passwords):
        return None
    return _login_with(connection, str(connection.transport), " ".join(map(str, passwords)))


def is_refusal(connection: views.Connection, error: Exception) -> bool:
    """Returns whether the host refused the login, be it with a key or with a password."""
    if bastion.REFUSED in str(error) or login_errors.is_refusal_by_become(str(error)):
        return False
    if isinstance(error, AnsibleAuthenticationFailure):
        return True
    return login_errors.is_refusal(str(error), ssh.is_openssh(connection))


def is_refused_password(connection: views.Connection, error: Exception) -> bool:
    if login_of(connection) is None or not is_refusal(connection, error):
        return False
    return not ssh.is_openssh(connection) or login_errors.openssh_was_asked_for_password(str(error))


def _login_with(connection: views.Connection, method: str, password: str) -> refusals.Login:
    given = connection.terraform_login
    options = connection.option_definitions
    parts = [connection.get_option(name) for name in _MACHINE_OPTIONS if name in options]
    machine = " ".join(map(str, parts))
    user = connection.get_option("remote_user") if "remote_user" in options else given["user"]
    return refusals.Login(method, machine or given["host"], str(user), password)


@functools.cache
def _providers_password() -> str | None:
    file = settings()["ssh"]["password_environment"].get(_PASSWORD_FILE_VARIABLE)
    return Path(file).read_bytes().decode() if file else None


def _set_options(
    original: wrapping.Call[None],
    connection: views.Connection,
    task_keys: views.Variables | None,
    var_options: views.Variables | None,
) -> None:
    keys = dict(task_keys or {})
    users_password = keys.get("password")
    # `ssh` asks the provider for the password, which needs no `sshpass` and can be replayed. The
    # other plugins get it just as from `--connection-password-file`, so a variable overrides it.
    if connection.transport != "ssh" and not users_password and _providers_password():
        keys["password"] = _providers_password()
    original(task_keys=keys)

    assignment = fork.assignment()
    # A network device is logged in to by another process, which keeps its session for the run.
    if assignment is None or connection.force_persistence:
        return
    if not hasattr(connection, "terraform_login"):
        wrapping.wrap(connection, "exec_command", functools.partial(_execute, connection))
        # A reset proves no password, since only some plugins log in again for it.
        connection.reset = _logging_in(connection, proves_password=False)(connection.reset)
        if ssh.is_openssh(connection):
            internals.wrap_ssh_attempt(connection, functools.partial(_end_retries, connection))
    connection.terraform_login = {
        "host": str(keys.get("delegate_to") or assignment.host),
        "user": keys.get("remote_user"),
        "password": users_password,
    }


def _execute(
    connection: views.Connection,
    execute: Callable[..., object],
    cmd: object,
    *args: object,
    **kwargs: object,
) -> object:
    """Guards a command's logins. `cmd` has Ansible's name, as a caller can give it by keyword."""
    with _logging_in(connection, proves_password=True), _becoming(connection, cmd):
        result = execute(cmd, *args, **kwargs)
    if this_run.is_apply():
        # A task of this host has got through by another login, and may have set up the first.
        refusals.reconsider(fork.required_assignment().host)
    return result


@contextlib.contextmanager
def _logging_in(connection: views.Connection, proves_password: bool) -> Iterator[None]:
    login = login_of(connection)
    if login is None:
        yield
        return
    with login.attempt(AnsibleConnectionFailure, proves_password):
        try:
            yield
            return
        except Exception as error:
            if not is_refused_password(connection, error):
                raise
            message = f"{PASSWORD_REFUSED}: {_reason(error)}"
        login.note_refusal(fork.required_assignment().host, message)
        raise AnsibleConnectionFailure(message)


@contextlib.contextmanager
def _becoming(connection: views.Connection, command: object) -> Iterator[None]:
    """Guards the password of `sudo` or `su`, which count a wrong one just as a login does."""
    become = connection.become
    is_used = become and become.success and become.success in str(command)
    password = is_used and become.has_option("become_pass") and become.get_option("become_pass")
    if not password:
        yield
        return
    login = _login_with(connection, become.name, str(password))
    with login.attempt(AnsibleError, proves_password=True):
        try:
            yield
            return
        except AnsibleError as error:
            if not login_errors.is_refusal_by_become(str(error)):
                raise
            message = _reason(error)
        # No host is named: its other commands go on working, which says nothing of this password.
        login.note_refusal(None, message)
        raise AnsibleError(message)


def _reason(error: Exception) -> str:
    """Returns the message without the prefix that Ansible adds from 2.19."""
    return str(error).removeprefix("Failed to authenticate: ")


def _end_retries(
    connection: views.Connection,
    attempt: Callable[..., tuple[int, bytes, bytes]],
    *args: object,
    **kwargs: object,
) -> object:
    """Raises a refusal as the one error that Ansible does not repeat under its option `retries`."""
    try:
        code, output, errors = attempt(*args, **kwargs)
    except AnsibleError as error:
        if login_errors.is_refusal_by_become(str(error)):
            raise AnsibleAuthenticationFailure(str(error)) from None
        if not is_refused_password(connection, error):
            raise
        # The words before those of `ssh` depend on how soon it ended.
        message = str(error).rpartition("over ssh: ")[2]
    else:
        message = errors.decode(errors="replace")
        if code != ssh.FAILED or not is_refused_password(connection, Exception(message)):
            return code, output, errors
    raise AnsibleAuthenticationFailure(f"Failed to connect to the host via ssh: {message.strip()}")


def _create_action(action: views.Action) -> None:
    if internals.builtin_name(action) == "wait_for_connection":
        wrapping.around_run(action, _wait_unless_refused)


def _wait_unless_refused(run: Callable[[], object], action: views.Action) -> object:
    """Fails `wait_for_connection` at once, where it would wait for a login that is not tried."""
    connection = action._connection
    login = login_of(connection) if hasattr(connection, "terraform_login") else None
    if login and not action._task.check_mode and (objection := login.objection()):
        return {"failed": True, "msg": objection}
    return run()


def _reconsider_after_batch(
    run: wrapping.Call[int], queue_manager: views.QueueManager, play: views.Play
) -> int:
    status = run()
    # Only a play of the user's can have changed an account, and the prologue cannot.
    if hasattr(current, "play"):
        refusals.reconsider(None)
    return status
