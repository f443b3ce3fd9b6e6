"""Keeps two applies off one host, whatever state or machine they come from.

This module runs inside Ansible. It passes the hosts that the prologue has reached to `lock_keeper`,
and lets no play start on them until they are locked.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import subprocess
import sys

from ansible.errors import AnsibleError

from terraform_ansible.control import reach
from terraform_ansible.control.lock_keeper import Order
from terraform_ansible.protocol import this_run
from terraform_ansible.protocol.channel import RUN_FOLDER, emit
from terraform_ansible.protocol.events import UnlockedReason
from terraform_ansible.seam import methods, moments, views, wrapping

_keeper: subprocess.Popen[bytes] | None = None

_last_batch_failed = False


def install() -> None:
    moments.hosts_prepared.add(_claim)
    moments.before_stats.add(_keep_or_release)
    methods.RUN_BATCH.around(_note_failure)
    methods.RUN_ACTION.before(_fail_without_keeper)


def _claim(hosts: list[views.Host]) -> None:
    """Locks the hosts, or exits if that fails. The keeper has then reported why."""
    routes: dict[str, list[str]] = {}
    unlocked: dict[str, UnlockedReason] = {}
    for host in filter(_needs_lock, hosts):
        contact = reach.contact_with(host.name)
        if contact is None:
            unlocked[host.name] = "silent"
        elif contact["route"] is None:
            unlocked[host.name] = "not_posix"
        else:
            routes[host.name] = contact["route"]
    if not routes and not unlocked:
        return
    if not routes and set(unlocked.values()) == {"not_posix"}:
        # There will never be anything to keep or to release.
        emit({"lock": {"step": "claimed", "locked": [], "unlocked": unlocked}})
        return
    keeper = _keeper or _start_keeper()
    if not _order(keeper, {"claim": routes, "unlocked": unlocked}):
        os._exit(os.EX_TEMPFAIL)


def _needs_lock(host: views.Host) -> bool:
    lock = this_run.lock()
    # Unrelated playbooks all use the implicit localhost, and would wait for each other.
    if lock is None or host.implicit:
        return False
    return lock["only_hosts"] is None or host.name in lock["only_hosts"]


def _keep_or_release() -> None:
    lock = this_run.lock()
    if _keeper is None or lock is None:
        return
    keeps = lock["keeps_on_failure" if _last_batch_failed else "keeps_on_success"]
    _order(_keeper, {"keep": True} if keeps else {"release": True})
    _keeper.wait()


def _start_keeper() -> subprocess.Popen[bytes]:
    global _keeper
    emit({"lock": {"step": "claiming"}})
    program = [sys.executable, "-S", str(RUN_FOLDER / "plugins/lock_keeper.py"), str(os.getpid())]
    # In a session of its own, the keeper outlives a signal to Ansible's group, and can release.
    _keeper = subprocess.Popen(
        program,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=sys.stderr,
        start_new_session=True,
    )
    return _keeper


def _order(keeper: subprocess.Popen[bytes], order: Order) -> bool:
    """Waits until the order is carried out, and returns whether the keeper is still there."""
    assert keeper.stdin and keeper.stdout
    with contextlib.suppress(BrokenPipeError):
        keeper.stdin.write(f"{json.dumps(order)}\n".encode())
        keeper.stdin.flush()
    return bool(keeper.stdout.readline())


def _note_failure(
    run: wrapping.Call[int], queue_manager: views.QueueManager, play: views.Play
) -> int:
    """Notes whether the run has failed. A failed host stays failed, so the last batch tells."""
    global _last_batch_failed
    status = run()
    _last_batch_failed = status != 0
    return status


def _fail_without_keeper(action: views.Action) -> None:
    """Fails a task if the keeper has died. No answer is due, so a readable pipe means its end."""
    if _keeper and _keeper.stdout:
        pipe = select.poll()
        pipe.register(_keeper.stdout, select.POLLIN)
        if pipe.poll(0):
            raise AnsibleError("The locks on the hosts are no longer held, so no task may start.")
