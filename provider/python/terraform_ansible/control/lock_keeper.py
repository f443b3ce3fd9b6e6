"""The process that holds a run's locks. It imports nothing of Ansible's.

Ansible makes its forks from its main process, where a thread would therefore be unsafe. The keeper
gets orders from that process, a line of JSON each, and answers each with an empty line. It releases
the locks and exits as soon as Ansible is gone.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from terraform_ansible.control import lock_script, login_errors
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.protocol.events import UnlockedReason
from terraform_ansible.protocol.settings import LockSettings

_LEASE_SECONDS = 45
# A claim that lasts 120 seconds or more is taken for one from a clock that was set back.
_LONGEST_LEASE_SECONDS = 110
_RENEWAL_SECONDS = 10
_CLAIM_TIME_LIMIT = 20
# After an early end, the provider waits only a few seconds for the release.
_HURRIED_RELEASE_TIME_LIMIT = 3
_RELEASE_TIME_LIMIT = 10
_POLL_SECONDS = 0.05
_CONCURRENT_HOSTS = 64

_HELD_PREFIX = "held "

# The script's answers that are themselves the reason why a host has no lock.
_REASONS: tuple[UnlockedReason, ...] = ("unwritable", "private_tmp")


class Order(TypedDict, total=False):
    """An order has `claim` and `unlocked`, or one of the other keys."""

    # Each host's route: a command line that runs its last argument in a shell on the host.
    claim: dict[str, list[str]]
    # The hosts that cannot be claimed.
    unlocked: dict[str, UnlockedReason]
    # The run is over, and the next run of the apply takes the locks over.
    keep: bool
    release: bool


class RunEndedError(Exception):
    """The run is over, or has to stop."""


class Keeper:
    def __init__(self, lock: LockSettings, ansible_process: int) -> None:
        self._lock = lock
        self._ansible_process = ansible_process
        self._routes: dict[str, list[str]] = {}
        self._next_renewal = time.monotonic() + _RENEWAL_SECONDS
        # A host that has refused the password since it was reached is not asked again.
        self._refusing_hosts: set[str] = set()
        self._was_signalled = False
        self._environment = {**os.environ, **settings()["ssh"]["password_environment"]}

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, self._note_signal)
        signal.signal(signal.SIGINT, self._note_signal)
        time_limit = _HURRIED_RELEASE_TIME_LIMIT
        with contextlib.suppress(RunEndedError, BrokenPipeError):
            order = self._next_order()
            while "claim" in order:
                self._claim(order["claim"], order["unlocked"])
                print(flush=True)
                order = self._next_order()
            if "keep" in order:
                # The next run has to reach all the hosts before it renews any claim.
                self._renew(min(_LEASE_SECONDS + len(self._routes), _LONGEST_LEASE_SECONDS))
                emit({"lock": {"step": "kept"}})
                return
            time_limit = _RELEASE_TIME_LIMIT
        if holders := _holders(self._ask("release", self._routes, time_limit)):
            emit({"lock": {"step": "lost", "holders": holders}})
        emit({"lock": {"step": "released"}})

    def _next_order(self) -> Order:
        while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            self._attend()
        line = sys.stdin.readline()
        if not line.endswith("\n"):
            raise RunEndedError
        order: Order = json.loads(line)
        return order

    def _claim(self, routes: dict[str, list[str]], unlocked: dict[str, UnlockedReason]) -> None:
        if self._lock["resumes"]:
            self._routes.update(routes)
            self._renew(_LEASE_SECONDS)
            return
        locked = []
        for host, answer in self._claim_all_or_none(routes).items():
            if answer == "done":
                locked.append(host)
            else:
                unlocked[host] = next((why for why in _REASONS if why == answer), "silent")
        emit({"lock": {"step": "claimed", "locked": locked, "unlocked": unlocked}})

    def _claim_all_or_none(self, routes: dict[str, list[str]]) -> dict[str, str]:
        """Claims all the hosts, and holds none while it waits, so two applies cannot deadlock."""
        patience = self._lock["patience_milliseconds"]
        deadline = time.monotonic() + patience / 1000
        while True:
            self._routes.update(routes)
            answers = self._ask("claim", routes, _CLAIM_TIME_LIMIT)
            holders = _holders(answers)
            if not holders:
                return answers
            self._ask("release", routes.keys() - holders.keys(), _CLAIM_TIME_LIMIT)
            for host in routes:
                del self._routes[host]
            if time.monotonic() >= deadline:
                emit({"lock": {"step": "refused", "holders": holders, "milliseconds": patience}})
                raise RunEndedError
            emit({"lock": {"step": "waiting", "holders": holders}})
            # A random pause keeps two applies that each got some of the hosts from colliding again.
            next_attempt = time.monotonic() + random.uniform(0.2, 1.5)
            while time.monotonic() < next_attempt:
                time.sleep(_POLL_SECONDS)
                self._attend()

    def _attend(self) -> None:
        """Ends with Ansible or at a signal, and renews the claims when that is due."""
        if self._was_signalled or not self._ansible_is_alive():
            raise RunEndedError
        if time.monotonic() >= self._next_renewal:
            self._renew(_LEASE_SECONDS)

    def _renew(self, lease_seconds: int) -> None:
        self._next_renewal = time.monotonic() + _RENEWAL_SECONDS
        holders = _holders(self._ask("renew", self._routes, _RENEWAL_SECONDS, lease_seconds))
        for host in self._refusing_hosts.intersection(self._routes):
            del self._routes[host]
            emit({"lock": {"step": "claimed", "locked": [], "unlocked": {host: "silent"}}})
        if not holders:
            return
        emit({"lock": {"step": "lost", "holders": holders}})
        for host in holders:
            del self._routes[host]
        if self._ansible_is_alive():
            os.kill(self._ansible_process, signal.SIGTERM)
        raise RunEndedError

    def _ask(
        self,
        verb: lock_script.Verb,
        hosts: Iterable[str],
        time_limit: float,
        lease_seconds: int = _LEASE_SECONDS,
    ) -> dict[str, str]:
        """Returns each host's answer, which is empty if it gave none."""

        def ask_one(host: str) -> tuple[str, str]:
            token = self._lock["token"]
            script = lock_script.script(verb, token, host, self._lock["holder"], lease_seconds)
            return host, self._run(host, script, time_limit)

        with ThreadPoolExecutor(_CONCURRENT_HOSTS) as pool:
            return dict(pool.map(ask_one, hosts))

    def _run(self, host: str, script: str, time_limit: float) -> str:
        if host in self._refusing_hosts:
            return ""
        route = self._routes[host]
        try:
            process = subprocess.run(
                [*route, "/bin/sh"],
                input=script.encode(),
                capture_output=True,
                env=self._environment,
                timeout=time_limit,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        for line in reversed(process.stdout.decode(errors="replace").splitlines()):
            if line.startswith(lock_script.ANSWER_PREFIX):
                return line.removeprefix(lock_script.ANSWER_PREFIX)
        if login_errors.route_had_password_refused(route, process.stderr.decode(errors="replace")):
            self._refusing_hosts.add(host)
        return ""

    def _ansible_is_alive(self) -> bool:
        """Checks the parent. The pipe would stay open after Ansible, since its forks share it."""
        return os.getppid() == self._ansible_process

    def _note_signal(self, number: int, frame: object) -> None:
        self._was_signalled = True


def main() -> None:
    lock = this_run.lock()
    if lock:
        Keeper(lock, ansible_process=int(sys.argv[1])).serve()


def _holders(answers: dict[str, str]) -> dict[str, str]:
    """Returns the holder of each host that another apply has claimed."""
    return {
        host: answer.removeprefix(_HELD_PREFIX)
        for host, answer in answers.items()
        if answer.startswith(_HELD_PREFIX)
    }
