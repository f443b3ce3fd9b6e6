"""Reports what ties hosts together where no worker sees it, as in a `meta` task's condition."""

from __future__ import annotations

from terraform_ansible import hooks, worker
from terraform_ansible.protocol.channel import emit

_OF_OTHER_HOSTS = ("hostvars", "ansible_play_hosts", "ansible_play_batch", "play_hosts")


def install() -> None:
    hooks.variable_read.append(_note_name)


def _note_name(variable: str) -> None:
    if variable.startswith(_OF_OTHER_HOSTS) and worker.assignment() is None:
        emit({"tied": {"variable": variable}})
