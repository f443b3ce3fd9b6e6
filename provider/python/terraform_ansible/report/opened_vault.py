"""Opens a vault for `ansible_vault`, with the passwords that Ansible has found."""

from __future__ import annotations

import base64
import json
import re
from pathlib import Path

import yaml
from ansible.errors import AnsibleError

from terraform_ansible.protocol.channel import emit, settings
from terraform_ansible.protocol.events import OpenedVault
from terraform_ansible.seam import moments, views

# Matches a whole vault, or one value as `encrypt_string` prints it without a name.
_ONE_VAULT = re.compile(r"\s*(?:!vault\s*\|-?\s*)?(\$ANSIBLE_VAULT;.*)", re.S)


class _UnreadableError(Exception):
    """The vault did not open. The message is for the user, and quotes nothing of the vault."""


def install() -> None:
    moments.playbook_loaded.add(_report)


def _report(playbook: views.Playbook) -> None:
    vault = playbook.get_plays()[0].get_loader()._vault
    run = settings()["run"]
    assert run["kind"] == "vault"
    written = Path(run["file"]).read_bytes().decode("utf-8-sig")
    try:
        opened = _open(written, vault)
    except _UnreadableError as error:
        opened = {"text": "", "values": None, "error": str(error)}
    emit({"opened_vault": opened})


def _open(written: str, vault: views.Vault) -> OpenedVault:
    whole = _ONE_VAULT.fullmatch(written)
    text = _decrypt(whole[1], vault, "it") if whole else written
    inline_values = []

    class Loader(yaml.SafeLoader):
        pass

    def decrypt_value(_: Loader, node: yaml.Node) -> str:
        inline_values.append(node)
        return _decrypt(node.value, vault, f"the value on line {node.start_mark.line + 1}")

    def construct_untagged(loader: Loader, node: yaml.Node) -> object:
        if isinstance(node, yaml.ScalarNode):
            return node.value
        is_list = isinstance(node, yaml.SequenceNode)
        return (loader.construct_sequence if is_list else loader.construct_mapping)(node, deep=True)

    def construct_base64(loader: Loader, node: yaml.Node) -> str:
        """Terraform's strings hold only text, and its `yamldecode` gives base64 too."""
        return base64.b64encode(loader.construct_yaml_binary(node)).decode()

    def construct_members(loader: Loader, node: yaml.Node) -> list[object]:
        return list(loader.construct_mapping(node))

    Loader.add_constructor("!vault", decrypt_value)
    Loader.add_constructor("tag:yaml.org,2002:binary", construct_base64)
    Loader.add_constructor("tag:yaml.org,2002:set", construct_members)
    for tag in ("!unsafe", "tag:yaml.org,2002:timestamp"):
        Loader.add_constructor(tag, construct_untagged)
    expected = "a YAML map or list"
    try:
        # JSON has no infinity and no NaN, so those become text.
        values = json.loads(json.dumps(yaml.load(text, Loader)), parse_constant=str)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        values, expected = None, f"YAML (line {mark.line + 1})" if mark else "YAML"
    if not isinstance(values, (dict, list)):
        if not whole:
            raise _UnreadableError(f"It is neither a vault nor {expected}.")
        values = None
    elif inline_values:
        text = yaml.safe_dump(values, allow_unicode=True, sort_keys=False)
    return {"text": text, "values": values, "error": None}


def _decrypt(envelope: str, vault: views.Vault, what: str) -> str:
    lines = [line.strip() for line in envelope.strip().splitlines()]
    try:
        return bytes(vault.decrypt("\n".join(lines))).decode()
    except UnicodeDecodeError:
        raise _UnreadableError(f"What is encrypted in {what} is not UTF-8 text.") from None
    except AnsibleError:
        vault_id = "".join(lines[:1]).split(";")[3:]
        hint = f" Its vault id is `{vault_id[0]}`." if vault_id else ""
        why = f"No password opens {what}, or it is damaged.{hint}"
        raise _UnreadableError(
            f"{why} Check `vault_passwords` and `vault_password_files`."
        ) from None
