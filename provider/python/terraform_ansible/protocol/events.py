"""The events that a run reports to the provider, as one JSON object to a line.

Python 3.10 has no `NotRequired`, so a type with optional fields inherits its required ones.
"""

from __future__ import annotations

from typing import Literal, TypedDict

Status = Literal["ok", "changed", "skipped", "failed", "unreachable"]

FileAccess = Literal["read", "write", "list", "glob", "role", "found", "missing"]

ExitScope = Literal["role", "host", "batch"]

Place = Literal[
    "terraform_folder", "working_folder", "playbook_folder", "private_key_file", "cache_dir",
    "installation", "home", "any_folder", "machine", "user",
]  # fmt: skip


class Event(TypedDict, total=False):
    """An event is an object with one key, which is its name."""

    hello: Hello
    missing_names: MissingNames
    broken: Broken
    prompts: Prompts
    inventory: Inventory
    play: Play
    survey: Survey
    outline: Outline
    waiting: OnHost
    printed: Printed
    reached: OnHost
    not_contacted: OnHost
    watched: Watched
    tracked: Watched
    excused: Excused
    orphans: OrphanFates
    unread_files: UnreadFiles
    attributed: Attributed
    lock: LockStep
    batch: Batch
    aborted: NoFields
    task: Task
    start: Start
    # The `when` of a `no_log` task held.
    acted: TaskOnHost
    lookup: Lookup
    evaluated: Evaluated
    result: TaskResult
    exit: Exit
    held_back: TaskOnHost
    left_alone: TaskOnHost
    held: TaskOnHost
    overwritten: Overwritten
    wrote: Wrote
    handled: Handled
    witnessed: Witnessed
    owed: Owed
    debt_dropped: DebtDropped
    file: FileUse
    controller_step: ControllerStep
    decrypted: Decrypted
    opened_vault: OpenedVault
    stats: Stats
    # Only a check that is recorded sends the remaining events.
    call: Call
    accounted: Accounted
    hazard: Hazard
    variables: EnvironmentVariables
    used_keys: UsedKeys
    bound: Bound
    other_hosts_read: OtherHostsRead
    recorded: Recorded


class NoFields(TypedDict):
    pass


class Hello(TypedDict):
    """The first event, with the versions of the protocol and of Ansible."""

    version: int
    ansible: str


class MissingNames(TypedDict):
    """The running Ansible lacks `names`, so `feature` is off. If that is a guard, no task runs."""

    feature: str
    guard: bool
    names: list[str]


class Broken(TypedDict):
    """The callback raised an exception, so an event may be missing."""

    error: str


class Prompts(TypedDict):
    """No variable answers these `vars_prompt`s. Ansible exits after this event."""

    variables: list[str]


class Inventory(TypedDict):
    # By host, the variables that say how to reach it.
    hosts: dict[str, dict[str, str | int]]
    groups: dict[str, Group]


class Group(TypedDict):
    hosts: list[str]
    children: list[str]


class Play(TypedDict):
    """One of the user's plays. All are reported before the first starts."""

    name: str
    pattern: str
    hosts: list[str]


class Printed(TypedDict):
    """A `debug` task of an apply has printed this text."""

    host: str
    text: str


class Survey(TypedDict):
    """The parts of a playbook's text that limit how it can be split among workers."""

    keywords: list[WholePlayKeyword]
    # The variables that tasks register or set.
    set_by_tasks: list[str]
    has_group_by: bool


class WholePlayKeyword(TypedDict):
    """A keyword or a module that needs all the hosts of a play in one run."""

    play: int
    keyword: str
    place: str


class OnHost(TypedDict):
    host: str


UnlockedReason = Literal["silent", "unwritable", "private_tmp", "not_posix"]


class LocksClaiming(TypedDict):
    """From here on the run may have claims on hosts, until they are kept or released."""

    step: Literal["claiming"]


class LocksWaiting(TypedDict):
    step: Literal["waiting"]
    # Each host that another apply holds, and how that apply describes itself.
    holders: dict[str, str]


class LocksRefused(TypedDict):
    """The run has waited this long, and exits."""

    step: Literal["refused"]
    holders: dict[str, str]
    milliseconds: int


class LocksClaimed(TypedDict):
    step: Literal["claimed"]
    locked: list[str]
    unlocked: dict[str, UnlockedReason]


class LocksLost(TypedDict):
    """Another apply has claimed hosts that this run had locked, so the run stops."""

    step: Literal["lost"]
    holders: dict[str, str]


class LocksKept(TypedDict):
    """The claims stay for the next run."""

    step: Literal["kept"]


class LocksReleased(TypedDict):
    step: Literal["released"]


LockStep = (
    LocksClaiming
    | LocksWaiting
    | LocksRefused
    | LocksClaimed
    | LocksLost
    | LocksKept
    | LocksReleased
)


class Watched(OnHost):
    step: ItemResult
    listings: dict[str, ListedEntries | ListingError | Literal["not_posix"]] | None


class ListedEntries(TypedDict):
    # A path maps to `MODE UID:GID DIGEST`, and a tracked name to a description in words.
    entries: dict[str, str]


class ListingError(TypedDict):
    error: str


class Excused(OnHost):
    # By watched path or tracked kind, the names that are as another resource's apply left them.
    names: dict[str, list[str]]


class OrphanFates(OnHost):
    fates: dict[str, Fate]


class Fate(TypedDict):
    kind: Literal["gone", "taken", "stays", "removable", "removed", "failed"]
    why: str


class UnreadFiles(OnHost):
    files: list[UnreadFile]


class UnreadFile(TypedDict):
    path: str
    unit: str
    written_at: float


class Attributed(OnHost):
    # The keys are paths, or tracked names such as `package:tcpdump`.
    answers: dict[str, Answer]


class Answer(TypedDict):
    at: int
    is_exact: bool
    evidence: list[Evidence]


class Evidence(TypedDict):
    """A trace of a change in the host's logs. A field that is not known is empty."""

    kind: Literal["command", "package_history", "apply", "ansible", "running", "login"]
    user: str
    program: str
    address: str
    key: str
    holder: str


class Batch(TypedDict):
    """A play starts on `hosts`: all or, under `serial`, some. Its first batch has `play_hosts`."""

    play: int
    hosts: list[str]
    play_hosts: list[str]


class Position(TypedDict):
    """The includes and blocks around a task, from the innermost on.

    An entry is a `file:line`, which unlike Ansible's ids is the same in another run.
    """

    # The includes that loaded the task.
    includes: list[str]
    # The blocks whose `rescue` runs if the task fails, each by the first task of that `rescue`.
    rescued_by: list[str]
    # The blocks whose `rescue` the task is part of.
    rescues: list[str]


class Outline(TypedDict):
    """The tasks and handlers that a play has before any include is loaded."""

    play: int
    name: str
    tasks: list[Task]


class Task(Position):
    """A task as it was written, with no template evaluated."""

    id: str
    name: str
    action: str
    role: str | None
    file: str
    line: int
    handler: bool
    # The names and topics that a task can notify to run this handler.
    answers_to: list[str]
    # The names of the arguments. Their values could be secrets.
    arguments: list[str]
    registers: list[str]
    when: str
    # True if the task has a literal `changed_when: false`.
    never_changes: bool
    # True if the task has `run_once`, or a template there.
    run_once: bool
    # True if the task really runs in this check, because of `probes`.
    probe: bool
    # True if the user says that the task only reads. See `tasks.is_vouched_for`.
    vouched: bool
    # The keyword as written, or empty.
    delegate_to: str
    notifies: list[str]
    # The command that the task runs on its own host, as written, or empty if none can be shown.
    command: str
    # A digest by which the settings of a later run can name the task.
    signature: str
    is_tagged_always: bool


class TaskOnHost(OnHost):
    task: str


class Start(TaskOnHost):
    at: float


class Debt(TypedDict):
    """A handler that was notified on a host and has not succeeded. Only `handler` is no digest."""

    id: str
    # See `DebtSettings`.
    owners: list[str]
    playbook: str
    # See `control.debt_names` for the rest.
    play: str
    handler: str
    handler_name: str
    notifier: str
    change: str


class Owed(OnHost):
    """The full list of the host's debts, which replaces any earlier one."""

    debts: list[Debt]


class DebtDropped(OnHost):
    """The host was owed a handler that the playbook no longer has."""

    handler: str


class Overwritten(TaskOnHost):
    """A task overwrites a file. The provider's `model/run/copies.rs` explains each field."""

    delegate: str | None
    path: str
    copy: str | None


class Wrote(OnHost):
    """A module has written files that the ledger does not follow, on the host `on`."""

    on: str
    keys: list[str]


class Handled(OnHost):
    """An apply has run a module. The provider's `model/run/things.rs` explains each field."""

    entry: str
    arguments: str
    window: Window | None
    things: list[HandledThing]
    is_private: bool
    is_partial: bool
    uncovered: list[str]
    acts_once: bool
    units: list[str]


class Window(TypedDict):
    machine: str
    started: float
    ended: float


class HandledThing(TypedDict):
    name: str
    stated: list[str] | None
    before: dict[str, str]
    after: dict[str, str]


class Witnessed(OnHost):
    """A check has looked at the things of the task under way."""

    entry: str
    things: dict[str, Sighting]
    is_silent: bool


class Sighting(TypedDict):
    aspects: dict[str, str]
    changed_at: float | None


class Lookup(TypedDict):
    name: str
    task: str | None


class Evaluated(TaskOnHost):
    """The variables and hosts that a task used, as its fork saw them. The task's result follows."""

    # The names of the variables that the task read.
    reads: list[str]
    # The names of the facts and variables that the task set, apart from what it registers.
    facts: list[str]
    # True if other hosts get those facts too, through `run_once` or `delegate_facts`.
    shared: bool
    # True if the module reported a change, whatever `changed_when` made of that.
    module_changed: bool
    module_did_not_start: bool
    other_hosts: OtherHosts


class OtherHosts(TypedDict):
    """A task's uses of other hosts than its own."""

    # By host, each variable that the task read there, and whether it was set.
    values: dict[str, dict[str, bool]]
    # The groups whose members the task read.
    groups: list[str]
    delegates: list[str]
    # True if the task read a list of its play's hosts.
    play_hosts: bool


class Exit(TaskOnHost):
    """A `meta` task ended a role, a host's play or a whole batch."""

    scope: ExitScope
    reads: list[str]


class TaskResult(TaskOnHost):
    at: float
    status: Status
    steps: list[ItemResult]
    ignored: bool
    notify: list[str]
    delegated: bool


class _RequiredOfItemResult(TypedDict):
    status: Status
    # True if check mode was turned off for the task.
    for_real: bool
    become: bool


class ItemResult(_RequiredOfItemResult, total=False):
    """The result of one item of a loop, or of a task that has no loop."""

    # True if `no_log` hides the remaining fields.
    censored: bool
    # True if `when` or an empty loop skipped the task.
    by_condition: bool
    message: str
    # The path or the name of what the task manages or reads, even if nothing changed.
    object: str | None
    path: str | None
    # The path in `creates` or `removes`.
    guard: str | None
    # The files that would change in a copied folder.
    files: list[str]
    # Arguments such as `name` and `state`.
    wanted: dict[str, str]
    diffs: list[Diff]
    # The task's name, with its templates filled in.
    title: str
    differences: list[Difference]
    # The template or the file that the task takes its content from.
    source: str | None
    proposal: Proposal | None


class Proposal(TypedDict):
    """The edits with which a task would agree with its host. See `model/run/proposal.rs`."""

    variables: list[VariableOrigin]
    changes: list[ProposedChange]
    refusal: str
    advice: str


class VariableOrigin(TypedDict):
    name: str
    file: str | None
    line: int


class ProposedChange(TypedDict):
    variable: str | None
    in_place: FileEdit | None
    is_for_one_host: bool
    for_host: HostOverride | None
    obstacle: str
    advice: str


class FileEdit(TypedDict):
    path: str
    start: int
    end: int
    text: str


class HostOverride(FileEdit):
    definition: str


class Difference(TypedDict):
    """One way in which an account, a group, a service or a package is not as wanted."""

    name: str
    observed: str
    wanted: str


class _RequiredOfContentDiff(TypedDict):
    shape: Literal["content"]
    path: str | None
    before: str
    after: str
    # How many equal lines were cut from the start of a large file.
    skipped_lines: int
    # The digest of the whole file on the host.
    digest: str


class ContentDiff(_RequiredOfContentDiff, total=False):
    # True if the lines must not be shown, even under `diff = true`.
    private: bool


class OpaqueDiff(TypedDict):
    """The file is binary, or too large to show."""

    shape: Literal["opaque"]
    path: str | None
    binary: bool
    digest: str | None


class AttributesDiff(TypedDict):
    shape: Literal["attributes"]
    path: str | None
    before: dict[str, str]
    after: dict[str, str]


class PreparedDiff(TypedDict):
    """Text that the module wrote itself."""

    shape: Literal["prepared"]
    text: str


Diff = ContentDiff | OpaqueDiff | AttributesDiff | PreparedDiff


class FileUse(TypedDict):
    """The run used a local input, or looked for one."""

    how: FileAccess
    path: str
    # True if the file is part of a collection that was installed along with Ansible.
    installed: bool
    task: str | None
    at: float
    # The host for which the task used the file's content. A mere look at a path names none.
    hosts: list[str]
    # True if the task takes everything in the folder or matching the pattern, whatever its name.
    takes_all: bool
    # The task's own rules for what it leaves out of a folder. The first that matches decides.
    filter: list[FilterRule]


class FilterRule(TypedDict):
    # A regular expression for a path below the folder. A subfolder's path ends with a slash.
    pattern: str
    excludes: bool


class ControllerStep(TaskOnHost):
    """A task, or one item of its loop, has really run on Ansible's own machine."""

    started: float
    ended: float
    # True if the task ran on the controller to serve other hosts, and not to manage the controller.
    is_errand: bool
    # True if the module reported a change, and the task is an errand or has check mode turned off.
    may_have_built: bool
    # The files and folders on the controller that the task says it manages or makes.
    paths: list[str]
    # The files among `paths` whose whole content the task makes.
    products: list[str]


class Decrypted(TypedDict):
    text: str
    values: list[str]


class OpenedVault(TypedDict):
    text: str
    values: object
    # The reason that the vault did not open, which quotes nothing of it.
    error: str | None


class Stats(TypedDict):
    """The last event of a run that came to its end."""

    hosts: dict[str, Tally]
    # The values that `set_stats` published.
    published: dict[str, object]


class Tally(TypedDict):
    """Ansible's own counts of the results of the user's plays."""

    ok: int
    changed: int
    skipped: int
    failures: int
    unreachable: int
    rescued: int


class Call(TaskOnHost):
    """A fork ran a command on a host."""

    # A digest that is the same for calls whose command lines differ only in random markers.
    setting: str
    line: list[str]
    folder: str
    prompt: BecomePrompt | None
    # True if check mode was off, so that the call may change something.
    real: bool
    action: ModuleAction | ShellAction


class BecomePrompt(TypedDict):
    """If `question` comes before `success`, then `answer` is to be sent."""

    question: str
    answer: str
    success: str


class ModuleAction(TypedDict):
    module: ModuleCall


class ModuleCall(TypedDict):
    module: Module
    # The digests of the result, as `host.fingerprint` makes them.
    expected: dict[str, str]


class Module(TypedDict):
    """A module and its arguments, for `host.replay` to run again. The provider only stores it."""

    name: str
    # The JSON text that the module reads its arguments from.
    parameters: str
    # From ansible-core 2.19, these are further arguments for Ansible's module loader.
    options: dict[str, object]
    builtin: bool
    apt: AptAnswer | None


class AptAnswer(TypedDict):
    """While the digest of apt's state stays the same, so does the output of the `apt` module."""

    state: str
    output: str


class ShellAction(TypedDict):
    shell: ShellCall


class ShellCall(TypedDict):
    input: str
    code: int
    stdout: str
    # The expected standard error, or None if a replay need not compare it.
    stderr: str | None


class Accounted(TypedDict):
    """All that this task depends on is recorded, even if it has made no call."""

    task: str


class _RequiredOfHazard(TypedDict):
    why: str


class Hazard(_RequiredOfHazard, total=False):
    """A reason that a host cannot be replayed. It concerns every host unless it names one."""

    host: str | None
    task: str | None


class EnvironmentVariables(TypedDict):
    """The check read these environment variables by name."""

    names: list[str]


class UsedKeys(TypedDict):
    """The check used the values of these volatile keys."""

    keys: list[str]
    task: str | None


class Bound(TypedDict):
    """The check depends on a folder, machine or user, so its recording holds only with the same
    one.
    """

    to: Place


class OtherHostsRead(TypedDict):
    """The main process read a variable that tells of other hosts."""

    variable: str


class _RequiredOfRecorded(TypedDict):
    # A zip of the modules' code, in base 64.
    bundle: str
    # The `ansible-playbook` that really ran.
    program: str
    # These files change when Ansible or Jinja is upgraded.
    files: list[str]


class Recorded(_RequiredOfRecorded, total=False):
    """The recording is complete."""

    # Only the launcher sets this field, on a worker or in a container. See `remote.inputs`.
    machine_state: str | None
