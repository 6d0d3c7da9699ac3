//! Requests that Sayso makes. No redirect is ever followed, and a URL is sent as it is given.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use sayso_protocol::{Identifier, is_loopback};
use url::{Host, Position, Url};

use crate::connector::{Connector, proxy_failure, root_cause};
use crate::proxy::{InvalidProxy, Proxies};
use crate::public::{Addresses, NOT_PUBLIC};
use crate::{BodyError, Handler, TlsError, USER_AGENT, read_body, tls};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const STRANGER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_FETCH_BYTES: usize = 1024 * 1024;

/// Shorter than the 5 seconds after which Node.js and Apache close an idle connection, so that a
/// request is not lost in one that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Some servers close one sooner: Gunicorn after two seconds, and others after one.
const FRESH_FOR: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    /// The request certainly did not arrive.
    #[error("no connection could be made: {0}")]
    NotSent(String),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("no answer came in time")]
    TimedOut,
    #[error("the answer was {0}")]
    Status(StatusCode),
    #[error("{0}")]
    Unusable(String),
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Proxy(#[from] InvalidProxy),
}

#[derive(Clone)]
pub struct Outbound {
    tls: Arc<ClientConfig>,
    proxies: Arc<Proxies>,
    pool: Arc<Pool>,
    /// The parts of Sayso in this process, by the prefix of their public URLs.
    local: Arc<Vec<(String, Handler)>>,
    /// For a public origin, the origin to connect to instead.
    detours: Arc<HashMap<String, (String, Arc<Pool>)>>,
    allows_loopback_http: bool,
    addresses: Addresses,
    /// For the head of an answer, and again for its body.
    timeout: Duration,
    max_bytes: usize,
}

impl Outbound {
    /// Plain HTTP to loopback is allowed only beside an issuer that is itself on loopback.
    pub fn new(issuer: &Identifier, extra_ca: Option<&[u8]>) -> Result<Self, SetupError> {
        let tls = Arc::new(tls::client_config(extra_ca)?);
        let proxies = Arc::new(Proxies::from_env()?);
        Ok(Self {
            pool: Pool::new(Connector::new(&proxies, &tls, Addresses::Any), &tls, None),
            tls,
            proxies,
            local: Arc::default(),
            detours: Arc::default(),
            allows_loopback_http: is_loopback(issuer.url()),
            addresses: Addresses::Any,
            timeout: FETCH_TIMEOUT,
            max_bytes: MAX_FETCH_BYTES,
        })
    }

    /// For fetching URLs that anyone may have chosen: from public addresses only, and by none of
    /// this process's shortcuts.
    pub fn for_strangers(&self, max_bytes: usize, allows_loopback: bool) -> Self {
        let addresses =
            if allows_loopback { Addresses::PublicAndLoopback } else { Addresses::Public };
        Self {
            tls: Arc::clone(&self.tls),
            proxies: Arc::clone(&self.proxies),
            pool: Pool::new(Connector::new(&self.proxies, &self.tls, addresses), &self.tls, None),
            local: Arc::default(),
            detours: Arc::default(),
            allows_loopback_http: allows_loopback,
            addresses,
            timeout: STRANGER_TIMEOUT,
            max_bytes,
        }
    }

    /// Hands protocol requests for URLs that start with `prefix` straight to `handler`. The parts
    /// still speak HTTP to each other, but need not be able to reach their own public names.
    pub fn serve_locally(&mut self, prefix: String, handler: Handler) {
        Arc::make_mut(&mut self.local).push((prefix, handler));
    }

    /// Sends protocol requests for the origin `public` to `inside`. They still name the public
    /// host, and a certificate must still be for that.
    pub fn reach(&mut self, public: &Identifier, inside: &Identifier) -> Result<(), TlsError> {
        let host = public.url().host_str().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|_| TlsError::Unnamed)?;
        let connector = self.pool.connector.clone().always_tunnelling();
        let detour = (inside.origin(), Pool::new(connector, &self.tls, Some(name)));
        Arc::make_mut(&mut self.detours).insert(public.origin(), detour);
        Ok(())
    }

    /// Sends a request to an upstream API, which the operator may reach by plain HTTP.
    pub async fn forward(&self, request: Request<Body>) -> Result<Response<Body>, FetchError> {
        self.pool.exchange(&self.pool.client, request).await
    }

    /// The same for one that must not be sent twice, and so avoids a connection that may be closing.
    pub async fn forward_once(&self, request: Request<Body>) -> Result<Response<Body>, FetchError> {
        self.pool.exchange(&self.pool.fresh_client, request).await
    }

    /// Sends a request to an authorization server or a resource, and waits for the headers.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, FetchError> {
        let url = Url::parse(&request.uri().to_string())
            .map_err(|error| FetchError::Unusable(format!("its URL is wrong: {error}")))?;
        self.require_allowed(&url)?;
        let answer = async {
            if let Some(handler) = self.local_handler(url.as_str()) {
                return Ok(handler.answer(request).await);
            }
            let Some((inside, pool)) = self.detours.get(&url.origin().ascii_serialization()) else {
                return self.forward(request).await;
            };
            let host = url[Position::BeforeHost..Position::AfterPort].parse();
            request.headers_mut().insert(header::HOST, host.map_err(http::Error::from)?);
            let uri = format!("{inside}{}", &url[Position::BeforePath..Position::AfterQuery]);
            *request.uri_mut() = uri.parse().map_err(http::Error::from)?;
            pool.exchange(&pool.client, request).await
        };
        tokio::time::timeout(self.timeout, answer).await.map_err(|_| FetchError::TimedOut)?
    }

    /// The checks of [`Outbound::send`] that need no connection.
    pub fn require_allowed(&self, url: &Url) -> Result<(), FetchError> {
        if url.scheme() != "https" && !(self.allows_loopback_http && is_loopback(url)) {
            return Err(FetchError::Unusable("its URL is not https".to_owned()));
        }
        // An address in the URL does not go through the resolver.
        let is_allowed = match url.host() {
            Some(Host::Ipv4(address)) => self.addresses.include(address.into()),
            Some(Host::Ipv6(address)) => self.addresses.include(address.into()),
            _ => true,
        };
        is_allowed.then_some(()).ok_or_else(|| FetchError::NotSent(NOT_PUBLIC.to_owned()))
    }

    /// Like [`Outbound::send`], for a whole answer that must be 200.
    pub async fn fetch(&self, request: Request<Body>) -> Result<Response<Bytes>, FetchError> {
        let (head, body) = self.send(request).await?.into_parts();
        if head.status != StatusCode::OK {
            return Err(FetchError::Status(head.status));
        }
        match tokio::time::timeout(self.timeout, read_body(body, self.max_bytes)).await {
            Ok(Ok(body)) => Ok(Response::from_parts(head, body)),
            Ok(Err(error @ BodyError::TooLarge(_))) => Err(FetchError::Unusable(error.to_string())),
            Ok(Err(error)) => Err(FetchError::Broken(error.to_string())),
            Err(_) => Err(FetchError::TimedOut),
        }
    }

    /// The forward proxy that requests for `url` go through, without its credentials.
    pub fn proxy_for(&self, url: &Url) -> Option<String> {
        let proxy = self.proxies.for_target(&url.as_str().parse().ok()?)?;
        Some(proxy.uri().to_string().trim_end_matches('/').to_owned())
    }

    /// Whether a part of this process answers for `url`.
    pub fn is_local(&self, url: &str) -> bool {
        self.local_handler(url).is_some()
    }

    fn local_handler(&self, url: &str) -> Option<&Handler> {
        let matching = self.local.iter().filter(|(prefix, _)| url.starts_with(prefix.as_str()));
        matching.max_by_key(|(prefix, _)| prefix.len()).map(|(_, handler)| handler)
    }
}

type HttpClient = Client<HttpsConnector<Connector>, Body>;

struct Pool {
    client: HttpClient,
    fresh_client: HttpClient,
    connector: Connector,
}

impl Pool {
    /// With `name`, a certificate must be for that, whatever address is connected to.
    fn new(
        connector: Connector,
        tls: &ClientConfig,
        name: Option<ServerName<'static>>,
    ) -> Arc<Self> {
        let mut secure = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        if let Some(name) = name {
            secure = secure.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let secure = secure.enable_http1().wrap_connector(connector.clone());
        let [client, fresh_client] = [IDLE_TIMEOUT, FRESH_FOR].map(|idle| {
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(idle)
                .http1_writev(false)
                .build(secure.clone())
        });
        Arc::new(Self { client, fresh_client, connector })
    }

    async fn exchange(
        &self,
        client: &HttpClient,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, FetchError> {
        request.headers_mut().entry(header::USER_AGENT).or_insert(USER_AGENT);
        let relay = self.connector.relay_for(request.uri());
        if let Some(login) = relay.as_ref().and_then(|it| it.basic_auth()) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.clone());
        }
        match client.request(request).await {
            // The proxy's own refusal, which must not pass for the API's answer.
            Ok(response)
                if relay.is_some()
                    && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(FetchError::NotSent(proxy_failure("proxy authorization required")))
            }
            Ok(response) => Ok(response.map(Body::new)),
            Err(error) if error.is_connect() => Err(FetchError::NotSent(root_cause(&error))),
            Err(error) => Err(FetchError::Broken(root_cause(&error))),
        }
    }
}

impl FetchError {
    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::NotSent(_) | Self::Broken(_) | Self::TimedOut => true,
            Self::Status(status) => status.is_server_error() || status.as_u16() == 429,
            Self::Unusable(_) => false,
        }
    }
}

impl From<http::Error> for FetchError {
    fn from(error: http::Error) -> Self {
        Self::Unusable(format!("the request cannot be made: {error}"))
    }
}
