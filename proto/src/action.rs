//! An `action` block does something once, and has no state.

use async_trait::async_trait;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Diagnostic, Schema, Value};

/// Each line that is sent here reaches the user at once.
pub type ProgressSender = UnboundedSender<String>;

#[async_trait]
pub trait Action: Send + Sync + 'static {
    fn schema(&self) -> Schema;

    /// Checks a block that can hold unknown values. The provider may not be configured yet.
    fn validate(&self, config: &Value) -> Vec<Diagnostic>;

    /// Checks the block again, in a plan that will invoke it. The provider is configured by then.
    async fn plan(&self, config: Value) -> Vec<Diagnostic>;

    /// Terraform hears that the action is complete once this has returned and every clone of
    /// `progress` is dropped.
    async fn invoke(&self, config: Value, progress: ProgressSender) -> Vec<Diagnostic>;
}
