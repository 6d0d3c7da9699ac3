//! The network side that Sayso's server, guard and gateway share: listeners, TLS, outbound
//! requests and cached documents.
//!
//! This crate is internal. Its items can change in any release.

mod body;
mod connections;
mod connector;
mod cors;
mod descriptors;
mod document;
mod forwarded;
mod handler;
mod limiter;
mod listener;
mod outbound;
mod proxy;
mod public;
mod shutdown;
mod switch;
mod tls;

pub use body::{BodyError, media_type, read_body};
pub use cors::{for_any_origin, preflight, without_cors};
pub use descriptors::DescriptorShares;
pub use document::{Document, Keys, fetch_document, public_document};
pub use forwarded::{Peer, REQUEST_ID};
pub use handler::{Handler, RouteName};
pub use limiter::{Busy, KeyedLimiter, Slot, queue_length};
pub use listener::{Certificate, DEFAULT_IDLE_TIMEOUT, Listener, MAX_HEAD_BYTES};
pub use outbound::{FetchError, Outbound, SetupError};
pub use public::{is_private_name, is_public, is_public_name};
pub use shutdown::Shutdown;
pub use switch::Switch;
pub use tls::{TlsError, TlsIdentity};

/// Some APIs and firewalls refuse a request that has none.
const USER_AGENT: http::HeaderValue =
    http::HeaderValue::from_static(concat!("Sayso/", env!("CARGO_PKG_VERSION")));

/// Asks a proxy such as nginx to pass each event of a stream on at once.
pub const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");
