"""Lets one connection plugin be used several times, each as if it were new.

Ansible makes a connection for each task, and plugins rely on that. After a failed login `psrp`
keeps a session that it takes for open, and `aws_ssm` the id of one. No public method undoes this in
all of them: `reset` logs in again, and `close` can fail half way.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def one_use(connection: Any) -> Iterator[None]:
    """Afterwards, closes the connection and gives it back the attributes that it had."""
    attributes = {
        name: copy.copy(value) if isinstance(value, (dict, list, set)) else value
        for name, value in vars(connection).items()
    }
    try:
        yield
    finally:
        with contextlib.suppress(Exception):
            connection.close()
        vars(connection).clear()
        vars(connection).update(attributes)
