//! The variables that hold, in a check, something other than they would in an apply.

use std::collections::{BTreeMap, HashMap};

use crate::model::graph::blind_spots::{Root, RootKind};
use crate::model::support::names::HostName;

const CHECK_MODE: &str = "ansible_check_mode";

/// Each variable has the root that made it unreliable.
type Roots = BTreeMap<String, Root>;

#[derive(Default)]
pub struct UnreliableVars {
    by_host: HashMap<HostName, Roots>,
    on_every_host: Roots,
    /// Which host `hostvars` was asked for is not known, so it counts as any of them.
    on_some_host: Roots,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    OwnHost,
    EveryHost,
}

impl UnreliableVars {
    /// The root of the first unreliable variable among `reads`. `reader` is the task's label.
    pub fn root_of(&self, host: &HostName, reads: &[String], reader: &str) -> Option<Root> {
        let has_read = |name: &str| reads.iter().any(|read| read == name);
        if has_read(CHECK_MODE) {
            return Some(Root { task: reader.to_owned(), kind: RootKind::ReadsCheckMode });
        }
        let own = self.by_host.get(host);
        let others = has_read("hostvars").then_some(&self.on_some_host);
        let mut visible = own.into_iter().chain([&self.on_every_host]).chain(others);
        if has_read("vars") {
            // That dictionary holds every variable, and what is taken from it cannot be seen.
            return visible.find_map(|roots| roots.values().next()).cloned();
        }
        visible.find_map(|roots| reads.iter().find_map(|name| roots.get(name))).cloned()
    }

    pub fn mark(&mut self, host: &HostName, name: &str, root: &Root, reach: Reach) {
        let roots = match reach {
            Reach::OwnHost => self.by_host.entry(host.clone()).or_default(),
            Reach::EveryHost => &mut self.on_every_host,
        };
        roots.insert(name.to_owned(), root.clone());
        self.on_some_host.insert(name.to_owned(), root.clone());
    }

    /// The host has given the variable a real value.
    pub fn clear(&mut self, host: &HostName, name: &str) {
        if let Some(roots) = self.by_host.get_mut(host) {
            roots.remove(name);
        }
    }
}
