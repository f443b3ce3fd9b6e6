"""Reports each command that a worker runs on a host, and what came back."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ansible.release
import jinja2
from ansible.plugins.action import ActionBase

from terraform_ansible import ssh, worker
from terraform_ansible.channel import emit
from terraform_ansible.fast import fingerprint, hazards, payload
from terraform_ansible.patch import around

# What differs between two commands that are otherwise the same.
_RANDOM = re.compile(r"(BECOME-SUCCESS-|key=)[a-z]{32}|ansible-tmp-[0-9.-]+")

_held: list[dict[str, Any]] | None = None


def install() -> None:
    @around(ActionBase, "_low_level_execute_command")
    def _(original: Any, self: Any, cmd: str, sudoable: bool = True, in_data: Any = None,
          *args: Any, **kwargs: Any) -> Any:  # fmt: skip
        def run(data: Any) -> Any:
            return original(self, cmd, sudoable, data, *args, **kwargs)

        module = None
        with hazards.on_error():
            module = _module(self, in_data, run)
        with worker.spawned() as lines:
            result = run(in_data)
        with hazards.on_error():
            _report(_call(self, lines[-1], module, in_data, result))
        return result

    @around(ActionBase, "_make_tmp_path")
    def _(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        with _holding() as calls:
            path = original(self, *args, **kwargs)
        # Whether the folder can be made matters, as when a home was deleted. It must not stay.
        if calls and not getattr(self._connection, "_remote_is_local", False):
            calls[-1]["line"][-1] += f" && rmdir {shlex.quote(path)}"
            for call in calls:
                _report({**call, "real": False})
        return path

    @around(ActionBase, "_remove_tmp_path")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        with _holding():
            return original(*args, **kwargs)


def finish() -> None:
    with hazards.on_error():
        versions = [sys.argv[0], ansible.release.__file__, jinja2.__file__]
        emit("recorded", bundle=payload.bundle(), program=sys.argv[0], files=versions)


@contextlib.contextmanager
def _holding() -> Iterator[list[dict[str, Any]]]:
    global _held
    outer, _held = _held, []
    try:
        yield _held
    finally:
        _held = outer


def _report(call: dict[str, Any]) -> None:
    if _held is None:
        emit("call", **call)
    else:
        _held.append(call)


def _module(action: Any, data: Any, run: Any) -> dict[str, Any] | None:
    module = payload.parse(data) if isinstance(data, bytes) else None
    if module is None:
        return None
    module["apt_state"] = None
    if module["name"] == "ansible.modules.apt" and action._task.check_mode:
        # Taken before the call, so that a change in between makes the two differ later.
        arguments = json.loads(module["parameters"])["ANSIBLE_MODULE_ARGS"]
        probe = f"\nprint('state', apt_state(json.loads({json.dumps(arguments)!r})))"
        output = run((Path(fingerprint.__file__).read_text() + probe).encode())["stdout"]
        module["apt_state"] = next(iter(re.findall("^state ([0-9a-f]{24})", output, re.M)), None)
    return module


def _call(action: Any, line: list[str], module: Any, data: Any, result: Any) -> dict[str, Any]:
    connection, real = action._connection, not action._task.check_mode
    if ssh.is_openssh(connection) and ssh.has_own_password(connection):
        raise ValueError("`ansible_password` is set; use `ssh.password` in its place")
    folder = os.fsdecode(getattr(connection, "cwd", None) or os.getcwd())
    setting = json.dumps([folder, line, None if module else repr(data)])
    call = {
        **worker.work(),
        "setting": hashlib.sha256(_RANDOM.sub("", setting).encode()).hexdigest()[:16],
        "line": line,
        "folder": folder,
        "prompt": _prompt(connection.become, line[-1], module),
        "real": real,
    }
    if module:
        expected = fingerprint.digests(module["name"], result["stdout"])
        if expected is None:
            raise ValueError("its module gave no result")
        hazards.scan_arguments(module["parameters"])
        return {**call, "action": {"module": {"module": module, "expected": expected}}}

    # A terminal merges the streams, and leaves this one to `ssh`'s own remarks.
    errors = result["stderr"] if real and "-tt" not in line else None
    text = data.decode() if isinstance(data, bytes) else data or ""
    shell = {"input": text, "code": result["rc"], "stdout": result["stdout"], "stderr": errors}
    return {**call, "action": {"shell": shell}}


def _prompt(become: Any, command: str, module: Any) -> dict[str, str] | None:
    if not become or not become.success or become.success not in command:
        return None
    password = become.get_option("become_pass")
    if not password:
        return None
    if become.name != "sudo" or not module:
        raise ValueError("a `become` password is replayed only for modules under sudo")
    return {"question": become.prompt, "answer": str(password), "success": become.success}
