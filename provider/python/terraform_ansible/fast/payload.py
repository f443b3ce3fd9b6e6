"""Takes apart what Ansible sends to a host to run a module, and bundles the code of all modules."""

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

from terraform_ansible.channel import SETTINGS

_FOLDER = Path(SETTINGS["events"]).with_name("payloads")

_BUILTIN = Path(ansible.__file__).parent / "modules"


def parse(data: bytes) -> dict[str, Any] | None:
    """The module call in `data`, if it is one. Its code is put aside for `bundle`."""
    if b"_ansiballz_main" not in data:
        return None
    text = data.decode()
    if "\n    ANSIBALLZ_PARAMS = " in text:
        if "setrlimit" in text:
            raise ValueError("PYTHON_MODULE_RLIMIT_NOFILE is set")
        code, parameters, name = (
            ast.literal_eval(re.findall(pattern, text)[0])
            for pattern in ("ZIPDATA = (.*)", "ANSIBALLZ_PARAMS = (.*)", "mod_name=('.*?')")
        )
        options = {}
    else:
        call: Any = ast.parse(text[text.rindex("_ansiballz_main(\n") :], mode="eval").body
        given = {
            each.arg: _literal(each.value) for each in call.keywords if each.arg != "date_time"
        }
        if given["extensions"] or given["rlimit_nofile"]:
            raise ValueError("a debugger or PYTHON_MODULE_RLIMIT_NOFILE is set")
        code, parameters, name = given["zip_data"], given["params"], given["module_fqn"]
        options = {key: given[key] for key in ("profile", "extensions", "secrets") if key in given}

    _FOLDER.mkdir(exist_ok=True)
    file = _FOLDER / hashlib.sha256(code.encode()).hexdigest()
    if not file.exists():
        file.write_text(code)
    builtin = (_BUILTIN / f"{name.removeprefix('ansible.modules.')}.py").exists()
    return {"name": name, "parameters": parameters, "options": options, "builtin": builtin}


def bundle() -> str:
    """One zip, in base 64, with the files of all the calls."""
    files: dict[str, bytes] = {}
    for payload in _FOLDER.glob("*"):
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(payload.read_text()))) as archive:
            for name in archive.namelist():
                content = archive.read(name)
                if files.setdefault(name, content) != content:
                    raise ValueError(f"two versions of {name} are in use")
    merged = io.BytesIO()
    with zipfile.ZipFile(merged, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return base64.b64encode(merged.getvalue()).decode()


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        # `frozenset()` or `frozenset({...})`
        return sorted(ast.literal_eval(node.args[0])) if node.args else []
    return ast.literal_eval(node)
