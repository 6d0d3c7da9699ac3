//! The checks on an authorization request.

use std::sync::Arc;

use sayso_protocol::{ErrorCode, Scope};
use serde_json::Value;

use crate::Server;
use crate::clients::Client;
use crate::error::{Error, Result, invalid_request};
use crate::params::Params;
use crate::resources::Resource;
use crate::works::{self, Applicant, Proposal, Subject};

pub(super) struct AuthorizationRequest {
    pub resource: Arc<Resource>,
    pub scope: Scope,
    pub code_challenge: String,
    pub key: Option<String>,
    pub instances: Vec<Value>,
}

impl AuthorizationRequest {
    pub async fn read(
        server: &Server,
        client: &Client,
        params: &Params,
        subject: Subject<'_>,
    ) -> Result<Self> {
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
        let key = params.get("dpop_jkt").map(str::to_owned);
        if key.as_ref().is_some_and(|it| it.len() != 43) {
            return Err(invalid_request("`dpop_jkt` must be a SHA-256 thumbprint in base64url"));
        }
        let details = params.details()?;
        let resource = works::target(server, client, params, &details)?;
        let scope = client.direct_scope(params.scope()?, &resource)?;
        let applicant = Applicant { client, subject, resource: &resource, scope: &scope };
        let proposals = applicant.review(server, &mut server.db.read(), &details).await?;
        if let Subject::Person(_) = subject {
            applicant.learn(server, &proposals).await?;
        }
        let instances = proposals.iter().map(Proposal::to_json).collect();
        Ok(Self { resource, scope, code_challenge, key, instances })
    }
}
