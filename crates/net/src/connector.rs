//! Opening the connection for an outbound request, directly or through a forward proxy.

use std::error::Error;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::uri::Scheme;
use http::{HeaderMap, Uri, header};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

use crate::USER_AGENT;
use crate::proxy::Proxies;
use crate::public::Addresses;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// With TLS only if it leads to an `https` proxy. The target's TLS goes on top.
type Socket = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub(crate) struct Connector {
    proxies: Arc<Proxies>,
    addresses: Addresses,
    /// Whether plain HTTP gets a tunnel too, which keeps the proxy from rewriting `Host`.
    always_tunnels: bool,
    direct: HttpConnector<Addresses>,
    to_proxy: HttpsConnector<HttpConnector<Addresses>>,
}

impl Connector {
    pub fn new(proxies: &Arc<Proxies>, tls: &Arc<ClientConfig>, addresses: Addresses) -> Self {
        Self {
            proxies: Arc::clone(proxies),
            addresses,
            always_tunnels: addresses != Addresses::Any,
            direct: tcp(addresses),
            to_proxy: (tcp(Addresses::Any), Arc::clone(tls)).into(),
        }
    }

    pub fn always_tunnelling(self) -> Self {
        Self { always_tunnels: true, ..self }
    }

    /// The proxy that is handed the request itself. Few allow a tunnel for plain HTTP.
    pub fn relay_for(&self, target: &Uri) -> Option<Intercept> {
        let is_relayed = target.scheme() == Some(&Scheme::HTTP) && !self.always_tunnels;
        is_relayed.then(|| self.proxies.for_target(target)).flatten()
    }

    async fn connect(self, target: Uri) -> Result<Stream, BoxError> {
        if let Some(proxy) = self.relay_for(&target) {
            let socket = by_proxy(self.to_proxy.oneshot(proxy.uri().clone())).await?;
            return Ok(Stream { socket, is_relayed: true });
        }
        let socket = match self.proxies.for_target(&target) {
            None => Socket::Http(self.direct.oneshot(target).await?),
            Some(proxy) if self.addresses == Addresses::Any => self.tunnel(&proxy, target).await?,
            Some(proxy) => self.tunnel_by_address(&proxy, &target).await?,
        };
        Ok(Stream { socket, is_relayed: false })
    }

    /// Gives the proxy an address that has passed. Given the name, it could find an inside one.
    async fn tunnel_by_address(&self, proxy: &Intercept, target: &Uri) -> Result<Socket, BoxError> {
        let host = target.host().unwrap_or_default().trim_matches(['[', ']']);
        let usual_port = if target.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
        let mut failure = "its host has no address".into();
        for found in self.addresses.resolve(host).await? {
            let address = SocketAddr::new(found.ip(), target.port_u16().unwrap_or(usual_port));
            let pinned: Uri = format!("https://{address}").parse()?;
            let opened = match address.ip().is_loopback() {
                true => {
                    self.direct.clone().oneshot(pinned).await.map(Socket::Http).map_err(Into::into)
                }
                false => self.tunnel(proxy, pinned).await,
            };
            match opened {
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn tunnel(&self, proxy: &Intercept, target: Uri) -> Result<Socket, BoxError> {
        let mut headers = HeaderMap::from_iter([(header::USER_AGENT, USER_AGENT)]);
        headers.extend(proxy.basic_auth().map(|it| (header::PROXY_AUTHORIZATION, it.clone())));
        let tunnel = Tunnel::new(proxy.uri().clone(), self.to_proxy.clone()).with_headers(headers);
        by_proxy(tunnel.oneshot(target)).await
    }
}

fn tcp(addresses: Addresses) -> HttpConnector<Addresses> {
    let mut tcp = HttpConnector::new_with_resolver(addresses);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

async fn by_proxy<E: Into<BoxError>>(
    opening: impl Future<Output = Result<Socket, E>>,
) -> Result<Socket, BoxError> {
    let cause = match tokio::time::timeout(CONNECT_TIMEOUT, opening).await {
        Ok(Ok(socket)) => return Ok(socket),
        Ok(Err(error)) => root_cause(&*error.into()),
        Err(_) => "no answer came in time".to_owned(),
    };
    Err(proxy_failure(&cause).into())
}

/// Without the proxy's address, since a stranger may read it.
pub(crate) fn proxy_failure(cause: &str) -> String {
    format!(
        "the proxy gave no way through ({cause}); check HTTPS_PROXY or HTTP_PROXY and what the \
         proxy allows, or list the host in NO_PROXY"
    )
}

pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        Box::pin(self.clone().connect(target))
    }
}

/// A socket that tells the client whether to write the whole URL in its request line.
pub(crate) struct Stream {
    socket: Socket,
    is_relayed: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.socket.connected().proxy(self.is_relayed)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
