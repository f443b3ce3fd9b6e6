//! The calls that go to a [`DataSource`].

use super::convert::{Encoded, decode, encode};
use super::registry::Registry;
use crate::{DataSource, Diagnostic, wire};

impl Registry<dyn DataSource> {
    pub fn validate(
        &self,
        request: wire::TypedConfigRequest,
    ) -> Result<Vec<Diagnostic>, Diagnostic> {
        let data_source = self.find(&request.type_name)?;
        Ok(data_source.handler.validate(&decode(request.config, &data_source.ty)?))
    }

    pub async fn read(&self, request: wire::TypedConfigRequest) -> Result<Encoded, Diagnostic> {
        let data_source = self.find(&request.type_name)?;
        let config = decode(request.config, &data_source.ty)?;
        Ok(encode(data_source.handler.read(config).await, &data_source.ty))
    }
}
