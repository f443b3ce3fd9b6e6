#!/usr/bin/python
"""An Ansible module that lists a host's packages, accounts, services and ports, each by name.

Whatever a reboot, a login, a timer or a restart changes is left out. Ansible sends this file to the
host by itself, so it cannot import the rest of the package.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import glob
import hashlib
import json
import os
import re
import shutil
import socket
import stat
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ansible.module_utils.basic import AnsibleModule

MOST_ENTRIES = 20000

_COMMAND_SECONDS = 30

# A boot or a restart of a service gets this long to end.
_SETTLE_SECONDS = 20

_MOST_KEY_FILE_BYTES = 4 << 20

# Debian puts a kernel's release in the name of its package, so each upgrade adds a name.
_KERNEL_RELEASE = re.compile(r"(?<=-)\d+\.\d+\.\d+[-+][a-z]*\d+")

_RPM_DATABASES = ("/var/lib/rpm", "/usr/lib/sysimage/rpm")

# systemd starts units with these prefixes for a login.
_OF_SESSIONS = ("user@", "getty@", "autovt@", "serial-getty@", "container-getty@", "console-getty")

# `sshd` listens on these for a login's X11 forwarding.
_X11_PORTS = range(6010, 7000)

# The kernel's default range, which sockets that were bound before a change of it still use.
_USUAL_EPHEMERAL_PORTS = range(32768, 61000)

# A client's UDP socket looks like a listener, but it is gone once it has its answer.
_STAY_SECONDS = 1

_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-\S+)\s+(AAAA[A-Za-z0-9+/]+=*)")


class UnavailableError(Exception):
    """The host cannot list one kind of thing, such as services. The message says why."""


class Listener(NamedTuple):
    protocol: str
    address: str
    port: int
    uid: str
    inode: str


class Holder(NamedTuple):
    """The process that has a socket open."""

    program: str
    process: str


def main() -> None:
    module = AnsibleModule({"request": {"type": "str"}}, supports_check_mode=True)
    module.exit_json(listings=list_all(json.loads(bytes.fromhex(module.params["request"]))))


def list_all(kinds: list[str]) -> dict[str, dict[str, object]]:
    """Lists each of `kinds`. Ports come last, once the services that were starting are up."""
    listers: dict[str, Callable[[], dict[str, str]]] = {
        "packages": lambda: dict.fromkeys(packages(), ""),
        "package_versions": packages,
        "users": users,
        "keys": keys,
        "services": services,
        "ports": ports,
    }
    listings: dict[str, dict[str, object]] = {}
    for kind in (kind for kind in listers if kind in kinds):
        try:
            entries = listers[kind]()
            if len(entries) > MOST_ENTRIES:
                raise UnavailableError(f"there are more than {MOST_ENTRIES}")
            listings[kind] = {"entries": entries}
        except (OSError, UnavailableError, subprocess.SubprocessError) as error:
            listings[kind] = {"error": str(error)}
    return listings


@functools.lru_cache(maxsize=None)
def packages() -> dict[str, str]:
    found: list[list[str]] = []
    if shutil.which("dpkg-query"):
        lines = _run("dpkg-query", "-Wf", "${db:Status-Status} ${Package} ${Version}\n")
        is_gone = ("not-installed", "config-files")
        found += [line.split(" ")[1:] for line in lines if not line.startswith(is_gone)]
    # busybox has an `rpm` that cannot list, and a real one would make itself a database.
    if shutil.which("rpm") and any(map(os.path.isdir, _RPM_DATABASES)):
        quick = ("--nodigest", "--nosignature")
        lines = _run("rpm", "-qa", *quick, "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n")
        found += [line.split(" ") for line in lines]
    if os.path.exists("/lib/apk/db/installed"):
        text = _read("/lib/apk/db/installed")
        found += [list(pair) for pair in re.findall(r"(?m)^P:(.*)\nV:(.*)$", text)]
    if not found:
        raise UnavailableError("dpkg, rpm and apk have no package there")

    versions: dict[str, set[str]] = {}
    for name, version in found:
        plain = _KERNEL_RELEASE.sub("RELEASE", name) if name.startswith("linux-") else name
        versions.setdefault(f"package:{plain}", set()).add(version)
    return {name: ", ".join(sorted(each)) for name, each in versions.items()}


def users() -> dict[str, str]:
    """Lists local accounts. A directory service has its own audit, and systemd's come and go."""
    entries = {}
    for name, _, uid, gid, _, home, shell in _table("/etc/passwd", 7):
        entries[f"user:{name}"] = f"uid {uid}, gid {gid}, home {home}, shell {shell}"
    for group, _, _, members in _table("/etc/group", 4):
        entries.update({f"group:{group}/{name}": "" for name in members.split(",") if name})
    return entries


def keys() -> dict[str, str]:
    patterns = {".ssh/authorized_keys", ".ssh/authorized_keys2"}
    for config in ["/etc/ssh/sshd_config", *glob.glob("/etc/ssh/sshd_config.d/*.conf")]:
        for files in re.findall(r"(?mi)^\s*AuthorizedKeysFile[\s=]+(.*)", _read_if_file(config)):
            patterns.update(file.strip('"') for file in files.split())

    owners = set()
    for name, _, uid, _, _, home, _ in _table("/etc/passwd", 7):
        for pattern in patterns:
            path = pattern.replace("%h", home).replace("%u", name).replace("%U", uid)
            is_for_all = path == pattern and path.startswith("/")
            owners.add((os.path.join(home, path), "(all)" if is_for_all else name))

    entries = {}
    for path, owner in sorted(owners):
        for line in _read_if_file(path).splitlines():
            key = None if line.lstrip().startswith("#") else _KEY.search(line)
            if key:
                restricted = ", with options" if line[: key.start()].strip() else ""
                entries[f"key:{owner}/{_fingerprint(key[2])}"] = f"{key[1]} in {path}{restricted}"
    return entries


def services() -> dict[str, str]:
    if not os.path.isdir("/run/systemd/system"):
        raise UnavailableError("it does not run systemd")
    states: dict[str, list[str]] = {}
    folder = "/etc/systemd/system"
    for link in glob.glob(f"{folder}/*.wants/*") + glob.glob(f"{folder}/*.requires/*"):
        # Each revision of a snap brings a mount.
        if link.endswith((".service", ".socket", ".timer", ".path")):
            states[os.path.basename(link)] = ["enabled"]
    for link in glob.glob(f"{folder}/*"):
        if os.path.realpath(link) == os.devnull:
            states[os.path.basename(link)] = ["masked"]

    for unit in _settled_services():
        is_on_demand = bool(unit.get("TriggeredBy") or unit.get("BusName"))
        if unit["SubState"] == "running" and (unit["Id"] in states or not is_on_demand):
            states.setdefault(unit["Id"], []).append("running")
    short = {name: re.sub(r"\.service$", "", name) for name in states}
    return {f"service:{short[name]}": ", ".join(each) for name, each in states.items()}


def ports() -> dict[str, str]:
    """Lists listening ports. An entry in the ephemeral range ends in `[drawn]` or `[chosen]`.

    The kernel picked the number of a drawn port, so the provider takes it for the same port when a
    restart has given it another number.
    """
    if not os.path.exists("/proc/net/tcp"):
        raise UnavailableError("it has no `/proc/net`")
    lowest, highest = map(int, _read("/proc/sys/net/ipv4/ip_local_port_range").split())

    def is_ephemeral(port: int) -> bool:
        return lowest <= port <= highest or port in _USUAL_EPHEMERAL_PORTS

    listeners = set(_listening_sockets())
    holders = _holders_by_socket()
    maybe_clients = {
        each for each in listeners if each.protocol == "udp" and is_ephemeral(each.port)
    }
    # Root sees every holder, so a socket with none is the kernel's or the container engine's.
    if any(each.inode in holders or os.geteuid() != 0 for each in maybe_clients):
        time.sleep(_STAY_SECONDS)
    listeners -= maybe_clients - set(_listening_sockets())

    texts: dict[str, set[str]] = {}
    endings: dict[str, str] = {}
    for listener in listeners:
        # The owner of a socket is known even where its process is hidden.
        holder = holders.get(listener.inode, Holder(f"uid {listener.uid}", ""))
        is_for_x11 = listener.port in _X11_PORTS and listener.address in ("127.0.0.1", "::1")
        if is_for_x11 and holder.program.startswith(("sshd", "uid ")):
            continue
        name = f"port:{listener.protocol}/{listener.port}"
        texts.setdefault(name, set()).add(f"{holder.program} on {listener.address}")
        if is_ephemeral(listener.port) and endings.get(name) != " [chosen]":
            endings[name] = " [chosen]" if _was_chosen(listener, holder, lowest) else " [drawn]"
    return {name: ", ".join(sorted(each)) + endings.get(name, "") for name, each in texts.items()}


def _was_chosen(listener: Listener, holder: Holder, lowest: int) -> bool:
    """Guesses whether the program asked for its port number, which the kernel does not record."""
    # For a TCP listener Linux draws odd numbers from a range that starts at an even one. It
    # keeps the even numbers for connections.
    if listener.protocol == "tcp" and listener.port % 2 == lowest % 2 == 0:
        return True
    with contextlib.suppress(OSError):
        line = _read(f"/proc/{holder.process}/cmdline") if holder.process else ""
        return str(listener.port) in re.findall(r"\d+", line)
    return False


def _settled_services() -> list[dict[str, str]]:
    """Waits for services to settle, and returns the properties of the lasting ones not stopped."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    listing = ["list-units", "--type=service,target", "--plain", "--full", "--no-legend"]
    while True:
        rows = [line.split() for line in _run("systemctl", *listing)]
        # A target is listed while it is inactive only if it waits to start, as during a boot.
        is_booting = any(row[0] == "multi-user.target" and row[2] != "active" for row in rows)
        names = [row[0] for row in rows if row[0].endswith(".service") and row[3] != "exited"]
        properties = "--property=Id,Type,Transient,TriggeredBy,BusName,ActiveState,SubState"
        text = "\n".join(_run("systemctl", "show", properties, "--", *names)) if names else ""
        units = [dict(re.findall(r"(?m)^(\w+)=(.*)$", part)) for part in text.split("\n\n") if part]
        units = [unit for unit in units if _is_lasting(unit)]
        in_motion = ("activating", "deactivating", "reloading")
        is_moving = any(
            unit["ActiveState"] in in_motion and unit["SubState"] != "auto-restart"
            for unit in units
        )
        if not (is_booting or is_moving) or time.monotonic() > deadline:
            return units
        time.sleep(0.25)


def _is_lasting(unit: dict[str, str]) -> bool:
    is_passing = unit.get("Type") == "oneshot" or unit.get("Transient") == "yes"
    return not is_passing and not unit["Id"].startswith(_OF_SESSIONS)


def _listening_sockets() -> Iterator[Listener]:
    for protocol, waiting in (("tcp", "0A"), ("udp", "07")):
        for family, ending in ((socket.AF_INET, ""), (socket.AF_INET6, "6")):
            for line in _read_if_file(f"/proc/net/{protocol}{ending}").splitlines()[1:]:
                fields = line.split()
                if fields[3] == waiting:
                    words, port = fields[1].split(":")
                    numbers = [int(word, 16) for word in re.findall(".{8}", words)]
                    address = socket.inet_ntop(family, struct.pack(f"={len(numbers)}I", *numbers))
                    yield Listener(protocol, address, int(port, 16), fields[7], fields[9])


def _holders_by_socket() -> dict[str, Holder]:
    """Returns the oldest process that holds each socket, since its children come and go."""
    holders = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            head, _, tail = _read(f"/proc/{process}/stat").rpartition(") ")
            started, program = int(tail.split()[19]), head.partition("(")[2]
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with contextlib.suppress(OSError):
                    target = os.readlink(f"/proc/{process}/fd/{descriptor}")
                    if target.startswith("socket:["):
                        holders.append((started, target[8:-1], Holder(program, process)))
    return {inode: holder for _, inode, holder in sorted(holders, reverse=True)}


def _fingerprint(key: str) -> str:
    """Returns the fingerprint that `ssh-keygen -l` prints."""
    try:
        content = base64.b64decode(key)
    except ValueError:
        content = key.encode()
    return "SHA256:" + base64.b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _table(path: str, width: int) -> list[list[str]]:
    rows = (line.split(":") for line in _read(path).splitlines())
    return [row for row in rows if len(row) == width]


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(errors="backslashreplace")


def _read_if_file(path: str) -> str:
    """Reads a regular file, and nothing else: a user can put a pipe at the path."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    if status.st_size > _MOST_KEY_FILE_BYTES:
        raise UnavailableError(f"{path} is too large")
    return _read(path) if stat.S_ISREG(status.st_mode) else ""


def _run(*line: str) -> list[str]:
    done = subprocess.run(
        line,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_COMMAND_SECONDS,
        env={**os.environ, "LC_ALL": "C"},
    )
    if done.returncode != 0:
        errors = done.stderr.decode(errors="replace").strip()
        raise UnavailableError(f"`{line[0]}` failed: {errors}")
    return done.stdout.decode(errors="backslashreplace").splitlines()


if __name__ == "__main__":
    main()
