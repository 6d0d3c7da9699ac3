//! Issuing and reading access tokens. There is no row for any of them.

use sayso_db::Sql;
use sayso_protocol::jose::Jwt;
use sayso_protocol::token::{ACCESS_TOKEN_TYPE, AccessClaims, ApprovedStep, TokenResponse};
use sayso_protocol::{Identifier, Scope};

use crate::clients::AuthenticatedClient;
use crate::connections::Connection;
use crate::error::{Error, Result, invalid_target};
use crate::{Server, people};

/// What a token is about to be issued for.
pub struct Authority<'a> {
    client: &'a AuthenticatedClient,
    resource: &'a Identifier,
    scope: Scope,
    person: Option<&'a str>,
    descends_from: Vec<String>,
    step: Option<ApprovedStep>,
}

impl<'a> Authority<'a> {
    pub fn new(client: &'a AuthenticatedClient, resource: &'a Identifier, scope: Scope) -> Self {
        Self { client, resource, scope, person: None, descends_from: Vec::new(), step: None }
    }

    /// A token acts for a person only through a connection.
    pub fn through(self, connection: Option<&'a Connection>) -> Self {
        let person = connection.map(|connection| connection.sub.as_str());
        Self { person, ..self.ending_with(connection.map(|connection| connection.id.clone())) }
    }

    pub fn ending_with(mut self, ids: impl IntoIterator<Item = String>) -> Self {
        self.descends_from.extend(ids);
        self
    }

    pub fn for_step(self, digest: Option<String>) -> Self {
        Self { step: Some(ApprovedStep::new(digest)), ..self }
    }

    pub async fn issue(self, server: &Server, sql: &mut Sql) -> Result<TokenResponse> {
        let resource = server.resources.find(self.resource.as_str());
        let resource =
            resource.ok_or_else(|| invalid_target("the resource is no longer served"))?;
        let lifetime = match self.step {
            Some(_) => server.lifetimes.approved_token.get(),
            None => server.lifetimes.access_token.get(),
        };
        let (issuer, now) = (&server.issuer, server.now());
        let mut claims = AccessClaims::new(
            issuer,
            resource.id(),
            &self.client.id,
            self.scope,
            now,
            now + lifetime,
        );
        if let Some(sub) = self.person {
            claims.sub = sub.to_owned();
            claims.locale = people::get(sql, sub).await?.language;
        }
        claims.descends_from = self.descends_from;
        claims.step = self.step;
        let token =
            server.keys.signer().sign(ACCESS_TOKEN_TYPE, &claims).map_err(Error::internal)?;
        Ok(TokenResponse::bearer(token, lifetime.as_secs(), claims.scope))
    }
}

/// The claims of an unexpired token that this server signed. It may still have been ended.
pub(super) fn read(server: &Server, token: &str) -> Option<AccessClaims> {
    let jwt = Jwt::parse(token).ok().filter(|jwt| jwt.has_type(ACCESS_TOKEN_TYPE))?;
    jwt.verify(&server.keys.key_set()).ok()?;
    let claims: AccessClaims = jwt.unverified_claims().ok()?;
    (server.issuer.is(&claims.iss) && server.now() < claims.exp).then_some(claims)
}
