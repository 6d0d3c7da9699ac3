//! What a client that registers itself says (RFC 7591, section 2), and which clients an operator
//! lets do so.

use sayso_protocol::{ErrorCode, is_loopback, text};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::{Host, Url};

use super::client::{self, MAX_NAME_CHARS, Registration, StoredCredential};
use super::error::{Error, Result};

const MAX_REDIRECT_URIS: usize = 20;
/// Every host is shown beside the name, in full, also in a notification.
const MAX_HOSTS_BYTES: usize = 300;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SelfRegistration {
    /// RFC 7591.
    pub dynamic: bool,
    pub metadata_documents: bool,
    /// `None` is every domain.
    domains: Option<Vec<Domain>>,
    pub dangerously_fetch_from_loopback: bool,
}

impl Default for SelfRegistration {
    fn default() -> Self {
        Self {
            dynamic: true,
            metadata_documents: true,
            domains: None,
            dangerously_fetch_from_loopback: false,
        }
    }
}

impl SelfRegistration {
    pub fn is_for_some_domains(&self) -> bool {
        self.domains.is_some()
    }

    pub fn admit(&self, url: &Url) -> Result<(), String> {
        if self.domains.as_ref().is_none_or(|list| list.iter().any(|it| it.covers(url))) {
            return Ok(());
        }
        let place = client::destination(url);
        Err(format!("this server does not take clients at {place}; ask its operator"))
    }

    /// Anyone can name any host in a registration, but only that host gets the codes.
    pub fn admit_dynamic(&self, registration: &Registration) -> Result<(), String> {
        if !self.dynamic {
            return Err("this server does not take dynamically registered clients".to_owned());
        }
        registration.callbacks().try_for_each(|url| self.admit(&url))
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
enum Domain {
    Exactly(String),
    /// With its leading dot.
    Below(String),
    Loopback,
    /// An application's own scheme, whose host means nothing.
    Scheme(String),
}

impl Domain {
    fn covers(&self, url: &Url) -> bool {
        let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        match self {
            Self::Exactly(name) => host == Some(name),
            Self::Below(suffix) => host.is_some_and(|host| host.ends_with(suffix)),
            Self::Loopback => host.is_some() && is_loopback(url),
            Self::Scheme(scheme) => host.is_none() && url.scheme() == scheme,
        }
    }
}

impl TryFrom<String> for Domain {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let name = |text: &str| match Host::parse(text) {
            Ok(Host::Domain(name)) if !name.contains('*') && !name.starts_with('.') => Some(name),
            _ => None,
        };
        let domain = if written == "localhost" {
            Some(Self::Loopback)
        } else if let Some(parent) = written.strip_prefix("*.") {
            name(parent).map(|parent| Self::Below(format!(".{parent}")))
        } else if let Some(scheme) = written.strip_suffix(':') {
            let url = Url::parse(&written).ok().filter(|it| it.scheme() == scheme);
            url.map(|_| Self::Scheme(scheme.to_owned()))
        } else {
            name(&written).map(Self::Exactly)
        };
        domain.ok_or_else(|| {
            format!(
                "`{written}` is not a domain; write agent.example, *.agent.example, localhost, or \
                 an app's scheme such as cursor:"
            )
        })
    }
}

/// Members that are unknown, null or empty are ignored.
pub struct Metadata(Map<String, Value>);

impl Metadata {
    pub fn new(json: Value) -> Result<Self> {
        let Value::Object(mut members) = json else {
            return Err(invalid("the client's metadata must be a JSON object"));
        };
        members.retain(|_, it| !(it.is_null() || it == "" || *it == Value::Array(Vec::new())));
        Ok(Self(members))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        let wrong = || invalid(format!("`{name}` must be a string"));
        self.get(name).map(|it| it.as_str().ok_or_else(wrong)).transpose()
    }

    pub fn list(&self, name: &str) -> Result<Vec<&str>> {
        let Some(value) = self.get(name) else { return Ok(Vec::new()) };
        let items = value.as_array().and_then(|all| all.iter().map(Value::as_str).collect());
        items.ok_or_else(|| invalid(format!("`{name}` must be an array of strings")))
    }

    pub fn registration(&self) -> Result<Registration> {
        for (name, needed) in [("grant_types", "authorization_code"), ("response_types", "code")] {
            let listed = self.list(name)?;
            if !listed.is_empty() && !listed.contains(&needed) {
                return Err(invalid(format!(
                    "`{name}` must have {needed}: a client that registers itself gets tokens \
                     only by a person's consent"
                )));
            }
        }
        let name = text::plain(self.text("client_name")?.unwrap_or_default(), MAX_NAME_CHARS);
        let registration = Registration {
            redirect_uris: self.redirect_uris()?,
            self_registered: true,
            requires_dpop: match self.get("dpop_bound_access_tokens").map(Value::as_bool) {
                Some(None) => {
                    return Err(invalid("`dpop_bound_access_tokens` must be true or false"));
                }
                flag => flag == Some(Some(true)),
            },
            ..Registration::named(if name.is_empty() { "Unnamed agent" } else { &name })
        };
        if registration.hosts().len() > MAX_HOSTS_BYTES {
            return Err(bad_redirect(format!(
                "the hosts of `redirect_uris` are together longer than {MAX_HOSTS_BYTES} bytes"
            )));
        }
        Ok(registration)
    }

    fn redirect_uris(&self) -> Result<Vec<String>> {
        let uris = self.list("redirect_uris").unwrap_or_default();
        if !(1..=MAX_REDIRECT_URIS).contains(&uris.len()) {
            return Err(bad_redirect(format!(
                "`redirect_uris` must be an array of 1 to {MAX_REDIRECT_URIS} URIs"
            )));
        }
        let checked = uris.into_iter().map(|uri| match client::check_redirect(uri) {
            Ok(()) => Ok(uri.to_owned()),
            Err(problem) => {
                Err(bad_redirect(format!("the redirect URI `{}` {problem}", text::plain(uri, 200))))
            }
        });
        checked.collect()
    }

    /// For `private_key_jwt`.
    pub fn keys(&self, settings: &SelfRegistration) -> Result<StoredCredential> {
        match (self.get("jwks"), self.text("jwks_uri")?) {
            (Some(keys), None) => {
                client::public_keys(&keys.to_string()).map(StoredCredential::Keys).map_err(invalid)
            }
            (None, Some(uri)) => {
                let url = Url::parse(uri).ok().filter(|url| can_fetch(settings, url));
                let url = url.ok_or_else(|| invalid("`jwks_uri` must be an https URL"))?;
                settings.admit(&url).map_err(|why| invalid(format!("`jwks_uri`: {why}")))?;
                Ok(StoredCredential::KeysAt(url))
            }
            _ => Err(invalid("private_key_jwt needs either `jwks` or `jwks_uri`")),
        }
    }
}

/// By its form alone. Where it leads is checked on connecting.
pub fn can_fetch(settings: &SelfRegistration, url: &Url) -> bool {
    let allows_http = settings.dangerously_fetch_from_loopback && is_loopback(url);
    (url.scheme() == "https" || (url.scheme() == "http" && allows_http))
        && url.username().is_empty()
        && url.password().is_none()
        && url.fragment().is_none()
}

pub fn invalid(description: impl Into<String>) -> Error {
    Error::Refused(ErrorCode::InvalidClientMetadata, description.into())
}

pub fn bad_redirect(description: String) -> Error {
    Error::Refused(ErrorCode::InvalidRedirectUri, description)
}
