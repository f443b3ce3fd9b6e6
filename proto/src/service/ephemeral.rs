//! The calls that go to an [`EphemeralResource`].

use super::convert::{Encoded, decode, encode};
use super::registry::Registry;
use crate::{Diagnostic, EphemeralResource, wire};

impl Registry<dyn EphemeralResource> {
    pub fn validate(
        &self,
        request: wire::TypedConfigRequest,
    ) -> Result<Vec<Diagnostic>, Diagnostic> {
        let ephemeral = self.find(&request.type_name)?;
        Ok(ephemeral.handler.validate(&decode(request.config, &ephemeral.ty)?))
    }

    pub async fn open(&self, request: wire::TypedConfigRequest) -> Result<Encoded, Diagnostic> {
        let ephemeral = self.find(&request.type_name)?;
        let config = decode(request.config, &ephemeral.ty)?;
        Ok(encode(ephemeral.handler.open(config).await, &ephemeral.ty))
    }

    /// Terraform closes whatever it opened, and needs an answer although nothing is held open.
    pub fn close(&self, request: wire::CloseRequest) -> Result<Vec<Diagnostic>, Diagnostic> {
        self.find(&request.type_name)?;
        Ok(Vec::new())
    }
}
