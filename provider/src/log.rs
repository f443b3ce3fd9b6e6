//! The provider's log: standard error, which Terraform shows under `TF_LOG` or `TF_LOG_PROVIDER`.
//!
//! Text must be masked before it is logged.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Does nothing unless Terraform would show the log.
pub fn start() {
    if ["TF_LOG", "TF_LOG_PROVIDER"].iter().all(|name| std::env::var_os(name).is_none()) {
        return;
    }
    // The libraries below would log what they send, which nothing has masked.
    let only_this_crate = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let lines = tracing_subscriber::fmt::layer()
        // The pipe is gone once Terraform is killed, and cleaning up must go on.
        .log_internal_errors(false)
        .event_format(LevelInBrackets)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry().with(only_this_crate).with(lines).init();
}

/// Terraform takes the level of a plugin's line from a prefix such as `[INFO]`.
struct LevelInBrackets;

impl<S, N> FormatEvent<S, N> for LevelInBrackets
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(writer, "[{}] ", event.metadata().level())?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
