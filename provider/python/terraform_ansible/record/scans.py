"""Looks for volatile keys in rendered files, modules' arguments, subscripts and what is hashed.

A replay ignores a volatile key, such as a file's `mtime`, unless the playbook names it. But a
result that is written out or hashed whole depends on keys that no playbook names, and a name can
be computed.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable
from typing import Any

from ansible import constants
from jinja2 import Environment
from jinja2.sandbox import SandboxedEnvironment

from terraform_ansible import compat, worker
from terraform_ansible.host.fingerprint import VOLATILE_KEYS
from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.record import hazards
from terraform_ansible.report import local_inputs

# What these filters give depends on all of their input, and no longer shows its keys.
FILTERS_THAT_HIDE_KEYS = {"b64encode", "checksum", "hash", "md5", "sha1", "to_uuid", "urlencode"}

_ALL_KEYS = {key for keys in VOLATILE_KEYS.values() for key in keys}

_ANY_KEY = "|".join(sorted(_ALL_KEYS))

# This matches a volatile key as JSON, YAML or Python would write it before its value.
_DUMPED_KEY = re.compile(rf"""(?:\b|_)({_ANY_KEY})\\*["']?\s*[:=]""")

# In quoted text, an escape such as `\n` runs into the key after it.
_ESCAPE = re.compile(r"\\(u[0-9a-f]{4}|[bfnrt])")


def install() -> None:
    local_inputs.on_scratch_read.append(_examine_scratch_read)
    # Ansible's own environment comes from the first before 2.19, and from the second since.
    for environment_class in (Environment, SandboxedEnvironment):
        compat.wrap(environment_class, "getitem", _get_item_and_report)


def scanning_input(jinja_filter: Any) -> Callable[..., Any]:
    @functools.wraps(jinja_filter)
    def wrapped(value: Any, *args: Any, **kwargs: Any) -> Any:
        result = jinja_filter(value, *args, **kwargs)
        scan_text(str(value))
        return result

    return wrapped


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


def _get_item_and_report(get_item: Any, environment: Any, container: Any, key: Any) -> Any:
    if isinstance(key, str) and (name := key.removeprefix("ansible_")) in _ALL_KEYS:
        emit({"dumped": {"keys": [name]}})
    return get_item(environment, container, key)


def _examine_scratch_read(path: str) -> None:
    if path.startswith(os.path.join(constants.DEFAULT_LOCAL_TMP, "")):
        # All but the cache of modules here is a rendered template. Its path is already marked as
        # seen, so reading it does not lead back to this function.
        if worker.assignment() and "ansiballz_cache" not in path:
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                scan_text(file.read())
    elif not path.startswith(("/dev/null", *settings()["folders"])):
        hazards.report(f"it reads `{path}` on the controller")
