//! Terraform's plugin protocol, version 6, from the provider's side.
//!
//! Implement [`Provider`], list its types in a [`Catalog`], and pass it to [`serve`]. Each type
//! implements one of [`Resource`], [`DataSource`], [`EphemeralResource`] and [`Action`]. Wire types
//! stop at this crate's edge.

mod action;
mod data_source;
mod diagnostic;
mod provider;
mod resource;
mod schema;
mod server;
mod service;
mod tls;
mod value;

pub use action::{Action, ProgressSender};
pub use data_source::{DataSource, ValueResponse};
pub use diagnostic::{AttributePath, Diagnostic, PathStep, Severity};
pub use provider::{Catalog, Provider};
pub use resource::{Change, Instance, InstanceResponse, MovedResource, Resource};
pub use schema::{Attribute, Nesting, Presence, Schema, Shape};
pub use server::{ServeError, launched_by_terraform, serve};
pub use value::{CodecError, Type, Value, json, msgpack};

/// The messages and the service that are generated from `definitions/provider.proto`.
mod wire {
    tonic::include_proto!("tfplugin6");
}

/// The service that is generated from `definitions/controller.proto`.
mod controller {
    tonic::include_proto!("plugin");
}
