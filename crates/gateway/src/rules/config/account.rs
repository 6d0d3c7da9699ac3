//! `[api.account]`: each person has an account of their own at the API.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use sayso_protocol::Identifier;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::{ConfigError, Secret, at};
use crate::rules::api::{Carrier, Upstream};
use crate::rules::headers::HOP_BY_HOP;

/// The gateway heeds the first four keys, and the server all but `env`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountConfig {
    pub kind: AccountKind,
    header: Option<String>,
    prefix: Option<String>,
    pub env: Option<String>,
    pub hint: Option<String>,
    pub hint_url: Option<Url>,
    pub preset: Option<String>,
    pub site: Option<Identifier>,
    pub lookup: Option<LookupConfig>,
    pub issuer: Option<Identifier>,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub revocation_endpoint: Option<Url>,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub client_authentication: Option<toml::Value>,
    pub scopes: Option<Vec<String>>,
    pub parameters: Option<BTreeMap<String, String>>,
    /// These three repeat the `[[api]]` for a server that runs apart.
    pub upstream: Option<Identifier>,
    pub mcp: Option<bool>,
    pub command: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AccountKind {
    Token,
    OAuth,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupConfig {
    /// A whole one, or a path below the upstream.
    pub url: String,
    pub name: String,
}

impl AccountConfig {
    /// The header that takes a token, and what comes before it.
    pub fn header(&self) -> Result<(HeaderName, String), String> {
        let written = self.header.as_deref().unwrap_or("Authorization");
        let name: HeaderName =
            written.parse().map_err(|_| format!("`{written}` is not a header name"))?;
        let is_bearer =
            self.header.is_none() || (self.kind == AccountKind::OAuth && name == "authorization");
        let prefix = self
            .prefix
            .clone()
            .unwrap_or_else(|| if is_bearer { "Bearer " } else { "" }.to_owned());
        HeaderValue::try_from(&prefix).map_err(|_| "`prefix` must be one line of text")?;
        if name == "authorization"
            && !prefix.is_empty()
            && prefix.chars().all(char::is_alphanumeric)
        {
            return Err(format!(r#"a space follows the scheme; write prefix = "{prefix} ""#));
        }
        Ok((name, prefix))
    }

    /// The first key that is there of those for `kind`.
    pub fn key_for(&self, kind: AccountKind) -> Option<&'static str> {
        let for_token = [("hint", self.hint.is_some()), ("hint_url", self.hint_url.is_some())];
        let for_oauth = [
            ("issuer", self.issuer.is_some()),
            ("authorization_endpoint", self.authorization_endpoint.is_some()),
            ("token_endpoint", self.token_endpoint.is_some()),
            ("revocation_endpoint", self.revocation_endpoint.is_some()),
            ("client_id", self.client_id.is_some()),
            ("client_secret", self.client_secret.is_some()),
            ("client_authentication", self.client_authentication.is_some()),
            ("scopes", self.scopes.is_some()),
            ("parameters", self.parameters.is_some()),
        ];
        let keys = if kind == AccountKind::Token { &for_token[..] } else { &for_oauth };
        keys.iter().find(|(_, is_there)| *is_there).map(|(name, _)| *name)
    }

    /// The first key that is there of those that only a server heeds.
    pub fn key_for_server(&self) -> Option<&'static str> {
        let common = [
            ("preset", self.preset.is_some()),
            ("site", self.site.is_some()),
            ("lookup", self.lookup.is_some()),
        ];
        let common = common.into_iter().find(|(_, is_there)| *is_there).map(|(name, _)| name);
        common.or(self.key_for(AccountKind::Token)).or(self.key_for(AccountKind::OAuth))
    }
}

pub fn carrier(
    written: &Spanned<AccountConfig>,
    upstream: &Upstream,
) -> Result<Carrier, ConfigError> {
    let account = written.get_ref();
    if account.upstream.is_some() || account.mcp.is_some() || account.command.is_some() {
        return Err(at(written, "`upstream`, `mcp` and `command` belong in [[api]] itself"));
    }
    let problem = match (&account.env, upstream.base.is_none()) {
        (Some(_), false) => "`env` is for a `command`; an upstream gets a `header`",
        (None, true) => {
            r#"add `env`, the variable in which the program takes a token, like env = "API_TOKEN""#
        }
        (Some(_), true) if account.header.is_some() => {
            "a `command` gets no headers; remove `header`"
        }
        (Some(name), true) if name.is_empty() || name.contains(['=', '\0']) => {
            "`env` is not the name of a variable"
        }
        (Some(name), true) => {
            return Ok(Carrier::Variable(name.clone(), account.prefix.clone().unwrap_or_default()));
        }
        (None, false) => {
            let (name, prefix) = account.header().map_err(|why| at(written, why))?;
            let is_taken = upstream.own_headers().any(|it| *it == name)
                || HOP_BY_HOP.contains(&name.as_str())
                || ["host", "content-length", "content-type"].contains(&name.as_str());
            if is_taken {
                return Err(at(
                    written,
                    format!("`{name}` has another use; remove that, or choose another `header`"),
                ));
            }
            return Ok(Carrier::Header(name, prefix));
        }
    };
    Err(at(written, problem))
}

/// Who gets people's tokens: the upstream's origin, or else a command. Digits are left out of that, so
/// that a new version keeps its accounts.
pub fn destination(upstream: Option<&Identifier>, command: &[String]) -> String {
    upstream.map_or_else(|| command.join(" ").replace(char::is_numeric, ""), Identifier::origin)
}
