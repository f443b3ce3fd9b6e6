"""Stays on the host for a whole check, and runs each module that Ansible asks for."""

from __future__ import annotations

import contextlib
import json
import os
import select
from typing import TYPE_CHECKING, BinaryIO

from terraform_ansible.host import apt_state, frames, watcher
from terraform_ansible.host.runner import ModuleRunner, builtin_name

if TYPE_CHECKING:
    from terraform_ansible.protocol.events import Module

# A network can drop a connection silently, so an idle runner exits. The controller starts another
# if it still needs one.
_LONGEST_IDLE_SECONDS = 120


def main() -> None:
    with watcher.watched_folder(hangs_up_by_input=True) as folder:
        requests, answers = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        watcher.private_descriptors.extend([requests.fileno(), answers.fileno()])
        runner = ModuleRunner(folder)
        with contextlib.suppress(EOFError, BrokenPipeError):
            answers.write(frames.READY)
            answers.flush()
            while select.select([requests], [], [], _LONGEST_IDLE_SECONDS)[0]:
                _serve(runner, requests, answers)
    os._exit(0)


def _serve(runner: ModuleRunner, requests: BinaryIO, answers: BinaryIO) -> None:
    """Answers one request: a call in JSON, then the zips of code that this runner has not had."""
    request = json.loads(frames.read(requests))
    for _ in range(request["zips"]):
        runner.add_code(frames.read(requests))
    module: Module = request["module"]
    parameters = json.loads(module["parameters"])
    state = None
    if builtin_name(module) == "apt":
        # The state is read first, so that a change during the call fails a later replay.
        state = apt_state.digest(parameters["ANSIBLE_MODULE_ARGS"])
    output = runner.run(module, parameters)
    summary = json.dumps({"code": output.code, "apt_state": state}).encode()
    frames.write(answers, summary, output.stdout, output.stderr)
