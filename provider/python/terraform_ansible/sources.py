"""Reports the local files that a run touches, so that the provider can tell when they change."""

from __future__ import annotations

import importlib.util
import os
import site
import sys
import sysconfig
import time
from collections.abc import Callable
from typing import Any

import ansible
from ansible import constants
from ansible.errors import AnsibleError

from terraform_ansible import worker
from terraform_ansible.channel import SETTINGS, emit
from terraform_ansible.patch import around

_seen: set[tuple[str, str]] = set()

# Hears of each read that is not reported.
on_scratch_read: Callable[[str], None] | None = None

_INSTALLATION = tuple(
    os.path.join(form(folder), "")
    for folder in (
        os.path.dirname(ansible.__file__),
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
        *(path for path in sys.path if path.endswith("-packages")),
    )
    for form in (os.path.abspath, os.path.realpath)
)

_SCRATCH = tuple(
    os.path.join(form(os.path.expanduser(folder)), "")
    for folder in ("/dev", "/proc", "/sys", *SETTINGS["folders"], constants.CACHE_PLUGIN_CONNECTION)
    if folder
    for form in (os.path.abspath, os.path.realpath)
)


def install() -> None:
    sys.addaudithook(_audit)
    # `stat` raises no audit event, yet a file that was looked for in vain matters once it exists.
    for name in ("stat", "lstat"):
        plain = getattr(os, name)
        around(os, name)(_stat)
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if plain in abilities:
                abilities.add(getattr(os, name))


def report(how: str, path: Any) -> None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return
    name = os.path.abspath(os.fsdecode(path))
    if (how, name) in _seen:
        return
    _seen.add((how, name))
    if f"{name}/".startswith(_SCRATCH):
        if how == "read" and on_scratch_read:
            on_scratch_read(name)
        return
    if "/ansible-tmp-" in name:
        # A local host's temporary folder.
        return
    installed = f"{name}/".startswith(_INSTALLATION)
    if installed and "/ansible_collections" not in name:
        return
    if "/__pycache__" in name:
        if how != "read" or not name.endswith(".pyc") or name.count(".") < 2:
            return
        try:
            name = importlib.util.source_from_cache(name)
        except ValueError:
            return
    task = worker.work().get("task")
    emit("file", how=how, path=name, installed=installed, task=task, at=time.time())


def report_roles(roles: list[Any]) -> None:
    """All of a role counts: a run reads only the branches that it takes."""
    for role in roles:
        for each in (role, *role.get_all_dependencies()):
            report("role", each._role_path)


def report_handler_files(play: Any, loader: Any) -> None:
    """A handler that does not fire reads nothing, yet its files are part of the playbook."""
    pending = list(play.handlers)
    while pending:
        handler = pending.pop()
        if hasattr(handler, "block"):
            pending.extend(handler.block)
            continue
        action = handler.action.rpartition(".")[2]
        folder = {"template": "templates", "copy": "files", "script": "files",
                  "include_tasks": "tasks"}.get(action)  # fmt: skip
        names = (handler.args.get(key) for key in ("src", "file", "cmd", "_raw_params"))
        name = next((name for name in names if isinstance(name, str) and name.strip()), None)
        if folder and name and "{{" not in name:
            name = name.split()[0] if action == "script" else name
            try:
                found = loader.path_dwim_relative_stack(handler.get_search_path(), folder, name)
            except AnsibleError:
                continue
            report("read", found)


def _stat(original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("dir_fd") is not None:
        return original(path, *args, **kwargs)
    try:
        result = original(path, *args, **kwargs)
    except (FileNotFoundError, NotADirectoryError):
        report("missing", path)
        raise
    report("found", path)
    return result


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        path, mode, flags = arguments
        if flags & (os.O_WRONLY | os.O_RDWR):
            report("write", path)
        elif mode is not None:
            report("read", path)
    elif event == "os.rename":
        report("write", arguments[1])
    elif event == "glob.glob":
        report("glob", arguments[0])
    elif event in ("os.listdir", "os.scandir"):
        # A glob depends on its matches alone, and an import on the module that it finds.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller != "glob" and "importlib" not in caller:
            report("list", arguments[0])
