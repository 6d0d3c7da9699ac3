//! The checks on an authorization request.

use std::sync::Arc;

use sayso_protocol::{ErrorCode, Scope};

use crate::Server;
use crate::clients::Client;
use crate::error::{Error, Result, invalid_request};
use crate::params::Params;
use crate::resources::Resource;

pub(super) struct AuthorizationRequest {
    pub resource: Arc<Resource>,
    pub scope: Scope,
    pub code_challenge: String,
}

impl AuthorizationRequest {
    pub fn read(server: &Server, client: &Client, params: &Params) -> Result<Self> {
        if params.require("response_type")? != "code" {
            let description = "`response_type` must be code".to_owned();
            return Err(Error::Refused(ErrorCode::UnsupportedResponseType, description));
        }
        let code_challenge = params.require("code_challenge")?.to_owned();
        if params.get("code_challenge_method") != Some("S256") || code_challenge.len() != 43 {
            return Err(invalid_request(
                "`code_challenge_method` must be S256, with an unpadded base64url `code_challenge`",
            ));
        }
        let resource = server.resources.choose(client, params.get("resource"))?;
        let scope = client.direct_scope(params.scope()?, &resource)?;
        Ok(Self { resource, scope, code_challenge })
    }
}
