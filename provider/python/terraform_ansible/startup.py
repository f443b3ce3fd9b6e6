"""Sets up the process once the inventory is parsed, before any playbook or variable file is.

A feature is a module with a function `install`. To add one, declare what it uses of Ansible in
`seam`, give the module a place in `seam/order.py`, and add it to `features`.
"""

from __future__ import annotations

import importlib
import os
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

from ansible.plugins.loader import callback_loader
from ansible.release import __version__

from terraform_ansible import protocol
from terraform_ansible.control import gap_guard
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import RUN_FOLDER, emit, settings
from terraform_ansible.seam import checks, fork, needs

_OLDEST_ANSIBLE = (2, 17)


@dataclass(frozen=True)
class Feature:
    module: str
    # The user sees these words if the feature cannot work.
    description: str
    # The run wants the feature if this value is true.
    is_wanted: object = True
    # Without a guard, a run could touch the wrong host, leak a secret or pass for clean, so it
    # stops. A run goes on without an extra. A speed-up is an extra that rests on how Ansible
    # behaves, which no check of names can show, so only a tested release gets it.
    kind: Literal["guard", "extra", "speed-up"] = "guard"

    def load(self) -> ModuleType:
        """A run may have to compile the provider's code, so it imports only what it wants."""
        return importlib.import_module(f"terraform_ansible.{self.module}")


def load_features() -> list[ModuleType]:
    emit({"hello": {"version": protocol.VERSION, "ansible": __version__}})
    if checks.ANSIBLE_RELEASE < _OLDEST_ANSIBLE:
        os._exit(os.EX_UNAVAILABLE)

    is_tested = ".".join(map(str, checks.ANSIBLE_RELEASE)) in settings()["tested_releases"]
    wanted = [each for each in features() if each.is_wanted]
    allowed = [each for each in wanted if is_tested or each.kind != "speed-up"]
    return [feature.load() for feature in _verified(allowed)]


def install(modules: list[ModuleType]) -> None:
    _restore_environment()
    callback_loader.add_directory(str(RUN_FOLDER / "plugins/callback"))
    fork.install()
    for module in modules:
        module.install()


def features() -> list[Feature]:
    run, apply = settings()["run"], this_run.as_apply()
    is_apply, kind = this_run.is_apply(), run["kind"]
    only_trusted_hosts = run["kind"] == "check" and run["only_trusted_hosts"]
    tasks, listing, fast = this_run.tasks(), this_run.listing(), this_run.fast()
    has_debts, has_lock = tasks["debts"], this_run.lock()
    has_listing, notes = listing["watch"] or listing["track"], listing["notes"]
    writes_notes = notes and notes["own"]
    has_prologue = kind != "check" or has_lock or has_listing or writes_notes
    ledger_of_check = None if is_apply else tasks["ledger"]
    has_witness = ledger_of_check and ledger_of_check["hosts"]
    names_things = ledger_of_check and ledger_of_check["names_things"]
    has_units = ledger_of_check and ledger_of_check["served_files"]["hosts"]
    leaves_out_tasks = apply and (apply["task_repairs"] or tasks["holds"]["hosts"])
    matches_tasks = tasks["ignore_rules"] or tasks["holds"]["hosts"]
    saves_files = tasks["ledger"] and is_apply
    # The check of a first plan has no ledger yet, and its apply will.
    asks_sizes = kind == "check" and (tasks["ledger"] or only_trusted_hosts)
    patches = this_run.patches()
    is_trial = patches and patches["files"]
    return [
        Feature("control.task_execution", "the choice of check mode for each task"),
        Feature("control.task_repair", "the leaving out of tasks", leaves_out_tasks),
        Feature("control.trusted_hosts", "the preview of a first plan", only_trusted_hosts),
        Feature("control.debts", "the owing of handlers", has_debts and is_apply),
        Feature("control.ignored_drift", "`ignore_drift` and held tasks", matches_tasks),
        Feature("control.ssh", "the checking of host keys"),
        Feature("control.logins", "the guard on refused passwords"),
        Feature("control.side_connections", "the checking of keys for rsync"),
        Feature("control.scope", "the selection of hosts"),
        Feature("control.module_diffs", "a check that only reads"),
        Feature("control.inventory_cache", "the keeping of cached facts"),
        Feature("control.fact_cache", "the guard on the fact cache"),
        Feature("control.prompts", "the refusal of prompts"),
        Feature("report.callback", "the report of tasks and results"),
        Feature("report.dataflow", "the tracking of variables"),
        Feature("report.changes", "the details of changes", kind="extra"),
        Feature("control.missing_values", "the guard on other hosts' values"),
        Feature("control.spared_failures", "a run past dead hosts"),
        Feature("control.vars_directories", "`vars_directories`"),
        Feature("report.vault", "the masking of vault values"),
        Feature("control.output", "the censoring of Ansible's output"),
        Feature("report.local_inputs", "the tracking of local files"),
        Feature("report.controller_tasks", "the tracking of local tasks"),
        Feature(
            "control.fork_socket", "the removal of Ansible's socket after a kill", kind="extra"
        ),
        Feature("control.inline_playbook", "an inline playbook", settings()["inline_playbook"]),
        Feature(
            "control.gap_guard", "the guard on files that were not sent", gap_guard.is_wanted()
        ),
        Feature("report.opened_vault", "`ansible_vault`", kind == "vault"),
        Feature("report.survey", "the survey of a playbook", kind == "survey"),
        Feature("control.workers", "the guard on other workers' hosts", settings()["worker"]),
        Feature("control.prologue", "the locking and watching of hosts", has_prologue),
        Feature("control.locks", "the holding of locks", has_lock),
        Feature("control.bystanders", "the leaving out of hosts", is_apply),
        Feature("ledger.applies", "the ledger of things", tasks["ledger"] and is_apply, "extra"),
        Feature("ledger.checks", "the ledger as a witness", has_witness, "extra"),
        Feature("ledger.avoided_tasks", "the look at avoided tasks", has_witness, "extra"),
        Feature("ledger.copies", "the saving of overwritten files", saves_files, "extra"),
        Feature("ledger.large_files", "the naming of files too large to save", asks_sizes, "extra"),
        Feature("ledger.names", "the search for orphans", names_things, "extra"),
        Feature("ledger.orphans", "the removal of orphans", listing["orphans"]),
        Feature("ledger.units", "the warning of unread files", has_units, "extra"),
        Feature("ledger.neighbours", "the notes for other resources", writes_notes, "extra"),
        Feature("ledger.excuses", "the notes of other resources", notes and has_listing, "extra"),
        Feature("patch.proposals", "the search for patches", patches and not is_trial, "extra"),
        Feature("patch.trial", "the check of a patch", is_trial),
        Feature("resident.quick_forks", "the cheaper forks", kind="speed-up"),
        Feature("resident.shared_facts", "the sharing of facts", fast["runners"], "speed-up"),
        Feature("resident.calls", "the runners on hosts", fast["runners"], "speed-up"),
        # Only this feature reports `recorded`, without which the provider replays nothing.
        Feature("record.recording", "the fast check", fast["recording"] is not None, "speed-up"),
        Feature(
            "control.debts_in_checks", "the search for owed handlers", has_debts and not is_apply
        ),
        Feature("control.interlock", "the start of tasks"),
    ]


def _verified(wanted: list[Feature]) -> list[Feature]:
    """Reports and drops each feature that relies on what Ansible lacks, and exits for a guard."""
    missing = set(checks.missing(checks.DECLARED))
    if not missing:
        return wanted
    usable = []
    for feature in wanted:
        if names := sorted({name.label for name in missing & needs.of(feature.load())}):
            words, is_guard = feature.description, feature.kind == "guard"
            emit({"missing_names": {"feature": words, "guard": is_guard, "names": names}})
        else:
            usable.append(feature)
    if any(feature.kind == "guard" and feature not in usable for feature in wanted):
        os._exit(os.EX_UNAVAILABLE)
    return usable


def _restore_environment() -> None:
    """A task that itself runs Ansible must not report into this run."""
    for name, value in settings()["restore_environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
