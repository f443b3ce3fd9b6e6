//! The fast check: a clean full check is recorded, and later refreshes replay its calls.
//!
//! A check is a function of its inputs on the controller and of what the hosts answer. If both are
//! as they were, so is its verdict. Anything that breaks that argument is a hazard, and leaves the
//! host to Ansible. A replay only ever says that nothing changed: findings come from Ansible.

pub mod advice;
pub mod fallback;
pub mod groups;
pub mod hazards;
pub mod host_inputs;
pub mod inventories;
pub mod origin;
pub mod recording;
pub mod routing;
pub mod script;
pub mod validity;

pub use self::advice::Advice;
pub use self::fallback::Fallback;
pub use self::groups::{ForeignValues, ReplayGroups};
pub use self::hazards::RecordedCheck;
pub use self::host_inputs::HostInputs;
pub use self::inventories::InventoryFile;
pub use self::origin::{Origin, Relocation};
pub use self::recording::{Completeness, Recording};
pub use self::routing::{HostReplay, ReplayResult, Replayed, Routing};
pub use self::script::{Code, ReplaySession, Script, SessionCalls, SessionOutput};
pub use self::validity::{Controller, Key, RecordedInputs};
