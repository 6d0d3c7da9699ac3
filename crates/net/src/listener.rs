//! Accepting HTTP/1.1 connections, with or without TLS.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::{HeaderMap, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::TlsIdentity;

/// The most that a request line and its headers may take up. More gets 431.
pub const MAX_HEAD_BYTES: usize = 64 * 1024;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Also how long an idle connection is kept. Longer than a load balancer's usual 60 seconds, so
/// that it never reuses a connection that is being closed.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);

/// The client's address, as an extension of each request.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub IpAddr);

/// Tells work in progress to finish, and knows when it has.
#[derive(Clone, Default)]
pub struct Shutdown {
    pub begun: CancellationToken,
    pub tasks: TaskTracker,
}

impl Shutdown {
    /// False if something was still running when `patience` ran out.
    pub async fn run(&self, patience: Duration) -> bool {
        self.begun.cancel();
        self.tasks.close();
        tokio::time::timeout(patience, self.tasks.wait()).await.is_ok()
    }
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsIdentity>,
    trusted_proxies: Arc<[IpNet]>,
}

impl Listener {
    pub fn bind(
        address: SocketAddr,
        tls: Option<TlsIdentity>,
        trusted_proxies: &[IpNet],
    ) -> std::io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(4096)?, tls, trusted_proxies: trusted_proxies.into() })
    }

    /// Serves in the background until shutdown begins.
    pub fn serve(self, router: Router, shutdown: &Shutdown) {
        let shutdown = shutdown.clone();
        shutdown.tasks.clone().spawn(async move {
            while let Some(accepted) =
                shutdown.begun.run_until_cancelled(self.socket.accept()).await
            {
                match accepted {
                    Ok((stream, address)) => {
                        let connection = Connection {
                            address: address.ip().to_canonical(),
                            trusted_proxies: Arc::clone(&self.trusted_proxies),
                            router: router.clone(),
                            closing: shutdown.begun.clone(),
                        };
                        shutdown.tasks.spawn(connection.accept(stream, self.tls.clone()));
                    }
                    Err(error) => {
                        // Usually out of file descriptors, which an immediate retry would not mend.
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
    }
}

struct Connection {
    address: IpAddr,
    trusted_proxies: Arc<[IpNet]>,
    router: Router,
    closing: CancellationToken,
}

impl Connection {
    async fn accept(self, stream: TcpStream, tls: Option<TlsIdentity>) {
        let _ = stream.set_nodelay(true);
        let Some(TlsIdentity(acceptor)) = tls else { return self.serve(stream).await };
        let handshake = Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)));
        if let Ok(Ok(stream)) = handshake.await {
            self.serve(Box::new(stream)).await;
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
            let peer = self.peer(request.headers());
            request.extensions_mut().insert(peer);
            self.router.clone().oneshot(request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_buf_size(MAX_HEAD_BYTES)
                .max_header_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );
        if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    /// Walks `X-Forwarded-For` back for as long as a declared proxy vouches for the next hop.
    fn peer(&self, headers: &HeaderMap) -> Peer {
        let lines = headers.get_all("x-forwarded-for").into_iter().rev();
        let mut hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
        let mut address = self.address;
        while self.trusted_proxies.iter().any(|proxy| proxy.contains(&address))
            && let Some(Ok(hop)) = hops.next().map(|hop| hop.trim().parse::<IpAddr>())
        {
            address = hop.to_canonical();
        }
        Peer(address)
    }
}
