//! The service at which people have accounts, as the operator describes it.

use std::collections::BTreeMap;

use sayso_protocol::{Identifier, secret};
use serde::{Deserialize, Serialize};
use url::Url;

use super::paths;

#[derive(Clone)]
pub struct AccountSettings {
    pub kind: AccountKind,
    /// `None` for a program.
    pub upstream: Option<Upstream>,
    /// The party that gets the tokens, as the gateway names it.
    pub destination: String,
    /// How a token is sent, which the lookup does as the gateway would.
    pub header: http::HeaderName,
    pub prefix: String,
    pub lookup: Option<NameLookup>,
}

#[derive(Clone)]
pub enum AccountKind {
    /// The person pastes one.
    Token {
        hint: Option<String>,
        hint_url: Option<Url>,
    },
    OAuth(Box<OAuthSettings>),
}

#[derive(Clone)]
pub struct Upstream {
    pub url: Identifier,
    pub is_mcp: bool,
}

/// Asks the service whose a token is.
#[derive(Clone)]
pub struct NameLookup {
    pub url: Url,
    /// Members of the answer, with dots between their levels. The first that is there counts.
    pub members: Vec<String>,
    /// The values of `error` by which a service that never answers 401 refuses a token.
    pub lapsed_on: Vec<String>,
}

/// What is `None` is discovered.
#[derive(Clone)]
pub struct OAuthSettings {
    /// Its service then takes no `resource`, also in front of an MCP server.
    pub is_preset: bool,
    /// Off only where the service refuses it from a client with a secret.
    pub has_pkce: bool,
    pub issuer: Option<Identifier>,
    /// For authorization, and for tokens.
    pub endpoints: Option<(Url, Url)>,
    pub revocation_endpoint: Option<Url>,
    pub revocation: Revocation,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub authentication: Option<Authentication>,
    pub scopes: Option<Vec<String>>,
    /// Asked for beside `scopes`, since a refresh or the lookup needs them.
    pub added_scopes: Vec<String>,
    pub scope_parameter: String,
    pub scope_separator: String,
    pub parameters: BTreeMap<String, String>,
    /// The member of a token response that holds the person's tokens, if it is there.
    pub token_member: Option<String>,
    /// Error codes and descriptions, beside the standard ones, that mean that a grant is over.
    pub lapsed_on: Vec<String>,
}

/// How a client shows its secret.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authentication {
    ClientSecretBasic,
    ClientSecretPost,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revocation {
    /// RFC 7009.
    #[default]
    Standard,
    /// The same, but it ends every token of that client for that account.
    WholeGrant,
    /// `DELETE`, with the access token in JSON.
    Github,
}

impl AccountSettings {
    pub fn oauth(&self) -> Option<&OAuthSettings> {
        if let AccountKind::OAuth(it) = &self.kind { Some(it) } else { None }
    }

    /// Changes when tokens would go to another party than the one that they were given for.
    pub fn fingerprint(&self) -> String {
        let (oauth, origin) = (self.oauth(), |url: &Url| url.origin().ascii_serialization());
        let parts = [
            Some(self.destination.clone()),
            self.lookup.as_ref().map(|it| origin(&it.url)).filter(|it| *it != self.destination),
            oauth.and_then(|it| it.issuer.as_ref()).map(Identifier::origin),
            oauth.map(|it| it.client_id.clone().unwrap_or("discovered".to_owned())),
            oauth.and_then(|it| it.endpoints.as_ref()).map(|(_, token)| origin(token)),
        ];
        secret::hash_parts(parts.map(Option::unwrap_or_default))
    }

    /// The addresses that the operator wrote.
    pub fn named(&self) -> impl Iterator<Item = &Url> {
        let of_oauth = self.oauth().into_iter().flat_map(|it| {
            let endpoints = it.endpoints.iter().flat_map(|(first, second)| [first, second]);
            endpoints.chain(it.issuer.iter().map(Identifier::url)).chain(&it.revocation_endpoint)
        });
        let upstream = self.upstream.iter().map(|it| it.url.url());
        of_oauth.chain(upstream).chain(self.lookup.iter().map(|it| &it.url))
    }
}

/// Names a resource in a path.
pub fn tag(resource: &Identifier) -> String {
    secret::hash(resource.canonical())
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(12)
        .collect()
}

/// Each resource has its own, so that one service cannot pass for another (RFC 9700, 4.4.2.2).
pub fn callback_url(issuer: &Identifier, resource: &Identifier) -> String {
    issuer.join(&format!("{}/{}", paths::ACCOUNT_CALLBACK, tag(resource)))
}
