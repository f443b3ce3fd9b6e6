"""Remembers, for all the forks of a run, which hosts have accepted or refused a password.

Each account has a folder. In it each machine has a file if it has accepted the password, or one
with its refusals.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from terraform_ansible.protocol import channel

# A password that no machine has accepted is refused this often at most, whatever the playbook does.
_MOST_REFUSALS = 3

# One machine can refuse a domain's right password, as when it has not joined the domain yet.
_MOST_REFUSING_MACHINES = 2

# A login that takes longer than this is probably at a dead host, which must not hold up the others.
_LONGEST_TURN_SECONDS = 3

# A domain's user is `DOMAIN\user` or `user@realm`. `.\user` is a machine's own account.
_DOMAIN_USER = re.compile(r"[^.].*[\\@].+")


class _Refusal(TypedDict):
    message: str
    count: int
    # If a task of this host gets through, the password may be tried again.
    host: str | None
    # False once something has happened that could have made the password right.
    stands: bool


@dataclass(frozen=True)
class Login:
    """A user's password on one machine."""

    # The name of the connection or `become` plugin.
    method: str
    machine: str
    user: str
    password: str

    def is_accepted(self) -> bool:
        return self._file("accepted").exists()

    def note_refusal(self, host: str | None, message: str) -> None:
        if self.is_accepted():
            return
        file = self._file("refused")
        count = _read(file)["count"] if file.exists() else 0
        _write(file, {"message": message, "count": count + 1, "host": host, "stands": True})

    def objection(self) -> str | None:
        """Returns the reason that the password must not be sent, if there is one."""
        if self.is_accepted():
            return None
        own_file = self._file("refused")
        if own_file.exists():
            own = _read(own_file)
            if own["stands"] or own["count"] >= _MOST_REFUSALS:
                return own["message"]
        if any(self._folder().glob("accepted-*")):
            return None
        refusals = [_read(file) for file in sorted(self._folder().glob("refused-*"))]
        standing = sum(refusal["stands"] for refusal in refusals)
        in_all = sum(refusal["count"] for refusal in refusals)
        if standing >= _MOST_REFUSING_MACHINES or in_all >= _MOST_REFUSALS:
            return refusals[0]["message"]
        return None

    @contextlib.contextmanager
    def attempt(self, error_type: type[Exception], proves_password: bool) -> Iterator[None]:
        """Surrounds code that may send the password, and raises `error_type` if it must not."""
        if self.is_accepted():
            yield
            return
        with self._turn():
            if objection := self.objection():
                raise error_type(objection)
            try:
                yield
            except Exception:
                proves_password = False
                raise
            finally:
                # A runner that has started leaves the connection's code by a `BaseException`.
                if proves_password:
                    self._file("accepted").touch()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Keeps the forks from all trying an untested password at once."""
        self._folder().mkdir(parents=True, exist_ok=True)
        with open(self._folder() / "turn", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            is_tested = any(self._folder().glob("accepted-*"))
            seconds = 0 if is_tested else _LONGEST_TURN_SECONDS
            release = threading.Timer(seconds, fcntl.flock, (lock, fcntl.LOCK_UN))
            release.start()
            try:
                yield
            finally:
                release.cancel()
                release.join()

    def _folder(self) -> Path:
        """Returns the account's folder, which all the machines of a domain share."""
        place = "" if _DOMAIN_USER.fullmatch(self.user) else self.machine
        return _accounts() / _digest(self.method, place, self.user, self.password)

    def _file(self, kind: str) -> Path:
        return self._folder() / f"{kind}-{_digest(self.machine)}"


def reconsider(host: str | None) -> None:
    """Allows another try of the passwords that were refused to `host`, or with None to any host."""
    if not _any_refusal().exists():
        return
    for file in _accounts().glob("*/refused-*"):
        refusal = _read(file)
        if refusal["stands"] and host in (None, refusal["host"]):
            _write(file, {**refusal, "stands": False})


def _accounts() -> Path:
    return channel.RUN_FOLDER / "accounts"


def _any_refusal() -> Path:
    """Returns a file that exists after any refusal, so that most runs never search the accounts."""
    return channel.RUN_FOLDER / "any-refusal"


def _read(file: Path) -> _Refusal:
    refusal: _Refusal = json.loads(file.read_text())
    return refusal


def _write(file: Path, refusal: _Refusal) -> None:
    unfinished = file.with_name(f"unfinished-{os.getpid()}")
    unfinished.write_text(json.dumps(refusal))
    unfinished.replace(file)
    _any_refusal().touch()


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
