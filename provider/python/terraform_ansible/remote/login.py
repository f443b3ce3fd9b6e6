"""Gives the user of an execution environment what `ssh` needs: an account, keys and an agent.

The container's first process does this, as root.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import socket
import threading
from pathlib import Path

# The user's own `ssh` can know options that the image's does not, such as Apple's `UseKeychain`.
_FIRST_OPTION = b"IgnoreUnknown *\n"


def make_home(user: int, group: int, home: Path, from_user: list[str]) -> None:
    """Makes a home folder. `from_user` are the mounted parts of the user's own.

    Neither the user's folder nor the image's is written to, since both can be mounts. The new one
    has links into both.
    """
    name, images_home = "terraform", None
    with contextlib.suppress(KeyError, OSError):
        account = pwd.getpwuid(user)
        if os.stat(account.pw_dir).st_uid == user:
            name, images_home = account.pw_name, Path(account.pw_dir)
    if images_home and not from_user:
        return

    parts = [*(images_home.iterdir() if images_home else []), *map(Path, from_user)]
    fill_home(home, parts)
    for path in (home, home / ".ssh", home / ".ssh/config"):
        os.chown(path, user, group)
    # `ssh` refuses a user who has no account. The first entry for an id counts.
    accounts = Path("/etc/passwd")
    accounts.write_text(f"{name}:x:{user}:{group}::{home}:/bin/sh\n{accounts.read_text()}")


def fill_home(home: Path, parts: list[Path]) -> None:
    """Links `parts` into `home`. Of two with one name the first counts, but in `.ssh` the last."""
    ssh = home / ".ssh"
    home.mkdir(0o700)
    ssh.mkdir(0o700)
    ssh_folders = [part for part in reversed(parts) if part.name == ".ssh" and part.is_dir()]
    configs = [folder / "config" for folder in dict.fromkeys(ssh_folders)]
    # The configuration is copied, since `ssh` refuses one that belongs to another user.
    texts = [config.read_bytes() for config in configs if os.access(config, os.R_OK)]
    (ssh / "config").touch(0o600)
    (ssh / "config").write_bytes(_FIRST_OPTION + b"\nHost *\n".join(texts))
    _link_all(ssh, [path for folder in ssh_folders for path in folder.iterdir()])
    _link_all(home, parts)


def relay_agent(agent: str, path: str, user: int) -> None:
    """Offers the agent at `path`. Docker Desktop's own socket is open only to root."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o600)
    os.chown(path, user, -1)
    listener.listen()

    def accept() -> None:
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_relay, args=(client, agent), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _relay(client: socket.socket, agent: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
        server.connect(agent)
        answers = threading.Thread(target=_pass_on, args=(server, client), daemon=True)
        answers.start()
        _pass_on(client, server)
        answers.join()


def _pass_on(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _link_all(folder: Path, paths: list[Path]) -> None:
    for path in paths:
        with contextlib.suppress(FileExistsError):
            (folder / path.name).symlink_to(path)
