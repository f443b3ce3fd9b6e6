//! An `action` block does something once, and has no state.

use async_trait::async_trait;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Diagnostic, Schema, Value};

/// Sends lines of progress, each of which Terraform shows to the user at once.
pub type ProgressSender = UnboundedSender<String>;

#[async_trait]
pub trait Action: Send + Sync + 'static {
    fn schema(&self) -> Schema;

    /// Checks a block that can hold unknown values. The provider may not be configured yet.
    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Checks the block again, in a plan that will invoke it. The provider is configured by then.
    async fn plan(&self, config: Value) -> Vec<Diagnostic>;

    /// Runs the action. Terraform learns that it is complete once this call has returned and every
    /// clone of `progress` is dropped.
    async fn invoke(&self, config: Value, progress: ProgressSender) -> Vec<Diagnostic>;
}
