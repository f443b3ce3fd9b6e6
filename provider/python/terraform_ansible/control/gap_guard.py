"""Stops a run on a worker or in a container that looks for a file which only the provider has.

Ansible passes over many missing files in silence, and would then apply a default or an empty list.
An error could be ignored too. So the process that looks reports to the launcher, and waits there
until the launcher has ended the run.
"""

from __future__ import annotations

import errno
import fcntl
import functools
import json
import os
import re
import stat
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from terraform_ansible.control.gaps import Gaps, is_there, real_folder, text_on_disk
from terraform_ansible.protocol.channel import RUN_FOLDER
from terraform_ansible.report import tasks
from terraform_ansible.seam import fork, internals, methods, views, wrapping
from terraform_ansible.seam.names import FREE_FORM_KEY

_INDEX = RUN_FOLDER / "gaps.json"
_REPORT = RUN_FOLDER / "lacking"

# Modules that look at files only on behalf of their caller.
_HELPERS = ("glob", "os", "pathlib", "posixpath", "genericpath", "subprocess", "terraform_ansible")

# Loaders list folders for code and variables, all of which are sent, and skip everything else.
_LOADERS = re.compile(r"importlib|ansible\.(plugins\.loader|parsing\.dataloader)")

# In a command, a word with a dot or a slash may be a path.
_PATH_IN_COMMAND = re.compile(r"""[^\s'";|&<>()=`]*[./][^\s'";|&<>()=`]*""")

_COMMAND_KEYS = (FREE_FORM_KEY, "cmd", "argv")

# True if this fork's task is `fetch`, which only looks for a place to write to.
_is_fetching = False


def is_wanted() -> bool:
    return os.access(_INDEX, os.F_OK)


def install() -> None:
    _gaps()
    _start_of_run()
    sys.addaudithook(_check_audit_event)
    for name, wrapper in (("stat", _stat), ("lstat", _lstat), ("readlink", _readlink)):
        wrapping.wrap_standard(os, name, wrapper)
    methods.ADD_INTERNAL_ARGUMENTS.after(_check_module_call)


@functools.cache
def _gaps() -> Gaps:
    return Gaps(json.loads(_INDEX.read_bytes()))


@functools.cache
def _start_of_run() -> float:
    return _INDEX.stat().st_mtime


def _stop_if_any(paths: list[str]) -> None:
    if not paths or _is_fetching:
        return
    report = os.open(_REPORT, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(report, f"{json.dumps(paths)}\n".encode())
    while True:
        time.sleep(60)


def _absolute(path: object) -> str | None:
    """Makes a path absolute. Unlike `abspath`, it keeps each `..`, which can come after a link."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    text = os.fsdecode(path)
    if "\0" in text:
        return None
    return text if text.startswith("/") else os.path.join(os.getcwd(), text)


def _check_path(path: str) -> None:
    gaps = _gaps().at(path) or _gaps().at_providers_path(path)
    # Each machine has its own programs.
    if gaps and os.path.dirname(path) not in os.get_exec_path():
        _stop_if_any(gaps)


def _stat(original: Callable[..., object], path: object, *args: object, **kwargs: object) -> object:
    try:
        return original(path, *args, **kwargs)
    except FileNotFoundError:
        if kwargs.get("dir_fd") is None and (whole := _absolute(path)):
            _check_path(whole)
        raise


def _lstat(
    original: Callable[..., os.stat_result], path: object, *args: object, **kwargs: object
) -> object:
    """Guards `lstat`, since Ansible resolves many links before it looks for what they lead to."""
    whole = _absolute(path) if kwargs.get("dir_fd") is None else None
    if whole and not is_there(whole) and _gaps().at(whole):
        # Ansible resolves even a link that it only copies. The destination is then no input, and
        # would be sent to the next run if `local_inputs` saw this call.
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    status = original(path, *args, **kwargs)
    is_users_link = stat.S_ISLNK(status.st_mode) and status.st_ctime < _start_of_run()
    if whole and is_users_link and _gaps().leads_out_of_mounts(whole):
        _stop_if_any([whole])
    return status


def _readlink(
    original: Callable[..., str | bytes], path: object, *args: object, **kwargs: object
) -> object:
    """Gives a link's true text to a task that copies it. One that follows it gets the copy."""
    text = original(path, *args, **kwargs)
    changed = _gaps().index["changed_links"]
    is_for_a_task = changed and _callers()[0] not in ("posixpath", Gaps.__module__)
    if not is_for_a_task or kwargs.get("dir_fd") is not None:
        return text
    folder, name = os.path.split(_absolute(path) or "")
    true_text = changed.get(os.path.join(real_folder(folder), name), text)
    return os.fsencode(true_text) if isinstance(text, bytes) else true_text


def _check_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        path, mode, flags = arguments
        is_read = mode is not None and not flags & (os.O_WRONLY | os.O_RDWR)
        if is_read and (whole := _absolute(path)):
            _check_path(whole)
    elif event == "glob.glob":
        if (pattern := _absolute(arguments[0])) and not _LOADERS.match(_first_user()):
            _stop_if_any(_gaps().matching(pattern))
    elif event in ("os.listdir", "os.scandir"):
        gaps = _gaps().inside(folder) if (folder := _absolute(arguments[0] or ".")) else []
        # A glob depends on its matches alone.
        if gaps and _callers()[0] != "glob" and not _LOADERS.search(_first_user()):
            _stop_if_any(gaps)
    elif event == "subprocess.Popen" and "lookup" in _first_user():
        _, line, folder, _ = arguments
        _check_command(line, _absolute(folder or ".") or "/")


def _callers() -> list[str]:
    """Returns the modules of the calls that have led here, from the last to the first."""
    frames = traceback.walk_stack(sys._getframe())
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return [name for name in names if name not in (__name__, wrapping.__name__)]


def _first_user() -> str:
    return next((name for name in _callers() if name.partition(".")[0] not in _HELPERS), "")


def _check_command(line: object, folder: str) -> None:
    words = line if isinstance(line, (list, tuple)) else [line]
    for word in _PATH_IN_COMMAND.findall(" ".join(map(_as_text, words))):
        path = os.path.join(folder, word)
        # A command can name anything of this machine's own, and may be about to make it.
        if not word.startswith("/") or word.startswith(f"{_gaps().index['root'] or folder}/"):
            _stop_if_any(_gaps().matching(path) or _gaps().at(path))


def _as_text(word: object) -> str:
    return (os.fsdecode(word) if isinstance(word, bytes) else str(word)).replace("\0", " ")


def _check_module_call(
    action: views.Action, module_name: str, module_args: views.Variables, task_vars: views.Variables
) -> None:
    """Checks the arguments of a local module, whose own process the guard cannot watch."""
    global _is_fetching
    if not fork.assignment():
        return
    name = tasks.short_action(action._task)
    connection = action._connection
    # `file` only writes, and its `src` is the text of a link.
    if connection.transport == "local" and module_name.rpartition(".")[2] != "file":
        _check_arguments(name, module_args, internals.working_folder_of(connection))
    _is_fetching = name == "fetch"


def _check_arguments(action: str, arguments: Mapping[str, object], folder: str) -> None:
    def paths(*keys: str) -> list[str]:
        values = [value for key in keys for value in tasks.as_list(arguments.get(key))]
        return [os.path.join(folder, _as_text(value)) for value in values if value]

    for path in paths("chdir"):
        _check_path(path)
        folder = path
    sources = paths("src")
    looked_at = paths("path") if action in ("stat", "slurp", "fetch", "archive") else []
    for path in [*sources, *looked_at, *paths("paths", "creates", "removes")]:
        _check_path(path)

    whole = {"find": paths("paths", "path"), "archive": looked_at, "synchronize": sources}
    for path in whole.get(action, []):
        gaps = _gaps().anywhere_under(path)
        # These modules have filters, with which a playbook leaves Terraform's own files out.
        _stop_if_any([gap for gap in gaps if gap not in _gaps().index["withheld"]])
        if action == "synchronize" and not boolean(arguments.get("copy_links"), strict=False):
            _restore_links_under(path)
    if action in ("command", "shell"):
        _check_command(next(filter(None, map(arguments.get, _COMMAND_KEYS)), ""), folder)


def _restore_links_under(path: str) -> None:
    """Puts the links' true text back on the disk, since `rsync` copies them from there."""
    if not os.access(path, os.F_OK):
        return
    folder = f"{real_folder(path)}/"
    with _INDEX.open() as lock:
        # Another fork must not start its `rsync` while a link is gone.
        fcntl.flock(lock, fcntl.LOCK_EX)
        for link, text in _gaps().index["changed_links"].items():
            if link.startswith(folder) and text_on_disk(link) != text:
                os.unlink(link)
                os.symlink(text, link)
