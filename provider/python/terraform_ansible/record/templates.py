"""Tells `volatile` and `places` what templates do with values."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from ansible import constants
from jinja2 import nodes

from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.record import places, volatile
from terraform_ansible.report import hazards, local_inputs
from terraform_ansible.seam import fork, internals, methods, moments, wrapping
from terraform_ansible.seam.names import INTERNAL_ARGUMENT_PREFIX, MANAGED_TEXT_SETTING

# The other globals of Jinja and of Ansible depend only on their arguments, or load a lookup.
_UNREPEATABLE_FUNCTIONS = {"now", "lipsum"}

# The variables in which the `template` action gives a time.
_UNREPEATABLE_VARIABLES = {"template_run_date", "template_mtime"}

_VARIABLES_OF_OTHER_HOSTS = ("hostvars", "ansible_play_hosts", "ansible_play_batch", "play_hosts")

# The filters that return an argument, and only ask whether their first is set or true.
_FILTERS_THAT_CHOOSE = {"d", "default", "mandatory", "ternary"}

# The name under which compiled templates call `_compared`. It also marks the operands' nodes.
_COMPARE = "terraform_compared"


def install() -> None:
    moments.variable_read.add(_note_name)
    local_inputs.on_scratch_read.append(_examine_scratch_read)
    methods.RESOLVE_VARIABLE.around(_resolve)
    methods.GET_ITEM.before(_get)
    methods.GET_ATTRIBUTE.before(_get)
    methods.FIND_JINJA_PLUGIN.around(_observe_plugin)
    methods.CALL_FUNCTION.around(_call)
    # Jinja compiles comparisons and slices to Python's own operators.
    internals.add_to_template_environments(_COMPARE, _compared)
    methods.COMPILE_COMPARISON.around(_compile_comparison)
    methods.COMPILE_SUBSCRIPT.around(_compile_subscript)
    methods.COMPILE_NODE.around(_compile_node)


def examine_text(text: str) -> None:
    """Examines text that goes to a host, or is compared with what is there."""
    volatile.note_dumped_keys(text)
    places.note_paths_in(text)


def examine_module_parameters(parameters: str) -> None:
    for name, value in json.loads(parameters)["ANSIBLE_MODULE_ARGS"].items():
        if not name.startswith(INTERNAL_ARGUMENT_PREFIX):
            examine_text(json.dumps(value, ensure_ascii=False))


def arguments_of(function: object, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Leaves out the context, which Jinja gives first to a filter or a test that asks for it."""
    return [*args[hasattr(function, "jinja_pass_arg") :], *kwargs.values()]


def _note_name(name: str) -> None:
    volatile.note_name(name)
    places.note_name(name)
    if name in _UNREPEATABLE_VARIABLES:
        hazards.report(f"the variable `{name}` holds a time")
    if name == "ansible_managed" and "%" in str(getattr(constants, MANAGED_TEXT_SETTING, "")):
        hazards.report("`ansible_managed` holds a time")
    # The main process evaluates the condition of a `meta` task, so no fork reports that it makes
    # the hosts depend on each other.
    if name.startswith(_VARIABLES_OF_OTHER_HOSTS) and fork.assignment() is None:
        emit({"other_hosts_read": {"variable": name}})


def _resolve(resolve: wrapping.Call[Any], context: Any, key: str) -> Any:
    value = resolve()
    # A variable of the user's can have the same name.
    if key in _UNREPEATABLE_FUNCTIONS and callable(value):
        hazards.report(f"the function `{key}` can give another answer each time")
    places.note_variable(key, value)
    return value


def _get(container: Any, key: Any) -> None:
    volatile.note_key(container, key)
    places.note_use(container)


def _call(call: wrapping.Call[Any], function: Any) -> Any:
    result = call()
    owner = getattr(function, "__self__", None)
    if isinstance(owner, (dict, str)):
        # The first two arguments are Jinja's context and the function.
        args = call.args[2:]
        volatile.note_method(owner, function.__name__, args, result)
        places.note_operation(function.__name__, args, result)
    return result


def _observe_plugin(find: wrapping.Call[Any], name: str) -> Any:
    """Each filter and each test that a template uses is found through this hook."""
    short_name = name.rpartition(".")[2]
    if short_name in _FILTERS_THAT_CHOOSE:
        return find()
    return wrapping.wrapped(find(), functools.partial(_call_plugin, short_name))


def _call_plugin(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    given = arguments_of(function, args, kwargs)
    volatile.note_operation(given, result)
    places.note_operation(name, given, result)
    return result


def _compared(value: Any, ignores_values: bool) -> Any:
    volatile.note_comparison(value, ignores_values)
    places.note_use(value)
    return value


def _compile_comparison(visit: wrapping.Call[None], node: Any) -> None:
    operands = [node.expr, *(operation.expr for operation in node.ops)]
    has_constant = any(isinstance(operand, nodes.Const) for operand in operands)
    for operand in operands:
        vars(operand)[_COMPARE] = has_constant
    # A test such as `name in vars` looks only at a mapping's keys.
    if [operation.op for operation in node.ops] in (["in"], ["notin"]):
        vars(operands[1])[_COMPARE] = True
    visit()


def _compile_subscript(visit: wrapping.Call[None], node: Any) -> None:
    if isinstance(node.arg, nodes.Slice):
        vars(node.node)[_COMPARE] = True
    visit()


def _compile_node(visit: wrapping.Call[Any], generator: Any, node: Any) -> Any:
    """A node that was marked as an operand gets a call around it."""
    ignores_values = vars(node).pop(_COMPARE, None)
    if ignores_values is not None:
        generator.write(f"environment.{_COMPARE}(")
    visit()
    if ignores_values is not None:
        generator.write(f", {ignores_values})")


def _examine_scratch_read(path: str) -> None:
    if path.startswith(os.path.join(constants.DEFAULT_LOCAL_TMP, "")):
        # All but the cache of modules here is a rendered template. Its path is already marked as
        # seen, so reading it does not lead back to this function.
        if fork.assignment() and "ansiballz_cache" not in path:
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                examine_text(file.read())
    elif not path.startswith(("/dev/null", *settings()["folders"])):
        hazards.report(f"it reads `{path}` on the controller")
