"""Keeps file contents, loop items and `no_log` errors out of Ansible's own output.

That output goes to logs. The provider masks the secrets that it knows, but the old value of a
secret on a host is one that it does not know.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.plugins.callback import CallbackBase

from terraform_ansible.channel import SETTINGS
from terraform_ansible.patch import around
from terraform_ansible.results import without_item


def install() -> None:
    @around(CallbackBase, "_get_diff")
    def _(original: Any, self: Any, diffs: Any) -> str:
        return ""

    @around(CallbackBase, "_get_item_label")
    def _(original: Any, self: Any, result: Any) -> Any:
        return original(self, result) if SETTINGS["show_content"] else "(hidden)"

    @around(CallbackBase, "_dump_results")
    def _(original: Any, self: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self, _trimmed(result), *args, **kwargs)

    @around(CallbackBase, "_handle_exception")
    def _(original: Any, self: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        # From 2.19 this prints the uncensored error.
        looped = "ansible_loop_var" in result or "results" in result
        if "censored" in result or (looped and not SETTINGS["show_content"]):
            result.pop("exception", None)
        return original(self, result, *args, **kwargs)


def _trimmed(result: Any) -> Any:
    if not isinstance(result, Mapping):
        return result
    trimmed = {key: value for key, value in result.items() if key != "diff"}
    if not SETTINGS["show_content"]:
        for key in ("invocation", "content", "ansible_loop"):
            trimmed.pop(key, None)
        if "ansible_loop_var" in result:
            trimmed.pop(result["ansible_loop_var"], None)
            trimmed.pop("cmd", None)
            for key in ("msg", "stdout", "stderr"):
                trimmed.pop(f"{key}_lines", None)
                if isinstance(trimmed.get(key), str):
                    trimmed[key] = without_item(trimmed[key], result)
    if isinstance(trimmed.get("results"), list):
        trimmed["results"] = [_trimmed(item) for item in trimmed["results"]]
    return trimmed
