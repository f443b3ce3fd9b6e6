"""Adds plays of the provider's own, which run first: they reach each host, and list watched paths.

They run inside the user's playbook so that they connect just as its plays do, with its
`group_vars`, `remote_user` and variables.
"""

from __future__ import annotations

import json
from typing import Any

from ansible.playbook.play import Play
from ansible.plugins.loader import action_loader, module_loader

from terraform_ansible import compat, hooks
from terraform_ansible.control import reach
from terraform_ansible.protocol.channel import RUN_FOLDER, emit, settings
from terraform_ansible.protocol.events import ItemResult

_PLAY_NAME = "Terraform: prepare the hosts"

_REACH_ACTION = "terraform_reach"
_WATCH_MODULE = "terraform_watch"

# These keywords of a play decide how it connects.
_INHERITED_KEYWORDS = (
    "vars_files",
    "connection",
    "port",
    "remote_user",
    "become_method",
    "become_exe",
    "become_flags",
)


def install() -> None:
    action_loader.add_directory(str(RUN_FOLDER / "plugins/action"))
    module_loader.add_directory(str(RUN_FOLDER / "terraform_ansible/host/modules"))
    hooks.plays_reported.append(_insert_plays)
    hooks.prologue_result.append(_report_listings)


def _insert_plays(playbook: Any, user_plays: list[hooks.PlayWithHosts]) -> None:
    """Each host is prepared once, in the way that its first play would reach it."""
    reach.start_clock()
    become_hosts = set(settings()["become_hosts"])
    prepared: set[str] = set()
    plays = []
    for user_play in user_plays:
        names = [host.name for host in user_play.hosts if not host.implicit]
        names = [name for name in names if name not in prepared]
        prepared.update(names)
        for become in (False, True):
            hosts = [name for name in names if (name in become_hosts) == become]
            tasks = _tasks(become)
            if hosts and tasks:
                plays.append(_play_like(user_play.play, hosts, tasks))
    if not settings()["prologue_only"]:
        plays.extend(playbook.get_plays())
    compat.replace_plays(playbook, plays)


def _tasks(become: bool) -> list[dict[str, Any]]:
    tasks: list[dict[str, Any]] = []
    if settings()["reach"]:
        # The playbook may itself start the host, or make it reachable, so this never fails it.
        tasks.append({"name": "Wait for the host", _REACH_ACTION: {}, "ignore_unreachable": True})
    if settings()["watch"]:
        # As hexadecimal JSON, no path can be taken for a template.
        request = json.dumps(settings()["watch"]).encode().hex()
        task: dict[str, Any] = {"name": "List watched paths", _WATCH_MODULE: {"request": request}}
        if become:
            task.update(become=True, become_user="root")
        tasks.append(task)
    return [{**task, "ignore_errors": True, "tags": ["always"]} for task in tasks]


def _play_like(user_play: Any, hosts: list[str], tasks: list[dict[str, Any]]) -> Any:
    written = user_play.get_ds()
    keywords = {key: written[key] for key in _INHERITED_KEYWORDS if key in written}
    keywords.update(
        name=_PLAY_NAME,
        hosts=hosts,
        gather_facts=False,
        strategy="linear",
        any_errors_fatal=False,
        tasks=tasks,
    )
    play = Play.load(
        keywords, variable_manager=user_play.get_variable_manager(), loader=user_play.get_loader()
    )
    play.vars = dict(user_play.vars)
    compat.copy_playbook_folder(user_play, play)
    return play


def _report_listings(result: compat.Result, described: ItemResult) -> None:
    if result.task.action == _WATCH_MODULE:
        listings = result.values.get("listings")
        emit({"watched": {"host": result.host, "step": described, "listings": listings}})
