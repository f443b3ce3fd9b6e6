"""Sets up the process once the inventory is parsed, before any playbook or variable file is.

To add a feature, list the private names that it needs in `compat`, and add it to `_features`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ansible.plugins.loader import callback_loader
from ansible.release import __version__

from terraform_ansible import compat, fork, protocol
from terraform_ansible.control import (
    bystanders,
    debts,
    debts_in_checks,
    fact_cache,
    gap_guard,
    held_back,
    ignored_drift,
    inline_playbook,
    interlock,
    inventory_cache,
    locks,
    logins,
    missing_values,
    module_diffs,
    output,
    probes,
    prologue,
    prompts,
    retries,
    scope,
    side_connections,
    spared_failures,
    ssh,
    vars_directories,
    workers,
)
from terraform_ansible.protocol.channel import RUN_FOLDER, emit, settings
from terraform_ansible.record import recording
from terraform_ansible.report import (
    callback,
    changes,
    controller_tasks,
    dataflow,
    local_inputs,
    opened_vault,
    survey,
    vault,
)
from terraform_ansible.resident import calls, quick_forks, remote_folders

_OLDEST_ANSIBLE = (2, 17)


@dataclass(frozen=True)
class Feature:
    # These words are shown to the user if the feature cannot work.
    description: str
    needs: Sequence[compat.Name]
    install: Callable[[], None]
    # Without a guard, a run could touch the wrong host, leak a secret or pass for clean.
    is_guard: bool = True


def start() -> None:
    emit({"hello": {"version": protocol.VERSION, "ansible": __version__}})
    if compat.ANSIBLE_RELEASE < _OLDEST_ANSIBLE:
        os._exit(os.EX_UNAVAILABLE)

    features = _usable(_features())
    _restore_environment()
    callback_loader.add_directory(str(RUN_FOLDER / "plugins/callback"))
    fork.install()
    for feature in features:
        feature.install()


def _features() -> list[Feature]:
    """Those that this run wants, in the order in which they are installed."""
    is_apply = settings()["left_out"] is not None
    features = []
    if not is_apply:
        # This comes first, so that every other feature sees the mode that a task really runs in.
        features.append(
            Feature("a check that deploys nothing", compat.FOR_HELD_BACK_TASKS, held_back.install)
        )
    if is_apply and settings()["debts"]:
        features.append(Feature("the owing of handlers", compat.FOR_DEBTS, debts.install))
    if settings()["ignore_rules"]:
        features.append(Feature("`ignore_drift`", compat.FOR_IGNORED_DRIFT, ignored_drift.install))
    features += [
        Feature("the checking of host keys", compat.FOR_SSH_OPTIONS, ssh.install),
        Feature("the guard on refused passwords", compat.FOR_LOGINS, logins.install),
        Feature(
            "the checking of keys for rsync", compat.FOR_SIDE_CONNECTIONS, side_connections.install
        ),
        Feature("the selection of hosts", compat.FOR_SCOPE, scope.install),
        Feature("a check that only reads", compat.FOR_MODULE_DIFFS, module_diffs.install),
        Feature("the keeping of cached facts", compat.FOR_INVENTORY_CACHE, inventory_cache.install),
        Feature("the guard on the fact cache", compat.FOR_FACT_CACHE, fact_cache.install),
        Feature("a check with no idle retries", compat.FOR_RETRIES, retries.install),
        Feature("the refusal of prompts", compat.FOR_PROMPTS, prompts.install),
        Feature("the report of tasks and results", compat.FOR_EVENTS, callback.install),
        Feature("the tracking of variables", compat.FOR_DATAFLOW, dataflow.install),
        Feature("the details of changes", compat.FOR_CHANGES, changes.install, is_guard=False),
        Feature(
            "the guard on other hosts' values", compat.FOR_MISSING_VALUES, missing_values.install
        ),
        Feature("a run past dead hosts", compat.FOR_SPARED_FAILURES, spared_failures.install),
        Feature("`vars_directories`", compat.FOR_VARS_DIRECTORIES, vars_directories.install),
        Feature("the masking of vault values", compat.FOR_VAULT, vault.install),
        Feature("the censoring of Ansible's output", compat.FOR_CENSORING, output.install),
        Feature("the tracking of local files", compat.FOR_LOCAL_INPUTS, local_inputs.install),
        Feature(
            "the tracking of local tasks", compat.FOR_CONTROLLER_TASKS, controller_tasks.install
        ),
        Feature(
            "the removal of Ansible's socket after a kill",
            compat.FOR_FORK_SOCKET,
            _move_fork_socket,
            is_guard=False,
        ),
    ]
    if settings()["inline_playbook"]:
        features.append(
            Feature("an inline playbook", compat.FOR_INLINE_PLAYBOOK, inline_playbook.install)
        )
    if gap_guard.is_wanted():
        features.append(
            Feature("the guard on files that were not sent", compat.FOR_GAPS, gap_guard.install)
        )
    if settings()["vault"]:
        features.append(Feature("`ansible_vault`", compat.FOR_VAULT, opened_vault.install))
    if settings()["surveys"]:
        features.append(Feature("the survey for workers", compat.FOR_EVENTS, survey.install))
    if settings()["worker"]:
        features.append(
            Feature("the guard on other workers' hosts", compat.FOR_MISSING_VALUES, workers.install)
        )
    lists = settings()["watch"] or settings()["track"]
    if lists or settings()["reach"] or settings()["prologue_only"]:
        features.append(
            Feature("the locking and watching of hosts", compat.FOR_PROLOGUE, prologue.install)
        )
    if settings()["lock"]:
        features.append(Feature("the holding of locks", compat.FOR_LOCKS, locks.install))
    if is_apply:
        features.append(
            Feature("the leaving out of hosts", compat.FOR_BYSTANDERS, bystanders.install)
        )
    if settings()["probes"] and not is_apply:
        features.append(Feature("the running of probes", compat.FOR_PROBES, probes.install))
    if settings()["runners"]:
        features.append(
            Feature("the runners on hosts", compat.FOR_RUNNERS, _use_runners, is_guard=False)
        )
    if settings()["record"]:
        # Only this feature reports `recorded`, without which the provider replays nothing.
        features.append(
            Feature("the fast check", compat.FOR_RECORDING, recording.install, is_guard=False)
        )
    if not is_apply and settings()["debts"]:
        # This follows the recording, which then takes its question for a call of its own.
        features.append(
            Feature("the search for owed handlers", compat.FOR_DEBTS, debts_in_checks.install)
        )
    features.append(Feature("the start of tasks", compat.FOR_INTERLOCK, interlock.install))
    return features


def _usable(features: list[Feature]) -> list[Feature]:
    """Reports each feature that this Ansible lacks a name for, and exits if one is a guard."""
    usable = []
    lacks_guard = False
    for feature in features:
        names = compat.missing(feature.needs)
        if not names:
            usable.append(feature)
            continue
        description = feature.description
        emit({"missing_names": {"feature": description, "guard": feature.is_guard, "names": names}})
        if feature.is_guard:
            lacks_guard = True
    if lacks_guard:
        os._exit(os.EX_UNAVAILABLE)
    return usable


def _use_runners() -> None:
    calls.install()
    remote_folders.install()
    quick_forks.install()


def _restore_environment() -> None:
    """A task that itself runs Ansible must not report into this run."""
    for name, value in settings()["restore_environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _move_fork_socket() -> None:
    """From 2.22 the forks talk through a socket, whose folder in `TMPDIR` outlives a kill."""
    compat.set_fork_socket_folder(settings()["sockets"])
