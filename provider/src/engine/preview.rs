//! Preview: checks what new arguments would change, and stores nothing.

use super::Engine;
use super::job::Job;
use crate::model::config::Config;
use crate::model::drift::Observation;
use crate::model::lifecycle::{RefreshResult, Selection};
use crate::model::state::PrivateState;
use crate::model::verdict;

impl Engine {
    pub async fn preview(&self, config: &Config, private: &PrivateState) -> Observation {
        let mut job = Job::new(self, config);
        // A preview shows only what the tasks would change, so nothing is listed.
        job.config.policy.watch.clear();
        job.config.policy.track.clear();
        let selection = Selection::for_preview(config, job.locate(private).await, private);
        let private = private.clone().without_removed_hosts(&selection.targets);
        let check = async {
            let Some(scope) = &selection.present else { return Ok(RefreshResult::default()) };
            let run = job.driver(&selection.targets).await?.check(scope, &private).await?;
            let verdict = verdict::judge(&run, scope, &private, &job.config.policy);
            Ok(RefreshResult { verdict, ..RefreshResult::default() })
        };
        let result = check.await.unwrap_or_else(|problem| RefreshResult::failed(&problem));
        result.into_preview(&selection, &config.policy, &private)
    }
}
