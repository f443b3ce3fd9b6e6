"""Reports a hazard when a template takes up a function that reads the clock or rolls dice."""

from __future__ import annotations

from typing import Any

from terraform_ansible import compat
from terraform_ansible.record import hazards

# The other globals of Jinja and of Ansible depend only on their arguments, or load a lookup.
_UNREPEATABLE_FUNCTIONS = {"now", "lipsum"}


def install() -> None:
    # A template gets every name through this method, whatever it then does with the value.
    compat.RESOLVE_VARIABLE.wrap(_resolve_and_report)


def _resolve_and_report(resolve: Any, context: Any, key: str) -> Any:
    value = resolve(context, key)
    # A variable of the user's can have the same name.
    if key in _UNREPEATABLE_FUNCTIONS and callable(value):
        hazards.report(f"the function `{key}` can give another answer each time")
    return value
