//! Invokes an [`Action`], and streams its progress.

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::convert;
use super::registry::Registry;
use crate::wire::action_event::Type as Event;
use crate::{Action, wire};

pub(super) type ActionEvents = UnboundedReceiverStream<Result<wire::ActionEvent, Status>>;

impl Registry<dyn Action> {
    /// Starts the action in a task of its own, so that its events can leave while it runs.
    pub fn invoke(&self, request: wire::TypedConfigRequest) -> ActionEvents {
        let found =
            self.with_config(request).map(|(found, config)| (found.handler.clone(), config));
        let (events, stream) = mpsc::unbounded_channel();
        let send = move |event| {
            // Sending fails only if Terraform no longer listens, and then nobody is left to tell.
            let _ = events.send(Ok(wire::ActionEvent { r#type: Some(event) }));
        };
        tokio::spawn(async move {
            let (progress, mut lines) = mpsc::unbounded_channel();
            let invoke = async move {
                let (action, config) = found?;
                Ok(action.invoke(config, progress).await)
            };
            let forward_progress = async {
                while let Some(message) = lines.recv().await {
                    send(Event::Progress(wire::Progress { message }));
                }
            };
            let (result, ()) = tokio::join!(invoke, forward_progress);
            send(Event::Completed(convert::diagnostics(result)));
        });
        UnboundedReceiverStream::new(stream)
    }
}
