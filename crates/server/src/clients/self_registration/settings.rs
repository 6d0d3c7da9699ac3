//! Which clients an operator lets register themselves.

use sayso_protocol::is_loopback;
use serde::Deserialize;
use url::{Host, Url};

use crate::clients::Registration;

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

    pub(super) fn admit(&self, url: &Url) -> Result<(), String> {
        if self.domains.as_ref().is_none_or(|list| list.iter().any(|it| it.covers(url))) {
            return Ok(());
        }
        let place = crate::clients::destination(url);
        Err(format!("this server does not take clients at {place}; ask its operator"))
    }

    /// Anyone can name any host in a registration, but only that host gets the codes.
    pub(super) fn admit_dynamic(&self, registration: &Registration) -> Result<(), String> {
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
