"""Reports the environment variables that a check reads, by a lookup, in a path or in any other way.

CI gives each job many variables of its own, so a replay cannot ask for the whole environment to be
the same. It asks that only of the variables that were read by name.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from terraform_ansible.protocol.channel import emit
from terraform_ansible.record import plugin_calls
from terraform_ansible.seam import wrapping
from terraform_ansible.seam.names import MODULE_OF_MAPPING, SETTING_PREFIXES

# A read passes through these modules on its way from the code that wants the value.
_MODULES_THAT_PASS_READS_ON = {"os", "collections.abc", MODULE_OF_MAPPING, wrapping.__name__}

# A read by these modules looks for a program, a temporary folder or the terminal's width. No value
# reaches a task that way, and `PATH` and `TMPDIR` often differ from one job to the next.
_MODULES_THAT_SERVE_THE_PROCESS = {
    "ansible.module_utils.common.process",
    "shutil",
    "subprocess",
    "tempfile",
}

_reported: set[str] = set()


class _EnumeratedText(str):
    """A name that came from going through the whole environment, as a copy for a child does."""


class _EnumeratedBytes(bytes):
    """An `_EnumeratedText` from `os.environb`."""


def install() -> None:
    # `os.environ` and `os.environb` share this class, and all their ways to read end in one method.
    wrapping.wrap_standard(type(os.environ), "__getitem__", _read_and_report)
    wrapping.wrap_standard(type(os.environ), "__iter__", _enumerate)


def _enumerate(iterate: Any, environment: Any) -> Iterator[str | bytes]:
    plugin_calls.report("reads the whole environment", sys._getframe(2))
    names = iterate(environment)
    return (
        (_EnumeratedText if isinstance(name, str) else _EnumeratedBytes)(name) for name in names
    )


def _read_and_report(read: Any, environment: Any, name: Any) -> Any:
    is_enumerated = isinstance(name, (_EnumeratedText, _EnumeratedBytes))
    if isinstance(name, (str, bytes)) and not is_enumerated:
        _report(os.fsdecode(name), sys._getframe(1))
    return read(environment, name)


def _report(name: str, caller: FrameType) -> None:
    # Ansible asks for hundreds of its own settings, which are all in the recording's key.
    if name in _reported or name.startswith(SETTING_PREFIXES):
        return
    while caller.f_back and caller.f_globals.get("__name__") in _MODULES_THAT_PASS_READS_ON:
        caller = caller.f_back
    # The provider looks for a file under `~` in the home that a replay has.
    if caller.f_code.co_name == "expanduser" and not plugin_calls.is_caller(caller):
        return
    if caller.f_globals.get("__name__") not in _MODULES_THAT_SERVE_THE_PROCESS:
        _reported.add(name)
        emit({"variables": {"names": [name]}})
