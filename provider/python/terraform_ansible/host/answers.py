"""The answers that a replay has got, in the form in which they reach the full check after it."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from terraform_ansible.protocol.events import Module

# Every replay sends its answers, though most are never needed. So a long one is left out.
_LONGEST_OUTPUT = 1 << 20


class Answer(NamedTuple):
    """What one call of a module gave."""

    code: int
    stdout: str
    stderr: str
    # Only a call of `apt` has this digest, which is of the state that it was answered in.
    apt_state: str | None = None
    # A replay spares `stat` the keys that are slow to get, if nothing has read them.
    lacks_slow_keys: bool = False


def text_of(output: bytes) -> str:
    """Decodes a module's output as Ansible does."""
    return output.decode(errors="surrogateescape")


def key_of(module: Module) -> str:
    """Returns a digest of all that the module is given, less the run's temporary folder."""
    parameters = json.loads(module["parameters"])
    parameters["ANSIBLE_MODULE_ARGS"].pop("_ansible_tmpdir", None)
    call = json.dumps([module["name"], parameters, module["options"]], sort_keys=True)
    return hashlib.sha256(call.encode()).hexdigest()[:24]


def pack(answers: list[tuple[Module, Answer]]) -> str:
    kept = [
        (key_of(module), answer)
        for module, answer in answers
        if len(answer.stdout) + len(answer.stderr) <= _LONGEST_OUTPUT
    ]
    return base64.b64encode(zlib.compress(json.dumps(kept).encode())).decode()


def unpack(packed: str) -> list[tuple[str, Answer]]:
    """Returns each answer with the key of its call, in the order of the calls."""
    kept = json.loads(zlib.decompress(base64.b64decode(packed)))
    return [(key, Answer(*fields)) for key, fields in kept]
