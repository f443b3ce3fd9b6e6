//! The calls that go to a [`Resource`].

use super::convert::{decode, encode};
use super::registry::Registry;
use crate::{Change, Diagnostic, Instance, MovedResource, Resource, json, wire};

/// An error means that the call gave no instance to encode.
type StateResult = Result<wire::StateResponse, Diagnostic>;

impl Registry<dyn Resource> {
    pub fn upgrade(&self, request: wire::UpgradeRequest) -> StateResult {
        let resource = self.find(&request.type_name)?;
        let stored = json::parse(&request.raw_state.unwrap_or_default().json)?;
        let upgraded = resource.handler.upgrade(request.version, stored)?;
        let state = json::decode(&upgraded, &resource.ty)?;
        Ok(encode(Instance { state, private: Vec::new() }, &resource.ty))
    }

    pub async fn read(&self, request: wire::ReadRequest) -> StateResult {
        let resource = self.find(&request.type_name)?;
        let state = decode(request.current_state, &resource.ty)?;
        let current = Instance { state, private: request.private };
        Ok(encode(resource.handler.read(current).await, &resource.ty))
    }

    pub async fn plan(&self, request: wire::PlanRequest) -> StateResult {
        let resource = self.find(&request.type_name)?;
        let state = decode(request.prior_state, &resource.ty)?;
        let change = Change {
            prior: Instance { state, private: request.prior_private },
            wanted: decode(request.proposed_new_state, &resource.ty)?,
        };
        Ok(encode(resource.handler.plan(change).await, &resource.ty))
    }

    pub async fn apply(&self, request: wire::ApplyRequest) -> StateResult {
        let resource = self.find(&request.type_name)?;
        let state = decode(request.prior_state, &resource.ty)?;
        let change = Change {
            prior: Instance { state, private: request.planned_private },
            wanted: decode(request.planned_state, &resource.ty)?,
        };
        Ok(encode(resource.handler.apply(change).await, &resource.ty))
    }

    pub fn import(&self, request: &wire::ImportRequest) -> StateResult {
        let resource = self.find(&request.type_name)?;
        let instance = resource.handler.import(&request.id)?;
        Ok(encode(instance, &resource.ty))
    }

    pub fn move_state(&self, request: wire::MoveRequest) -> StateResult {
        let resource = self.find(&request.target_type_name)?;
        let instance = resource.handler.move_from(MovedResource {
            provider_address: request.source_provider_address,
            type_name: request.source_type_name,
            schema_version: request.source_schema_version,
            attributes: json::parse(&request.source_state.unwrap_or_default().json)?,
            private: request.source_private,
        })?;
        Ok(encode(instance, &resource.ty))
    }
}
