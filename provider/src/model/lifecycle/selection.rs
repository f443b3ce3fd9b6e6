//! Selects the hosts that an operation contacts, and names those that it cannot.

use std::collections::{BTreeMap, BTreeSet};

use super::decision::{ApplyKind, PlannedRun};
use crate::model::config::{Config, Reaction};
use crate::model::graph::TaskGraph;
use crate::model::hosts::{Absence, Scope, Target, Targets};
use crate::model::run::{TaskRepair, Trace};
use crate::model::state::PrivateState;
use crate::model::support::{HostName, Hosts, Problem};

/// The addresses and identities of the hosts in `hosts`, as they were looked up.
#[derive(Debug, Default)]
pub struct Located {
    /// A host whose lookup failed is absent.
    pub targets: Targets,
    pub failures: BTreeMap<HostName, Problem>,
}

#[derive(Debug)]
pub struct Selection {
    pub targets: Targets,
    /// The scope that Ansible gets. It is `None` if no host can be left in it.
    pub present: Option<Scope>,
    /// The hosts that the playbook would run on, and that nothing may connect to.
    pub absent: BTreeMap<HostName, Absence>,
    /// The machines that a preview leaves alone, since they are new to the resource.
    pub new: Hosts,
    /// The hosts that an apply leaves out still take part in it, in check mode.
    pub has_bystanders: bool,
    /// See [`PlannedRun::task_repairs`].
    pub task_repairs: BTreeMap<HostName, TaskRepair>,
}

impl Selection {
    /// A recreated container is not contacted, since it is not the machine that was applied to.
    pub fn for_check(config: &Config, located: Located, private: &PrivateState) -> Selection {
        let targets = with_recreated_absent(config, located.targets, private);
        Selection::within(&Scope::default(), config, targets, private)
    }

    /// Fails if a host of `run` could not be looked up.
    pub fn for_apply(
        config: &Config,
        located: Located,
        private: &PrivateState,
        run: &PlannedRun,
    ) -> Result<Selection, Problem> {
        let scope = &run.hosts;
        if let Some((_, problem)) =
            located.failures.into_iter().find(|(name, _)| scope.includes(name))
        {
            return Err(problem);
        }
        Ok(Selection::for_run(config, located.targets, private, run))
    }

    /// Returns the same selection for a `run` on fewer hosts.
    pub fn narrowed(&self, config: &Config, private: &PrivateState, run: &PlannedRun) -> Selection {
        Selection::for_run(config, self.targets.clone(), private, run)
    }

    /// An adoption checks held hosts too. Like a create, it can do without them, and fails if
    /// another host could not be looked up.
    pub fn for_adoption(
        config: &Config,
        located: Located,
        private: &PrivateState,
    ) -> Result<Selection, Problem> {
        let held = private.held(&config.policy);
        match located.failures.into_iter().find(|(name, _)| !held.contains(name)) {
            Some((_, problem)) => Err(problem),
            None => Ok(Selection::within(&Scope::default(), config, located.targets, private)),
        }
    }

    /// Selects the hosts of a destroy or an action, apart from the `spared` ones.
    pub fn for_single_run(
        config: &Config,
        located: Located,
        private: &PrivateState,
        spared: &Hosts,
    ) -> Result<Selection, Problem> {
        if let Some(problem) = located.failures.into_values().next()
            && config.policy.on_unreachable != Reaction::Warn
        {
            return Err(problem);
        }
        let targets = with_recreated_absent(config, located.targets, private);
        let scope = Scope::except(&private.held(&config.policy) | spared);
        let mut selection = Selection::within(&scope, config, targets, private);
        // A machine that is gone has nothing left to undo.
        selection.absent.retain(|name, absence| {
            let is_gone = matches!(absence, Absence::Missing | Absence::Recreated);
            !(is_gone && private.applied.hosts.contains_key(name))
        });
        Ok(selection)
    }

    /// A machine that is new to the resource is not contacted, since whatever answers at its address
    /// now need not be it. After an import or a move no machine is known, so all are contacted.
    pub fn for_preview(config: &Config, located: Located, private: &PrivateState) -> Selection {
        // Held hosts are checked too, since the others may read their values.
        let held = private.held(&config.policy);
        let mut scope = Scope::default();
        let mut new = BTreeSet::new();
        if !private.applied.hosts.is_empty() {
            let known = private.known_hosts(&located.targets);
            scope
                .except
                .extend(located.targets.keys().filter(|name| !known.contains(*name)).cloned());
            new = &scope.except - &held;
        }
        Selection {
            present: present(&scope, &located.targets, private),
            absent: absent(&Scope::default(), config, &located.targets, private),
            targets: located.targets,
            new,
            has_bystanders: false,
            task_repairs: BTreeMap::new(),
        }
    }

    /// The check of a first plan decides for itself which hosts it can contact. A container that is
    /// absent may be about to be created, so its plays are listed too.
    pub fn for_first_preview(config: &Config, located: Located) -> Selection {
        let selection =
            Selection::within(&Scope::default(), config, located.targets, &PrivateState::default());
        Selection { present: Some(Scope::default()), absent: BTreeMap::new(), ..selection }
    }

    /// Returns the hosts for the check that follows an apply to `applied`. If hosts depend on each
    /// other, as under `run_once`, the check covers all of them, since only then does it report
    /// what a refresh will. A host that the refresh could not reach is not waited for again.
    pub fn for_baseline(&self, applied: &Scope, apply: &Trace, private: &PrivateState) -> Scope {
        if !TaskGraph::new(apply, None).depends_on_its_hosts() {
            return applied.clone();
        }
        self.all_but_down(applied, private)
    }

    /// Returns the hosts in `applied`, and all others that can take part in a run.
    pub fn all_but_down(&self, applied: &Scope, private: &PrivateState) -> Scope {
        let mut except = down(&self.targets, private);
        except.retain(|name| !applied.includes(name));
        Scope::except(except)
    }

    fn for_run(
        config: &Config,
        targets: Targets,
        private: &PrivateState,
        run: &PlannedRun,
    ) -> Selection {
        let mut selection = Selection::within(&run.hosts, config, targets, private);
        // A deploy always has bystanders, since no run has shown what its new tasks need.
        let is_repair = run.kind == ApplyKind::Repair;
        selection.has_bystanders &= !(is_repair && private.applied.needs.are_independent);
        Selection { task_repairs: run.task_repairs.clone(), ..selection }
    }

    fn within(
        scope: &Scope,
        config: &Config,
        targets: Targets,
        private: &PrivateState,
    ) -> Selection {
        Selection {
            present: present(scope, &targets, private),
            absent: absent(scope, config, &targets, private),
            targets,
            new: BTreeSet::new(),
            has_bystanders: !scope.is_everything(),
            task_repairs: BTreeMap::new(),
        }
    }
}

/// Returns the hosts that are absent or did not answer the refresh. A run contacts them only if
/// they are in its scope.
pub fn down(targets: &Targets, private: &PrivateState) -> Hosts {
    let absent = targets.iter().filter(|(_, target)| target.absence.is_some());
    absent.map(|(name, _)| name.clone()).chain(private.observed.check.down()).collect()
}

fn with_recreated_absent(config: &Config, mut targets: Targets, private: &PrivateState) -> Targets {
    for (name, _) in config.run.hosts().filter(|(_, host)| host.container.is_some()) {
        let applied_to = private.applied.hosts.get(name).and_then(|host| host.identity.as_ref());
        if let Some(target) = targets.get_mut(name)
            && target.absence.is_none()
            && applied_to.is_some_and(|identity| *identity != target.identity)
        {
            target.absence = Some(Absence::Recreated);
        }
    }
    targets
}

fn present(scope: &Scope, targets: &Targets, private: &PrivateState) -> Option<Scope> {
    let mut scope = scope.clone();
    let absent = targets.iter().filter(|(_, target)| target.absence.is_some());
    scope.except.extend(absent.map(|(name, _)| name.clone()));

    let applied =
        private.applied.hosts.iter().filter(|(name, host)| !host.was_removed(name, targets));
    let named = scope.only.iter().flatten();
    let mut known = targets.keys().chain(applied.map(|(name, _)| name)).chain(named);
    // With nothing left out, the user's own inventories may have hosts that are not known here.
    let any_left = scope.is_everything() || known.any(|name| scope.includes(name));
    any_left.then_some(scope)
}

/// Returns the absent hosts that the playbook would have run on. Only Ansible knows which hosts its
/// plays and `limit` select, so this goes by the last apply.
fn absent(
    scope: &Scope,
    config: &Config,
    targets: &Targets,
    private: &PrivateState,
) -> BTreeMap<HostName, Absence> {
    let nothing_is_known = private.applied.hosts.is_empty() || private.applied.failure.is_some();
    let would_run_on = |name: &HostName| {
        let is_untried = nothing_is_known || !private.applied.addresses.contains_key(name);
        private.applied.hosts.contains_key(name) || (is_untried && config.run.limit.is_empty())
    };
    let absence =
        |(name, target): (&HostName, &Target)| Some((name.clone(), target.absence.clone()?));
    let selected = targets.iter().filter(|(name, _)| scope.includes(name) && would_run_on(name));
    selected.filter_map(absence).collect()
}
