"""Tells from a connection's error whether the host was silent or refused the login.

Most connection plugins raise one kind of exception for both, so this goes by the words in each
plugin's source and in its libraries. The lock keeper uses it, so it imports nothing of Ansible's.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

# The errors of `ssh` can hold a server's banner, so only its exact words count. It lists the
# methods that the server offers. The last alternative is what Ansible says for `sshpass`.
_OPENSSH_REFUSAL = re.compile(
    r"Permission denied \((?P<methods>[^)]*)\)|Too many authentication failures|Invalid/incorrect"
)

_OTHER_REFUSAL = re.compile(
    "|".join(
        [
            # `winrm` gives the first message for HTTP status 401, and the second when `kinit`
            # fails.
            "credentials were rejected",
            "kerberos auth failure for principal",
            # From `psrp`, `paramiko_ssh` and `libssh`.
            "failed to authenticate",
            # From CredSSP, under `winrm` and `psrp`.
            "with a credssp token",
            "logon.failure",
            # Other plugins pass on the words of a server.
            r"(authentication|login) (has )?(fail|incorrect|refused|rejected)",
            r"(access|permission) (is )?denied",
            r"(bad|incorrect|invalid|wrong) (user.?name or )?(credential|login|password)",
            "unauthorized",
        ]
    ),
    re.IGNORECASE,
)

_SILENCE = re.compile(
    "|".join(
        [
            # From sockets and HTTP libraries.
            r"connection (was )?(aborted|closed|refused|reset)",
            "timed out|timeout|no route to host|is unreachable|unable to connect",
            "name or service not known|nodename nor servname|name resolution",
            # From `kinit`, before it has used the password.
            r"cannot (contact any|find) kdc",
            # `aws_ssm` lets this error of AWS through until the agent has registered.
            "targetnotconnected",
            # From `incus`, `lxd` and `docker`, until the machine or its agent has started.
            "(not|isn't currently) running|instance not found",
        ]
    ),
    re.IGNORECASE,
)

# The `ssh` connection gives the first message, and `local` the second.
_BECOME_REFUSAL = re.compile(r"Incorrect [\w.]+ password|Duplicate become password prompt")


def is_refusal_by_become(message: str) -> bool:
    return _BECOME_REFUSAL.search(message) is not None


def is_silence(message: str) -> bool:
    """Returns whether the error says that no login took place."""
    return _SILENCE.search(message) is not None


def is_refusal(message: str, is_openssh: bool) -> bool:
    if is_openssh:
        return _OPENSSH_REFUSAL.search(message) is not None
    # `winrm` joins the errors of all its transports, and one refusal among them is enough.
    parts = re.split(r", (?=\w+: )", message)
    return any(_OTHER_REFUSAL.search(part) and not is_silence(part) for part in parts)


def openssh_was_asked_for_password(message: str) -> bool:
    """Returns whether `message` is a refusal by a server that takes passwords."""
    refusal = _OPENSSH_REFUSAL.search(message)
    if refusal is None:
        return False
    methods = refusal["methods"]
    return methods is None or "password" in methods or "keyboard-interactive" in methods


def route_had_password_refused(route: Sequence[str], errors: str) -> bool:
    """`errors` is the standard error of a failed command that ran through `route`."""
    # `ssh` takes the first value that it is given for an option.
    values = (word for word in route if word.startswith("PasswordAuthentication="))
    allows_password = next(values, None) != "PasswordAuthentication=no"
    return allows_password and openssh_was_asked_for_password(errors)
