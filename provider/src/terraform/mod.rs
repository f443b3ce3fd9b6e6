//! The provider as Terraform sees it: the `provider` block, and one folder for each type.
//!
//! A new type is one more folder here, and one more line in [`catalog`].

mod arguments;
mod diagnostics;
pub mod facts;
pub mod playbook;
pub mod provider;
pub mod query;
pub mod run;
mod value_type;
pub mod vault;

use std::sync::Arc;

use proto::Catalog;

use self::arguments::{validate_run, validate_vault, validate_without_playbook};
use self::playbook::PlaybookAction;
use self::provider::{AnsibleProvider, ProviderContext};
use self::run::RunResource;
use self::value_type::ValueType;
use crate::engine::Workspace;

pub use proto::launched_by_terraform;

/// Values are decoded by recursion, to a depth that is bounded but large.
const THREAD_STACK_SIZE: usize = 16 << 20;

/// Serves Terraform until it is done.
pub fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let workspace =
        Workspace::create().map_err(|error| format!("cannot make a private folder: {error}"))?;
    let workspace = Arc::new(workspace);
    let provider = AnsibleProvider::new(workspace.clone());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(THREAD_STACK_SIZE)
        .build()?;
    let context = provider.context.clone();
    let served = runtime.block_on(proto::serve(provider, workspace.sockets()));
    runtime.block_on(context.shut_down());
    Ok(served?)
}

fn catalog(provider: &Arc<ProviderContext>) -> Catalog {
    let value_type =
        |schema, validate, read| ValueType { provider: provider.clone(), schema, validate, read };
    let query = value_type(query::schema::data_source(), validate_run, |engine, config, block| {
        Box::pin(query::read(engine, config, block, false))
    });
    let ephemeral =
        value_type(query::schema::ephemeral(), validate_run, |engine, config, block| {
            Box::pin(query::read(engine, config, block, true))
        });
    let facts =
        value_type(facts::schema::schema(), validate_without_playbook, |engine, config, block| {
            Box::pin(facts::read(engine, config, block))
        });
    let vault = value_type(vault::schema::schema(), validate_vault, |engine, config, block| {
        Box::pin(vault::read(engine, config, block))
    });
    Catalog::default()
        .resource("ansible_run", RunResource::new(provider.clone()))
        .data_source("ansible_query", query)
        .data_source("ansible_facts", facts)
        .ephemeral_resource("ansible_query", ephemeral)
        .ephemeral_resource("ansible_vault", vault)
        .action("ansible_playbook", PlaybookAction::new(provider.clone()))
}
