//! `[api.account]` and `[resource.account]`, as the server needs them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use sayso_gateway::{AccountConfig, AccountKind as Kind};
use sayso_protocol::{Identifier, is_loopback};
use sayso_server::{
    AccountKind, AccountSettings, AccountUpstream, Authentication, NameLookup, OAuthSettings,
    Revocation,
};
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::source::Source;

/// Sayso sets these itself.
const OWN_PARAMETERS: [&str; 7] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Preset {
    site: String,
    api: Option<PresetApi>,
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
    revocation_endpoint: Option<String>,
    revocation: Revocation,
    authentication: Option<Authentication>,
    parameters: BTreeMap<String, String>,
    needs_scopes: Option<bool>,
    added_scopes: Vec<String>,
    scope_parameter: Option<String>,
    scope_separator: Option<String>,
    token_member: Option<String>,
    has_pkce_with_secret: Option<bool>,
    lapsed_on: Vec<String>,
    lookup: Option<PresetLookup>,
    hint_url: Option<String>,
}

#[derive(Deserialize)]
struct PresetApi {
    usual: String,
    elsewhere: String,
}

#[derive(Deserialize)]
struct PresetLookup {
    url: String,
    members: Vec<String>,
    #[serde(default)]
    lapsed_on: Vec<String>,
}

/// One table, with its preset.
struct Reading<'a> {
    account: &'a AccountConfig,
    upstream: Option<AccountUpstream>,
    preset: Preset,
    site: String,
}

pub fn settings(
    source: &Source,
    written: &Spanned<AccountConfig>,
    (upstream, destination): (Option<AccountUpstream>, String),
    callback: &str,
) -> Result<AccountSettings> {
    let read = Reading::new(written.get_ref(), upstream)
        .and_then(|it| it.settings(source.directory(), destination));
    read.map_err(|problem| source.error(written.span(), problem.replace("{callback}", callback)))
}

impl<'a> Reading<'a> {
    fn new(account: &'a AccountConfig, upstream: Option<AccountUpstream>) -> Result<Self, String> {
        let Some(name) = &account.preset else {
            let alone = Self { account, upstream, preset: Preset::default(), site: String::new() };
            return account
                .site
                .is_none()
                .then_some(alone)
                .ok_or("`site` needs a `preset`".to_owned());
        };
        let mut presets: BTreeMap<String, Preset> =
            toml::from_str(include_str!("presets.toml")).map_err(|error| error.to_string())?;
        let known = Vec::from_iter(presets.keys().cloned()).join(", ");
        let preset = presets.remove(&name.to_lowercase());
        let preset =
            preset.ok_or_else(|| format!("there is no preset `{name}`; choose one of {known}"))?;
        let site = match (&account.site, preset.site.as_str(), &upstream) {
            (Some(site), ..) => site.as_str().trim_end_matches('/').to_owned(),
            // It can be served below a path.
            (None, "{upstream}", Some(AccountUpstream { url, .. })) => {
                let above = url.path().rsplit_once("/api/").or(url.path().rsplit_once("/api"));
                format!("{}{}", url.origin(), above.unwrap_or_default().0)
            }
            (None, "{upstream}", None) => {
                return Err("add `site`, the address of the service".to_owned());
            }
            (None, usual, _) => usual.to_owned(),
        };
        Ok(Self { account, upstream, preset, site })
    }

    /// The operator's address, or else the preset's.
    fn url(&self, own: Option<&Url>, preset: Option<&String>) -> Result<Option<Url>, String> {
        let filled = preset.map(|it| {
            let api = self.preset.api.as_ref().map_or("", |api| {
                if self.site == self.preset.site { &api.usual } else { &api.elsewhere }
            });
            let client_id = self.account.client_id.as_deref().unwrap_or_default();
            it.replace("{api}", api).replace("{site}", &self.site).replace("{client_id}", client_id)
        });
        let url = match own {
            Some(own) => Some(own.clone()),
            None => filled
                .map(|it| Url::parse(&it).map_err(|why| format!("`{it}`: {why}")))
                .transpose()?,
        };
        let is_upstream =
            |url: &Url| self.upstream.iter().any(|it| it.url.url().origin() == url.origin());
        let is_safe = |url: &Url| {
            url.scheme() == "https"
                || (url.scheme() == "http" && (is_loopback(url) || is_upstream(url)))
        };
        match url {
            Some(url) if !is_safe(&url) => {
                Err(format!("{url} must be https, unless it is the upstream or on loopback"))
            }
            url => Ok(url),
        }
    }

    fn settings(self, directory: &Path, destination: String) -> Result<AccountSettings, String> {
        let (account, (header, prefix)) = (self.account, self.account.header()?);
        let (other, name) = if account.kind == Kind::Token {
            (Kind::OAuth, "oauth")
        } else {
            (Kind::Token, "token")
        };
        if let Some(key) = account.key_for(other) {
            return Err(format!(r#"`{key}` is for kind = "{name}""#));
        }
        let kind = match account.kind {
            Kind::Token => AccountKind::Token {
                hint: account.hint.clone(),
                hint_url: self.url(account.hint_url.as_ref(), self.preset.hint_url.as_ref())?,
            },
            Kind::OAuth => AccountKind::OAuth(Box::new(self.oauth(directory)?)),
        };
        // A preset's lookup is the service's own, whatever a program or another header takes.
        let is_usual = account.lookup.is_none() && account.env.is_some();
        let prefix = if is_usual { "Bearer ".to_owned() } else { prefix };
        Ok(AccountSettings {
            kind,
            header,
            prefix,
            lookup: self.lookup()?,
            upstream: self.upstream,
            destination,
        })
    }

    fn lookup(&self) -> Result<Option<NameLookup>, String> {
        let Some(own) = &self.account.lookup else {
            let Some(PresetLookup { url, members, lapsed_on }) = &self.preset.lookup else {
                return Ok(None);
            };
            let (members, lapsed_on) = (members.clone(), lapsed_on.clone());
            return Ok(self.url(None, Some(url))?.map(|url| NameLookup {
                url,
                members,
                lapsed_on,
            }));
        };
        let whole = match self.upstream.as_ref().filter(|_| own.url.starts_with('/')) {
            Some(upstream) => upstream.url.join(&own.url),
            None => own.url.clone(),
        };
        let url = Url::parse(&whole)
            .map_err(|_| "the lookup's `url` is a whole URL, or a path below `upstream`")?;
        let (members, lapsed_on) = (vec![own.name.clone()], Vec::new());
        Ok(self.url(Some(&url), None)?.map(|url| NameLookup { url, members, lapsed_on }))
    }

    fn oauth(&self, directory: &Path) -> Result<OAuthSettings, String> {
        let (account, preset, is_preset) =
            (self.account, &self.preset, self.account.preset.is_some());
        let authorization = self
            .url(account.authorization_endpoint.as_ref(), preset.authorization_endpoint.as_ref())?;
        let token = self.url(account.token_endpoint.as_ref(), preset.token_endpoint.as_ref())?;
        self.url(account.issuer.as_ref().map(Identifier::url), None)?;
        let mut parameters = preset.parameters.clone();
        parameters.extend(account.parameters.clone().unwrap_or_default());
        let has_no_scopes = account.scopes.as_ref().is_none_or(Vec::is_empty);
        let problems = [
            (
                authorization.is_some() != token.is_some(),
                "give both `authorization_endpoint` and `token_endpoint`, or neither",
            ),
            (
                (token.is_some() || account.client_secret.is_some()) && account.client_id.is_none(),
                "add `client_id`, which the service gives when you register Sayso there with the redirect URI {callback}",
            ),
            (
                token.is_none() && account.issuer.is_none() && self.upstream.is_none(),
                "there is no upstream at which to discover the login; add `preset`, `issuer` or the endpoints",
            ),
            (
                is_preset && has_no_scopes && preset.needs_scopes != Some(false),
                "add `scopes`, with what agents need there",
            ),
            (
                OWN_PARAMETERS.iter().any(|it| parameters.contains_key(*it)),
                "`parameters` has one that Sayso sets itself; remove it",
            ),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(is_there, _)| *is_there) {
            return Err(problem.to_owned());
        }
        let authentication =
            account.client_authentication.clone().map(Authentication::deserialize).transpose();
        let authentication = authentication
            .map_err(|_| "`client_authentication` is client_secret_basic or client_secret_post")?;
        let scopes =
            account.scopes.as_ref().map(|all| all.iter().flat_map(|it| it.split_whitespace()));
        Ok(OAuthSettings {
            is_preset,
            has_pkce: account.client_secret.is_none() || preset.has_pkce_with_secret != Some(false),
            issuer: account.issuer.clone(),
            endpoints: authorization.zip(token),
            revocation_endpoint: self
                .url(account.revocation_endpoint.as_ref(), preset.revocation_endpoint.as_ref())?,
            revocation: preset.revocation,
            client_id: account.client_id.clone(),
            client_secret: account
                .client_secret
                .as_ref()
                .map(|it| it.read(directory))
                .transpose()?,
            authentication: authentication.or(preset.authentication),
            scopes: scopes.map(|all| all.map(str::to_owned).collect()),
            added_scopes: preset.added_scopes.clone(),
            scope_parameter: preset.scope_parameter.clone().unwrap_or("scope".to_owned()),
            scope_separator: preset.scope_separator.clone().unwrap_or(" ".to_owned()),
            parameters,
            token_member: preset.token_member.clone(),
            lapsed_on: preset.lapsed_on.clone(),
        })
    }
}
