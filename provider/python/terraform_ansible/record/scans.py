"""Looks for volatile keys in rendered files and in modules' arguments.

A replay ignores a volatile key, such as a file's `mtime`, unless the playbook names it. But a
result that is written out whole depends on keys that no playbook names.
"""

from __future__ import annotations

import contextlib
import json
import os
import re

from ansible import constants

from terraform_ansible import compat, worker
from terraform_ansible.host.fingerprint import VOLATILE_KEYS
from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.record import hazards
from terraform_ansible.report import local_inputs

_ANY_KEY = "|".join(sorted({key for keys in VOLATILE_KEYS.values() for key in keys}))

# This matches a volatile key as JSON, YAML or Python would write it before its value.
_DUMPED_KEY = re.compile(rf"""(?:\b|_)({_ANY_KEY})\\*["']?\s*[:=]""")

# In quoted text, an escape such as `\n` runs into the key after it.
_ESCAPE = re.compile(r"\\(u[0-9a-f]{4}|[bfnrt])")


def install() -> None:
    local_inputs.on_scratch_read.append(_examine_scratch_read)


def scan_text(text: str) -> None:
    keys = set(_DUMPED_KEY.findall(text))
    keys.update(_DUMPED_KEY.findall(_ESCAPE.sub(" ", text)))
    if keys:
        emit({"dumped": {"keys": sorted(keys)}})


def scan_module_parameters(parameters: str) -> None:
    """Ansible's own arguments, and switches such as `get_size`, only look like volatile keys."""
    arguments = {
        name: value
        for name, value in json.loads(parameters)["ANSIBLE_MODULE_ARGS"].items()
        if not compat.is_internal_argument(name) and not name.startswith("get_")
    }
    scan_text(json.dumps(arguments))


def _examine_scratch_read(path: str) -> None:
    if worker.assignment() is None:
        return
    if path.startswith(os.path.join(constants.DEFAULT_LOCAL_TMP, "")):
        # All but the cache of modules here is a rendered template. Its path is already marked as
        # seen, so reading it does not lead back to this function.
        if "ansiballz_cache" not in path:
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                scan_text(file.read())
    elif not path.startswith(("/dev/null", *settings()["folders"])):
        hazards.report(f"it reads `{path}` on the controller")
