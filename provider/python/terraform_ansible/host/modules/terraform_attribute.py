#!/usr/bin/python
"""An Ansible module that finds out when things changed, and from the host's logs who did it.

A *subject* is a path, or a tracked name such as `package:tcpdump`. Command lines are matched here,
and only their programs leave the host. Ansible sends this file by itself, so it cannot import the
rest of the package.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import json
import os
import pwd
import re
import struct
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from ansible.module_utils.basic import AnsibleModule

_MOST_RECORDS = 30000
_MOST_LOG_BYTES = 8 << 20
_COMMAND_SECONDS = 15

_ACCOUNT_TOOLS = (
    "useradd", "usermod", "userdel", "groupadd", "groupmod", "groupdel", "gpasswd", "chsh",
)  # fmt: skip

# The provider's lock logs a line under this tag, which marks its login as an apply.
_APPLY_TAG = "terraform-ansible"

_TAGS = ("sudo", "sshd", "sshd-session", _APPLY_TAG, *_ACCOUNT_TOOLS)

# The command line of a check's runner has this text. A runner only reads, so it is no suspect.
_RUNNER = "import sys;i=sys.stdin.buffer;exec("

# The clock of a file's times lags a little, and some logs have whole seconds.
_SLACK_SECONDS = 0.05
_SLACK_OF_WHOLE_SECONDS = 1.0

# A command can leave a change to a process that goes on, as `systemctl` and `nohup` do.
_AFTERMATH_SECONDS = 2

_NEVER = float("inf")

# With no terminal, sudo-rs leaves a second space where `TTY=` would be.
_SUDO = re.compile(
    r"\s*(\S+) :\s+(?:\w+=\S+ ;\s+)*?PWD=(.*?) ; USER=\S+ ; (?:\w+=.*? ; )*?COMMAND=(.*)", re.S
)
_LOGIN = re.compile(r"Accepted \S+ for (\S+) from (\S+) port (\d+)(?:.* (SHA256:[\w+/]+))?")
_TEXT_LOG_LINE = re.compile(r"(\d{4}-\S+|\w{3} [ \d]\d [\d:]{8}) \S+ ([\w-]+)(?:\[(\d+)\])?: (.*)")


class Record(NamedTuple):
    at: float
    tag: str
    process: str
    # The user who wrote the line, under any tag that they liked. Only the journal records this.
    uid: int | None
    boot: str
    text: str


class Span(NamedTuple):
    """The time during which a command under sudo ran, or a login lasted."""

    start: float
    end: float
    user: str
    # A command has these two fields.
    folder: str = ""
    line: str = ""
    # A login has these, and `holder` is set if it is an apply's.
    address: str = ""
    key: str = ""
    holder: str | None = None

    def covers(self, moment: float, aftermath: float = 0) -> bool:
        is_rounded = self.start % 1 == 0 or moment % 1 == 0
        slack = _SLACK_OF_WHOLE_SECONDS if is_rounded else _SLACK_SECONDS
        return self.start - slack <= moment <= self.end + slack + aftermath


def main() -> None:
    module = AnsibleModule({"request": {"type": "str"}}, supports_check_mode=True)
    answers = {}
    for subject in json.loads(bytes.fromhex(module.params["request"])):
        moment, is_exact = when_changed(subject)
        if moment is not None:
            evidence = who_changed(subject, moment)
            answers[subject] = {"at": int(moment), "is_exact": is_exact, "evidence": evidence}
    module.exit_json(answers=answers)


def when_changed(subject: str) -> tuple[float | None, bool]:
    """Returns a time, and whether it is exact. An inexact time is the latest that is possible."""
    if subject.startswith(("/", "~")):
        return _when_path_changed(os.path.expanduser(subject))
    kind, _, name = subject.partition(":")
    if kind == "package":
        return _when_package_changed(name)
    if kind == "service":
        has_type = name.endswith((".service", ".socket", ".timer", ".path"))
        return _when_service_changed(name if has_type else f"{name}.service")
    if kind == "port":
        return _when_listener_started(name), True
    if kind == "key":
        with contextlib.suppress(KeyError):
            home = pwd.getpwnam(name.partition("/")[0]).pw_dir
            return _when_path_changed(f"{home}/.ssh/authorized_keys")[0], False
        return None, False
    words = [re.compile(rf"(?<![\w.-]){re.escape(word)}(?![\w.-])") for word in name.split("/")]
    for record in reversed(_records()):
        is_of_tool = record.tag in _ACCOUNT_TOOLS and not record.uid
        if is_of_tool and all(word.search(record.text) for word in words):
            return record.at, True
    return _changed_at("/etc/passwd" if kind == "user" else "/etc/group"), False


def who_changed(subject: str, moment: float) -> list[dict[str, str]]:
    """Returns the strongest kind of evidence that the logs have, and nothing weaker."""
    logins = [login for login in _logins() if login.covers(moment)]
    commands = [each for each in _commands() if each.covers(moment, _AFTERMATH_SECONDS)]
    by_people = [each for each in commands if "BECOME-SUCCESS-" not in each.line]

    def of_command(kind: str, command: Span) -> dict[str, str]:
        of_user = (login for login in _logins() if login.user == command.user)
        own = {(login.address, login.key) for login in of_user if login.covers(command.start)}
        # If the user had several logins, the command could have come from any of them.
        address, key = own.pop() if len(own) == 1 else ("", "")
        program = os.path.basename(command.line.split(" ")[0])
        return _evidence(kind, user=command.user, program=program, address=address, key=key)

    named = [each for each in by_people if _names(each, subject)][-1:]
    if named:
        return [of_command("command", named[0])]
    applies = [login for login in logins if login.holder is not None]
    evidence = [_evidence("apply", user=apply.user, holder=apply.holder or "") for apply in applies]
    for command in (each for each in commands if each.covers(moment)):
        if command in by_people:
            evidence.append(of_command("running", command))
        elif all(command.user != apply.user for apply in applies):
            evidence.append({**of_command("ansible", command), "program": ""})
    if subject.startswith("package:") and not applies:
        evidence = _package_history(subject.partition(":")[2], moment) or evidence
    if not evidence:
        evidence = [
            _evidence("login", user=each.user, address=each.address, key=each.key)
            for each in logins
        ]
    return [each for index, each in enumerate(evidence) if each not in evidence[:index]]


def _evidence(kind: str, **fields: str) -> dict[str, str]:
    return {"kind": kind, "program": "", "address": "", "key": "", "holder": "", **fields}


def _names(command: Span, subject: str) -> bool:
    words = re.split(r"""[\s'"<>;|&=,]+|#040""", command.line)[1:]
    if subject.startswith("/"):
        paths = (os.path.join(command.folder, word) for word in words if word)
        return subject in map(os.path.normpath, paths)
    kind, _, name = subject.partition(":")
    name = name.rpartition("/")[2]
    return kind != "key" and (name in words or f"{name}.service" in words)


def _changed_at(path: str) -> float | None:
    """Returns the inode's change time, which unlike the modification time `touch` cannot set."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return None


def _when_path_changed(path: str) -> tuple[float | None, bool]:
    if os.path.islink(path) and os.path.isfile(path):
        # A link's entry also covers the file that it leads to.
        moments = map(_changed_at, (path, os.path.realpath(path)))
        return max(filter(None, moments), default=None), True
    if os.path.lexists(path):
        # A folder's time also moves when an entry is added or removed, so it is not exact.
        return _changed_at(path), not os.path.isdir(path)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return _changed_at(path), False


def _when_package_changed(name: str) -> tuple[float | None, bool]:
    action = rf"(?m)^(\S+ \S+) (?:install|upgrade|remove|purge) {re.escape(name)}[: ]"
    stamps = re.findall(action, _tail("/var/log/dpkg.log.1") + _tail("/var/log/dpkg.log"))
    if stamps:
        return time.mktime(time.strptime(stamps[-1], "%Y-%m-%d %H:%M:%S")), True
    stamps = re.findall(r"(?m)^\d+$", _run("rpm", "-q", "--qf", "%{INSTALLTIME}\n", "--", name))
    if stamps:
        return float(max(stamps)), True
    databases = [
        "/var/lib/dpkg/status",
        "/lib/apk/db/installed",
        "/var/lib/rpm/rpmdb.sqlite",
        "/var/lib/rpm/Packages",
    ]
    return max(filter(None, map(_changed_at, databases)), default=None), False


def _package_history(name: str, moment: float) -> list[dict[str, str]]:
    text = _tail("/var/log/apt/history.log")
    for entry in reversed(text.split("\n\n")):
        fields = dict(re.findall(r"(?m)^([\w-]+): (.*)$", entry))
        if "End-Date" not in fields or not re.search(rf" {re.escape(name)}:", entry):
            continue
        start, end = (
            time.mktime(time.strptime(fields.get(key) or fields["End-Date"], "%Y-%m-%d  %H:%M:%S"))
            for key in ("Start-Date", "End-Date")
        )
        program = os.path.basename(fields.get("Commandline", "apt").split(" ")[0])
        user = fields.get("Requested-By", "").split(" ")[0]
        if start <= moment <= end and (user or program.startswith("unattended")):
            return [_evidence("package_history", user=user or "root", program=program)]
    return []


def _when_service_changed(unit: str) -> tuple[float | None, bool]:
    folder = "/etc/systemd/system"
    links = [*glob.glob(f"{folder}/*.*/{glob.escape(unit)}"), f"{folder}/{unit}"]
    moments = [_changed_at(link) for link in links if os.path.islink(link)]
    moments += [record.at for record in _journal("-n1", "_PID=1", f"UNIT={unit}")]
    # `systemctl disable` leaves no link and no line in systemd's log.
    subject = f"service:{re.sub('.service$', '', unit)}"
    for command in _commands():
        is_disabling = re.match(r"\S*systemctl .*\b(disable|unmask)\b", command.line)
        if is_disabling and _names(command, subject):
            moments.append(command.start)
    return max(filter(None, moments), default=None), True


def _when_listener_started(name: str) -> float | None:
    protocol, _, port = name.partition("/")
    tables = _tail(f"/proc/net/{protocol}") + _tail(f"/proc/net/{protocol}6")
    rows = [line.split() for line in tables.splitlines()]
    waiting = [
        row for row in rows if row[1].endswith(f":{int(port):04X}") and row[3] in ("0A", "07")
    ]
    sockets = {f"socket:[{row[9]}]" for row in waiting}
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    starts = []
    for descriptor in glob.glob("/proc/[0-9]*/fd/*") if sockets else []:
        with contextlib.suppress(OSError, IndexError):
            if os.readlink(descriptor) in sockets:
                status = _tail(f"/proc/{descriptor.split('/')[2]}/stat").rpartition(") ")[2]
                starts.append(booted + int(status.split()[19]) / os.sysconf("SC_CLK_TCK"))
    return min(starts, default=None)


@functools.lru_cache(maxsize=None)
def _commands() -> list[Span]:
    commands = []
    for record in _records():
        found = _SUDO.match(record.text) if record.tag == "sudo" else None
        if found and _RUNNER not in record.text and _is_written_by(record, found[1]):
            user, folder, line = found.groups()
            commands.append(Span(record.at, _end_of(record), user, folder, line))
    return commands


@functools.lru_cache(maxsize=None)
def _logins() -> list[Span]:
    marks = [record for record in _records() if record.tag == _APPLY_TAG]
    logins = []
    for record in _records():
        found = _LOGIN.match(record.text) if record.tag.startswith("sshd") else None
        if not found or record.uid:
            continue
        user, address, port, key = found.groups(default="")
        login = Span(record.at, _end_of(record), user, address=address, key=key)
        for mark in marks:
            # The mark reads `apply by HOLDER over ADDRESS PORT`.
            holder, _, client = mark.text[len("apply by ") :].rpartition(" over ")
            is_same_client = client.split()[:2] == [address, port]
            if is_same_client and login.covers(mark.at) and _is_written_by(mark, user):
                login = login._replace(holder=holder)
        logins.append(login)
    # `wtmp` has the logins with a terminal once more, with a time that can be some seconds off.
    known = {_rough_identity(login, shift) for login in logins for shift in (-1, 0, 1)}
    return logins + [login for login in _terminal_logins() if _rough_identity(login) not in known]


def _rough_identity(login: Span, shift: int = 0) -> tuple[str, str, int]:
    return login.user, login.address, round(login.start / 5) + shift


def _terminal_logins() -> Iterator[Span]:
    """Reads `wtmp` as `last` does, in the layout of glibc on the usual processors."""
    boot, login, logout = 2, 7, 8
    layout = struct.Struct("=h2xi32s4s32s256s8xi40x")
    open_logins: dict[bytes, Span] = {}
    with contextlib.suppress(OSError), open("/var/log/wtmp", "rb") as file:
        count = os.fstat(file.fileno()).st_size // layout.size
        file.seek(max(0, count - _MOST_RECORDS) * layout.size)
        for kind, _, line, _, user, host, at in layout.iter_unpack(
            file.read(min(count, _MOST_RECORDS) * layout.size)
        ):
            for ended in list(open_logins) if kind == boot else [line] * (kind in (login, logout)):
                if ended in open_logins:
                    yield open_logins.pop(ended)._replace(end=at)
            if kind == login:
                name, address = (
                    each.partition(b"\0")[0].decode(errors="replace") for each in (user, host)
                )
                open_logins[line] = Span(at, _NEVER, name, address=address)
    yield from open_logins.values()


def _is_written_by(record: Record, user: str) -> bool:
    """Returns whether the record was written by root or by `user`."""
    with contextlib.suppress(KeyError):
        return not record.uid or pwd.getpwnam(user).pw_uid == record.uid
    return False


def _end_of(opening: Record) -> float:
    closings = _closings().get((opening.tag, opening.process, opening.boot), [])
    end = next((at for at in closings if at >= opening.at), None)
    if end is not None:
        return end
    is_this_boot = opening.boot == _records()[-1].boot
    is_alive = is_this_boot and _tail(f"/proc/{opening.process}/comm").startswith(opening.tag[:4])
    return _NEVER if opening.process and is_alive else opening.at


@functools.lru_cache(maxsize=None)
def _closings() -> dict[tuple[str, str, str], list[float]]:
    closings: dict[tuple[str, str, str], list[float]] = {}
    for record in _records():
        if "session closed for user" in record.text:
            closings.setdefault((record.tag, record.process, record.boot), []).append(record.at)
    return closings


@functools.lru_cache(maxsize=None)
def _records() -> list[Record]:
    """Returns the log lines of sudo, sshd, the account tools and applies, oldest first."""
    matches = [f"SYSLOG_IDENTIFIER={tag}" for tag in _TAGS]
    records = _journal(f"-n{_MOST_RECORDS}", *matches) or _text_logs()
    return sorted(records, key=lambda record: record.at)


def _journal(*arguments: str) -> list[Record]:
    fields = "--output-fields=MESSAGE,SYSLOG_IDENTIFIER,_PID,_UID"
    records = []
    output = _run("journalctl", "--quiet", "--all", "--output=json", fields, *arguments)
    for entry in map(json.loads, output.splitlines()):
        if isinstance(entry.get("MESSAGE"), str):
            at = int(entry["__REALTIME_TIMESTAMP"]) / 1e6
            tag, process = entry.get("SYSLOG_IDENTIFIER", ""), entry.get("_PID", "")
            uid = int(entry.get("_UID", -1))
            records.append(Record(at, tag, process, uid, entry["_BOOT_ID"], entry["MESSAGE"]))
    return records


def _text_logs() -> Iterator[Record]:
    for name in ("auth.log.1", "auth.log", "secure", "messages"):
        lines = _tail(f"/var/log/{name}").splitlines()
        for found in filter(None, map(_TEXT_LOG_LINE.match, lines)):
            stamp, tag, process, text = found.groups(default="")
            if tag in _TAGS:
                with contextlib.suppress(ValueError):
                    yield Record(_time_in_log(stamp), tag, process, None, "", text)


def _time_in_log(stamp: str) -> float:
    precise = re.fullmatch(r"(.{19})(\.\d+)?(Z|[+-]\d\d:\d\d)", stamp)
    if precise:
        second = datetime.strptime(precise[1] + precise[3], "%Y-%m-%dT%H:%M:%S%z")
        return second.timestamp() + float(precise[2] or 0)
    # A traditional syslog time has no year.
    year = time.localtime().tm_year
    moment = time.mktime(time.strptime(f"{year} {stamp}", "%Y %b %d %H:%M:%S"))
    if moment < time.time() + 86400:
        return moment
    return time.mktime(time.strptime(f"{year - 1} {stamp}", "%Y %b %d %H:%M:%S"))


def _tail(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _MOST_LOG_BYTES))
        return file.read().decode(errors="replace")
    return ""


def _run(*line: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            line, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS
        )
        return done.stdout.decode(errors="replace")
    return ""


if __name__ == "__main__":
    main()
