//! Accepting HTTP/1.1 connections, with or without TLS.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::FutureExt;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use crate::connections::{Activity, Connections, Place, RequestBody};
use crate::{Handler, Peer, Shutdown, TlsIdentity, forwarded};

/// The most that a request line and its headers may take up. More gets 431.
pub const MAX_HEAD_BYTES: usize = 64 * 1024;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Longer than a load balancer's usual 60 seconds, so that it never reuses a connection that is
/// being closed.
pub const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(75);

/// How long a client may be silent at the TCP level, or leave an answer unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

const DEFAULT_CONNECTIONS: usize = 10_000;

pub struct Listener {
    socket: TcpListener,
    tls: watch::Sender<Option<TlsIdentity>>,
    trusted_proxies: Arc<[IpNet]>,
    connections: usize,
    descriptors: usize,
    idle_timeout: Duration,
}

/// Changes the certificate that a listener gives to new connections.
pub struct Certificate(watch::Sender<Option<TlsIdentity>>);

impl Certificate {
    pub fn replace(&self, tls: Option<TlsIdentity>) {
        self.0.send_replace(tls);
    }
}

impl Listener {
    pub fn bind(
        address: SocketAddr,
        tls: Option<TlsIdentity>,
        trusted_proxies: &[IpNet],
    ) -> std::io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        // Accepted connections inherit these.
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL_TIMEOUT))?;
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
        socket.bind(address)?;
        Ok(Self {
            socket: socket.listen(4096)?,
            tls: watch::Sender::new(tls),
            trusted_proxies: trusted_proxies.into(),
            connections: DEFAULT_CONNECTIONS,
            descriptors: usize::MAX,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
        })
    }

    /// Past this many, idle connections are closed, or else new ones wait in the kernel's queue.
    /// One address may have half of them, unless it is a declared proxy.
    pub fn with_connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    /// It has no more connections than this, whatever else is set.
    pub fn with_descriptors(self, descriptors: usize) -> Self {
        Self { descriptors, ..self }
    }

    /// How long a connection is kept while the head of its next request has not come in whole.
    pub fn with_idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    pub fn certificate(&self) -> Certificate {
        Certificate(self.tls.clone())
    }

    /// Serves in the background until shutdown begins.
    pub fn serve(self, handler: impl Into<Handler>, shutdown: &Shutdown) {
        let accepting = self.accept_all(handler.into(), shutdown.clone());
        shutdown.tasks.spawn(shutdown.begun.clone().run_until_cancelled_owned(accepting));
    }

    async fn accept_all(self, handler: Handler, shutdown: Shutdown) {
        let most = self.connections.min(self.descriptors);
        let room = Connections::new(most, self.connections.div_ceil(2).min(most - most / 8));
        loop {
            let (stream, address) = match self.socket.accept().await {
                Ok((stream, address)) => (stream, address.ip().to_canonical()),
                Err(error) => {
                    // Usually out of file descriptors, which an immediate retry would not mend.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let is_counted = !forwarded::is_proxy(&self.trusted_proxies, address);
            let Some(place) = room.admit(is_counted.then(|| Peer(address).network())).await else {
                continue;
            };
            let evicted = place.activity.evicted.clone();
            let connection = Connection {
                address,
                trusted_proxies: Arc::clone(&self.trusted_proxies),
                handler: handler.clone(),
                closing: shutdown.begun.clone(),
                activity: Arc::clone(&place.activity),
                idle_timeout: self.idle_timeout,
            };
            let tls = self.tls.borrow().clone();
            shutdown.tasks.spawn(async move {
                evicted.run_until_cancelled(connection.accept(stream, place, tls)).await;
            });
        }
    }
}

struct Connection {
    address: IpAddr,
    trusted_proxies: Arc<[IpNet]>,
    handler: Handler,
    closing: CancellationToken,
    activity: Arc<Activity>,
    idle_timeout: Duration,
}

impl Connection {
    async fn accept(self, stream: TcpStream, place: Place, tls: Option<TlsIdentity>) {
        let _ = stream.set_nodelay(true);
        // The socket owns the place, since as a WebSocket it outlives this task.
        let stream = InspectReader::new(stream, move |_| {
            let _kept = &place;
        });
        let Some(TlsIdentity(acceptor)) = tls else { return self.serve(stream).await };
        let handshake = Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)));
        if let Ok(Ok(stream)) = handshake.await {
            self.serve(Box::new(stream)).await;
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
            forwarded::identify(&mut request, self.address, &self.trusted_proxies);
            let (activity, in_progress) = (&self.activity, self.activity.begin_request());
            let request = request.map(|body| Body::new(RequestBody::new(body, activity)));
            self.handler.answer(request).map(move |response| {
                if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                    activity.keep();
                }
                let until_sent = move |error| {
                    let _kept = &in_progress;
                    error
                };
                Ok::<_, Infallible>(response.map(|body| body.map_err(until_sent)))
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.idle_timeout)
                // Copying a small answer together is cheaper than a vectored write.
                .writev(false)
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
}
