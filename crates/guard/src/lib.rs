//! A tower layer that holds AI agents to what a person approved.
//!
//! The guard checks each token, publishes the API's metadata, and applies the [`Rule`] that you
//! give for each request: let it pass, have a person approve this one step, or keep it within a
//! bounded work.
//!
//! ```
//! use axum::{Router, body::Body, http::Request, routing::get};
//! use sayso_guard::{Guard, Rule, ScopeDescription, Step, quote};
//! use tower::ServiceExt;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (server, folder) = (std::net::TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?);
//! # let issuer = format!("http://{}", server.local_addr()?);
//! # let database = folder.path().join("guard.db").display().to_string();
//! # std::fs::File::create(&database)?;
//! # let master_key = sayso_db::MasterKey::generate()?;
//! let guard = Guard::builder("https://notes.example".parse()?, issuer.parse()?)
//!     .name("Notes")
//!     .scope("notes.delete", ScopeDescription::new("Delete notes", "Delete one of your notes."))
//!     .start(&database, &master_key)
//!     .await?;
//! let app: Router = Router::new()
//!     .route("/notes/{id}", get(async || "a note").delete(async || "deleted"))
//!     .layer(guard.layer(async |_caller, request| {
//!         Ok(match request.method().as_str() {
//!             "GET" => Rule::safe(),
//!             _ => {
//!                 let reason = format!("Delete {}", quote(request.uri().path()));
//!                 Rule::ask(Step::new("notes.delete", reason))
//!             }
//!         })
//!     }));
//!
//! // An agent without a token is told where to learn how to get one.
//! let refused = app.clone().oneshot(Request::get("/notes/1").body(Body::empty())?).await?;
//! assert_eq!(refused.status(), 401);
//! let metadata = "https://notes.example/.well-known/oauth-protected-resource";
//! assert!(refused.headers()["www-authenticate"].to_str()?.contains(metadata));
//! assert_eq!(app.oneshot(Request::get(metadata).body(Body::empty())?).await?.status(), 200);
//! # Ok(()) }
//! ```
//!
//! A handler can also call [`Guard::authenticate`] and [`Guard::enforce`] itself, as
//! `examples/tickets.rs` does to charge a work.

mod bounded;
mod builder;
mod documents;
mod enforce;
mod forecast;
mod hold;
mod issuer;
mod layer;
mod ledger;
mod refusal;
mod rule;
mod step;
mod terms;
mod tokens;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use builder::{GuardBuilder, StartError};
pub use layer::{GuardLayer, Guarded};
pub use ledger::Outcome;
pub use refusal::Refusal;
pub use rule::{Bounded, Rule};
pub use sayso_bounds as bounds;
use sayso_bounds::{Guardrail, Profile, Types};
use sayso_db::{Db, Keyring};
use sayso_net::Shutdown;
pub use sayso_protocol::Identifier;
pub use sayso_protocol::descriptions::{Risk, ScopeDescription, Wording};
pub use step::{Step, quote};
pub use tokens::Caller;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use tokens::fuzzing;
use tokio_util::sync::DropGuard;

/// For Sayso's own gateway and command line. These can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::builder::Parts;
    pub use crate::documents::prefixes;
    pub use crate::enforce::ChargeId;
    pub use crate::forecast::{Forecast, Supposing};
    pub use crate::hold::{Pending, Stop};
    pub use crate::ledger::{
        RELEASED_ON, SCHEMA, Threshold, UnknownCharge, count_unknown, is_charged, settle_unknown,
        unknown_charges,
    };
    pub use crate::terms::Terms;
    pub use crate::tokens::unchecked_caller;
}

/// Guards one resource. Clones share everything; the background work stops with the last.
#[derive(Clone)]
pub struct Guard {
    core: Arc<Core>,
    _running: Arc<DropGuard>,
}

/// What an API's owner decides.
struct Settings {
    resource: Identifier,
    name: Option<String>,
    scopes: BTreeMap<String, ScopeDescription>,
    types: Types,
    profiles: BTreeMap<String, Profile>,
    guardrails: Vec<Guardrail>,
    denied_actions: Vec<String>,
    default_work: Option<serde_json::Value>,
    requires_dpop: bool,
    has_shared_account: bool,
    answer_timeout: Duration,
}

struct Core {
    settings: Settings,
    db: Db,
    keys: Arc<Keyring>,
    issuer: issuer::Issuer,
    tokens: tokens::Tokens,
    recovered: ledger::Recovered,
    shutdown: Shutdown,
}

impl Core {
    fn now(&self) -> jiff::Timestamp {
        self.db.clock().now()
    }
}

/// Keeps the manual's example compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guard.md")]
struct Manual;
