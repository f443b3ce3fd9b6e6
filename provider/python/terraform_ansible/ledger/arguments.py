"""Reads from a module's arguments which things it manages, and which of their aspects it states.

An aspect is stated if a run of the task sets it, whatever it was. The arguments are those of the
module and not of its task, so an action plugin is understood by the modules that it calls.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from terraform_ansible.host import writes
from terraform_ansible.host.modules.terraform_things import name_of_key
from terraform_ansible.report import objects
from terraform_ansible.seam import views
from terraform_ansible.seam.names import FREE_FORM_KEY, NAME_IN_FOLDER_ARGUMENT

_Arguments = Mapping[str, Any]

_READING_MODULES = ("find", "getent", "ping", "setup", "slurp", "stat", "wait_for")

_PACKAGE_MODULES = ("apk", "apt", "dnf", "dnf5", "package", "yum", "zypper")

_PATH_IN_TEXT = re.compile(r"""(?<![\w.:/$})~])(?:~\w*|\$HOME)?/[^\s'"`;|&<>()$*?:,=\\]+""")

_APPENDED_PATH = re.compile(rf"""(?:>>|\btee\s+(?:-a|--append))\s*['"]?({_PATH_IN_TEXT.pattern})""")

_REDIRECTED_PATH = re.compile(rf"""(?:(?<!>)>|\btee\s)\s*['"]?({_PATH_IN_TEXT.pattern})""")

_PYTHON_REQUIREMENT = re.compile(r"(\w[\w.-]*)(?:\[.*\])?\s*(?:(==)[\w.]+|[<>~!=].*)?")


@dataclass
class Managed:
    """The things of one call of a module."""

    # Each path as it is given, the name of the file if that path is a folder, and the aspects.
    paths: list[tuple[str, str | None, list[str]]] = field(default_factory=list)
    # The stated aspects of each thing that has no path.
    things: dict[str, list[str]] = field(default_factory=dict)
    # The stated aspects are all that the module sets.
    is_whole: bool = False


def only_reads(module: str) -> bool:
    return module in _READING_MODULES or module.rpartition("_")[2] in ("facts", "info")


def can_write(task: views.Task, module: str) -> bool:
    """The provider's own modules write only what is no part of the ledger."""
    return not (task.check_mode or only_reads(module) or module.startswith("terraform_"))


def acts_once(module: str, arguments: _Arguments) -> bool:
    """Tells whether a task leaves its files alone once they exist."""
    if arguments.get("creates") or arguments.get("removes"):
        return True
    if module == "get_url":
        return not (is_true(arguments, "force") or arguments.get("checksum"))
    return module in ("copy", "template") and not is_true(arguments, "force", default=True)


def managed_by(
    module: str, arguments: _Arguments, sends_whole_file: bool = False, account: str = ""
) -> Managed:
    """`module` has no collection, and runs as `account`.

    An action that `sends_whole_file` has compared the content.
    """
    state = str(arguments.get("state") or "present")
    if module in ("user", "group"):
        return Managed(things={f"{module}:{name}": [] for name in _names(arguments, module)})
    if module in _PACKAGE_MODULES:
        names = [name.partition("=")[0] for name in _names(arguments, "pkg", "package")]
        plain = [name for name in names if re.fullmatch(r"\w[\w.+-]*", name)]
        return Managed(things={f"package:{name}": [] for name in plain})
    if module in objects.SERVICE_MODULES:
        stated = ["running"] if state in ("started", "restarted", "reloaded") else []
        names = _names(arguments, "service", "unit")
        return Managed(things={f"service:{name}": stated for name in names})
    if module == "pip":
        return _python_packages(arguments, state)
    if module == "cron":
        return _cron_entry(arguments, account)
    if module == "authorized_key":
        lines = [] if arguments.get("path") else str(arguments.get("key")).splitlines()
        keys = [name_of_key(str(arguments.get("user")), line) for line in lines]
        return Managed(things={key: [] for key in keys if key})
    return _path(module, arguments, state, sends_whole_file)


def scan_for(arguments: _Arguments, is_own_machine: bool) -> dict[str, object]:
    """Returns the arguments of the `Scan` for a module whose own arguments name no thing."""
    text = text_of(arguments)
    return {
        "places": [] if is_own_machine else writes.USUAL_PLACES,
        "named": paths_in(text),
        "appended": [os.path.normpath(path) for path in _APPENDED_PATH.findall(text)],
        "may_touch": bool(re.search(r"\btouch\b", text)),
    }


def text_of(arguments: _Arguments) -> str:
    words = [arguments.get(FREE_FORM_KEY), *arguments.values()]
    flat = [word for each in words for word in (each if isinstance(each, list) else [each])]
    return " ".join(word for word in flat if isinstance(word, str))


def paths_in(text: str) -> list[str]:
    return sorted({os.path.normpath(path) for path in _PATH_IN_TEXT.findall(text)})


def paths_redirected_to(text: str) -> list[str]:
    """Returns the paths that a command overwrites with `>` or `tee`."""
    return [os.path.normpath(path) for path in _REDIRECTED_PATH.findall(text)]


def is_true(arguments: _Arguments, name: str, default: bool = False) -> bool:
    value = arguments.get(name)
    return default if value is None else bool(boolean(value, strict=False))


def _path(module: str, arguments: _Arguments, state: str, sends_whole_file: bool) -> Managed:
    keys = ("dest", "path", "creates", "name" if module == "file" else "destfile")
    path = next((arguments[key] for key in keys if arguments.get(key)), None)
    if not isinstance(path, str) or not path.startswith(("/", "~", "$")):
        return Managed()
    if module == "git":
        stated = ["edited files"] if is_true(arguments, "force") else []
        return Managed([(path, None, [])], {f"checkout:{path.rstrip('/')}": stated})

    is_forced = is_true(arguments, "force", default=module == "copy")
    is_whole = sends_whole_file or (module in ("copy", "get_url") and is_forced)
    stated = ["content"] if is_whole else []
    stated += [name for name in ("owner", "group") if arguments.get(name) is not None]
    # A mode such as `u+x` leaves the other bits to whoever sets them.
    if str(arguments.get("mode")).isdigit():
        stated.append("mode")
    if state == "link":
        stated = ["target"]
    elif module == "get_url":
        stated.append("state")
    if state in ("absent", "touch") or (module == "copy" and not is_whole):
        stated = []
    name_in_folder = arguments.get(NAME_IN_FOLDER_ARGUMENT)
    return Managed([(path, name_in_folder and str(name_in_folder), stated)], is_whole=is_whole)


def _python_packages(arguments: _Arguments, state: str) -> Managed:
    program = str(arguments.get("executable") or "")
    beside_program = os.path.dirname(os.path.dirname(program)) if program[:1] == "/" else ""
    environment = arguments.get("virtualenv") or beside_program
    suffix = f" in {environment}" if environment not in ("", "/", "/usr", "/usr/local") else ""
    requirements = [_PYTHON_REQUIREMENT.fullmatch(name) for name in _names(arguments)]
    things = {}
    for found in filter(None, requirements):
        stated = ["version"] if found[2] or arguments.get("version") else ["state"]
        name = re.sub(r"[-_.]+", "-", found[1]).lower()
        things[f"pip:{name}{suffix}"] = [] if state == "absent" else stated
    is_whole = all(requirements) and state == "present" and not arguments.get("requirements")
    return Managed(things=things, is_whole=is_whole)


def _cron_entry(arguments: _Arguments, account: str) -> Managed:
    if is_true(arguments, "env") or not arguments.get("name"):
        return Managed()
    file = arguments.get("cron_file")
    table = os.path.join("/etc/cron.d", str(file)) if file else arguments.get("user") or account
    return Managed(things={f"cron:{table}:{arguments['name']}": []})


def _names(arguments: _Arguments, *aliases: str) -> list[str]:
    value: object = next((arguments[key] for key in ("name", *aliases) if arguments.get(key)), [])
    names = value if isinstance(value, list) else str(value).split(",")
    return [str(name).strip() for name in names if str(name).strip()]
