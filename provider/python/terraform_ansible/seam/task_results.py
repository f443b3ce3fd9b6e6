"""Gives one shape to the results of tasks, whose types differ from release to release."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from terraform_ansible.seam import views
from terraform_ansible.seam.checks import ANSIBLE_RELEASE
from terraform_ansible.seam.names import HAS_UNIFIED_RESULTS, MASKS_KEYS


@dataclass(frozen=True)
class Result:
    """The result of a task or of an item, as Ansible hands it to a callback."""

    host: str
    task: views.Task
    values: Mapping[str, Any]
    # The two flags come from the result itself, since `no_log` and masking can hide its values.
    is_changed: bool
    is_unreachable: bool


# Takes a key of a result, its real value and its masked one, and returns the value to use.
ChooseValue = Callable[[Any, Any, Any], Any]


def unpack_result(result: Any, choose: ChooseValue) -> Result:
    if ANSIBLE_RELEASE >= (2, 19):
        host, task, values = result.host, result.task, result.result
    else:
        host, task, values = result._host, result._task, result._result
    if MASKS_KEYS:
        whole = result._CallbackTaskResult__utr
        is_censored = task.no_log or whole.no_log
        unmasked = whole.as_result_dict(for_callback=True, censor_callback_result=is_censored)
        values = _with_keys_of(unmasked, values, choose)
    return Result(host.name, task, values, bool(result.is_changed()), bool(result.is_unreachable()))


def _with_keys_of(unmasked: Any, masked: Any, choose: ChooseValue) -> Any:
    """Restores the keys, since a secret such as `a` would leave none that could be looked up."""
    if isinstance(unmasked, list) and isinstance(masked, list):
        return [
            _with_keys_of(real, shown, choose)
            for real, shown in zip(unmasked, masked, strict=False)
        ]
    if not isinstance(unmasked, Mapping) or not isinstance(masked, Mapping):
        return masked
    changed_keys = (key for key in masked if key not in unmasked)
    restored = {}
    for key, value in unmasked.items():
        masked_key = key if key in masked else next(changed_keys, None)
        restored[key] = _with_keys_of(value, choose(key, value, masked.get(masked_key)), choose)
    return restored


def was_skipped(strategy_result: Any) -> bool:
    """A strategy has results of another type than those that a callback gets."""
    if HAS_UNIFIED_RESULTS:
        return bool(strategy_result.utr.skipped)
    return bool(strategy_result.is_skipped())


@dataclass(frozen=True)
class Ending:
    """How a task ended on a host, as a strategy has it."""

    host: str
    task: views.Task
    has_failed: bool
    is_unreachable: bool


def ending_of(result: Any) -> Ending:
    if HAS_UNIFIED_RESULTS:
        return Ending(result.host.name, result.task, result.utr.failed, result.utr.unreachable)
    if ANSIBLE_RELEASE >= (2, 19):
        host, task = result.host, result.task
    else:
        host, task = result._host, result._task
    return Ending(host.name, task, result.is_failed(), result.is_unreachable())
