//! The HTTP client, where it may go, and how much it reads.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, NoProxy, Proxy, Response, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use sayso_protocol::{Identifier, is_loopback};
use serde::de::DeserializeOwned;
use url::Url;

use crate::Error;

/// The most that is read of one document, WebSocket message or event stream.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

/// For the agent's own requests. The caller's have whatever timeout the caller gives them.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Transport {
    pub(crate) http: Client,
    allows_loopback_http: bool,
}

impl Transport {
    pub(crate) fn new(issuer: &Identifier, extra_cas: &[Vec<u8>]) -> Result<Self, Error> {
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls(extra_cas)?)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("sayso-agent/", env!("CARGO_PKG_VERSION")));
        for proxy in proxies()? {
            builder = builder.proxy(proxy);
        }
        let http = builder.build().map_err(Error::transport)?;
        let transport = Self { http, allows_loopback_http: !issuer.is_https() };
        transport.require_secure(issuer.url())?;
        Ok(transport)
    }

    pub(crate) fn require_secure(&self, url: &Url) -> Result<(), Error> {
        match url.scheme() {
            "https" => Ok(()),
            "http" if self.allows_loopback_http && is_loopback(url) => Ok(()),
            scheme => Err(Error::Untrusted(format!(
                "{scheme}://{} is not https; plain http works only on loopback, with an issuer there",
                url.host_str().unwrap_or_default()
            ))),
        }
    }

    /// Parses a URL that a server gave as `name`.
    pub(crate) fn endpoint(&self, name: &str, url: Option<&str>) -> Result<Url, Error> {
        let url = url.and_then(|url| Url::parse(url).ok());
        let url = url.ok_or_else(|| Error::Protocol(format!("{name} is missing or not a URL")))?;
        self.require_secure(&url)?;
        Ok(url)
    }

    /// Fetches a public document.
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        name: &str,
        url: Url,
    ) -> Result<T, Error> {
        self.require_secure(&url)?;
        let request = self.http.get(url).timeout(REQUEST_TIMEOUT);
        let mut response = request.send().await.map_err(Error::transport)?;
        if !response.status().is_success() {
            return Err(Error::Protocol(format!("{name} answered {}", response.status())));
        }
        read_json(name, &mut response).await
    }
}

/// The environment's, but never for loopback: a proxy would carry plain HTTP off this machine.
fn proxies() -> Result<Vec<Proxy>, Error> {
    let variable = |name: &str| {
        let mut values = [name.to_owned(), name.to_lowercase()].into_iter().flat_map(std::env::var);
        values.find(|it| !it.is_empty())
    };
    let exempt = format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default());
    let named = [
        ("HTTPS_PROXY", variable("HTTPS_PROXY").map(Proxy::https)),
        ("HTTP_PROXY", variable("HTTP_PROXY").map(Proxy::http)),
        ("ALL_PROXY", variable("ALL_PROXY").map(Proxy::all)),
    ];
    let proxies = named.into_iter().filter_map(|(name, proxy)| {
        // The cause would quote the value, which may hold a password.
        let invalid = |_| Error::InvalidInput(format!("{name} is not a URL; correct or unset it"));
        Some(proxy?.map(|it| it.no_proxy(NoProxy::from_string(&exempt))).map_err(invalid))
    });
    proxies.collect()
}

/// Built here because reqwest's own set-up fails on a machine with no system roots.
fn tls(extra_cas: &[Vec<u8>]) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for pem in extra_cas {
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
        let (added, ignored) = roots.add_parsable_certificates(certificates.unwrap_or_default());
        if added == 0 || ignored > 0 {
            return Err(Error::InvalidInput("the extra CA is not a PEM certificate".into()));
        }
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::InvalidInput(format!("TLS cannot be set up: {error}")))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

pub(crate) async fn read_json<T: DeserializeOwned>(
    name: &str,
    response: &mut Response,
) -> Result<T, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::transport)? {
        if body.len() + chunk.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::Protocol(format!("{name} is over {MAX_DOCUMENT_BYTES} bytes")));
        }
        body.extend_from_slice(&chunk);
    }
    parse_json(name, &body)
}

pub(crate) fn parse_json<T: DeserializeOwned>(name: &str, json: &[u8]) -> Result<T, Error> {
    // Serde's message can quote a value, and the value can be a token.
    serde_json::from_slice(json)
        .map_err(|_| Error::Protocol(format!("{name} is not JSON with the required members")))
}

/// A span that a server named, capped at a year so that adding it to an instant cannot overflow.
pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count.min(365 * 24 * 3600))
}
