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

mod decide;
mod http;
mod ledger;
mod permit;

pub use sayso_bounds as bounds;
pub use sayso_protocol::Identifier;
pub use sayso_protocol::descriptions::{Risk, ScopeDescription, Wording};
pub use sayso_protocol::detail::View;
pub use sayso_protocol::usage::ChargeState;

pub use self::decide::caller::Caller;
pub use self::decide::refusal::Refusal;
pub use self::decide::rule::{Bounded, Rule};
pub use self::decide::step::{Step, quote};
pub use self::http::Guard;
pub use self::http::builder::GuardBuilder;
pub use self::http::layer::{GuardLayer, Guarded};
pub use self::ledger::listing::{ChargeFilter, ChargeRecord};
pub use self::ledger::{Billing, Outcome, Refund};
pub use self::permit::StartError;

/// For Sayso's own gateway and command line. These can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::decide::bill::Charges;
    pub use crate::decide::bill::{Bill, Shortfall, Threshold};
    pub use crate::decide::caller::{Lineage, unchecked_caller};
    pub use crate::decide::more::{self, Telling};
    pub use crate::decide::plan::Call as StepCall;
    pub use crate::decide::purchase::Purchase;
    pub use crate::decide::refusal::needs_person;
    pub use crate::decide::rule::purchase_of;
    pub use crate::decide::settings::{Settings, prefixes};
    pub use crate::decide::step::{Operation, with_call};
    pub use crate::decide::{Case, Decision, DefaultWork, decide};
    pub use crate::http::tell_remaining;
    pub use crate::http::{Advice, assemble, enforcer, presented};
    pub use crate::ledger::charges::Charge;
    pub use crate::ledger::listing::{count_unknown, find_charge, list_charges, take_due};
    pub use crate::ledger::reserve::{Order, reserve};
    pub use crate::ledger::settle::{forget_check, referenced, refund, settle};
    pub use crate::ledger::{RELEASED_ON, SCHEMA};
    pub use crate::permit::hold::{Pending, Stop};
    pub use crate::permit::receipt::{Receipt, Terms};
    pub use crate::permit::tokens::TOKEN_CHECK_INTERVAL;
    pub use crate::permit::{Enforcer, Parts, Permit};
}

/// Keeps the manual's example compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/guard.md")]
struct Manual;
