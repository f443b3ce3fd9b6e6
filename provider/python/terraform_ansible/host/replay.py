"""Repeats the module calls of a recording, and prints their answers and the digests of those."""

from __future__ import annotations

import base64
import json
import os
from typing import TYPE_CHECKING

from terraform_ansible.host import answers, apt_state, fingerprint, watcher
from terraform_ansible.host.answers import Answer
from terraform_ansible.host.runner import ModuleRunner, builtin_name

if TYPE_CHECKING:
    from terraform_ansible.protocol.events import Module, ModuleCall

# Each of these arguments makes `stat` run a program, to get the keys that are listed with it.
_SLOW_STAT_ARGUMENTS = {
    "get_mime": {"mimetype", "charset"},
    "get_attributes": {"version", "attributes", "attr_flags"},
}


def main(bundle: str, calls: str) -> None:
    """Runs a replay. The provider passes the modules' zip and the calls' JSON, both in base 64."""
    results = []
    answered = []
    with watcher.watched_folder(hangs_up_by_input=False) as folder:
        to_provider = os.dup(1)
        watcher.private_descriptors.append(to_provider)
        runner = ModuleRunner(folder)
        runner.add_code(base64.b64decode(bundle))
        for call in json.loads(base64.b64decode(calls)):
            answer, digests = _replay(runner, folder, call), {}
            if answer:
                answered.append((call["module"], answer))
                found = fingerprint.digests(call["module"], answer.stdout) or {}
                digests = {key: found.get(key, "") for key in call["expected"]}
            results.append(digests)
            if digests != call["expected"]:
                # After a difference, a real check might not have made the remaining calls.
                break
    with open(to_provider, "w") as output:
        output.write(f"\nanswers: {answers.pack(answered)}\nreplayed: {json.dumps(results)}\n")
    os._exit(0)


def _replay(runner: ModuleRunner, folder: str, call: ModuleCall) -> Answer | None:
    """Returns None for a real call that might change something, and so was not made."""
    module = call["module"]
    parameters = json.loads(module["parameters"])
    arguments = parameters["ANSIBLE_MODULE_ARGS"]
    state, recorded = None, module["apt"]
    if recorded:
        state = apt_state.digest(arguments)
        if state == recorded["state"]:
            return Answer(0, recorded["output"], "", state)

    if arguments.get("_ansible_tmpdir"):
        arguments["_ansible_tmpdir"] = folder + "/"
    if module.get("needs_trial") and not _would_change_nothing(runner, module, arguments):
        return None

    lacks_slow_keys = False
    if builtin_name(module) == "stat":
        for argument, keys in _SLOW_STAT_ARGUMENTS.items():
            if keys.isdisjoint(call["expected"]) and arguments.get(argument) is not False:
                arguments[argument], lacks_slow_keys = False, True

    code, stdout, stderr = runner.run(module, parameters)
    return Answer(code, answers.text_of(stdout), answers.text_of(stderr), state, lacks_slow_keys)


def _would_change_nothing(
    runner: ModuleRunner, module: Module, arguments: dict[str, object]
) -> bool:
    """Runs the module in check mode. A module that has none is skipped, which proves nothing."""
    parameters = {"ANSIBLE_MODULE_ARGS": {**arguments, "_ansible_check_mode": True}}
    output = runner.run(module, parameters).stdout.decode(errors="replace")
    result = fingerprint.parse_result(output)
    if result is None:
        return False
    return not any(result.get(key) for key in ("changed", "skipped", "failed"))
