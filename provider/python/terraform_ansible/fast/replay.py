"""Runs on a host: repeats recorded module calls in one process, and prints their digests.

The provider sends this text after that of `fingerprint`, and then a call of `main`. It must suit
Python 3.7. Modules share their imports, and nothing else.
"""

from __future__ import annotations

import atexit
import base64
import contextlib
import functools
import gc
import importlib
import importlib.machinery
import io
import json
import os
import re
import runpy
import selectors
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from terraform_ansible.fast.fingerprint import apt_state, digests

_LOADER = "ansible.module_utils._internal._ansiballz._loader"

# These keep no state beyond what `_in_place` restores. A fork costs more than any of them does.
_TIDY = ("blockinfile", "command", "cron", "file", "find", "getent", "group", "lineinfile", "ping",
         "replace", "slurp", "stat", "user")  # fmt: skip

# The programs that `stat` runs, by the argument that turns each on, and the keys that it gives.
_STAT_EXTRAS = {
    "get_mime": {"mimetype", "charset"},
    "get_attributes": {"version", "attributes", "attr_flags"},
}

# Fact collectors that never match on Linux. Compiling them takes a fifth of the `setup` module.
_FOREIGN = re.compile(
    r"ansible\.module_utils\.facts\.(hardware|network|virtual)"
    r"\.(aix|darwin|dragonfly|freebsd|hpux|hurd|netbsd|openbsd|sunos)$"
)


class _NoCollector:
    @classmethod
    def platform_match(cls, platform: Any) -> None:
        return None


class Bundle:
    """Imports from the zip of all the modules, and compiles each file once."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        # From memory, since forks would share the position in a file.
        archive = zipfile.ZipFile(io.BytesIO(content))
        self._files, self._read = set(archive.namelist()), archive.read
        self._code: dict[str, Any] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        file = self._file(name)
        if file is None:
            return None
        loader: Any = self
        spec = importlib.machinery.ModuleSpec(name, loader, origin=f"{self.path}/{file}")
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(f"{self.path}/{file}")]
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        if sys.platform == "linux" and _FOREIGN.match(name):
            classes = re.findall(r"^class (\w+)", self._read(str(self._file(name))).decode(), re.M)
            vars(module).update(dict.fromkeys(classes, _NoCollector))
        else:
            exec(self.get_code(name), vars(module))

    def get_code(self, name: str) -> Any:
        if name not in self._code:
            file = str(self._file(name))
            origin = f"{self.path}/{file}"
            self._code[name] = compile(self._read(file), origin, "exec", dont_inherit=True)
        return self._code[name]

    def get_data(self, path: str) -> bytes:
        return self._read(path[len(self.path) + 1 :])

    def _file(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        files = (f"{stem}/__init__.py", f"{stem}.py")
        return next((file for file in files if file in self._files), None)


def main(bundle: str, calls: str) -> None:
    # As in Ansible's own wrapper, the working folder must not shadow the standard library.
    sys.path = [path for path in sys.path if path]
    gc.disable()
    _skip_idle_waits()
    _skip_idle_forks()
    folder = tempfile.mkdtemp(prefix="ansible_replay_payload_")
    try:
        # A module that starts itself again under another Python needs the file.
        path, content = os.path.join(folder, "modules.zip"), base64.b64decode(bundle)
        with open(path, "wb") as file:
            file.write(content)
        results = _replay(Bundle(path, content), json.loads(base64.b64decode(calls)), folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    print("\nreplayed: " + json.dumps(results), flush=True)
    os._exit(0)


def _skip_idle_waits() -> None:
    """`run_command` waits a second on no file at all, if its child exits between two polls."""
    kind: Any = getattr(selectors, "PollSelector", selectors.SelectSelector)
    select = kind.select
    kind.select = lambda self, timeout=None: select(self, timeout) if self.get_map() else []


def _skip_idle_forks() -> None:
    """`run_command` always passes a hook to set a umask, and any hook rules out `vfork`."""
    kind: Any = subprocess.Popen
    start = kind.__init__

    def quick(self: Any, *args: Any, **options: Any) -> None:
        hook: Any = options.get("preexec_fn")
        if (
            getattr(hook, "__qualname__", "") == "AnsibleModule.run_command.<locals>.preexec"
            and hook.__code__.co_names == ("os", "umask")
            and not any(cell.cell_contents for cell in hook.__closure__)
        ):
            del options["preexec_fn"]
        start(self, *args, **options)

    kind.__init__ = quick


def _replay(bundle: Any, calls: list[dict[str, Any]], folder: str) -> list[dict[str, str]]:
    """Stops at the first difference: what follows it might not have run in a real check."""
    sys.meta_path.insert(0, bundle)
    results: list[dict[str, str]] = []
    for call in calls:
        module, expected = call["module"], call["expected"]
        parameters = json.loads(module["parameters"])
        arguments = parameters["ANSIBLE_MODULE_ARGS"]
        if module["apt_state"] and module["apt_state"] == apt_state(arguments):
            results.append(expected)
            continue

        if arguments.get("_ansible_tmpdir"):
            arguments["_ansible_tmpdir"] = folder + "/"
        name = module["name"][len("ansible.modules.") :] if module["builtin"] else None
        if name == "stat":
            unused = (flag for flag, keys in _STAT_EXTRAS.items() if not keys & set(expected))
            arguments.update(dict.fromkeys(unused, False))

        importlib.import_module(_LOADER if module["options"] else "ansible.module_utils.basic")
        run = functools.partial(_run, module, json.dumps(parameters).encode(), bundle.path)
        output = _in_place(run) if name in _TIDY else _in_fork(run, folder)
        found = digests(module["name"], output) or {}
        results.append({key: found.get(key, "") for key in expected})
        if results[-1] != expected:
            break
    return results


def _in_place(run: Callable[[], None]) -> str:
    folder, environment, mask = os.getcwd(), dict(os.environ), os.umask(0o077)
    os.umask(mask)
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.suppress(SystemExit, Exception):
        run()
    atexit._run_exitfuncs()
    atexit._clear()
    os.chdir(folder)
    os.umask(mask)
    if environment != dict(os.environ):
        os.environ.clear()
        os.environ.update(environment)
    notes = vars(sys.modules["ansible.module_utils.common.warnings"])
    notes["_global_warnings"].clear()
    notes["_global_deprecations"].clear()
    return output.getvalue()


def _in_fork(run: Callable[[], None], folder: str) -> str:
    # Not a pipe, which a process that the module leaves behind would hold open.
    with tempfile.TemporaryFile(dir=folder) as output:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(output.fileno(), 1)
                run()
            finally:
                atexit._run_exitfuncs()
                sys.stdout.flush()
                os._exit(0)
        os.waitpid(child, 0)
        output.seek(0)
        return output.read().decode(errors="replace")


def _run(module: dict[str, Any], parameters: bytes, bundle: str) -> None:
    name, options = module["name"], dict(module["options"])
    if options:
        run = sys.modules[_LOADER].run_module
        run(json_params=parameters, module_fqn=name, modlib_path=bundle, **options)
    else:
        vars(sys.modules["ansible.module_utils.basic"])["_ANSIBLE_ARGS"] = parameters
        own = {"_module_fqn": name, "_modlib_path": bundle}
        runpy.run_module(name, init_globals=own, run_name="__main__", alter_sys=True)
