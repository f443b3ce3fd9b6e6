//! Terraform's plugin protocol, version 6, from the provider's side.
//!
//! Implement [`Provider`] and pass it to [`serve`]. Wire types stop at this crate's edge.

mod diagnostic;
pub mod json;
pub mod msgpack;
mod provider;
mod schema;
mod server;
mod service;
mod tls;
mod types;
mod value;

pub use diagnostic::{Diagnostic, Path, Severity, Step};
pub use provider::{Change, Instance, Provider, Reply, Schemas, Source};
pub use schema::{Attribute, Nesting, Presence, Schema, Shape};
pub use server::{ServeError, launched_by_terraform, serve};
pub use types::Type;
pub use value::{CodecError, Value};

mod wire {
    tonic::include_proto!("tfplugin6");
}

mod controller {
    tonic::include_proto!("plugin");
}
