"""Sets up the process once the inventory is parsed, before any playbook or variable file is.

To add a feature, declare what it uses of Ansible in `seam`, give its module a place in
`seam/order.py`, and add it to `_features`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ansible.plugins.loader import callback_loader
from ansible.release import __version__

from terraform_ansible import protocol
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
    reach,
    retries,
    scope,
    side_connections,
    spared_failures,
    ssh,
    vars_directories,
    workers,
)
from terraform_ansible.protocol import this_run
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
from terraform_ansible.seam import checks, fork, internals, needs
from terraform_ansible.seam.names import USED_BY_RUNNERS

_OLDEST_ANSIBLE = (2, 17)


@dataclass(frozen=True)
class Feature:
    # These words are shown to the user if the feature cannot work.
    description: str
    install: Callable[[], None]
    # Without a guard, a run could touch the wrong host, leak a secret or pass for clean.
    is_guard: bool = True
    # The code and the declarations that the feature relies on and that `install` does not lead to.
    also_uses: Sequence[object] = ()

    def needs(self) -> list[checks.Name]:
        is_own_module = self.install.__module__ != __name__
        start = sys.modules[self.install.__module__] if is_own_module else self.install
        return needs.of([start, *self.also_uses])


def start() -> None:
    emit({"hello": {"version": protocol.VERSION, "ansible": __version__}})
    if checks.ANSIBLE_RELEASE < _OLDEST_ANSIBLE:
        os._exit(os.EX_UNAVAILABLE)

    features = _usable(_features())
    _restore_environment()
    callback_loader.add_directory(str(RUN_FOLDER / "plugins/callback"))
    fork.install()
    for feature in features:
        feature.install()


def _features() -> list[Feature]:
    """Returns the features that this run wants. Their order here does not order their hooks."""
    is_apply = this_run.is_apply()
    features = []
    if not is_apply:
        features.append(Feature("a check that deploys nothing", held_back.install))
    if is_apply and this_run.tasks()["debts"]:
        features.append(Feature("the owing of handlers", debts.install))
    if this_run.tasks()["ignore_rules"]:
        features.append(Feature("`ignore_drift`", ignored_drift.install))
    features += [
        Feature("the checking of host keys", ssh.install),
        Feature("the guard on refused passwords", logins.install),
        Feature("the checking of keys for rsync", side_connections.install),
        Feature("the selection of hosts", scope.install),
        Feature("a check that only reads", module_diffs.install),
        Feature("the keeping of cached facts", inventory_cache.install),
        Feature("the guard on the fact cache", fact_cache.install),
        Feature("a check with no idle retries", retries.install),
        Feature("the refusal of prompts", prompts.install),
        Feature("the report of tasks and results", callback.install),
        Feature("the tracking of variables", dataflow.install),
        Feature("the details of changes", changes.install, is_guard=False),
        Feature("the guard on other hosts' values", missing_values.install),
        Feature("a run past dead hosts", spared_failures.install),
        Feature("`vars_directories`", vars_directories.install),
        Feature("the masking of vault values", vault.install),
        Feature("the censoring of Ansible's output", output.install),
        Feature("the tracking of local files", local_inputs.install),
        Feature("the tracking of local tasks", controller_tasks.install),
        Feature(
            "the removal of Ansible's socket after a kill",
            _move_fork_socket,
            is_guard=False,
        ),
    ]
    if settings()["inline_playbook"]:
        features.append(Feature("an inline playbook", inline_playbook.install))
    if gap_guard.is_wanted():
        features.append(Feature("the guard on files that were not sent", gap_guard.install))
    if settings()["run"]["kind"] == "vault":
        features.append(Feature("`ansible_vault`", opened_vault.install))
    if settings()["run"]["kind"] == "survey":
        features.append(Feature("the survey for workers", survey.install))
    if settings()["worker"]:
        features.append(Feature("the guard on other workers' hosts", workers.install))
    lists = this_run.listing()["watch"] or this_run.listing()["track"]
    if lists or is_apply or this_run.lock() or not this_run.has_user_plays():
        features.append(
            Feature("the locking and watching of hosts", prologue.install, also_uses=[reach])
        )
    if this_run.lock():
        features.append(Feature("the holding of locks", locks.install))
    if is_apply:
        features.append(Feature("the leaving out of hosts", bystanders.install))
    if this_run.tasks()["probes"] and not is_apply:
        features.append(Feature("the running of probes", probes.install))
    if this_run.fast()["runners"]:
        features.append(
            Feature("the runners on hosts", _use_runners, also_uses=USED_BY_RUNNERS, is_guard=False)
        )
    if this_run.fast()["recording"] is not None:
        # Only this feature reports `recorded`, without which the provider replays nothing.
        features.append(
            Feature("the fast check", recording.install, also_uses=USED_BY_RUNNERS, is_guard=False)
        )
    if not is_apply and this_run.tasks()["debts"]:
        features.append(Feature("the search for owed handlers", debts_in_checks.install))
    features.append(Feature("the start of tasks", interlock.install))
    return features


def _usable(features: list[Feature]) -> list[Feature]:
    """Reports each feature that this Ansible lacks a name for, and exits if one is a guard."""
    usable = []
    lacks_guard = False
    missing = checks.missing(checks.DECLARED)
    for feature in features:
        lacked = [name for name in feature.needs() if name in missing] if missing else []
        names = sorted({name.label for name in lacked})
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
    internals.set_fork_socket_folder(settings()["sockets"])
