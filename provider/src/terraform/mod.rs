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
pub mod vault;

use std::sync::Arc;

use proto::Catalog;

use self::facts::Facts;
use self::playbook::PlaybookAction;
use self::provider::{AnsibleProvider, ProviderContext};
use self::query::Query;
use self::run::RunResource;
use self::vault::Vault;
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
    Catalog::default()
        .resource("ansible_run", RunResource::new(provider.clone()))
        .data_source("ansible_query", Query::new(provider.clone(), query::schema::data_source()))
        .data_source("ansible_facts", Facts::new(provider.clone()))
        .ephemeral_resource(
            "ansible_query",
            Query::new(provider.clone(), query::schema::ephemeral()),
        )
        .ephemeral_resource("ansible_vault", Vault::new(provider.clone()))
        .action("ansible_playbook", PlaybookAction::new(provider.clone()))
}
