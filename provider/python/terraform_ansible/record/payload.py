"""Takes apart what Ansible sends to a host to run a module, and bundles the code of all modules.

The payload is a Python program that holds the module's name, its arguments and a zip of its code.
"""

from __future__ import annotations

import ast
import base64
import hashlib
import io
import re
import zipfile
from pathlib import Path
from typing import Any

import ansible

from terraform_ansible import compat
from terraform_ansible.protocol.channel import settings
from terraform_ansible.protocol.events import Module
from terraform_ansible.record.hazards import NotReplayableError

_BUILTIN_MODULES = Path(ansible.__file__).parent / "modules"


def parse(payload: bytes) -> Module | None:
    """The module that `payload` runs, if it runs one. Its code is put aside for `bundle`."""
    if compat.MODULE_WRAPPER_FUNCTION.encode() not in payload:
        return None
    program = payload.decode()
    if "\n    ANSIBALLZ_PARAMS = " in program:
        return _parse_assignments(program)
    return _parse_final_call(program)


def bundle() -> str:
    """One zip, in base 64, with the files of all the modules that were parsed."""
    files: dict[str, bytes] = {}
    for saved in _code_folder().glob("*"):
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(saved.read_text()))) as archive:
            for name in archive.namelist():
                content = archive.read(name)
                if files.setdefault(name, content) != content:
                    raise NotReplayableError(f"two versions of {name} are in use")
    merged = io.BytesIO()
    with zipfile.ZipFile(merged, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return base64.b64encode(merged.getvalue()).decode()


def _parse_assignments(program: str) -> Module:
    """Before 2.19, the values are spread over the program."""
    if "setrlimit" in program:
        raise NotReplayableError("PYTHON_MODULE_RLIMIT_NOFILE is set")

    def literal(pattern: str) -> Any:
        return ast.literal_eval(re.findall(pattern, program)[0])

    _save_code(literal("ZIPDATA = (.*)"))
    return _module(literal("mod_name=('.*?')"), literal("ANSIBALLZ_PARAMS = (.*)"), options={})


def _parse_final_call(program: str) -> Module:
    """From 2.19, the values are the keyword arguments of the call that ends the program."""
    start = program.rindex(f"{compat.MODULE_WRAPPER_FUNCTION}(\n")
    call: Any = ast.parse(program[start:], mode="eval").body
    given = {each.arg: _literal(each.value) for each in call.keywords if each.arg != "date_time"}
    if given["extensions"] or given["rlimit_nofile"]:
        raise NotReplayableError("a debugger or PYTHON_MODULE_RLIMIT_NOFILE is set")
    _save_code(given["zip_data"])
    options = {key: given[key] for key in ("profile", "extensions", "secrets") if key in given}
    return _module(given["module_fqn"], given["params"], options)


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
        "apt_state": None,
    }


def _save_code(zip_in_base64: str) -> None:
    """Workers parse the payloads, and the main process bundles them, so they meet on disk."""
    _code_folder().mkdir(exist_ok=True)
    file = _code_folder() / hashlib.sha256(zip_in_base64.encode()).hexdigest()
    if not file.exists():
        file.write_text(zip_in_base64)


def _code_folder() -> Path:
    return Path(settings()["events"]).with_name("payloads")
