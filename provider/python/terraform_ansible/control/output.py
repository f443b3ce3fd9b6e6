"""Keeps file contents, loop items and `no_log` errors out of Ansible's own output.

That output goes to logs. The provider masks the secrets that it knows, but the old value of a
secret on a host is one that it does not know.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from terraform_ansible.protocol.channel import settings
from terraform_ansible.report import privacy, text
from terraform_ansible.seam import methods, wrapping

# Matches how the `ssh` connection prints a command's status and output, at `-vvv`.
_RAW_OUTPUT = re.compile(r"""\((-?\d+), b['"]""")


def install() -> None:
    methods.FORMAT_DIFF.around(_format_no_diff)
    methods.FORMAT_ITEM_LABEL.around(_format_item_label)
    methods.FORMAT_RESULT.around(_format_censored_result)
    methods.PRINT_EXCEPTION.before(_drop_private_exception)
    methods.PRINT_VERBOSE.around(_print_without_raw_output)
    methods.PRINT.around(_print_censored_json)
    privacy.install()


def censored(result: object) -> object:
    """Returns a copy of a task's result that may be printed."""
    if not isinstance(result, Mapping):
        return result
    copy = {key: value for key, value in result.items() if key != "diff"}
    if not settings()["show_content"]:
        for key in ("invocation", "content", "ansible_loop"):
            copy.pop(key, None)
        if "ansible_loop_var" in result:
            _hide_loop_item(copy, result)
    if isinstance(copy.get("cmd"), list):
        # With a word on each line, a secret with spaces in it would be masked only in part.
        copy["cmd"] = " ".join(map(str, copy["cmd"]))
    if isinstance(copy.get("results"), list):
        copy["results"] = [censored(item_result) for item_result in copy["results"]]
    return copy


def _hide_loop_item(copy: dict[str, Any], result: Mapping[str, Any]) -> None:
    copy.pop(result["ansible_loop_var"], None)
    copy.pop("cmd", None)
    for key in ("msg", "stdout", "stderr"):
        copy.pop(f"{key}_lines", None)
        if isinstance(copy.get(key), str):
            copy[key] = text.without_lines_of_loop_item(copy[key], result)


def _print_without_raw_output(original: wrapping.Call[object], msg: object) -> object:
    """Hides a module's raw output, which holds its diff and the files that it read."""
    if isinstance(msg, str) and (raw := _RAW_OUTPUT.match(msg)):
        msg = f"rc={raw[1]}"
    return original(msg=msg)


def _print_censored_json(original: wrapping.Call[object], msg: object) -> object:
    """Censors the results that callbacks such as `ansible.posix.json` format by themselves."""
    if isinstance(msg, str) and msg.startswith("{"):
        with contextlib.suppress(ValueError):
            document = json.loads(msg, object_hook=_censored_if_result)
            msg = json.dumps(document, indent=4 if "\n" in msg else None)
    return original(msg=msg)


def _censored_if_result(value: dict[str, object]) -> object:
    is_result = isinstance(value.get("changed"), bool) or "ansible_loop_var" in value
    return censored(value) if is_result else value


def _format_no_diff(original: wrapping.Call[str]) -> str:
    return ""


def _format_item_label(original: wrapping.Call[object]) -> object:
    return original() if settings()["show_content"] else "(hidden)"


def _format_censored_result(original: wrapping.Call[object], result: object) -> object:
    return original(result=censored(result))


def _drop_private_exception(result: dict[str, object]) -> None:
    """Drops a private task's error, which Ansible prints from 2.19 even under `no_log`."""
    is_from_loop = "ansible_loop_var" in result or "results" in result
    if "censored" in result or (is_from_loop and not settings()["show_content"]):
        result.pop("exception", None)
