"""From 2.22 the forks talk through a socket, whose folder in `TMPDIR` would outlive a kill."""

from terraform_ansible.protocol.channel import settings
from terraform_ansible.seam import internals


def install() -> None:
    internals.set_fork_socket_folder(settings()["sockets"])
