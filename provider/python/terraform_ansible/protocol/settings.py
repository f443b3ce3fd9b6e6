"""The types of `settings.json`, which the provider writes before it starts Ansible.

The provider's `model/run/settings.rs` explains each field, and a test holds the two sides together.
"""

from __future__ import annotations

from typing import Literal, TypedDict

from terraform_ansible.protocol.events import Debt, Place


class Settings(TypedDict):
    run: RunKind
    events: str
    folders: list[str]
    sockets: str
    restore_environment: dict[str, str | None]
    show_content: bool
    ssh: SshSettings
    interlock_task: str
    tested_releases: list[str]
    start_at_task: str | None
    inline_playbook: str | None
    scope: ScopeSettings
    vars_directories: list[str]
    worker: WorkerSettings | None
    compiled_code: CompiledCode | None
    answers: dict[str, list[SessionAnswers]]


class SessionAnswers(TypedDict):
    line: list[str]
    folder: str
    packed: str


class Apply(TypedDict):
    kind: Literal["apply"]
    tasks: TaskSettings
    left_out: LeftOutSettings
    task_repairs: dict[str, TaskRepair]
    written: WrittenFiles
    reach: ReachSettings
    listing: ListingSettings
    runners: bool
    lock: LockSettings | None


class Check(TypedDict):
    kind: Literal["check"]
    only_trusted_hosts: bool
    patches: PatchSettings | None
    tasks: TaskSettings
    listing: ListingSettings
    fast: FastSettings
    lock: LockSettings | None


class Listing(TypedDict):
    kind: Literal["listing"]
    listing: ListingSettings
    fast: FastSettings


class Removal(TypedDict):
    kind: Literal["removal"]
    listing: ListingSettings
    lock: LockSettings | None


class Attribution(TypedDict):
    kind: Literal["attribution"]
    questions: dict[str, list[str]]
    become_hosts: list[str]


class Locks(TypedDict):
    kind: Literal["locks"]
    lock: LockSettings


class Survey(TypedDict):
    kind: Literal["survey"]


class Vault(TypedDict):
    kind: Literal["vault"]
    file: str


RunKind = Apply | Check | Listing | Removal | Attribution | Locks | Survey | Vault


class TaskSettings(TypedDict):
    applied: ScopeSettings
    ignore_rules: list[IgnoreRuleSettings]
    holds: HoldSettings
    probes: list[str]
    debts: DebtSettings | None
    ledger: LedgerSettings | None


class HoldSettings(TypedDict):
    hosts: dict[str, HeldTasks]
    harmless_modules: list[str]


class HeldTasks(TypedDict):
    globs: list[str]
    labels: list[str]


class WrittenFiles(TypedDict):
    common: list[str]
    hosts: dict[str, list[str]]


class LedgerSettings(TypedDict):
    salt: str
    hosts: dict[str, int]
    variants: list[dict[str, EntrySettings]]
    spared: dict[str, list[str]]
    names_things: bool
    served_files: HostLists


class HostLists(TypedDict):
    hosts: dict[str, int]
    lists: list[list[str]]


class EntrySettings(TypedDict):
    needs_witness: bool
    things: dict[str, str]


class PatchSettings(TypedDict):
    unsettled: list[str]
    files: list[PatchedFile]
    variables: list[str]


class PatchedFile(TypedDict):
    path: str
    text: str


class ListingSettings(TypedDict):
    watch: WatchSettings | None
    track: list[str]
    become_hosts: list[str]
    orphans: OrphanSettings | None
    notes: NoteSettings | None


class OrphanSettings(TypedDict):
    salt: str
    hosts: dict[str, dict[str, LeftThing]]


class LeftThing(TypedDict):
    left: dict[str, str]
    needs_root: bool


class NoteSettings(TypedDict):
    project: str
    owner: str
    own: OwnNotes | None


class OwnNotes(TypedDict):
    request: NoteRequest | None
    root_hosts: list[str]
    claims: HostLists | None


class NoteRequest(TypedDict):
    watch: list[str]
    salt: str
    track: list[str]


class FastSettings(TypedDict):
    runners: bool
    recording: dict[Place, str] | None


class SshSettings(TypedDict):
    hosts: dict[str, list[str]]
    other_hosts: list[str]
    password: list[str]
    password_environment: dict[str, str]
    first: list[str]
    last: list[str]
    jump_config: str | None
    sockets: str


class ScopeSettings(TypedDict):
    only: list[str] | None
    excluded: list[str]


class IgnoreRuleSettings(TypedDict):
    host: str | None
    task: str | None
    path: str | None


class DebtSettings(TypedDict):
    owners: list[str]
    playbook: str
    owed: dict[str, list[Debt]]


class WorkerSettings(TypedDict):
    elsewhere: list[str]
    here: list[str]
    assigned_elsewhere: list[str]
    set_by_tasks: list[str]
    has_group_by: bool


class LeftOutSettings(TypedDict):
    take_part: bool
    down: list[str]
    held: list[str]
    values: dict[str, dict[str, Literal["inventory", "unseen", "check", "apply"]]]
    has_run_once: bool


class CompiledCode(TypedDict):
    file: str
    key: str


class TaskRepair(TypedDict):
    drifted: list[str]
    starts_at_once: bool
    runs_tagged: bool
    kept: list[str]
    left_out: list[str]


class LockSettings(TypedDict):
    token: str
    holder: str
    patience_milliseconds: int
    resumes: bool
    keeps_on_success: bool
    keeps_on_failure: bool
    only_hosts: list[str] | None


class ReachSettings(TypedDict):
    known_hosts: list[str]
    known_seconds: int
    new_seconds: int


class WatchSettings(TypedDict):
    paths: list[str]
    salt: str
    files: HostLists | None
