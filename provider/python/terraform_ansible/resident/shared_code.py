"""Sends Ansible's own `module_utils` to a runner once, and leaves them out of each module's zip.

To find the ones that a module imports, Ansible parses them all again for each module, which takes
longer than the rest of a task. Here it finds them empty, and so follows only other imports.
"""

from __future__ import annotations

import contextlib
import os
import zipfile
from collections.abc import Iterator

from ansible import constants
from ansible.release import __author__, __version__

from terraform_ansible.protocol import channel
from terraform_ansible.seam import internals, methods, views

_INSTALLATION = internals.ANSIBLE_FOLDER.parent

_SHARED_FOLDER = _INSTALLATION / "ansible/module_utils"

# On a host, Ansible's package has only these names.
_PACKAGE = f"__version__ = {__version__!r}\n__author__ = {__author__!r}\n"

_is_leaving_out = False


def install() -> None:
    methods.FIND_MODULE_UTIL.after(_find_and_empty)


@contextlib.contextmanager
def left_out() -> Iterator[None]:
    """A payload that is built meanwhile is good only for a runner."""
    global _is_leaving_out
    # Ansible keeps each module's zip in this folder, and must not take ours for its own.
    usual_folder = constants.DEFAULT_LOCAL_TMP
    constants.DEFAULT_LOCAL_TMP = os.path.join(usual_folder, "for_runners")
    _is_leaving_out = True
    try:
        yield
    finally:
        _is_leaving_out = False
        constants.DEFAULT_LOCAL_TMP = usual_folder


def is_overridden() -> bool:
    """Returns whether a user's file replaces a shared one, which the shared code could import."""
    folders = {path for path in internals.module_utils_folders() if os.path.isdir(path)}
    names = {name for path in folders - {str(_SHARED_FOLDER)} for name in os.listdir(path)}
    stems = {name.removesuffix(".py") for name in names} - {"__init__", "__pycache__"}
    return any(
        _SHARED_FOLDER.joinpath(stem + end).exists() for stem in stems for end in ("", ".py")
    )


def zipped() -> bytes:
    """Returns the shared code as a zip. The first process to make the zip saves it for the rest."""
    saved = channel.RUN_FOLDER / "shared.zip"
    if not saved.exists():
        unfinished = saved.with_suffix(f".{os.getpid()}")
        files = {"ansible/__init__.py": _PACKAGE.encode()}
        for file in sorted(_SHARED_FOLDER.rglob("*.py")):
            files[str(file.relative_to(_INSTALLATION))] = file.read_bytes()
        with zipfile.ZipFile(unfinished, "w") as archive:
            for name, code in files.items():
                archive.writestr(zipfile.ZipInfo(name), code, zipfile.ZIP_DEFLATED, compresslevel=1)
        unfinished.replace(saved)
    return saved.read_bytes()


def _find_and_empty(locator: views.ModuleUtilLocator) -> None:
    if _is_leaving_out and locator.found and (_INSTALLATION / locator.output_path).is_file():
        locator.source_code = b""
