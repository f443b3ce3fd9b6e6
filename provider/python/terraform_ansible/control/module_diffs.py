"""Keeps a check from writing anything that plain `--check` would not.

Checks run with `--diff`, and a module can change its host to make a diff: `git` fetches, and
rewrites the remote's URL for that. So only the modules that are known just to read are asked for
one. Any other is asked if its task has `diff: true`, as it would be under plain `--check`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from terraform_ansible.seam import methods, views
from terraform_ansible.seam.names import DIFF_ARGUMENT

_MODULES_BY_COLLECTION = {
    "ansible.builtin": """
        apt apt_repository assemble blockinfile copy cron deb822_repository debconf file
        known_hosts lineinfile replace unarchive yum_repository
    """,
    "ansible.posix": "authorized_key mount sysctl",
    "ansible.windows": "win_copy win_file win_regedit",
    "community.crypto": """
        openssh_keypair openssl_csr openssl_privatekey openssl_publickey x509_certificate
    """,
    "community.docker": "docker_container docker_network docker_volume",
    "community.general": """
        alternatives git_config ini_file interfaces_file pacman pam_limits timezone xml zypper
    """,
    "community.windows": "win_lineinfile",
}


def install() -> None:
    methods.ADD_INTERNAL_ARGUMENTS.after(_withhold_request_for_diff)


def only_reads_for_diff(module: str) -> bool:
    """Takes the name that a task or its action gives, with or without a collection."""
    collection, _, name = module.rpartition(".")
    if collection in ("", "ansible.legacy"):
        return any(name in names.split() for names in _MODULES_BY_COLLECTION.values())
    return name in _MODULES_BY_COLLECTION.get(collection, "").split()


def _withhold_request_for_diff(
    action: views.Action, module_name: str, module_args: dict[str, Any], task_vars: views.Variables
) -> None:
    task = action._task
    written = task.get_ds()
    task_decides = isinstance(written, Mapping) and "diff" in written
    if task.check_mode and not task_decides and not only_reads_for_diff(module_name):
        module_args[DIFF_ARGUMENT] = False
