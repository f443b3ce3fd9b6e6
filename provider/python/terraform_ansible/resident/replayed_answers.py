"""Gives a full check the answers that the replay before it has just got from the same hosts.

An answer serves only the very same call: one for the same host, with the same command line, module
and arguments. It serves once, so a task that asks again, as under `until`, reaches the host.
"""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from terraform_ansible.control import task_execution
from terraform_ansible.host import answers
from terraform_ansible.host.answers import Answer
from terraform_ansible.protocol.channel import RUN_FOLDER, settings
from terraform_ansible.protocol.events import Module
from terraform_ansible.resident.launch import RANDOM_MARKER
from terraform_ansible.seam import fork, internals, views

# A fork can tell the later ones only through files. This folder has one for each answer that has
# served, and is renamed once the answers are out of date.
_SERVED = RUN_FOLDER / "served-answers"


class _Offer(NamedTuple):
    number: int
    route: str
    answer: Answer


# By host and by the key of the call, in the order of the replay.
_offers: defaultdict[tuple[str, str], list[_Offer]] = defaultdict(list)


def install() -> None:
    number = 0
    for host, sessions in settings()["answers"].items():
        for session in sessions:
            route = _route(session["line"], session["folder"])
            for key, answer in answers.unpack(session["packed"]):
                number += 1
                _offers[host, key].append(_Offer(number, route, answer))
    if _offers:
        _SERVED.mkdir()


def take(
    action: views.Action, module: Module, command_line: Callable[[], list[str]]
) -> Answer | None:
    """Returns the replay's answer to a call, if there is one that has not served yet."""
    if not _offers or not _SERVED.exists():
        return None
    offers = _offers.get((fork.required_assignment().host, answers.key_of(module)), [])
    # Ansible's own actions, such as `copy`, read none of the slow keys, and pass none on.
    needs_slow_keys = internals.builtin_name(action) in (None, "normal")
    offers = [each for each in offers if not (needs_slow_keys and each.answer.lacks_slow_keys)]
    if not offers:
        return None
    line = command_line()
    route = _route(line, internals.working_folder_of(action._connection))
    for offer in offers:
        if offer.route == route and _claim(offer):
            fork.note_command_line(line)
            return offer.answer
    return None


def before_asking_host(action: views.Action, stdin: str | bytes | None) -> None:
    """Withdraws all answers before a real call that the replay has not made.

    Those of the other hosts go too, since a command on one host can change what another finds.
    """
    task = action._task
    if not _offers or task.check_mode:
        return
    if task_execution.only_reads(task) and internals.is_own_shell_line(action, stdin):
        return
    with contextlib.suppress(FileNotFoundError):
        _SERVED.rename(_SERVED.with_name("withdrawn-answers"))


def _route(line: list[str], folder: str) -> str:
    return RANDOM_MARKER.sub("", json.dumps([line, folder]))


def _claim(offer: _Offer) -> bool:
    try:
        (_SERVED / str(offer.number)).touch(exist_ok=False)
    except (FileExistsError, FileNotFoundError):
        return False
    return True
