//! Each call is decoded, handed to the provider and encoded.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status};

use crate::{
    Change, CodecError, Diagnostic, Instance, Provider, Reply, Schemas, Source, Type, Value, json,
    msgpack, wire,
};

pub(crate) struct Service<P> {
    provider: Arc<P>,
    schemas: Schemas,
    resource_type: Type,
}

type Answer<T> = Result<Response<T>, Status>;

impl<P: Provider> Service<P> {
    pub(crate) fn new(provider: Arc<P>) -> Self {
        let schemas = provider.schemas();
        Service { provider, resource_type: schemas.resource.1.ty(), schemas }
    }

    fn resource(&self, name: &str) -> Result<&Type, Diagnostic> {
        if name != self.schemas.resource.0 {
            return Err(Diagnostic::error(
                "Unknown resource type",
                format!("There is no `{name}`."),
            ));
        }
        Ok(&self.resource_type)
    }

    fn action(&self, request: Request<wire::TypedConfigRequest>) -> Result<Value, Diagnostic> {
        let (request, (name, schema)) = (request.into_inner(), &self.schemas.action);
        if request.type_name != *name {
            let detail = format!("There is no `{}`.", request.type_name);
            return Err(Diagnostic::error("Unknown action type", detail));
        }
        decode(request.config, &schema.ty())
    }

    fn change(
        &self,
        name: &str,
        prior: Option<wire::DynamicValue>,
        private: Vec<u8>,
        wanted: Option<wire::DynamicValue>,
    ) -> Result<Change, Diagnostic> {
        let ty = self.resource(name)?;
        let prior = Instance { state: decode(prior, ty)?, private };
        Ok(Change { prior, wanted: decode(wanted, ty)? })
    }

    fn encode_reply(&self, reply: Result<Reply, Diagnostic>) -> wire::StateResponse {
        let Reply { instance, mut diagnostics } =
            reply.unwrap_or_else(|error| Reply { diagnostics: vec![error], ..Reply::default() });
        let state = match msgpack::encode(&instance.state, &self.resource_type) {
            Ok(msgpack) => Some(wire::DynamicValue { msgpack, json: Vec::new() }),
            Err(error) => {
                diagnostics.push(error.into());
                None
            }
        };
        wire::StateResponse {
            state,
            private: instance.private,
            diagnostics: encode(Ok(diagnostics)),
        }
    }
}

#[tonic::async_trait]
impl<P: Provider> wire::provider_server::Provider for Service<P> {
    async fn get_provider_schema(&self, _: Request<wire::Empty>) -> Answer<wire::SchemaResponse> {
        let Schemas { provider, resource: (name, resource), action } = &self.schemas;
        let action_schema = wire::ActionSchema { schema: Some((&action.1).into()) };
        Ok(Response::new(wire::SchemaResponse {
            provider: Some(provider.into()),
            resource_schemas: [(name.to_string(), resource.into())].into(),
            action_schemas: [(action.0.to_owned(), action_schema)].into(),
            server_capabilities: Some(wire::ServerCapabilities {
                get_provider_schema_optional: true,
                move_resource_state: true,
            }),
        }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<wire::ValidateProviderRequest>,
    ) -> Answer<wire::ValidateProviderResponse> {
        let config = decode(request.into_inner().config, &self.schemas.provider.ty());
        let diagnostics = encode(config.map(|config| self.provider.validate_provider(&config)));
        Ok(Response::new(wire::ValidateProviderResponse { diagnostics }))
    }

    async fn configure_provider(
        &self,
        request: Request<wire::ConfigureRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        let config = decode(request.into_inner().config, &self.schemas.provider.ty());
        let diagnostics = encode(config.map(|config| self.provider.configure(config)));
        Ok(Response::new(wire::DiagnosticsResponse { diagnostics }))
    }

    async fn validate_resource_config(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        let request = request.into_inner();
        let config = self.resource(&request.type_name).and_then(|ty| decode(request.config, ty));
        let diagnostics = encode(config.map(|config| self.provider.validate(&config)));
        Ok(Response::new(wire::DiagnosticsResponse { diagnostics }))
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<wire::UpgradeRequest>,
    ) -> Answer<wire::UpgradeResponse> {
        let request = request.into_inner();
        let reply = self.resource(&request.type_name).and_then(|ty| {
            let stored = json::parse(&request.raw_state.unwrap_or_default().json)?;
            let state = json::decode(&self.provider.upgrade(request.version, stored)?, ty)?;
            Ok(Instance { state, private: Vec::new() }.into())
        });
        let wire::StateResponse { state, diagnostics, .. } = self.encode_reply(reply);
        Ok(Response::new(wire::UpgradeResponse { upgraded_state: state, diagnostics }))
    }

    async fn read_resource(
        &self,
        request: Request<wire::ReadRequest>,
    ) -> Answer<wire::StateResponse> {
        let wire::ReadRequest { type_name, current_state, private } = request.into_inner();
        let reply = async {
            let state = decode(current_state, self.resource(&type_name)?)?;
            Ok(self.provider.read(Instance { state, private }).await)
        };
        Ok(Response::new(self.encode_reply(reply.await)))
    }

    async fn plan_resource_change(
        &self,
        request: Request<wire::PlanRequest>,
    ) -> Answer<wire::PlanResponse> {
        let wire::PlanRequest { type_name, prior_state, proposed_new_state, prior_private } =
            request.into_inner();
        let reply = async {
            let change = self.change(&type_name, prior_state, prior_private, proposed_new_state)?;
            Ok(self.provider.plan(change).await)
        };
        let wire::StateResponse { state, private, diagnostics } = self.encode_reply(reply.await);
        let response =
            wire::PlanResponse { planned_state: state, planned_private: private, diagnostics };
        Ok(Response::new(response))
    }

    async fn apply_resource_change(
        &self,
        request: Request<wire::ApplyRequest>,
    ) -> Answer<wire::ApplyResponse> {
        let wire::ApplyRequest { type_name, prior_state, planned_state, planned_private } =
            request.into_inner();
        let reply = async {
            let change = self.change(&type_name, prior_state, planned_private, planned_state)?;
            Ok(self.provider.apply(change).await)
        };
        let wire::StateResponse { state, private, diagnostics } = self.encode_reply(reply.await);
        Ok(Response::new(wire::ApplyResponse { new_state: state, private, diagnostics }))
    }

    async fn import_resource_state(
        &self,
        request: Request<wire::ImportRequest>,
    ) -> Answer<wire::ImportResponse> {
        let wire::ImportRequest { type_name, id } = request.into_inner();
        let instance = self.resource(&type_name).and_then(|_| self.provider.import(&id));
        let wire::StateResponse { state, private, diagnostics } =
            self.encode_reply(instance.map(Reply::from));
        let imported = wire::ImportedResource { type_name, state, private };
        let imported_resources = diagnostics.is_empty().then_some(imported).into_iter().collect();
        Ok(Response::new(wire::ImportResponse { imported_resources, diagnostics }))
    }

    async fn move_resource_state(
        &self,
        request: Request<wire::MoveRequest>,
    ) -> Answer<wire::StateResponse> {
        let request = request.into_inner();
        let instance = self.resource(&request.target_type_name).and_then(|_| {
            self.provider.adopt(Source {
                provider: request.source_provider_address,
                type_name: request.source_type_name,
                version: request.source_schema_version,
                attributes: json::parse(&request.source_state.unwrap_or_default().json)?,
                private: request.source_private,
            })
        });
        Ok(Response::new(self.encode_reply(instance.map(Reply::from))))
    }

    async fn validate_action_config(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        let diagnostics = self.action(request).map(|config| self.provider.validate_action(&config));
        Ok(Response::new(wire::DiagnosticsResponse { diagnostics: encode(diagnostics) }))
    }

    async fn plan_action(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<wire::DiagnosticsResponse> {
        let diagnostics = self.action(request).map(|config| self.provider.plan_action(&config));
        Ok(Response::new(wire::DiagnosticsResponse { diagnostics: encode(diagnostics) }))
    }

    type InvokeActionStream = UnboundedReceiverStream<Result<wire::ActionEvent, Status>>;

    async fn invoke_action(
        &self,
        request: Request<wire::TypedConfigRequest>,
    ) -> Answer<Self::InvokeActionStream> {
        use wire::action_event::Type as Event;

        let (config, provider) = (self.action(request), self.provider.clone());
        let (events, stream) = mpsc::unbounded_channel();
        let send = move |event| _ = events.send(Ok(wire::ActionEvent { r#type: Some(event) }));
        tokio::spawn(async move {
            let (progress, mut lines) = mpsc::unbounded_channel();
            let invoke = async move { Ok(provider.invoke(config?, progress).await) };
            let forward = async {
                while let Some(message) = lines.recv().await {
                    send(Event::Progress(wire::Progress { message }));
                }
            };
            let diagnostics = encode(tokio::join!(invoke, forward).0);
            send(Event::Completed(wire::DiagnosticsResponse { diagnostics }));
        });
        Ok(Response::new(UnboundedReceiverStream::new(stream)))
    }

    async fn stop_provider(&self, _: Request<wire::Empty>) -> Answer<wire::Empty> {
        self.provider.stop();
        Ok(Response::new(wire::Empty {}))
    }
}

fn decode(value: Option<wire::DynamicValue>, ty: &Type) -> Result<Value, Diagnostic> {
    Ok(match value {
        Some(value) if !value.msgpack.is_empty() => msgpack::decode(&value.msgpack, ty)?,
        Some(value) if !value.json.is_empty() => json::decode(&json::parse(&value.json)?, ty)?,
        _ => Value::Null,
    })
}

fn encode(diagnostics: Result<Vec<Diagnostic>, Diagnostic>) -> Vec<wire::Diagnostic> {
    diagnostics.unwrap_or_else(|error| vec![error]).into_iter().map(Into::into).collect()
}

impl From<CodecError> for Diagnostic {
    fn from(error: CodecError) -> Diagnostic {
        Diagnostic::error(
            "A value cannot pass between Terraform and the provider",
            error.to_string(),
        )
    }
}
