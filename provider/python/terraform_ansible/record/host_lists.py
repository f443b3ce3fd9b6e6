"""Reports what ties hosts together where no fork sees it, as in a `meta` task's condition."""

from __future__ import annotations

from terraform_ansible.protocol.channel import emit
from terraform_ansible.seam import fork, moments

_OF_OTHER_HOSTS = ("hostvars", "ansible_play_hosts", "ansible_play_batch", "play_hosts")


def install() -> None:
    moments.variable_read.add(_note_name)


def _note_name(variable: str) -> None:
    if variable.startswith(_OF_OTHER_HOSTS) and fork.assignment() is None:
        emit({"tied": {"variable": variable}})
