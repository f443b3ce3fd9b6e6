"""Gives the provider the real path of a change, where Ansible has masked a part of it.

From 2.22 Ansible masks secrets before any callback sees a result, and no rule of `ignore_drift`
could then match such a path. The provider is told the secrets first, and masks last.
"""

from __future__ import annotations

import re
from typing import Any

from terraform_ansible.protocol.channel import emit, settings

_KEYS_OF_PATHS = ("dest", "path", "before_header")

_PLACEHOLDER = "$REDACTED$"

# The provider does not take a shorter value for a secret, and so would show it.
_SHORTEST_SECRET = 6


def choose(key: Any, real: Any, masked: Any) -> Any:
    """Returns the value that a result is to have under `key`."""
    is_masked_path = key in _KEYS_OF_PATHS and isinstance(masked, str) and _PLACEHOLDER in masked
    if not is_masked_path or not any(rule["path"] for rule in settings()["ignore_rules"]):
        return masked
    found = re.fullmatch("(.+?)".join(map(re.escape, masked.split(_PLACEHOLDER))), str(real), re.S)
    if found is None or any(len(secret.strip()) < _SHORTEST_SECRET for secret in found.groups()):
        return masked
    emit({"decrypted": {"text": "", "values": list(found.groups())}})
    return real
