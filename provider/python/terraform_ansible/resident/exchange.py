"""Sends one call to a runner and reads its answer. A call that can change a host is sent once."""

from __future__ import annotations

import base64
import hashlib
import json
import time
from collections.abc import Callable
from typing import NamedTuple

from ansible.errors import AnsibleConnectionFailure

from terraform_ansible.host import frames
from terraform_ansible.host.answers import Answer, text_of
from terraform_ansible.ledger.beside_module import Addition
from terraform_ansible.protocol import this_run
from terraform_ansible.resident import pool, shared_code
from terraform_ansible.resident.payload import Payload
from terraform_ansible.resident.pool import Runner

_SHARED_ZIP = "shared"

# A connection can die unnoticed, as when its host restarts. So a runner that has been silent for
# this long first has to answer a question that is safe to lose.
_TRUSTED_SECONDS = 1

# The pool may have several runners that have died or are out of date.
_MOST_RUNNERS_TRIED = 6


class Request(NamedTuple):
    payload: Payload
    additions: list[Addition]
    can_change: bool


class _DeclinedError(Exception):
    """The runner has ended, and has certainly not started the module."""


def ask(request: Request, next_runner: Callable[[], Runner | None]) -> Answer | None:
    """Returns None if the call may still go Ansible's own way, and has to."""
    for _ in range(_MOST_RUNNERS_TRIED):
        runner = next_runner()
        if runner is None:
            break
        is_new = not runner.answered_at
        try:
            if request.can_change and time.time() - runner.answered_at > _TRUSTED_SECONDS:
                _prepare(runner, request)
            answer = _exchange(runner, request, runs=True)
            pool.give_back(runner)
            return answer
        except _DeclinedError:
            if is_new:
                pool.refuse(runner.key)
                break
        except (OSError, EOFError):
            if not request.can_change:
                break
            raise AnsibleConnectionFailure(
                "The connection was lost while the module ran. It may have changed the host, "
                "and was not run again."
            ) from None
        finally:
            runner.close()
    return None


def _prepare(runner: Runner, request: Request) -> None:
    try:
        _exchange(runner, request, runs=False)
    except (OSError, EOFError):
        raise _DeclinedError from None


def _exchange(runner: Runner, request: Request, runs: bool) -> Answer:
    """`host/resident.py` has the other side."""
    zips = []
    if _SHARED_ZIP not in runner.zips:
        runner.zips.append(_SHARED_ZIP)
        zips.append(shared_code.zipped())
    name = hashlib.sha256(request.payload.code.encode()).hexdigest()[:12]
    if name not in runner.zips:
        runner.zips.append(name)
        zips.append(base64.b64decode(request.payload.code))
    message = {
        "module": request.payload.module,
        "additions": request.additions if runs else [],
        "zips": len(zips),
        "is_apply": this_run.is_apply(),
        "runs": runs,
    }
    with open(runner.requests, "wb", closefd=False) as requests:
        frames.write(requests, json.dumps(message).encode(), *zips)
    with open(runner.answers, "rb", closefd=False) as answers:
        summary, stdout, stderr = (frames.read(answers) for _ in range(3))
    told = json.loads(summary)
    if told is None:
        raise _DeclinedError
    runner.answered_at = time.time()
    return Answer(told["code"], text_of(stdout), text_of(stderr), told["apt_state"])
