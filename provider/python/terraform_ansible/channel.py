"""The two files shared with the provider: settings come in, events go out."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

VERSION = 1

SETTINGS: dict[str, Any] = json.loads((Path(__file__).parent.parent / "settings.json").read_bytes())

# Forked workers inherit this. One write in append mode keeps each line whole.
_EVENTS = os.open(SETTINGS["events"], os.O_WRONLY | os.O_APPEND)

_SURROGATE = re.compile("[\ud800-\udfff]")

P = ParamSpec("P")


def emit(event: str, **fields: Any) -> None:
    line = json.dumps({event: fields}, ensure_ascii=False, default=str, skipkeys=True)
    data = (_SURROGATE.sub(_escape_byte, line) + "\n").encode()
    if os.write(_EVENTS, data) != len(data):
        raise OSError("the event file is full")


def _escape_byte(surrogate: re.Match[str]) -> str:
    """Bytes that are not UTF-8 reach Python as lone surrogates, which JSON cannot carry."""
    return f"\\\\x{ord(surrogate.group()) & 0xFF:02x}"


def reported(function: Callable[P, None]) -> Callable[P, None]:
    """Ansible carries on when a callback raises, and a lost event could pass for a clean host."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            function(*args, **kwargs)
        except Exception as error:
            try:
                emit("broken", error=f"{function.__name__}: {type(error).__name__}: {error}")
            except OSError:
                os._exit(os.EX_IOERR)

    return wrapper
