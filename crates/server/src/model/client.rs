//! Clients: the agents that the server knows, and what each may ask for.

use jiff::Timestamp;
use sayso_protocol::jose::KeySet;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope, is_loopback, secret, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::error::{Result, invalid_scope};
use super::settings::ResourceSettings;

/// Schemes that run or show content instead of reaching an application.
const UNSAFE_SCHEMES: [&str; 7] =
    ["about", "blob", "data", "file", "filesystem", "javascript", "vbscript"];
pub const MAX_NAME_CHARS: usize = 80;

pub struct Client {
    pub id: String,
    /// The person who approves for it when it acts as itself.
    pub owner: Option<String>,
    pub credential: StoredCredential,
    pub registration: Registration,
}

#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub redirect_uris: Vec<String>,
    /// What ordinary grants may give it.
    pub direct_scopes: Scope,
    /// What it may seek through a challenge. `None` is every scope.
    pub approvable_scopes: Option<Scope>,
    /// `None` is every resource.
    pub resources: Option<Vec<Identifier>>,
    /// The types of `authorization_details` that it may ask for. `None` is every type.
    pub types: Option<Vec<String>>,
    /// What its instances may have in `actions`. `None` is every action.
    pub actions: Option<Vec<String>>,
    /// The clients that may exchange its tokens for narrower ones of their own.
    pub delegates: Vec<String>,
    /// No operator added it, so its name is its own claim.
    pub self_registered: bool,
    /// It gets no token that is not bound to a key.
    pub requires_dpop: bool,
}

impl Registration {
    /// The defaults: the minimal scope up front, and anything else on approval.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            redirect_uris: Vec::new(),
            direct_scopes: Scope::minimal(),
            approvable_scopes: None,
            resources: None,
            types: None,
            actions: None,
            delegates: Vec::new(),
            self_registered: false,
            requires_dpop: false,
        }
    }

    pub fn callbacks(&self) -> impl Iterator<Item = Url> {
        self.redirect_uris.iter().filter_map(|uri| uri.parse().ok())
    }

    pub fn hosts(&self) -> String {
        let mut hosts = Vec::from_iter(self.callbacks().map(|url| destination(&url)));
        hosts.sort();
        hosts.dedup();
        hosts.join(", ")
    }
}

/// How a new client will authenticate.
pub enum Credential {
    None,
    Secret,
    /// The text of a JWK Set.
    Keys(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredCredential {
    None,
    SecretHash(String),
    Keys(serde_json::Value),
    KeysAt(url::Url),
}

impl StoredCredential {
    /// With the secret itself, which is not kept.
    pub fn new_secret() -> (Self, Option<String>) {
        let client_secret = secret::generate();
        (Self::SecretHash(secret::hash(&client_secret)), Some(client_secret))
    }
}

impl Client {
    pub fn is_public(&self) -> bool {
        matches!(self.credential, StoredCredential::None)
    }

    pub fn may_use(&self, resource: &Identifier) -> bool {
        self.registration.resources.as_ref().is_none_or(|allowed| allowed.contains(resource))
    }

    pub fn may_use_type(&self, type_id: &str) -> bool {
        let allowed = self.registration.types.as_ref();
        allowed.is_none_or(|allowed| allowed.iter().any(|it| it == type_id))
    }

    pub fn may_seek(&self, scope: &str, resource: &ResourceSettings) -> bool {
        let allowed = self.registration.approvable_scopes.as_ref();
        self.may_use(resource.id())
            && scope != MINIMAL_SCOPE
            && resource.offers(scope)
            && allowed.is_none_or(|allowed| allowed.contains(scope))
    }

    /// The scope for an ordinary grant, so that nobody goes round approval by asking up front.
    pub fn direct_scope(&self, asked: Option<Scope>, resource: &ResourceSettings) -> Result<Scope> {
        let scope = asked.unwrap_or_else(Scope::minimal);
        let direct = &self.registration.direct_scopes;
        if let Some(name) =
            scope.iter().find(|name| !direct.contains(name) || !resource.offers(name))
        {
            return Err(invalid_scope(format!(
                "`{name}` cannot be granted up front; ask for `{MINIMAL_SCOPE}` and let the \
                 resource challenge for the rest"
            )));
        }
        Ok(scope)
    }

    pub fn has_keys(&self) -> bool {
        matches!(self.credential, StoredCredential::Keys(_) | StoredCredential::KeysAt(_))
    }

    /// The registered callback that a request names, or else the only one.
    pub fn callback(&self, named: Option<&str>) -> Option<Url> {
        let registered = self.registration.redirect_uris.as_slice();
        let chosen = match (named, registered) {
            (Some(named), _) if registered.iter().any(|own| matches(own, named)) => named,
            (None, [only]) => only,
            _ => return None,
        };
        chosen.parse().ok()
    }

    pub fn label(&self) -> String {
        self.unverified().map_or_else(|| self.registration.name.clone(), |it| it.label())
    }

    pub fn unverified(&self) -> Option<Unverified> {
        self.registration.self_registered.then(|| Unverified {
            name: self.registration.name.clone(),
            hosts: self.registration.hosts(),
            publisher: self.document_url().as_ref().map(destination),
        })
    }

    /// Where its metadata is, if its id is a URL.
    pub fn document_url(&self) -> Option<Url> {
        self.id.parse().ok()
    }
}

/// The JWK Set in `text`, if it is fit to register.
pub fn public_keys(text: &str) -> Result<Value, String> {
    let document: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("the JWK Set is not JSON: {error}"))?;
    let mut keys = document.get("keys").and_then(Value::as_array).into_iter().flatten();
    if keys.any(|key| key.get("d").or(key.get("k")).is_some()) {
        return Err("the JWK Set holds a private key; give only the public keys".to_owned());
    }
    match KeySet::deserialize(&document) {
        Ok(usable) if !usable.is_empty() => Ok(document),
        _ => Err("the JWK Set must have a public signing key in `keys`".to_owned()),
    }
}

pub fn check_redirect(uri: &str) -> Result<(), &'static str> {
    let url = Url::parse(uri).map_err(|_| "is not an absolute URI")?;
    if url.fragment().is_some() {
        Err("has a fragment")
    } else if url.scheme() == "http" && !is_loopback(&url) {
        Err("must use https, unless it is on loopback")
    } else if UNSAFE_SCHEMES.contains(&url.scheme()) {
        Err("has a scheme that is not allowed")
    } else {
        Ok(())
    }
}

/// Exact, except that an application on this machine may use any port (RFC 8252, section 7.3).
pub fn matches(registered: &str, named: &str) -> bool {
    let without_port = |uri: &str| {
        let mut url =
            Url::parse(uri).ok().filter(|url| url.scheme() == "http" && is_loopback(url))?;
        url.set_port(None).ok().map(|()| url)
    };
    registered == named
        || without_port(registered).is_some_and(|own| Some(own) == without_port(named))
}

/// What a self-registered client calls itself, and what is known of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unverified {
    pub name: String,
    /// All of its redirect hosts, so that a famous one cannot hide another.
    pub hosts: String,
    /// The host of its metadata document.
    pub publisher: Option<String>,
}

impl Unverified {
    /// The warning comes first, where no cut can lose it.
    pub fn label(&self) -> String {
        let (name, hosts) = (text::quoted(&self.name, usize::MAX), &self.hosts);
        match self.publisher.as_ref().filter(|publisher| *publisher != hosts) {
            Some(publisher) => format!("Unverified {name} ({hosts}; published by {publisher})"),
            None => format!("Unverified {name} ({hosts})"),
        }
    }
}

/// Who gets what is sent to `url`, in ASCII. Under an app's own scheme, the host could be anything.
pub fn destination(url: &Url) -> String {
    match (url.scheme(), url.host_str()) {
        ("http" | "https", Some(host)) => host.to_owned(),
        (scheme, _) => format!("the app for {scheme}: links"),
    }
}

pub struct Owned {
    pub id: String,
    pub stopped_at: Option<Timestamp>,
}
