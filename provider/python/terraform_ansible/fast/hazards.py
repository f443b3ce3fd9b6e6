"""Reports what a check used that a replay could not repeat, or whose change it would not notice.

The lists name what is known to be safe in the tested releases. All else is a hazard.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import ansible
from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import filter_loader, lookup_loader, test_loader

from terraform_ansible import sources, worker
from terraform_ansible.channel import SETTINGS, emit
from terraform_ansible.fast.fingerprint import VOLATILE
from terraform_ansible.patch import around

_ACTIONS = {
    "add_host", "assert", "command", "copy", "debug", "dnf", "fail", "gather_facts", "group_by",
    "include_vars", "normal", "package", "pause", "raw", "script", "service", "set_fact",
    "set_stats", "shell", "template", "unarchive", "uri", "validate_argument_spec",
}  # fmt: skip

# These return at once in check mode.
_IDLE_ACTIONS = {"assemble", "fetch", "reboot", "wait_for_connection"}

_LOOKUPS = {
    "csvfile", "dict", "env", "file", "fileglob", "first_found", "indexed_items", "ini",
    "inventory_hostnames", "items", "list", "nested", "sequence", "subelements", "template",
    "together", "unvault", "varnames", "vars",
}  # fmt: skip

_CONNECTIONS = {"ssh", "local", "community.docker.docker"}

_STRATEGIES = {"linear", "free"}

# Built-in filters and tests that read more than their arguments. Some do not, given the argument
# with this position and name.
_IMPURE: dict[str, tuple[int, str] | None] = {
    **dict.fromkeys(["expanduser", "expandvars", "fileglob", "realpath", "relpath", "vault"]),
    **dict.fromkeys(["exists", "directory", "is_dir", "file", "is_file", "link", "is_link"]),
    **dict.fromkeys(["link_exists", "mount", "is_mount", "same_file", "is_same_file"]),
    "password_hash": (2, "salt"),
    "random": (4, "seed"),
    "shuffle": (1, "seed"),
    "strftime": (1, "second"),
}

_KEYS = "|".join({key for keys in VOLATILE.values() for key in keys})

# A volatile key as a dump of a whole result would have it.
_DUMPED = re.compile(rf"""(?:\b|_)({_KEYS})\\*["']?\s*[:=]""")

# In quoted text, these run into the key after them.
_ESCAPE = re.compile(r"\\(u[0-9a-f]{4}|[bfnrt])")

_BUILTIN = os.path.join(os.path.dirname(ansible.__file__), "")

_reported: set[str] = set()


def install() -> None:
    around(filter_loader, "get")(functools.partial(_jinja_plugin, "filter"))
    around(test_loader, "get")(functools.partial(_jinja_plugin, "test"))
    around(lookup_loader, "get")(_lookup)
    sources.on_scratch_read = _scratch_read

    @around(ActionBase, "__init__")
    def _(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        with on_error():
            _action(self)

    @around(ActionBase, "_transfer_file")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        report("it sends a file to the host; if all modules do, turn pipelining on")
        return original(*args, **kwargs)


def report(why: str) -> None:
    if why not in _reported:
        _reported.add(why)
        emit("hazard", why=why, **worker.work())


@contextlib.contextmanager
def on_error() -> Iterator[None]:
    """A fault in recording must cost the recording, and not the check."""
    try:
        yield
    except ValueError as error:
        report(str(error) if type(error) is ValueError else f"of a {type(error).__name__}")
    except Exception as error:
        if type(error).__module__.startswith("ansible"):
            raise
        report(f"recording failed with {type(error).__name__}")


def examine(play: Any) -> None:
    strategy = _short(str(play.strategy))
    if strategy not in _STRATEGIES:
        report(f"the strategy `{strategy}` is not one of {', '.join(sorted(_STRATEGIES))}")
    if _short(constants.CACHE_PLUGIN) != "memory":
        report("facts are kept in a persistent cache (`fact_caching`)")
    if re.search("[%{]", getattr(constants, "DEFAULT_MANAGED_STR", None) or ""):
        report("`ansible_managed` holds a time, a user or a machine's name")
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") or "" if ".plugins.vars." in name else ""
        if file and not file.startswith((_BUILTIN, *SETTINGS["folders"])):
            report(f"the vars plugin `{os.path.basename(file)}` could read anything")


def scan(text: str) -> None:
    """A result that was written out whole depends on keys that no playbook names."""
    if keys := sorted({*_DUMPED.findall(text), *_DUMPED.findall(_ESCAPE.sub(" ", text))}):
        emit("dumped", keys=keys)


def scan_arguments(parameters: str) -> None:
    """Ansible's own arguments, and switches such as `get_size`, only look like volatile keys."""
    arguments = json.loads(parameters)["ANSIBLE_MODULE_ARGS"].items()
    given = {name: value for name, value in arguments if not name.startswith(("_ansible_", "get_"))}
    scan(json.dumps(given))


def _short(name: str) -> str:
    return name.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _builtin_name(plugin: Any) -> str | None:
    file = sys.modules[type(plugin).__module__].__file__ or ""
    return os.path.basename(file).removesuffix(".py") if file.startswith(_BUILTIN) else None


def _action(action: Any) -> None:
    name, connection = _builtin_name(action), action._connection
    if name not in _ACTIONS and not (name in _IDLE_ACTIONS and action._task.check_mode):
        report(f"the action plugin of `{action._task.action}` could do anything")
    transport = _builtin_name(connection) or connection.transport
    if transport not in _CONNECTIONS or getattr(connection._shell, "_IS_WINDOWS", False):
        report(f"the connection `{transport}` is not one of ssh, local and docker")


def _lookup(original: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    plugin = original(name, *args, **kwargs)
    if plugin is None or kwargs.get("class_only"):
        return plugin
    if _builtin_name(plugin) not in _LOOKUPS:
        report(f"the lookup `{name}` can give another answer each time")
    elif _builtin_name(plugin) == "env":

        @around(plugin, "run")
        def _(run: Any, terms: Any, *rest: Any, **options: Any) -> Any:
            emit("variables", names=[str(term).split()[0] for term in terms])
            return run(terms, *rest, **options)

    return plugin


def _jinja_plugin(kind: str, original: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    plugin = original(name, *args, **kwargs)
    if plugin is None:
        return None
    if not str(getattr(plugin, "_original_path", "")).startswith(_BUILTIN):
        if not _is_jinjas_own(plugin):
            report(f"the {kind} `{name}` is not built in, and could read anything")
    elif _short(name) in _IMPURE and not hasattr(plugin, "terraform_watched"):
        plugin.terraform_watched = True
        plugin._function = _watched(kind, _short(name), plugin._function)
    return plugin


def _is_jinjas_own(plugin: Any) -> bool:
    package = str(getattr(plugin._function, "__module__", "")).partition(".")[0]
    return not getattr(plugin, "_original_path", None) and package in (
        "jinja2",
        "_operator",
        "builtins",
        "markupsafe",
    )


def _watched(kind: str, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    position, keyword = _IMPURE[name] or (sys.maxsize, "")
    mend = f", unless it is given `{keyword}`" if keyword else ""

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        given = args[position] if len(args) > position else kwargs.get(keyword)
        if given is None or given == "":
            report(f"the {kind} `{name}` can give another answer each time{mend}")
        return function(*args, **kwargs)

    return watched


def _scratch_read(path: str) -> None:
    if not worker.work():
        return
    if path.startswith(os.path.join(constants.DEFAULT_LOCAL_TMP, "")):
        # A rendered template. Its path is marked as seen, so this does not recurse.
        if "ansiballz_cache" not in path:
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                scan(file.read())
    elif not path.startswith(("/dev/null", *SETTINGS["folders"])):
        report(f"it reads `{path}` on the controller")
