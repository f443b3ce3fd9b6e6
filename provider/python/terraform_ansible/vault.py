"""Reports what the vault decrypts, so that the provider can mask it: diffs carry no mark of it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultLib, is_encrypted

from terraform_ansible.channel import emit
from terraform_ansible.patch import around

_LARGEST = 1 << 20

_reported: set[bytes] = set()


def install() -> None:
    @around(VaultLib, "decrypt_and_get_vault_id")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        plain = bytes(result[0])
        if len(plain) > _LARGEST:
            emit("hazard", why="a vault is larger than 1 MiB")
        elif plain not in _reported:
            _reported.add(plain)
            text = plain.decode(errors="surrogateescape")
            emit("decrypted", text=text, values=list(_values(text)))
        return result


def report_early(loader: Any) -> None:
    """Inventories and files of extra variables were opened before the hook was in place."""
    variables = (each[1:] for each in context.CLIARGS["extra_vars"] if each.startswith("@"))
    for source in map(Path, (*context.CLIARGS["inventory"], *variables)):
        for file in source.rglob("*") if source.is_dir() else [source]:
            # One that no password opens is one that Ansible has not used.
            with contextlib.suppress(OSError, AnsibleError):
                if is_encrypted(content := file.read_bytes()):
                    loader._vault.decrypt(content)


def _values(text: str) -> Iterator[str]:
    """The scalars of a file of variables, or the values in an INI inventory."""
    for pair in re.finditer(r"""\w=("[^"\n]*"|'[^'\n]*'|\S+)""", text):
        yield pair[1].strip("\"'")
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        return
    pending, seen = [root] if isinstance(root, yaml.MappingNode) else [], set()
    while pending:
        node: Any = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            pending.extend(value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        else:
            yield node.value
