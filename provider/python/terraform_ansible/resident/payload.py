"""Takes apart what Ansible sends to a host to run a module.

The payload is a Python program that holds the module's name, its arguments and a zip of its code.
"""

from __future__ import annotations

import ast
import functools
import re
from typing import Any, NamedTuple

from terraform_ansible.protocol.events import Module
from terraform_ansible.seam.internals import ANSIBLE_FOLDER
from terraform_ansible.seam.names import MODULE_WRAPPER_FUNCTION

_BUILTIN_MODULES = ANSIBLE_FOLDER / "modules"


class Payload(NamedTuple):
    module: Module
    # The zip, in base 64.
    code: str


class UnusualPayloadError(Exception):
    """The payload does more than a runner would. The message says what, in words for the user."""


# The recording and the call to a runner parse the same payload, one after the other.
@functools.lru_cache(maxsize=1)
def parse(payload: bytes) -> Payload | None:
    """Returns None unless `payload` runs a module."""
    if MODULE_WRAPPER_FUNCTION.encode() not in payload:
        return None
    program = payload.decode()
    try:
        if "\n    ANSIBALLZ_PARAMS = " in program:
            return _parse_assignments(program)
        return _parse_final_call(program)
    except (AttributeError, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise UnusualPayloadError("this Ansible packs its modules in an unknown way") from error


def _parse_assignments(program: str) -> Payload:
    """Before 2.19, the values are spread over the program."""
    if "setrlimit" in program:
        raise UnusualPayloadError("PYTHON_MODULE_RLIMIT_NOFILE is set")

    def literal(pattern: str) -> Any:
        return ast.literal_eval(re.findall(pattern, program)[0])

    module = _module(literal("mod_name=('.*?')"), literal("ANSIBALLZ_PARAMS = (.*)"), options={})
    return Payload(module, literal("ZIPDATA = (.*)"))


def _parse_final_call(program: str) -> Payload:
    """From 2.19, the values are the keyword arguments of the call that ends the program."""
    start = program.rindex(f"{MODULE_WRAPPER_FUNCTION}(\n")
    call: Any = ast.parse(program[start:], mode="eval").body
    given = {each.arg: _literal(each.value) for each in call.keywords if each.arg != "date_time"}
    if given["extensions"] or given["rlimit_nofile"]:
        raise UnusualPayloadError("a debugger or PYTHON_MODULE_RLIMIT_NOFILE is set")
    options = {key: given[key] for key in ("profile", "extensions", "secrets") if key in given}
    return Payload(_module(given["module_fqn"], given["params"], options), given["zip_data"])


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        # The only call is `frozenset()` or `frozenset({...})`.
        return sorted(ast.literal_eval(node.args[0])) if node.args else []
    return ast.literal_eval(node)


def _module(name: str, parameters: str, options: dict[str, Any]) -> Module:
    builtin_file = _BUILTIN_MODULES / f"{name.removeprefix('ansible.modules.')}.py"
    return {
        "name": name,
        "parameters": parameters,
        "options": options,
        "builtin": builtin_file.exists(),
        "apt": None,
    }
