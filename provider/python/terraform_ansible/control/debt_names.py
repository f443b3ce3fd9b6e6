"""Names plays, handlers and tasks so that a debt finds them again after an edit of the playbook.

No name holds a line number, since the edit that mends a failed apply moves the lines.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from terraform_ansible.control.debt_files import digest
from terraform_ansible.protocol.events import Debt
from terraform_ansible.report import diffs, results, tasks
from terraform_ansible.seam import views


def of_plays(plays: list[views.Play]) -> dict[str, str]:
    """Returns each play's name by its id. Plays that are called the same are counted."""
    occurrences: Counter[str] = Counter()
    names = {}
    for play in plays:
        written = play.get_ds()
        name = digest(_as_written(written.get("name") or written.get("hosts")))
        occurrences[name] += 1
        names[play._uuid] = digest(name, occurrences[name])
    return names


def label_of(handler: views.Handler) -> str:
    """Returns the name by which users know the handler, with no template evaluated."""
    topics = ", ".join(tasks.as_list(handler.listen)[:1]) or "nothing"
    name = tasks.written_name(handler).strip()
    name = name or f"{tasks.short_action(handler)} that listens to {topics}"
    role = handler._role
    return f"{role.get_name()} : {name}" if role else name


def of_handler(handler: views.Handler) -> str:
    """Tells apart the handlers of one label, as those of a role that is used twice."""
    return digest(label_of(handler), str(handler.name or "") or _as_written(handler.get_ds()))


def handler_for(debt: Debt, handlers: list[views.Handler]) -> views.Handler | None:
    """Returns the handler that pays `debt`, or None. As in Ansible, the last of a name wins."""
    labelled = [each for each in reversed(handlers) if label_of(each) == debt["handler"]]
    named = [each for each in labelled if of_handler(each) == debt["handler_name"]]
    return next(iter(named or labelled), None)


def of_notifier(task: views.Task) -> str:
    written = task.get_ds()
    role = task._role
    if name := tasks.written_name(task):
        written = [name, written.get("notify") if isinstance(written, Mapping) else None]
    return digest(role.get_name() if role else "", _as_written(written))


def of_change(task: views.Task) -> str:
    """Names a task together with the thing that it changes. `task` has its arguments evaluated."""
    thing = diffs.path_of(task, {}) or results.name_of_object(task) or task.args.get("creates")
    return digest(of_notifier(task), str(thing or "") or _as_written(task.get_ds()))


def _as_written(value: object) -> object:
    """Leaves out what is neither text nor a container, since a vault's value is a secret."""
    if isinstance(value, Mapping):
        return [[str(key), _as_written(entry)] for key, entry in value.items()]
    if isinstance(value, list):
        return [_as_written(entry) for entry in value]
    return str(value) if isinstance(value, str) else None
