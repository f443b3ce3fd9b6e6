"""Gives the provider the real path of a change, where Ansible has masked a part of it.

From 2.22 Ansible masks secrets before any callback sees a result, and no rule of `ignore_drift`
could then match such a path. The provider is told the secrets first, and masks last.
"""

from __future__ import annotations

import re

from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit

_KEYS_OF_PATHS = ("dest", "path", "before_header")

_PLACEHOLDER = "$REDACTED$"

# The provider does not take a shorter value for a secret, and so would show it.
_SHORTEST_SECRET = 6


def choose(key: object, real: object, masked: object) -> object:
    """Returns the real value of a result's `key` if it is a path that a rule may need to match."""
    if key not in _KEYS_OF_PATHS or not isinstance(masked, str) or _PLACEHOLDER not in masked:
        return masked
    if not any(rule["path"] for rule in this_run.tasks()["ignore_rules"]):
        return masked
    found = re.fullmatch("(.+?)".join(map(re.escape, masked.split(_PLACEHOLDER))), str(real), re.S)
    if found is None or any(len(secret.strip()) < _SHORTEST_SECRET for secret in found.groups()):
        return masked
    emit({"decrypted": {"text": "", "values": list(found.groups())}})
    return real
