//! One run of Ansible: what it is told, what it reports, and how it ended.

pub mod attribution;
pub mod call_log;
pub mod causes;
pub mod compatibility;
pub mod copies;
pub mod debts;
pub mod endings;
pub mod event;
pub mod failure;
pub mod finished;
pub mod forks;
pub mod locations;
pub mod locks;
pub mod merge;
pub mod modules;
pub mod position;
pub mod progress;
pub mod proposal;
pub mod recap;
pub mod rejection;
pub mod settings;
pub mod sources;
pub mod things;
pub mod trace;
pub mod warnings;
pub mod workers;

pub use self::attribution::{Answer, Evidence, EvidenceKind};
pub use self::call_log::{
    Call, CallKind, CallLog, Expected, ModuleCall, Prompt, Recorded, Route, ShellCall,
};
pub use self::causes::StopCause;
pub use self::copies::Overwritten;
pub use self::debts::{Debt, DebtsByHost};
pub use self::endings::HostEnding;
pub use self::event::{
    ControllerStep, Diff, Difference, Event, ExitScope, FileAccess, FileUse, FilterRule,
    ItemResult, Listing, OpenedVault, Tally, Task, TaskStatus,
};
pub use self::finished::{ErrorLine, FinishedRun, ProcessEnd};
pub use self::locations::{Locations, Place};
pub use self::locks::Claims;
pub use self::merge::Part;
pub use self::position::Position;
pub use self::progress::HostProgress;
pub use self::proposal::{FileEdit, PatchSettings, PatchedFile, Proposal, ProposedChange};
pub use self::recap::AppliedChange;
pub use self::settings::{
    Answers, CompiledCode, DebtSettings, FastSettings, HeldTasks, HoldSettings, LeftOutSettings,
    ListingSettings, LockSettings, ReachSettings, RunKind, SessionAnswers, Settings, SshSettings,
    TaskRepair, TaskSettings, WatchSettings, WorkerSettings, WrittenFiles,
};
pub use self::sources::{Source, Sources};
pub use self::things::{
    Aspects, EntrySettings, Fate, FateKind, Handled, HandledThing, HostLists, LedgerSettings,
    LeftThing, ModuleWindow, NoteRequest, NoteSettings, OrphanSettings, OwnNotes, Sighting,
    UnreadFile, Witnessed,
};
pub use self::trace::{HostTrace, Listed, TakenExit, TaskOutcome, Trace};
pub use self::warnings::{AnsibleWarnings, WarningReader};
pub use self::workers::Share;
