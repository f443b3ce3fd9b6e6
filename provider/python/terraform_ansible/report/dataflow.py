"""Reports which variables each task reads and writes on each host.

The provider follows a made-up value through them, from a task that check mode skips to every task
that depends on it. The text of a task cannot tell, since variables are evaluated lazily, and
templates and `lookup('vars')` can name any.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import Evaluated, ExitScope
from terraform_ansible.report import other_hosts, tasks
from terraform_ansible.seam import fork, internals, methods, moments, task_results, views, wrapping

# Keywords that say how a task is shown or what follows its failure, and not what it does.
_KEYWORDS_WITHOUT_EFFECT = ("name", "no_log", "diff", "ignore_errors", "ignore_unreachable")

# Before 2.19, Ansible answers such a template without Jinja if the value is a number or a boolean.
_SINGLE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")

# A shell exits with this status when it cannot find the program, which for a module is Python.
_COMMAND_NOT_FOUND = 127

_EXIT_SCOPES: dict[str, ExitScope] = {
    "end_role": "role",
    "end_host": "host",
    "end_batch": "batch",
    "end_play": "batch",
}


@dataclass
class _Evaluation:
    """The reads and writes that have been seen so far of one task on one host."""

    task: views.Task | None
    reads: list[str] = field(default_factory=list)
    facts: set[str] = field(default_factory=set)
    module_changed: bool = False
    module_did_not_start: bool = False
    # Once the action has run, the names that it registers hold its own result.
    own_results: list[str] = field(default_factory=list)
    # An action can run another, as `template` runs `copy`. Only the outermost gives the result.
    actions_running: int = 0
    # The template that was evaluated last, and where in `reads` its names start.
    last_template: tuple[str | None, int] = (None, 0)


_current: _Evaluation | None = None


def install() -> None:
    methods.RUN_TASK.around(_observe_task)
    methods.RUN_META.around(_observe_meta)
    methods.CREATE_ACTION.after(_observe_new_action)
    methods.RESOLVE_VARIABLE.before(_note_variable)
    methods.READ_HOST_VARIABLE.before(_note_variable)
    methods.LOAD_LOOKUP.around(_observe_lookup)
    methods.EVALUATE_TEMPLATE.around(_observe_template)
    methods.ACCEPT_KEYWORD.before(_forget_reads_without_effect)
    other_hosts.install()


def reads_so_far() -> list[str]:
    return _current.reads if _current else []


def is_inside_an_action() -> bool:
    return _current is not None and _current.actions_running > 0


def unobserved() -> contextlib.AbstractContextManager[object]:
    """Keeps the variables that are read meanwhile from counting as read by the task."""
    return _evaluating(None)


@contextlib.contextmanager
def _evaluating(task: views.Task | None) -> Iterator[_Evaluation]:
    global _current
    outer, _current = _current, _Evaluation(task)
    try:
        yield _current
    finally:
        _current = outer


def _observe_task(run: wrapping.Call[object], executor: views.TaskExecutor) -> object:
    """Reports a task's reads and writes from its fork, before the result goes to the callback."""
    assignment = fork.required_assignment()
    task = executor._task
    with _evaluating(task) as seen:
        result = run()
    evaluated: Evaluated = {
        "host": assignment.host,
        "task": assignment.task,
        "reads": sorted(set(seen.reads)),
        "facts": sorted(seen.facts),
        "shared": bool(task.run_once or task.delegate_facts),
        "module_changed": seen.module_changed,
        "module_did_not_start": seen.module_did_not_start,
        "other_hosts": other_hosts.describe(),
    }
    emit({"evaluated": evaluated})
    moments.task_evaluated(task, evaluated)
    return result


def _observe_meta(
    run: wrapping.Call[list[object]],
    strategy: views.Strategy,
    task: views.Task,
    iterator: views.PlayIterator,
    target_host: views.Host,
) -> list[object]:
    """Reports an ending `meta` task. It has no fork, and a callback only if skipped."""
    with _evaluating(task) as seen:
        results = run()
    scope = _EXIT_SCOPES.get(str(internals.free_form_argument(task)))
    if scope and results and not task_results.was_skipped(results[0]):
        reads = sorted(set(seen.reads))
        host = target_host.name
        emit({"exit": {"host": host, "task": task._uuid, "scope": scope, "reads": reads}})
    return results


def _observe_new_action(action: views.Action) -> None:
    wrapping.around_run(action, _observe_action)
    if fork.assignment():
        other_hosts.note_delegation(action._task)


def _observe_action(run: Callable[[], object], action: views.Action) -> object:
    """Notes the action's result before `changed_when` and `no_log` alter it."""
    seen = _current
    if seen is None:
        return run()
    seen.actions_running += 1
    try:
        result = run()
    finally:
        seen.actions_running -= 1
    if seen.task and seen.actions_running == 0 and isinstance(result, Mapping):
        seen.own_results = tasks.as_list(seen.task.register)
        seen.facts.update(_fact_names(result, seen.task))
        seen.module_changed |= bool(result.get("changed"))
        if "module_stdout" in result and result.get("rc") == _COMMAND_NOT_FOUND:
            seen.module_did_not_start = True
    return result


def _fact_names(result: Mapping[str, Any], task: views.Task) -> set[str]:
    # The first module on a host reports where Python is, even if it is skipped.
    facts = result.get("ansible_facts") or {}
    names = {str(name) for name in facts if not str(name).startswith("discovered_interpreter_")}
    sets_variables = tasks.short_action(task) in ("set_fact", "include_vars")
    if names and (not sets_variables or "cacheable" in task.args):
        names.add("ansible_facts")
    return names


def _note(name: object) -> None:
    moments.variable_read(str(name))
    if _current is not None and name not in _current.own_results:
        _current.reads.append(str(name))


def _note_variable(variables: object, name: str) -> None:
    _note(name)


def _observe_lookup(load: wrapping.Call[object], name: str) -> object:
    plugin = load()
    if plugin and name.rpartition(".")[2] == "vars" and not load.kwargs.get("class_only"):
        wrapping.wrap(plugin, "run", _note_terms)
    return plugin


def _note_terms(
    run: Callable[..., object], terms: list[object], *args: object, **kwargs: object
) -> object:
    for term in terms:
        _note(term)
    return run(terms, *args, **kwargs)


def _observe_template(
    evaluate: wrapping.Call[object], templar: views.Templar, variable: object
) -> object:
    seen = _current
    if seen is None or not isinstance(variable, str):
        return evaluate()
    start = len(seen.reads)
    if single := _SINGLE_VARIABLE.fullmatch(variable):
        _note(single[1])
        other_hosts.note_value_in(templar.available_variables, single[1])
    try:
        return evaluate()
    finally:
        seen.last_template = (variable, start)


def _forget_reads_without_effect(owner: object, keyword: str) -> None:
    """Forgets what a keyword without effect has read.

    Ansible calls the wrapped method straight after it has evaluated a keyword, while the keyword
    still holds its template.
    """
    if _current is not None and keyword in _KEYWORDS_WITHOUT_EFFECT:
        template, start = _current.last_template
        if template is not None and template == getattr(owner, keyword):
            del _current.reads[start:]
        _current.last_template = (None, 0)
