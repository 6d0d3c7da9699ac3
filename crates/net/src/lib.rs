//! The network side that Sayso's server, guard and gateway share: listeners, TLS, outbound
//! requests and cached documents.
//!
//! This crate is internal. Its items can change in any release.

mod body;
mod cors;
mod document;
mod listener;
mod outbound;
mod tls;

pub use body::{BodyError, media_type, read_body};
pub use cors::any_origin;
pub use document::{Document, Keys, public_document};
pub use listener::{Listener, MAX_HEAD_BYTES, Peer, Shutdown};
pub use outbound::{FetchError, Outbound};
pub use tls::{TlsError, TlsIdentity};

/// Asks a proxy such as nginx to pass each event of a stream on at once.
pub const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");
