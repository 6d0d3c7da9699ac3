//! The keys that say how an upstream is reached, and what goes with each request.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue};
use sayso_protocol::Identifier;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::account;
use super::api::ApiConfig;
use super::{ConfigError, Secret, Setting, at, seconds};
use crate::rules::api::{IdentityHeaders, Upstream};
use crate::rules::headers::HOP_BY_HOP;
use crate::rules::mask::{self, Mask};

const MAX_TIMEOUT_SECONDS: u64 = 3600;
/// So long a parameter is a credential whatever its name, as `code` is at Azure.
const LONG_VALUE_BYTES: usize = 24;
/// A parameter whose name has one of these holds a credential.
const SECRET_WORDS: [&str; 6] = ["auth", "key", "password", "secret", "sig", "token"];

/// An upstream's URL, which unlike a resource's can have a query.
#[derive(Clone)]
pub struct UpstreamUrl {
    base: Identifier,
    query: Option<String>,
}

impl FromStr for UpstreamUrl {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (base, query) = written.split_once('?').unwrap_or((written, ""));
        if !query.is_ascii()
            || query.contains('#')
            || format!("/?{query}").parse::<PathAndQuery>().is_err()
        {
            return Err(
                "the query has a character that a URL cannot hold; percent-encode it".into()
            );
        }
        let base = base.parse::<Identifier>().map_err(|why| why.to_string())?;
        Ok(Self { base, query: (!query.is_empty()).then(|| query.to_owned()) })
    }
}

impl UpstreamUrl {
    fn read(setting: &Setting, directory: &Path) -> Result<Self, String> {
        match setting {
            Setting::Text(text) => text.parse(),
            // The parser's message could quote it.
            Setting::Secret(secret) => secret
                .read(directory)?
                .parse()
                .map_err(|_| "this secret is not an http or https URL".to_owned()),
        }
    }

    pub fn written(&self) -> String {
        self.query.iter().fold(self.base.to_string(), |base, query| format!("{base}?{query}"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CredentialConfig {
    header: String,
    #[serde(default)]
    prefix: String,
    secret: Option<Secret>,
    /// For a header that is no secret.
    value: Option<String>,
}

/// One table, or a list of them.
pub struct Credentials(Vec<CredentialConfig>);

/// By hand, because an untagged enum loses the cause of an error.
impl<'de> Deserialize<'de> for Credentials {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Credentials {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table with `header` and `secret`, or a list of them")
    }

    /// Serde's own message would quote a secret that was written in place.
    fn visit_str<E: serde::de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(serde::de::Unexpected::Other("text"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(map)).map(|one| Self(vec![one]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(list)).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IdentityConfig {
    name: Option<Spanned<String>>,
    email: Option<Spanned<String>>,
    groups: Option<Spanned<String>>,
}

pub fn header_name(written: &Spanned<String>) -> Result<HeaderName, ConfigError> {
    let name = written.get_ref();
    name.parse().map_err(|_| at(written, format!("`{name}` is not a header name")))
}

impl ApiConfig {
    pub(super) fn compile_upstream(&self, directory: &Path) -> Result<Upstream, ConfigError> {
        let read = |it: &Spanned<Setting>| {
            UpstreamUrl::read(it.get_ref(), directory).map_err(|why| at(it, why))
        };
        let url = self.upstream.as_ref().map(read).transpose()?;
        let words = self.command.iter().flat_map(Spanned::get_ref).map(|it| it.text().to_owned());
        let mut upstream = Upstream {
            base: url.as_ref().map(|it| it.base.clone()),
            query: url.as_ref().and_then(|it| it.query.clone()),
            headers: HeaderMap::new(),
            has_secret: false,
            account: None,
            destination: account::destination(
                url.as_ref().map(|it| &it.base),
                &Vec::from_iter(words),
            ),
            mask: None,
            identity: IdentityHeaders::default(),
            timeout: seconds(self.timeout.as_ref(), 1..=MAX_TIMEOUT_SECONDS, 30)?,
        };
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|it| name.to_lowercase().contains(it));
        let in_query = upstream
            .fixed_parameters()
            .filter(|(name, value)| is_secret(name) || value.len() >= LONG_VALUE_BYTES);
        let mut secrets = Vec::from_iter(in_query.map(|(_, value)| value.into_owned()));
        if let (Some(Setting::Secret(_)), Some(base)) =
            (self.upstream.as_ref().map(Spanned::get_ref), &upstream.base)
        {
            secrets.extend(
                base.path().split('/').filter(|it| it.len() >= LONG_VALUE_BYTES).map(str::to_owned),
            );
        }
        for written in self.credential.iter() {
            for it in &written.get_ref().0 {
                it.add(&mut upstream.headers, &mut secrets, directory)
                    .map_err(|why| at(written, why))?;
            }
        }
        upstream.has_secret = !secrets.is_empty();
        upstream.mask = Mask::new(secrets).map_err(|why| at(&self.name, why))?;
        if let Some(IdentityConfig { name, email, groups }) =
            self.identity.as_ref().map(Spanned::get_ref)
        {
            let mut taken = Vec::from_iter(upstream.headers.keys().cloned());
            let [name, email, groups] = [name, email, groups].map(|written| {
                let Some(written) = written else { return Ok(None) };
                let name = header_name(written)?;
                let is_framing = HOP_BY_HOP.contains(&name.as_str())
                    || name == "host"
                    || name.as_str().starts_with("content-");
                if taken.contains(&name) || is_framing || name.as_str().starts_with("sayso-") {
                    return Err(at(
                        written,
                        format!("`{name}` has another use; choose another header"),
                    ));
                }
                taken.push(name.clone());
                Ok(Some(name))
            });
            upstream.identity = IdentityHeaders { name: name?, email: email?, groups: groups? };
        }
        upstream.account =
            self.account.as_ref().map(|it| account::carrier(it, &upstream)).transpose()?;
        Ok(upstream)
    }
}

impl CredentialConfig {
    fn add(
        &self,
        headers: &mut HeaderMap,
        secrets: &mut Vec<String>,
        directory: &Path,
    ) -> Result<(), String> {
        let Self { header, prefix, .. } = self;
        let name: HeaderName =
            header.parse().map_err(|_| format!("`{header}` is not a header name"))?;
        let text = match (&self.secret, &self.value) {
            (Some(secret), None) => {
                secret.read(directory).inspect(|it| secrets.extend(mask::secrets_in(prefix, it)))?
            }
            (None, Some(value)) if !SECRET_WORDS.iter().any(|it| name.as_str().contains(it)) => {
                value.clone()
            }
            _ => {
                return Err(format!(
                    r#"give `{header}` a `secret`, such as {{ file = "api.key" }}; `value` is for a header that is no credential"#
                ));
            }
        };
        let value = HeaderValue::try_from(format!("{prefix}{text}"));
        let mut value = value.map_err(|_| "the credential must be one line of text")?;
        value.set_sensitive(self.secret.is_some());
        headers
            .insert(name, value)
            .map_or(Ok(()), |_| Err(format!("`{header}` is given twice; remove one")))
    }
}
