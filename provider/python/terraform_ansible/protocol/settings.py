"""What the provider writes to `settings.json` before it starts Ansible."""

from __future__ import annotations

from typing import Literal, TypedDict

from terraform_ansible.protocol.events import Debt, Place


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
    # The task that Ansible was told to start at, so that it runs nothing without these plugins.
    interlock_task: str
    # The user's own task to start at.
    start_at_task: str | None
    # The path that a playbook which is given as text passes for.
    inline_playbook: str | None
    # The file with the text that `ansible_vault` is to open.
    vault: str | None
    scope: ScopeSettings
    # Only a run that changes the hosts has these.
    left_out: LeftOutSettings | None
    # The hosts that have had this playbook with these arguments, and are not held. A check writes
    # on no other host, and an apply overwrites on all others what `ignore_rules` match.
    applied: ScopeSettings
    # The rules of `ignore_drift` that are in force.
    ignore_rules: list[IgnoreRuleSettings]
    # It is None in a run that neither pays nor looks for owed handlers.
    debts: DebtSettings | None
    vars_directories: list[str]
    lock: LockSettings | None
    reach: ReachSettings | None
    watch: WatchSettings | None
    # The kinds to list.
    track: list[str]
    # By host, the subjects whose change is to be attributed.
    questions: dict[str, list[str]]
    # The hosts on which all of that is done as root.
    become_hosts: list[str]
    # Whether the prologue runs in place of the user's plays.
    prologue_only: bool
    # Whether this check sends its module calls to runners.
    runners: bool
    # Whether this check is recorded for the fast check.
    record: bool
    # The folders that can be elsewhere when the recording is replayed.
    movable_folders: dict[Place, str]
    # Globs on the names of the tasks that really run in this check.
    probes: list[str]
    # Whether the playbook is read for what cannot be split among workers.
    surveys: bool
    # Only a run that is split among workers has these.
    worker: WorkerSettings | None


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
    # The file for `-F`, if the provider names a jump host.
    jump_config: str | None
    # The folder for the sockets of SSH masters.
    sockets: str


class ScopeSettings(TypedDict):
    """The names of the hosts that the run may touch, within the user's own limit."""

    # If this is set, every other host is left out.
    only: list[str] | None
    excluded: list[str]


class IgnoreRuleSettings(TypedDict):
    """Each field is a glob. None matches everything."""

    host: str | None
    task: str | None
    path: str | None


class DebtSettings(TypedDict):
    # A debt is this playbook's if it has one of these two digests. The first stands for the
    # resource, and the second for the playbook's place and arguments.
    owners: list[str]
    # The digest of the name of the playbook's file.
    playbook: str
    # By host, the debts that state has.
    owed: dict[str, list[Debt]]


class WorkerSettings(TypedDict):
    # The other workers' hosts, whether or not they are in the run's scope.
    elsewhere: list[str]
    # The rest of the inventory, as the survey found it.
    here: list[str]
    # The hosts whose `worker` names another.
    pinned_elsewhere: list[str]
    # These two are from the survey.
    set_by_tasks: list[str]
    has_group_by: bool


class LeftOutSettings(TypedDict):
    """What an apply does about the hosts outside its scope."""

    # Whether they are bystanders, apart from those that are `down`.
    take_part: bool
    down: list[str]
    # No change may be delegated to these.
    held: list[str]
    # By host, what it takes to get each variable that other hosts are known to read.
    values: dict[str, dict[str, Literal["inventory", "unseen", "check", "apply"]]]
    # Whether the playbook is known to have `run_once`.
    has_run_once: bool


class LockSettings(TypedDict):
    # All the runs of one apply have the same token.
    token: str
    # What a contender is told.
    holder: str
    # How long to wait for another holder.
    patience_milliseconds: int
    # Whether the run before this one has left its locks to it.
    resumes: bool
    # Whether another run follows this one, unless it fails.
    keeps_on_success: bool
    # Whether one follows even then, as after a check that drift has failed.
    keeps_on_failure: bool
    # If it is set, the run's other hosts are only read, and get no lock.
    only_hosts: list[str] | None


class ReachSettings(TypedDict):
    """How long the prologue waits for a host, which depends on whether it was there before."""

    known_hosts: list[str]
    known_seconds: int
    new_seconds: int


class WatchSettings(TypedDict):
    paths: list[str]
    # It goes into each digest, so that a short secret cannot be looked up by its digest.
    salt: str
