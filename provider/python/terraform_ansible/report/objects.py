"""Tells how an account, a group, a service or a package differs, which their modules do not."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from terraform_ansible.protocol.events import Difference

# A function that runs a shell script on the host, and returns its output.
Ask = Callable[[str], str]

# A module's arguments, or its result.
_Values = Mapping[str, Any]

# By attribute, the value on the host and the wanted one.
_Pairs = dict[str, tuple[str, str]]

SERVICE_MODULES = ("service", "systemd", "systemd_service", "sysvinit")
_PACKAGE_MODULES = ("package", "apt", "dnf", "dnf5", "yum", "zypper", "apk", "pacman")

# The modules whose `name` is that of an account, a group, a service or a package.
MODULES = ("user", "group", *SERVICE_MODULES, *_PACKAGE_MODULES)

_PASSWORD_AGES = ("password_expire_min", "password_expire_max", "password_expire_warn")

_INSTALLED = (
    'dpkg-query -W -f "\\${Status}" "$name" | grep -q "ok installed" '
    '|| rpm -q "$name" || apk info -e "$name" || pacman -Q "$name"'
)


def differences(module: str, arguments: _Values, result: _Values, ask: Ask) -> list[Difference]:
    """Asks the host how it differs, after a check in which `module` would change something."""
    name = arguments.get("name")
    if not name:
        return []
    if module == "user":
        pairs = _of_user(shlex.quote(str(name)), arguments, ask)
    elif module == "group":
        pairs = _of_group(shlex.quote(str(name)), arguments, ask)
    elif module in SERVICE_MODULES:
        pairs = _of_service(shlex.quote(str(name)), arguments, result, ask)
    elif module in _PACKAGE_MODULES:
        pairs = {} if result.get("diff") else _of_packages(_as_names(name), arguments, ask)
    else:
        return []
    return [
        {"name": key, "observed": now, "wanted": wanted}
        for key, (now, wanted) in pairs.items()
        if now != wanted
    ]


def _of_user(name: str, arguments: _Values, ask: Ask) -> _Pairs:
    lines = ask(f"getent passwd {name} && id -gn {name} && id -Gn {name} || echo none $?")
    if state := _presence(lines, arguments):
        return state
    if len(lines.splitlines()) != 3:
        return {}
    entry, group, all_groups = lines.splitlines()
    _, _, uid, gid, comment, home, shell = entry.split(":", 6)
    now = {"uid": uid, "comment": comment, "home": home, "shell": shell}
    now["group"] = gid if str(arguments.get("group")).isdigit() else group
    if any(arguments.get(key) is not None for key in _PASSWORD_AGES):
        # The hash stays on the host.
        ages = ask(f"getent shadow {name} | cut -d: -f4-6").split(":")
        if len(ages) == len(_PASSWORD_AGES):
            now.update(zip(_PASSWORD_AGES, ages, strict=True))
    pairs = {key: (now[key], str(arguments[key])) for key in now if arguments.get(key) is not None}
    if arguments.get("groups") is not None:
        joined = set(all_groups.split()) - {group}
        wanted = set(_as_names(arguments["groups"])) - {group}
        if boolean(arguments.get("append", False), strict=False):
            wanted |= joined
        pairs["groups"] = (_as_text(joined), _as_text(wanted))
    return pairs


def _of_group(name: str, arguments: _Values, ask: Ask) -> _Pairs:
    entry = ask(f"getent group {name} || echo none $?")
    if state := _presence(entry, arguments):
        return state
    if entry.count(":") < 3 or arguments.get("gid") is None:
        return {}
    return {"gid": (entry.split(":")[2], str(arguments["gid"]))}


def _presence(answer: str, arguments: _Values) -> _Pairs:
    if arguments.get("state") == "absent":
        return {"state": ("present", "absent")}
    # `getent` exits with 2 for a name that it does not know.
    return {"state": ("absent", "present")} if answer == "none 2" else {}


def _of_service(name: str, arguments: _Values, result: _Values, ask: Ask) -> _Pairs:
    status = result.get("status") or {}
    pairs = {}
    if arguments.get("state") in ("started", "stopped"):
        if "ActiveState" in status:
            words = {"active": "started", "inactive": "stopped"}
            now = words.get(status["ActiveState"], str(status["ActiveState"]))
        elif arguments.get("enabled") is None:
            now = "stopped" if arguments["state"] == "started" else "started"
        else:
            now = ask(f"service {name} status >/dev/null 2>&1 && echo started || echo stopped")
        pairs["state"] = (now, str(arguments["state"]))
    for key in ("enabled", "masked"):
        if arguments.get(key) is None:
            continue
        wanted = boolean(arguments[key], strict=False)
        if status.get("UnitFileState") in ("enabled", "disabled", "masked"):
            is_so = status["UnitFileState"] == key
        elif key == "enabled" and arguments.get("state") not in ("restarted", "reloaded"):
            is_explained = any(now != wanted for now, wanted in pairs.values())
            is_so = wanted if is_explained else not wanted
        else:
            continue
        pairs[key] = (str(is_so).lower(), str(wanted).lower())
    return pairs


def _of_packages(names: list[str], arguments: _Values, ask: Ask) -> _Pairs:
    # A file, a group or a version is not a name to ask for.
    names = [name for name in names if not set(name) & set("/@*=<> ") and name[0] != "-"]
    if not names:
        return {}
    test = f'{{ {_INSTALLED}; }} >/dev/null 2>&1 && echo "$name"'
    installed = ask(f"for name in {shlex.join(names)}; do {test}; done; true").splitlines()
    wanted = "not installed" if arguments.get("state") in ("absent", "removed") else "installed"
    return {name: ("installed" if name in installed else "not installed", wanted) for name in names}


def _as_names(value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    return [str(name).strip() for name in names if str(name).strip()]


def _as_text(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "(none)"
