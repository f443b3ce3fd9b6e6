"""Runs many Ansible modules from one process. They share their imports, and nothing else."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import importlib
import io
import json
import os
import runpy
import selectors
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from terraform_ansible.host.bundle import BundleImporter

if TYPE_CHECKING:
    from terraform_ansible.protocol.events import Module

# From ansible-core 2.19, this starts each module.
_MODULE_LOADER = "ansible.module_utils._internal._ansiballz._loader"

# These keep no state beyond what `_run_in_this_process` restores, and a fork costs more than any
# of them does.
_MODULES_THAT_NEED_NO_FORK = {
    "blockinfile", "command", "cron", "file", "find", "getent", "group", "lineinfile", "ping",
    "replace", "slurp", "stat", "user",
}  # fmt: skip


class ModuleRunner:
    """It changes how the process imports and starts programs, so there can be only one."""

    def __init__(self, bundle: bytes, folder: str) -> None:
        """`bundle` is a zip of the modules' code. `folder` is private, and outlives the runner."""
        gc.disable()
        _skip_idle_waits()
        _allow_vfork()
        self._folder = folder
        # A module that starts itself again under another Python needs the zip as a file.
        self._zip_path = os.path.join(folder, "modules.zip")
        with open(self._zip_path, "wb") as file:
            file.write(bundle)
        importer: Any = BundleImporter(self._zip_path, bundle)
        sys.meta_path.insert(0, importer)

    def run(self, module: Module, parameters: dict[str, Any]) -> str:
        """Runs `module` with `parameters` in place of its own, and returns what it printed."""
        arguments = parameters["ANSIBLE_MODULE_ARGS"]
        if arguments.get("_ansible_tmpdir"):
            arguments["_ansible_tmpdir"] = self._folder + "/"
        # This is imported before any fork, so that it is imported only once.
        importlib.import_module(
            _MODULE_LOADER if module["options"] else "ansible.module_utils.basic"
        )
        start = functools.partial(self._start, module, json.dumps(parameters).encode())
        if builtin_name(module) in _MODULES_THAT_NEED_NO_FORK:
            return _run_in_this_process(start)
        return _run_in_fork(start, self._folder)

    def _start(self, module: Module, parameters: bytes) -> None:
        """Does what the end of Ansible's own wrapper does."""
        name = module["name"]
        if module["options"]:
            sys.modules[_MODULE_LOADER].run_module(
                json_params=parameters,
                module_fqn=name,
                modlib_path=self._zip_path,
                **module["options"],
            )
        else:
            vars(sys.modules["ansible.module_utils.basic"])["_ANSIBLE_ARGS"] = parameters
            for_respawn = {"_module_fqn": name, "_modlib_path": self._zip_path}
            runpy.run_module(name, init_globals=for_respawn, run_name="__main__", alter_sys=True)


def builtin_name(module: Module) -> str | None:
    """The short name of a module that comes with Ansible."""
    if not module["builtin"]:
        return None
    return module["name"][len("ansible.modules.") :]


def _run_in_this_process(start: Callable[[], None]) -> str:
    working_folder = os.getcwd()
    environment = dict(os.environ)
    # The only way to read the umask is to set it.
    umask = os.umask(0o077)
    os.umask(umask)

    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.suppress(SystemExit, Exception):
        start()

    atexit._run_exitfuncs()
    atexit._clear()
    os.chdir(working_folder)
    os.umask(umask)
    if environment != dict(os.environ):
        os.environ.clear()
        os.environ.update(environment)
    warnings = vars(sys.modules["ansible.module_utils.common.warnings"])
    warnings["_global_warnings"].clear()
    warnings["_global_deprecations"].clear()
    return output.getvalue()


def _run_in_fork(start: Callable[[], None], folder: str) -> str:
    # A pipe would be held open by any process that the module leaves behind.
    with tempfile.TemporaryFile(dir=folder) as output:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(output.fileno(), 1)
                start()
            finally:
                atexit._run_exitfuncs()
                sys.stdout.flush()
                os._exit(0)
        os.waitpid(child, 0)
        output.seek(0)
        return output.read().decode(errors="replace")


def _skip_idle_waits() -> None:
    """`run_command` waits a second on no file at all, if its child exits between two polls."""
    selector_class: Any = getattr(selectors, "PollSelector", selectors.SelectSelector)
    original = selector_class.select

    def select(selector: Any, timeout: float | None = None) -> Any:
        if not selector.get_map():
            return []
        return original(selector, timeout)

    selector_class.select = select


def _allow_vfork() -> None:
    """`run_command` always passes a hook to set a umask, and any hook rules out `vfork`."""
    popen_class: Any = subprocess.Popen
    original = popen_class.__init__

    def start_process(process: Any, *args: Any, **options: Any) -> None:
        if _is_umask_hook_with_no_umask(options.get("preexec_fn")):
            del options["preexec_fn"]
        original(process, *args, **options)

    popen_class.__init__ = start_process


def _is_umask_hook_with_no_umask(hook: Any) -> bool:
    return (
        getattr(hook, "__qualname__", "") == "AnsibleModule.run_command.<locals>.preexec"
        and hook.__code__.co_names == ("os", "umask")
        and not any(cell.cell_contents for cell in hook.__closure__)
    )
