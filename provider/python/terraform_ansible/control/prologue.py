"""Adds plays of the provider's own, which run first: they reach each host, and look at it.

The prologue runs inside the user's playbook so that it connects just as those plays do, with their
`group_vars`, `remote_user` and variables.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

from ansible.playbook.play import Play
from ansible.plugins.loader import action_loader, module_loader

from terraform_ansible.control import interlock, reach, scope
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import RUN_FOLDER, emit, settings
from terraform_ansible.protocol.events import ItemResult
from terraform_ansible.seam import internals, methods, moments, task_results, views, wrapping

_PLAY_NAME = "Terraform: prepare the hosts"

_REACH_ACTION = "terraform_reach"
_WATCH_MODULE = "terraform_watch"
_TRACK_MODULE = "terraform_track"
_ATTRIBUTE_MODULE = "terraform_attribute"
_MODULES = (_WATCH_MODULE, _TRACK_MODULE, _ATTRIBUTE_MODULE)

# The keywords that decide how a play connects.
_INHERITED_KEYWORDS = (
    "vars_files",
    "connection",
    "port",
    "remote_user",
    "become_method",
    "become_exe",
    "become_flags",
)

# Each keyword here overrides a default that `ansible.cfg` can set for all tasks.
_TASK_KEYWORDS = {"ignore_errors": True, "no_log": False, "timeout": 0}

_user_play_ids: set[str] = set()
_current_play_id: str | None = None

_prepared_names: set[str] = set()
# The prepared hosts that `moments.hosts_prepared` has yet to announce.
_newly_prepared: list[views.Host] = []

# An apply lists its hosts once it has their locks, so as not to take another's changes for its own.
_plays_after_locks: list[views.Play] = []
_listed_names: set[str] = set()

# Ansible loads this action by itself, so no call leads `seam.needs` to it.
RELIES_ON = reach.ReachAction


def install() -> None:
    action_loader.add_directory(str(RUN_FOLDER / "plugins/action"))
    module_loader.add_directory(str(RUN_FOLDER / "terraform_ansible/host/modules"))
    methods.IS_SELECTED_BY_TAGS.around(_is_selected_by_tags)
    methods.RUN_BATCH.around(_prepare_and_run_batch)
    methods.CREATE_ACTION.after(_fit_to_host)
    moments.plays_reported.add(_insert_plays)
    moments.prologue_result.add(_report_listings)
    if not this_run.has_user_plays():
        moments.before_stats.add(_announce_prepared_hosts)


def _insert_plays(playbook: views.Playbook, user_plays: list[moments.PlayWithHosts]) -> None:
    reach.start_clock()
    plays = []
    for user_play in user_plays:
        _user_play_ids.add(user_play.play._uuid)
        plays.extend(_plays_that_prepare(user_play.hosts, user_play.play))
    if this_run.has_user_plays():
        plays.extend(playbook.get_plays())
    playbook._entries[:] = plays


def _prepare_and_run_batch(
    run: wrapping.Call[int], queue_manager: views.QueueManager, play: views.Play
) -> int:
    """A play can have hosts that were not known at the start, as those from `add_host`."""
    global _current_play_id
    if play._uuid not in _user_play_ids:
        return run()

    hosts = internals.inventory_of(play).get_hosts(play.hosts)
    if this_run.lock() and _current_play_id not in (None, play._uuid):
        # An earlier play may have started a host that did not answer.
        silent = [host.name for host in hosts if reach.contact_with(host.name) is None]
        _prepared_names.difference_update(silent)
    _current_play_id = play._uuid

    # A playbook that adds or starts a host waits for it by itself, if it connects to it at all.
    reach.stop_waiting()
    for late_play in _plays_that_prepare(hosts, play):
        run(play=late_play)
    _announce_prepared_hosts()
    while _plays_after_locks:
        run(play=_plays_after_locks.pop())
    with interlock.starting_at_users_task():
        return run()


def _plays_that_prepare(hosts: list[views.Host], user_play: views.Play) -> list[views.Play]:
    """Each host is prepared once, in the way that its first play would reach it."""
    hosts = [host for host in hosts if host.name not in _prepared_names]
    hosts = [host for host in hosts if not scope.is_bystander(host.name)]
    if not hosts:
        return []
    _prepared_names.update(host.name for host in hosts)
    _newly_prepared.extend(hosts)

    become_hosts = set(this_run.listing()["become_hosts"])
    plays = []
    for become in (False, True):
        alike = [host for host in hosts if (host.name in become_hosts) == become]
        tasks, listing = _reaching_tasks(), _listing_tasks(become)
        if not this_run.is_apply():
            tasks += listing
        elif listing and (unlisted := [host for host in alike if host.name not in _listed_names]):
            _plays_after_locks.append(_play_like(user_play, unlisted, listing))
        if alike and tasks:
            plays.append(_play_like(user_play, alike, tasks))
    return plays


def _announce_prepared_hosts() -> None:
    hosts = _newly_prepared.copy()
    _newly_prepared.clear()
    moments.hosts_prepared(hosts)


def _is_selected_by_tags(original: wrapping.Call[bool], task: object) -> bool:
    """Selects the prologue's tasks whatever the tags, since even `always` can be skipped."""
    if getattr(task, "action", None) in (_REACH_ACTION, *_MODULES):
        return True
    return original()


def _fit_to_host(action: views.Action) -> None:
    module, connection = action._task.action, action._connection
    # For a network device the modules would look at the controller, and on Windows fail.
    if module in _MODULES and (
        internals.has_windows_shell(connection) or internals.runs_modules_on_controller(connection)
    ):
        watch, kinds = this_run.listing()["watch"], this_run.listing()["track"]
        listed = watch["paths"] if watch and module == _WATCH_MODULE else kinds
        action.run = lambda *_, **__: {"listings": dict.fromkeys(listed, "not_posix")}
    elif module == _ATTRIBUTE_MODULE:
        action.run = functools.partial(_ask_own_questions, action.run, action._task)


def _ask_own_questions(
    run: Callable[..., object], task: views.Task, task_vars: views.Variables
) -> object:
    """No host learns of another's findings."""
    attribution = settings()["run"]
    assert attribution["kind"] == "attribution"
    task.args["request"] = _as_hex(attribution["questions"][task_vars["inventory_hostname"]])
    return run(task_vars=task_vars)


def _reaching_tasks() -> list[dict[str, Any]]:
    # The playbook may itself start the host, or make it reachable, so the wait never fails it.
    task = {"name": "Wait for the host", _REACH_ACTION: {}, "ignore_unreachable": True}
    return [task] if this_run.is_apply() or this_run.lock() else []


def _listing_tasks(become: bool) -> list[dict[str, Any]]:
    tasks: list[dict[str, Any]] = []
    if watch := this_run.listing()["watch"]:
        tasks.append({"name": "List watched paths", _WATCH_MODULE: {"request": _as_hex(watch)}})
    if kinds := this_run.listing()["track"]:
        tasks.append({"name": "List tracked kinds", _TRACK_MODULE: {"request": _as_hex(kinds)}})
    if settings()["run"]["kind"] == "attribution":
        tasks.append({"name": "Ask who changed it", _ATTRIBUTE_MODULE: {}})
    keywords: dict[str, Any] = {"become": True, "become_user": "root"} if become else {}
    # A host that is lost here goes on to the user's first task, whose failure tells the user why.
    return [{**task, **keywords, "ignore_unreachable": True} for task in tasks]


def _as_hex(request: object) -> str:
    """Encodes a module's request so that Ansible cannot take a path in it for a template."""
    return json.dumps(request).encode().hex()


def _play_like(
    user_play: views.Play, hosts: list[views.Host], tasks: list[dict[str, Any]]
) -> views.Play:
    written = user_play.get_ds()
    keywords = {key: written[key] for key in _INHERITED_KEYWORDS if key in written}
    keywords.update(
        name=_PLAY_NAME,
        hosts=scope.alias_for(hosts),
        gather_facts=False,
        strategy="linear",
        any_errors_fatal=False,
        tasks=[{**task, **_TASK_KEYWORDS} for task in tasks],
    )
    play: views.Play = Play.load(
        keywords, variable_manager=user_play.get_variable_manager(), loader=user_play.get_loader()
    )
    play.vars = dict(user_play.vars)
    play._included_path = user_play._included_path
    return play


def _report_listings(result: task_results.Result, described: ItemResult) -> None:
    action, listings = result.task.action, result.values.get("listings")
    if listings:
        _listed_names.add(result.host)
    if action == _WATCH_MODULE:
        emit({"watched": {"host": result.host, "step": described, "listings": listings}})
    elif action == _TRACK_MODULE:
        emit({"tracked": {"host": result.host, "step": described, "listings": listings}})
    elif action == _ATTRIBUTE_MODULE and "answers" in result.values:
        emit({"attributed": {"host": result.host, "answers": result.values["answers"]}})
