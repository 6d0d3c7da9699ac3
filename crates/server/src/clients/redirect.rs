//! Where a browser may be sent with a code.

use sayso_protocol::is_loopback;
use url::Url;

use super::Client;

/// Schemes that run or show content instead of reaching an application.
const UNSAFE_SCHEMES: [&str; 7] =
    ["about", "blob", "data", "file", "filesystem", "javascript", "vbscript"];

pub(super) fn check(uri: &str) -> Result<(), &'static str> {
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

impl Client {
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
}

/// Exact, except that an application on this machine may use any port (RFC 8252, section 7.3).
fn matches(registered: &str, named: &str) -> bool {
    let without_port = |uri: &str| {
        let mut url =
            Url::parse(uri).ok().filter(|url| url.scheme() == "http" && is_loopback(url))?;
        url.set_port(None).ok().map(|()| url)
    };
    registered == named
        || without_port(registered).is_some_and(|own| Some(own) == without_port(named))
}
