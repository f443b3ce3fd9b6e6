//! Plan. Terraform repeats it during an apply and allows no known value to change, so planned values
//! depend on nothing but configuration, state and local files.

use std::collections::BTreeSet;

use proto::{Change, Instance, InstanceResponse, Presence, Value};

use super::launch::Launch;
use super::{RunResource, attributes, notices, schema};
use crate::model::config::{Config, Reaction};
use crate::model::hosts::rebuilds::rebuilt;
use crate::model::hosts::scope::Scope;
use crate::model::state::decision::{self, PlannedAction, decide, standing};
use crate::model::state::inputs::Edits;
use crate::model::state::private::PrivateState;
use crate::model::support::digest::digest;
use crate::model::support::problem::Problem;
use crate::model::support::text::list;
use crate::terraform::arguments::{self, all_known, locates_playbook};
use crate::terraform::diagnostics::warning;

struct Planner<'a> {
    resource: &'a RunResource,
    change: &'a Change,
    old: Config,
    new: Config,
    memory: PrivateState,
}

impl RunResource {
    pub(super) async fn plan_change(&self, change: &Change) -> Result<InstanceResponse, Problem> {
        let (prior, wanted) = (&change.prior.state, &change.wanted);
        let (old, memory) = self.open(&change.prior)?;
        let new = arguments::config(wanted, &self.schema)?;
        let mut planner = Planner { resource: self, change, old, new, memory };
        let id = prior.get("id").as_str().unwrap_or_default();
        let refreshed = self.refreshed.lock().expect("no holder panics").contains(id);

        let mut warnings = Vec::new();
        if !refreshed && !prior.is_null() {
            let edits = planner.edits_without_refresh()?;
            if planner.memory.edits != edits {
                warnings.extend(notices::edits(&planner.old, &edits));
            }
            planner.memory.edits = edits;
        }
        let state = planner.state()?;
        if refreshed {
            warnings.extend(planner.warnings().await?);
        }
        let instance = Instance { state, private: planner.memory.encode() };
        Ok(InstanceResponse { instance, diagnostics: warnings.into_iter().map(warning).collect() })
    }
}

impl Planner<'_> {
    /// This is either the repeat during an apply, or a plan with `-refresh=false`, and Terraform
    /// does not say which. Where file times cannot tell either, `source_digest` stops the apply.
    fn edits_without_refresh(&self) -> Result<Edits, Problem> {
        let (engine, planned) = (self.resource.provider.engine()?, &self.memory.edits);
        let mut now = engine.edits(&self.old, &self.memory.sources);
        if now == *planned {
            return Ok(now);
        }
        let launch = Launch::observe(self.resource.provider.started);
        let names = now.keys().chain(planned.keys());
        let differing: BTreeSet<_> =
            names.filter(|name| now.get(*name) != planned.get(*name)).cloned().collect();
        let mut late = Vec::new();
        for name in differing {
            if engine.written_since(&name, launch.began) {
                // Another resource of this very apply wrote it.
                now.remove(&name);
                now.extend(planned.get(&name).map(|digest| (name, digest.clone())));
            } else if launch.plan_saved.is_some_and(|saved| engine.written_since(&name, saved)) {
                late.push(format!("`{name}`"));
            }
        }
        let detail = format!(
            "{} changed after the plan was saved, so the apply would run something other than \
             what was reviewed. Nothing was run. Make a new plan.",
            list(&late)
        );
        let problem = Problem::new("Playbook files changed since the plan", detail).at("playbook");
        if late.is_empty() { Ok(now) } else { Err(problem) }
    }

    fn state(&self) -> Result<Value, Problem> {
        let Change { prior, wanted } = self.change;
        let unchanged = Config { run: self.old.run.clone(), ..self.new.clone() };
        let mut state = if all_known(wanted, &schema::run()) {
            self.values(&decide(&self.old, &self.new, &self.memory), &self.new)?
        } else {
            // An unknown argument may turn out to have its old value. Only what holds either way
            // can be promised.
            let except = decision::held(&self.new.policy, &self.memory);
            let changed =
                self.values(&PlannedAction::Deploy(Scope { only: None, except }), &self.new)?;
            let same = self.values(&decide(&self.old, &unchanged, &self.memory), &unchanged)?;
            self.forget(changed.clone(), |name| changed.get(name) != same.get(name))
        };
        if !all_known(wanted, &schema::policy()) {
            state = self.forget(state, |name| name != "id");
        }
        if prior.state.is_null() {
            state = self.forget(state, |name| matches!(name, "id" | "status"));
        }
        Ok(state)
    }

    /// The planned state if `action` is what takes the resource to `spec`.
    fn values(&self, action: &PlannedAction, spec: &Config) -> Result<Value, Problem> {
        let (mut state, mut settled) = (self.change.wanted.clone(), self.memory.clone());
        action.settle(spec, &mut settled);
        let after = standing(&spec.policy, &settled);
        attributes::set_assessment(&mut state, &after, &settled);

        let hides_content = self.old.policy.diff && !spec.policy.diff;
        if action.scope().is_some() {
            // What the refresh wanted holds only for the arguments that it had.
            let before = (spec.run == self.old.run).then(|| standing(&spec.policy, &self.memory));
            state.set("host_state", attributes::host_state(&after, before.as_ref()));
        } else if hides_content || after.texts != standing(&self.old.policy, &self.memory).texts {
            state.set("host_state", attributes::host_state(&after, None));
        }

        let unsettled: &[&str] = match action {
            PlannedAction::Save | PlannedAction::Survey => &[],
            // Plain drift is mended on the same machines by the same tasks. Keeping these known
            // keeps the plan down to the drift.
            PlannedAction::Repair(_) if self.memory.observation.is_plain_drift() => {
                &["last_run", "outputs"]
            }
            PlannedAction::Repair(_) | PlannedAction::Deploy(_) => {
                &["last_run", "outputs", "inventory", "unchecked", "pinned_keys"]
            }
        };
        if let PlannedAction::Deploy(_) = action {
            state.set("source_digest", self.source_digest(spec)?);
        }
        Ok(self.forget(state, |name| unsettled.contains(&name)))
    }

    /// A first plan has no refresh to compare files with. Terraform itself stops the apply if this
    /// differs in the repeat.
    fn source_digest(&self, spec: &Config) -> Result<Value, Problem> {
        if !locates_playbook(&self.change.wanted) || spec.run.playbook.is_empty() {
            return Ok(Value::Unknown);
        }
        let (name, present) = match self.resource.provider.engine()?.playbook_digest(spec) {
            // `destroy` plans first, and must get past a playbook that is gone. The refresh warned.
            Err(_) if spec.run.playbook == self.old.run.playbook => Default::default(),
            found => found?,
        };
        let edits = &self.memory.edits;
        Ok(match self.memory.sources.snapshot.get(&name) {
            Some(_) if edits.is_empty() && spec.run.playbook == self.old.run.playbook => {
                self.change.prior.state.get("source_digest").clone()
            }
            applied => {
                let parts = edits.iter().flat_map(|(name, digest)| [name, digest]);
                Value::String(digest(parts.chain([applied.unwrap_or(&present)])).into())
            }
        })
    }

    /// Makes the computed attributes that `chosen` selects unknown.
    fn forget(&self, mut state: Value, chosen: impl Fn(&str) -> bool) -> Value {
        let attributes = self.resource.schema.attributes.iter();
        let computed = attributes.filter(|each| each.presence == Presence::Computed);
        computed
            .filter(|each| chosen(each.name))
            .for_each(|each| state.set(each.name, Value::Unknown));
        state
    }

    async fn warnings(&self) -> Result<Vec<Problem>, Problem> {
        let (Change { prior, wanted }, configured) =
            (self.change, self.resource.provider.configured()?);
        let hosts = wanted.get("hosts");
        let is_unknown = |host: &str, field: &str| !hosts.get(host).get(field).is_known();
        let rebuilt = rebuilt(&prior.state.get("hosts").to_plain(), &hosts.to_plain(), is_unknown);
        let mut warnings: Vec<_> = notices::rebuild(&rebuilt).into_iter().collect();

        warnings.extend(notices::idle_holds(&self.new, &self.memory));

        let previewed = self.old.run != self.new.run
            && self.new.policy.on_drift != Reaction::Ignore
            && wanted.is_known()
            && configured.unknown_arguments.is_empty();
        if previewed {
            let scope =
                Scope { only: None, except: decision::held(&self.new.policy, &self.memory) };
            let seen = configured.engine.preview(&self.new, &self.memory, &scope).await;
            warnings.push(notices::preview(&self.new, &seen, prior.state.get("id").as_str()));
        }
        Ok(warnings)
    }
}
