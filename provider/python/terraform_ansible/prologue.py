"""Plays of the provider's own that run first: reach each host, and list its watched paths.

They run inside the user's playbook so that they connect just as its plays do, with its
`group_vars`, `remote_user` and variables.
"""

from __future__ import annotations

import json
import time
from typing import Any

from ansible.playbook.play import Play

from terraform_ansible.channel import SETTINGS

REACH = "terraform_reach"
WATCH = "terraform_watch"

NAME = "Terraform: prepare the hosts"

STARTED = time.monotonic()

_INHERITED = ("vars_files", "connection", "port", "remote_user",
              "become_method", "become_exe", "become_flags")  # fmt: skip


def insert(playbook: Any, targets: list[list[Any] | None]) -> None:
    """`targets` has the hosts of each play. A host is prepared as its first play would reach it."""
    plays = []
    prepared = set()
    for play, hosts in zip(playbook.get_plays(), targets, strict=True):
        names = [host.name for host in hosts or [] if not host.implicit]
        names = [name for name in names if name not in prepared]
        prepared.update(names)
        for become in (False, True):
            chosen = [name for name in names if (name in SETTINGS["become_hosts"]) == become]
            if chosen and (tasks := _tasks(become)):
                plays.append(_play(play, chosen, tasks))
    playbook._entries[: len(playbook._entries) if SETTINGS["prologue_only"] else 0] = plays


def _tasks(become: bool) -> list[dict[str, Any]]:
    tasks: list[dict[str, Any]] = []
    if SETTINGS["reach"]:
        # The playbook may itself start the host, or make it reachable, so this never fails it.
        tasks.append({"name": "Wait for the host", REACH: {}, "ignore_unreachable": True})
    if SETTINGS["watch"]:
        # As hexadecimal JSON, no path can be taken for a template.
        request = json.dumps(SETTINGS["watch"]).encode().hex()
        task = {"name": "List watched paths", WATCH: {"request": request}}
        tasks.append({**task, "become": True, "become_user": "root"} if become else task)
    return [{**task, "ignore_errors": True, "tags": ["always"]} for task in tasks]


def _play(model: Any, hosts: list[str], tasks: list[dict[str, Any]]) -> Any:
    written = {key: model._ds[key] for key in _INHERITED if key in model._ds}
    play = Play.load(
        {**written, "name": NAME, "hosts": hosts, "gather_facts": False,
         "strategy": "linear", "any_errors_fatal": False, "tasks": tasks},
        variable_manager=model.get_variable_manager(),
        loader=model.get_loader(),
    )  # fmt: skip
    play.vars = dict(model.vars)
    play._included_path = model._included_path
    return play
