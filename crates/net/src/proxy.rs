//! Which requests go through a forward proxy, by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

/// Never quotes the value, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not the URL of an HTTP proxy; write it as http://proxy.example:3128, with any \
     USER:PASSWORD@ percent-encoded, or unset it"
)]
pub struct InvalidProxy(String);

pub(crate) struct Proxies(Matcher);

impl Proxies {
    pub fn from_env() -> Result<Self, InvalidProxy> {
        let exempt = variable("NO_PROXY").map(|(_, list)| list).unwrap_or_default();
        let exempt = Vec::from_iter(exempt.split([',', ' ']));
        // The matcher's own `*` leaves out addresses, and it does not know `*.example`.
        if exempt.contains(&"*") {
            return Ok(Self(Matcher::builder().build()));
        }
        let exempt = Vec::from_iter(exempt.iter().map(|it| it.trim_start_matches('*'))).join(",");
        let (https, http) = (proxy_in("HTTPS_PROXY")?, proxy_in("HTTP_PROXY")?);
        Ok(Self(Matcher::builder().https(https).http(http).no(exempt).build()))
    }

    /// Never for loopback, which to a proxy means its own machine.
    pub fn for_target(&self, target: &Uri) -> Option<Intercept> {
        self.0.intercept(target).filter(|_| !target.host().is_some_and(is_this_machine))
    }
}

/// The name under which it is set, in upper or else lower case, and its value.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_lowercase()].into_iter().find_map(|name| {
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

/// The matcher would ignore a value that it cannot read, and requests would go round the proxy.
fn proxy_in(name: &str) -> Result<String, InvalidProxy> {
    let Some((name, value)) = variable(name) else { return Ok(String::new()) };
    let value = if value.contains("://") { value } else { format!("http://{value}") };
    let is_usable = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.path(), url.query(), url.fragment()) == ("/", None, None)
            && url.as_str().parse::<Uri>().is_ok()
    };
    Url::parse(&value).ok().filter(is_usable).map(String::from).ok_or(InvalidProxy(name))
}

fn is_this_machine(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => {
            let last_label = host.trim_end_matches('.').rsplit('.').next();
            last_label.is_some_and(|it| it.eq_ignore_ascii_case("localhost"))
        }
    }
}
