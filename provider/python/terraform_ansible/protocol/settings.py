"""What the provider writes to `settings.json` before it starts Ansible."""

from __future__ import annotations

from typing import TypedDict


class Settings(TypedDict):
    # The file that events are appended to.
    events: str
    # The provider's private folders. Nothing in them is a local input.
    folders: list[str]
    # A private folder whose path is short enough for a socket.
    sockets: str
    # The values that the provider replaced to load its plugins. None stands for an unset variable.
    restore_environment: dict[str, str | None]
    # Whether file contents and loop items may be shown.
    show_content: bool
    ssh: SshSettings
    # The first of the user's plays waits until this file exists.
    gate: str | None
    reach: ReachSettings | None
    watch: WatchSettings | None
    # The hosts on which watched paths are listed as root.
    become_hosts: list[str]
    # Whether the prologue runs in place of the user's plays.
    prologue_only: bool
    # Whether this check is recorded for the fast check.
    record: bool


class SshSettings(TypedDict):
    # The options that check each host's key, and those for a host that is not listed.
    hosts: dict[str, list[str]]
    other_hosts: list[str]
    # The options and the environment for hosts that have no `ansible_password` of their own.
    password: list[str]
    password_environment: dict[str, str]
    # These override the user's own options.
    first: list[str]
    # The user's own options override these.
    last: list[str]
    # The folder for the sockets of SSH masters.
    sockets: str


class ReachSettings(TypedDict):
    """How long the prologue waits for a host, which depends on whether it was there before."""

    known_hosts: list[str]
    known_seconds: int
    new_seconds: int


class WatchSettings(TypedDict):
    paths: list[str]
    # It goes into each digest, so that a short secret cannot be looked up by its digest.
    salt: str
