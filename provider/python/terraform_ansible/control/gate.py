"""Holds the run between the prologue and the user's plays, while the provider locks the hosts."""

from __future__ import annotations

import os
import time
from typing import Any

from terraform_ansible import hooks
from terraform_ansible.protocol.channel import emit, settings

_POLL_SECONDS = 0.01

_is_open = False


def install() -> None:
    hooks.before_batch.append(_wait_until_open)


def _wait_until_open(play: Any) -> None:
    """The provider has the deadline for this wait, and ends the run if it cannot open the gate."""
    global _is_open
    gate_file = settings()["gate"]
    if _is_open or gate_file is None:
        return
    emit({"gate": {}})
    while not os.access(gate_file, os.F_OK):
        time.sleep(_POLL_SECONDS)
    _is_open = True
