"""Reports what the vault decrypts, so that the provider can mask it: diffs carry no mark of it."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import yaml
from ansible import context
from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted

from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.seam import methods, moments, views, wrapping

# Ansible shows no diff of a binary file, and a large one is an archive and not a password.
_LARGEST_BINARY = 1024 * 1024

# The loader in C is many times faster, but PyYAML can be built without it.
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_INI_VALUE = re.compile(r"""\w=("[^"\n]*"|'[^'\n]*'|\S+)""")


def install() -> None:
    methods.DECRYPT.around(_decrypt_and_report)
    moments.playbook_loaded.add(_decrypt_early_files_again)


def values_in(text: str) -> list[str]:
    """Returns the values in an INI inventory, and the scalars in a file of variables."""
    ini_values = [value.strip("\"'") for value in _INI_VALUE.findall(text)]
    return [*ini_values, *_yaml_scalars(text)]


def _decrypt_and_report(decrypt: wrapping.Call[tuple[bytes, ...]]) -> object:
    result = decrypt()
    plaintext = bytes(result[0])
    if len(plaintext) > _LARGEST_BINARY and b"\0" in plaintext:
        emit({"hazard": {"why": "a binary vault is larger than 1 MiB"}})
        return result

    # Each fork opens a vault anew, and only through a file can it tell the others.
    digest = hashlib.sha256(plaintext).hexdigest()
    reported = Path(settings()["events"]).with_name(f"reported-vault-{digest}")
    if not reported.exists():
        text = plaintext.decode(errors="surrogateescape")
        emit({"decrypted": {"text": text, "values": values_in(text)}})
        reported.touch()
    return result


def _decrypt_early_files_again(playbook: views.Playbook) -> None:
    """Reports the inventories and extra variables, which Ansible opened before `install` ran."""
    vault = playbook.get_plays()[0].get_loader()._vault
    variable_files = [each[1:] for each in context.CLIARGS["extra_vars"] if each.startswith("@")]
    for source in map(Path, (*context.CLIARGS["inventory"], *variable_files)):
        files = source.rglob("*") if source.is_dir() else [source]
        for file in files:
            # A file that no password opens is one that Ansible has not used.
            with contextlib.suppress(OSError, AnsibleError):
                content = file.read_bytes()
                if is_encrypted(content):
                    vault.decrypt(content)


def _yaml_scalars(text: str) -> Iterator[str]:
    try:
        document = yaml.compose(text, Loader=_YAML_LOADER)
    except (yaml.YAMLError, UnicodeError):
        return
    if not isinstance(document, yaml.MappingNode):
        return
    pending = [document]
    # Through an alias, a node can occur many times, and even inside itself.
    seen = set()
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            pending.extend(value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        else:
            yield node.value
            if node.tag == "tag:yaml.org,2002:binary":
                # A task gets the decoded bytes, so those are what a diff would show.
                with contextlib.suppress(ValueError):
                    yield base64.b64decode(node.value).decode()
