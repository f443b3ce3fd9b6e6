//! The gRPC service. Each call is decoded, handed to the type that it names, and encoded.
//!
//! A failure is always a diagnostic, which Terraform shows with the block, and never a gRPC status.

mod action;
mod convert;
mod registry;
mod resource;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod toy;

use std::sync::Arc;

use tonic::{Request, Response, Status};

use self::convert::{decode, diagnostics, encode};
use self::registry::Registry;
use crate::{Action, DataSource, Diagnostic, Provider, Resource, Schema, Value, wire};

pub(crate) struct Service {
    provider: Arc<dyn Provider>,
    provider_schema: Schema,
    resources: Registry<dyn Resource>,
    data_sources: Registry<dyn DataSource>,
    ephemerals: Registry<dyn DataSource>,
    actions: Registry<dyn Action>,
}

type Answer<T> = Result<Response<T>, Status>;

impl Service {
    pub(crate) fn new(provider: Arc<dyn Provider>) -> Service {
        let catalog = provider.catalog();
        Service {
            provider_schema: provider.schema(),
            provider,
            resources: Registry::new("resource", catalog.resources, Resource::schema),
            data_sources: Registry::new("data source", catalog.data_sources, DataSource::schema),
            ephemerals: Registry::new(
                "ephemeral resource",
                catalog.ephemeral_resources,
                DataSource::schema,
            ),
            actions: Registry::new("action", catalog.actions, Action::schema),
        }
    }

    fn provider_config(&self, config: Option<wire::DynamicValue>) -> Result<Value, Diagnostic> {
        Ok(decode(config, &self.provider_schema.ty())?)
    }
}

#[tonic::async_trait]
impl wire::provider_server::Provider for Service {
    async fn get_provider_schema(&self, _: Request<wire::Empty>) -> Answer<wire::SchemaResponse> {
        let action_schemas = self
            .actions
            .schemas()
            .map(|(name, schema)| (name, wire::ActionSchema { schema: Some(schema) }));
        Ok(Response::new(wire::SchemaResponse {
            provider: Some((&self.provider_schema).into()),
            resource_schemas: self.resources.schemas().collect(),
            data_source_schemas: self.data_sources.schemas().collect(),
            ephemeral_resource_schemas: self.ephemerals.schemas().collect(),
            action_schemas: action_schemas.collect(),
            server_capabilities: Some(wire::ServerCapabilities {
                plan_destroy: true,
                get_provider_schema_optional: true,
                move_resource_state: true,
            }),
        }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<wire::ValidateProviderRequest>,
    ) -> Answer<wire::ValidateProviderResponse> {
        let config = self.provider_config(request.into_inner().config);
        let response = diagnostics(config.map(|config| self.provider.validate(&config)));
        Ok(Response::new(wire::ValidateProviderResponse { diagnostics: response.diagnostics }))
    }

    async fn configure_provider(
        &self,
        request: Request<wire::ConfigureRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        let config = self.provider_config(request.into_inner().config);
        Ok(Response::new(diagnostics(config.map(|config| self.provider.configure(config)))))
    }

    async fn stop_provider(&self, _: Request<wire::Empty>) -> Answer<wire::Empty> {
        self.provider.stop();
        Ok(Response::new(wire::Empty {}))
    }

    async fn validate_resource_config(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        Ok(Response::new(self.resources.validate(request.into_inner(), Resource::validate)))
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<wire::UpgradeRequest>,
    ) -> Answer<wire::UpgradeResponse> {
        let result = self.resources.upgrade(request.into_inner());
        let wire::StateResponse { state, diagnostics, .. } = result.unwrap_or_else(Into::into);
        Ok(Response::new(wire::UpgradeResponse { upgraded_state: state, diagnostics }))
    }

    async fn read_resource(
        &self,
        request: Request<wire::ReadRequest>,
    ) -> Answer<wire::StateResponse> {
        let result = self.resources.read(request.into_inner()).await;
        Ok(Response::new(result.unwrap_or_else(Into::into)))
    }

    async fn plan_resource_change(
        &self,
        request: Request<wire::PlanRequest>,
    ) -> Answer<wire::PlanResponse> {
        let result = self.resources.plan(request.into_inner()).await;
        let wire::StateResponse { state, private, diagnostics } = result.unwrap_or_else(Into::into);
        Ok(Response::new(wire::PlanResponse {
            planned_state: state,
            planned_private: private,
            diagnostics,
        }))
    }

    async fn apply_resource_change(
        &self,
        request: Request<wire::ApplyRequest>,
    ) -> Answer<wire::ApplyResponse> {
        let result = self.resources.apply(request.into_inner()).await;
        let wire::StateResponse { state, private, diagnostics } = result.unwrap_or_else(Into::into);
        Ok(Response::new(wire::ApplyResponse { new_state: state, private, diagnostics }))
    }

    async fn import_resource_state(
        &self,
        request: Request<wire::ImportRequest>,
    ) -> Answer<wire::ImportResponse> {
        let request = request.into_inner();
        let result = self.resources.import(&request);
        let wire::StateResponse { state, private, diagnostics } = result.unwrap_or_else(Into::into);
        let mut imported_resources = Vec::new();
        if diagnostics.is_empty() {
            let type_name = request.type_name;
            imported_resources.push(wire::ImportedResource { type_name, state, private });
        }
        Ok(Response::new(wire::ImportResponse { imported_resources, diagnostics }))
    }

    async fn move_resource_state(
        &self,
        request: Request<wire::MoveRequest>,
    ) -> Answer<wire::StateResponse> {
        let result = self.resources.move_state(request.into_inner());
        Ok(Response::new(result.unwrap_or_else(Into::into)))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        Ok(Response::new(self.data_sources.validate(request.into_inner(), DataSource::validate)))
    }

    async fn read_data_source(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::ReadDataResponse> {
        let wire::StateResponse { state, diagnostics, .. } =
            self.data_sources.read(request.into_inner()).await;
        Ok(Response::new(wire::ReadDataResponse { state, diagnostics }))
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        Ok(Response::new(self.ephemerals.validate(request.into_inner(), DataSource::validate)))
    }

    async fn open_ephemeral_resource(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::OpenResponse> {
        let wire::StateResponse { state, diagnostics, .. } =
            self.ephemerals.read(request.into_inner()).await;
        Ok(Response::new(wire::OpenResponse { result: state, diagnostics }))
    }

    async fn close_ephemeral_resource(
        &self,
        request: Request<wire::CloseRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        // Terraform closes whatever it opened, and needs an answer although nothing is held open.
        let found = self.ephemerals.find(&request.into_inner().type_name);
        Ok(Response::new(diagnostics(found.map(|_| Vec::new()))))
    }

    async fn validate_action_config(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        Ok(Response::new(self.actions.validate(request.into_inner(), Action::validate)))
    }

    async fn plan_action(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        Ok(Response::new(diagnostics(match self.actions.with_config(request.into_inner()) {
            Ok((found, config)) => Ok(found.handler.plan(config).await),
            Err(error) => Err(error),
        })))
    }

    type InvokeActionStream = action::ActionEvents;

    async fn invoke_action(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<Self::InvokeActionStream> {
        Ok(Response::new(self.actions.invoke(request.into_inner())))
    }
}

impl Registry<dyn DataSource> {
    async fn read(&self, request: wire::TypedConfigRequest) -> wire::StateResponse {
        match self.with_config(request) {
            Ok((found, config)) => encode(found.handler.read(config).await, &found.ty),
            Err(error) => error.into(),
        }
    }
}
