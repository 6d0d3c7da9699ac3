//! An HTTP client for AI agents that waits for a person's approval by itself.
//!
//! You send a request. The [`Agent`] finds the API's resource, gets and refreshes its token, and,
//! when the API says that this step needs approval, asks the authorization server, waits for the
//! decision and repeats the request.
//!
//! ```
//! use sayso_agent::{Agent, Credential};
//!
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/manual/stage.rs"));
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! # let Stage { issuer, shop, client_id, secret, _running } = Stage::start().await?;
//! let agent = Agent::builder(&issuer, client_id, Credential::secret(secret))
//!     .open_browser(false)
//!     .on_waiting(|waiting| println!("{}: decide at {:?}", waiting.reason(), waiting.url()))
//!     .build()?;
//!
//! let booking = serde_json::json!({"restaurant": "Luigi's", "guests": 2, "time": "19:00"});
//! let request = agent.http().post(format!("{shop}/reservations")).json(&booking);
//! // If the person says no, this is `Error::Denied`.
//! let response = agent.send(request).await?;
//! assert_eq!(response.status(), 201);
//! # Ok(()) }
//! ```
//!
//! For a whole job, a person approves bounds once, and the agent sends inside that [`Work`]:
//!
//! ```
//! # use sayso_agent::{Agent, Credential, Error};
//! # use serde_json::json;
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/manual/stage.rs"));
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! # let Stage { issuer, shop, client_id, secret, _running } = Stage::start().await?;
//! # let agent = Agent::builder(&issuer, client_id, Credential::secret(secret));
//! # let agent = agent.open_browser(false).build()?;
//! let bounds = json!({
//!     "type": "transaction_authority",
//!     "domain": "ecommerce",
//!     "locations": [shop],
//!     "boundary": {"total_amount_limit": {"value": 1000, "currency": "USD"}},
//! });
//! let work = agent.work(bounds).start().await?;
//!
//! // A laptop costs 899 USD.
//! let order = json!({"sku": "laptop", "quantity": 1});
//! let buy = || work.send(agent.http().post(format!("{shop}/orders")).json(&order));
//! assert_eq!(buy().await?.status(), 201);
//! let Err(Error::OutOfBounds(denial)) = buy().await else { panic!("it is over the budget") };
//! assert_eq!(denial.remaining("total_amount_limit").unwrap()["value"], 101);
//! work.complete().await?;
//! # Ok(()) }
//! ```
//!
//! An agent acts as itself until [`Agent::login`] or [`Agent::restore_login`] gives it a person's tokens.
//! It needs a Tokio runtime.

#![warn(missing_docs)]

mod agent;
mod approval;
mod bearer;
mod builder;
mod code_flow;
mod credential;
mod denial;
mod discovery;
mod dpop;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod guardrail;
mod login;
mod remedy;
mod reply;
mod send;
mod server;
mod session;
mod tokens;
mod transport;
mod work;

pub use agent::Agent;
pub use approval::{Approved, Channel, Waiting};
pub use builder::AgentBuilder;
pub use credential::Credential;
pub use denial::{Denial, remaining};
pub use error::Error;
pub use guardrail::GuardrailProposal;
pub use login::Login;
pub use reqwest;
pub use sayso_bounds as bounds;
pub use sayso_protocol::ErrorCode;
pub use sayso_protocol::ending::EndReason;
pub use sayso_protocol::jose::SigningKey;
pub use work::{Work, WorkLogin, WorkRequest};
