"""Keeps one host's debts during an apply, and mirrors them on the host and to the provider."""

from __future__ import annotations

import json
from pathlib import Path

from terraform_ansible.control import debt_files
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import RUN_FOLDER, emit
from terraform_ansible.protocol.events import Debt
from terraform_ansible.protocol.settings import DebtSettings


class Account:
    def __init__(self, host: str) -> None:
        in_state = required_settings()["owed"].get(host, [])
        self.host = host
        # The handlers that the host is owed, by the id of the debt.
        self.debts = {debt["id"]: debt for debt in in_state if is_own(debt)}
        # The ids of the debts that an earlier apply has made.
        self.inherited = set(self.debts)
        # A stray is a debt that may be this playbook's, from before a rename or a failed create
        # elsewhere. It is adopted if a task here manages the thing that caused it.
        self._strays = [debt for debt in in_state if not is_own(debt)]
        self._strays_in_state = list(self._strays)
        # The names of this account's files on the host.
        self._files: set[str] = set()
        self._reported: list[Debt] = []

    def inherit(self, on_host: list[Debt], is_new_host: bool) -> None:
        """Takes this playbook's share of all the debts that the host has on record."""
        for debt in on_host:
            if is_own(debt):
                self.add(debt)
                self.inherited.add(debt["id"])
            if is_own(debt) or debt in self._strays_in_state:
                self._files.add(self._file_name(debt))
            elif is_new_host and debt["playbook"] == required_settings()["playbook"]:
                self._strays.append(debt)
        self.save()

    def add(self, debt: Debt) -> None:
        self.debts.setdefault(debt["id"], debt)

    def remove(self, debt_id: str) -> Debt:
        self.inherited.discard(debt_id)
        return self.debts.pop(debt_id)

    def remove_new(self, play: str) -> None:
        """Removes the debts that this apply has made in `play`."""
        for debt in list(self.debts.values()):
            if debt["play"] == play and debt["id"] not in self.inherited:
                self.remove(debt["id"])

    def has_strays(self) -> bool:
        return bool(self._strays)

    def adopt_strays_of(self, change: str) -> None:
        for stray in [debt for debt in self._strays if debt["change"] == change]:
            self._strays.remove(stray)
            self._files.add(self._file_name(stray))
            self.add({**stray, "owners": required_settings()["owners"]})
            self.inherited.add(stray["id"])

    def give_up_strays(self) -> list[Debt]:
        """Returns the debts in state that this playbook has turned out not to pay."""
        given_up = self._kept_strays()
        self._strays.clear()
        return given_up

    def announce(self, debts: list[Debt]) -> None:
        """Records debts in a fork before its task acts, since the result may never arrive."""
        with self._announcements().open("a") as file:
            file.writelines(f"{json.dumps(debt)}\n" for debt in debts)
        if new := [debt for debt in debts if debt["id"] not in self.debts]:
            for debt in new:
                self.add(debt)
            self._report()
            debt_files.add_now(self.host, new)

    def take_announced(self) -> list[Debt]:
        """Returns what the fork of the last task has announced. `save` undoes what is not added."""
        file = self._announcements()
        if not file.exists():
            return []
        announced: list[Debt] = [json.loads(line) for line in file.read_text().splitlines()]
        file.unlink()
        if new := [debt for debt in announced if debt["id"] not in self.debts]:
            self._files.update(map(self._file_name, new))
            self._reported = [*self._all(), *new]
        return announced

    def save(self) -> None:
        self._report()
        wanted = {self._file_name(debt): debt for debt in self._all()}
        if wanted.keys() != self._files:
            added = [debt for name, debt in wanted.items() if name not in self._files]
            debt_files.start_change(self.host, added, self._files - wanted.keys())
            self._files = set(wanted)

    def _all(self) -> list[Debt]:
        return [*self.debts.values(), *self._kept_strays()]

    def _kept_strays(self) -> list[Debt]:
        return [debt for debt in self._strays_in_state if debt in self._strays]

    def _report(self) -> None:
        if self._all() != self._reported:
            self._reported = self._all()
            emit({"owed": {"host": self.host, "debts": self._reported}})

    def _file_name(self, debt: Debt) -> str:
        return debt_files.file_name(self.host, debt)

    def _announcements(self) -> Path:
        return RUN_FOLDER / f"announced-{debt_files.digest(self.host)}"


def required_settings() -> DebtSettings:
    own = this_run.tasks()["debts"]
    if own is None:
        raise RuntimeError("this run keeps no debts")
    return own


def is_own(debt: Debt) -> bool:
    return not set(debt["owners"]).isdisjoint(required_settings()["owners"])
