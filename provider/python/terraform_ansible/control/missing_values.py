"""Fails a task of an apply that reads a value which a dead or left-out host has not really given.

The plan leaves out the hosts that are known to need such a value. This guard covers the needs that
no earlier run has shown, where a template would otherwise drop the host or use a default. A value
is *made up* if a bystander got it from check mode, and a real run would have given another.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleError

from terraform_ansible.control import scope
from terraform_ansible.control.names_by_host import NamesByHost
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import settings
from terraform_ansible.protocol.events import Evaluated
from terraform_ansible.report import current, dataflow, tasks
from terraform_ansible.seam import fork, methods, moments, views, wrapping

# The hosts that were lost in this run, and the bystanders that failed.
_stopped: set[str] = set()

_made_up = NamesByHost("made-up")

# The next two variables describe the task of this fork.
_refusal: str | None = None
_has_made_up_result = False


def install() -> None:
    if this_run.is_apply():
        moments.value_read.add(_check_value)
        moments.play_hosts_read.add(_check_play_hosts)
        moments.task_evaluated.add(_note_made_up_values)
    if this_run.is_apply() or settings()["worker"]:
        methods.CREATE_ACTION.after(_guard_new_action)


def note_whether_stopped(host: str, has_stopped: bool) -> None:
    if has_stopped:
        _stopped.add(host)
    else:
        _stopped.discard(host)


def refuse(what: str, advice: str = "", raises: bool = True) -> None:
    """Fails the task of this fork: at once if it `raises`, and in any case before its action."""
    global _refusal, _has_made_up_result
    if scope.is_bystander(fork.required_assignment().host) and raises:
        _has_made_up_result = True
        return
    _refusal = f"This task needs {what}. {advice}".rstrip()
    if raises:
        raise AnsibleError(_refusal)


def _check_value(host: str, name: str, is_present: bool) -> None:
    apply = this_run.as_apply()
    assert apply
    is_excluded = scope.is_excluded(host)
    is_silent = is_excluded or host in _stopped
    source = apply["left_out"]["values"].get(host, {}).get(name)
    # The inventory can hold a default for what a task sets.
    lacks_it = not is_present or (is_excluded and source is not None)
    if is_silent and lacks_it and source != "inventory":
        why = "is left out of this run" if is_excluded else "has dropped out of this run"
        refuse(f"`{name}` of {host}, which {why}")
    elif scope.is_bystander(host) and (source == "apply" or name in _made_up[host]):
        refuse(f"`{name}` of {host}, which is left out of this run, and a check cannot give that")


def _check_play_hosts(omits_stopped_hosts: bool) -> None:
    for host in scope.hosts_before_scope(current.play):
        if scope.is_excluded(host) or (omits_stopped_hosts and host in _stopped):
            refuse(f"the list of the play's hosts, from which {host} is missing")


def _guard_new_action(action: views.Action) -> None:
    if fork.assignment():
        wrapping.around_run(action, _run_action)


def _run_action(run: Callable[[], Any], action: views.Action) -> Any:
    global _has_made_up_result
    task = action._task
    # A template may have caught the error that `refuse` raised.
    if _refusal:
        raise AnsibleError(_refusal)
    host = fork.required_assignment().host
    if not scope.is_bystander(host):
        return run()
    if tasks.short_action(task) == "set_stats" and _is_made_up(host, dataflow.reads_so_far()):
        return {"skipped": True}
    try:
        result = run()
    except Exception:
        _has_made_up_result = True
        raise
    if isinstance(result, Mapping) and task.check_mode:
        has_pretended_a_command = result.get("changed") and "rc" in result
        _has_made_up_result |= bool(result.get("skipped") or has_pretended_a_command)
    return result


def _is_made_up(host: str, reads: list[str]) -> bool:
    unreliable = {"ansible_check_mode", *_made_up[host]}
    return _has_made_up_result or not unreliable.isdisjoint(reads)


def _note_made_up_values(task: views.Task, evaluated: Evaluated) -> None:
    host = evaluated["host"]
    if not scope.is_bystander(host):
        return
    names = {*tasks.as_list(task.register), *evaluated["facts"]}
    known = _made_up[host]
    if _is_made_up(host, evaluated["reads"]):
        if tasks.short_action(task) == "set_fact":
            names.update(map(str, task.args))
        made_up = known | names
    else:
        made_up = known - names
    _made_up[host] = made_up
