//! The URLs that name issuers and resources.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

/// An issuer or resource identifier: an `http` or `https` URL with no query, fragment or login.
///
/// It prints as it was written and compares as a URL, so `https://host` equals `https://host/`
/// while `/mcp` and `/mcp/` differ (RFC 3986, section 6.2.3).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Identifier {
    written: Arc<str>,
    url: Arc<Url>,
}

/// Why a text is no [`Identifier`].
#[derive(Debug, thiserror::Error)]
#[error("`{written}` {problem}; write a URL such as https://api.example")]
pub struct InvalidIdentifier {
    written: String,
    problem: &'static str,
}

impl Identifier {
    /// The URL as it was written.
    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// The same for every spelling of this identifier.
    pub fn canonical(&self) -> &str {
        self.url.as_str()
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether `other` is a spelling of this identifier.
    pub fn is(&self, other: &str) -> bool {
        *self.written == *other || other.parse().is_ok_and(|other: Self| other == *self)
    }

    /// Whether `url` is at or below this, by whole path segments.
    pub fn covers(&self, url: &Url) -> bool {
        let prefix = self.url().path();
        let at_boundary =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || prefix.ends_with('/');
        self.url().origin() == url.origin()
            && url.path().strip_prefix(prefix).is_some_and(at_boundary)
    }

    pub fn origin(&self) -> String {
        self.url[..Position::BeforePath].to_owned()
    }

    /// The path without its final slash: empty, or like `/tenant`.
    pub fn path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// The URL of `path`, which starts with a slash, below this identifier.
    pub fn join(&self, path: &str) -> String {
        [self.canonical().trim_end_matches('/'), path].concat()
    }

    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }
}

/// Whether the URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl FromStr for Identifier {
    type Err = InvalidIdentifier;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        let invalid = |problem| InvalidIdentifier { written: written.to_owned(), problem };
        // The URL parser would drop or rewrite these, and the written form goes into headers.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\{}".contains(&byte);
        if !written.bytes().all(is_plain) {
            return Err(invalid("has a character that a URL cannot hold"));
        }
        let url = Url::parse(written).map_err(|_| invalid("is not an absolute URL"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("does not start with https:// or http://"));
        }
        // The URL parser decodes escapes in a host.
        if !url.as_str().bytes().all(is_plain) {
            return Err(invalid("has a character that a host cannot hold"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("has a query or fragment"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("has a user name or password"));
        }
        Ok(Self { written: written.into(), url: url.into() })
    }
}

impl TryFrom<String> for Identifier {
    type Error = InvalidIdentifier;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        written.parse()
    }
}

impl From<Identifier> for String {
    fn from(identifier: Identifier) -> Self {
        identifier.as_str().to_owned()
    }
}

impl PartialEq for Identifier {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

impl Eq for Identifier {}

impl Hash for Identifier {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.url.hash(state);
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}
