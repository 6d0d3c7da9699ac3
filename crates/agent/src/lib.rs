//! An HTTP client for AI agents that waits for a person's approval by itself.
//!
//! You send a request. The [`Agent`] finds the API's resource, gets and refreshes its token, and,
//! when the API says that this step needs approval, asks the authorization server, waits for the
//! decision and repeats the request.
//!
//! ```no_run
//! use sayso_agent::{Agent, Credential, Error};
//!
//! # async fn book(secret: String) -> Result<(), Error> {
//! let agent = Agent::builder("https://auth.example", "concierge", Credential::secret(secret))
//!     .on_waiting(|waiting| println!("Waiting for approval: {}", waiting.reason()))
//!     .build()?;
//!
//! let booking = serde_json::json!({"restaurant": "Luigi's", "guests": 2, "time": "19:00"});
//! let request = agent.http().post("https://shop.example/reservations").json(&booking);
//! match agent.send(request).await {
//!     Ok(response) => println!("The shop answered {}", response.status()),
//!     Err(Error::Denied) => println!("The person said no"),
//!     Err(other) => return Err(other),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! For a whole job, a person approves bounds once, and the agent sends inside that [`Work`]:
//!
//! ```no_run
//! # use sayso_agent::{Agent, Error};
//! # use serde_json::json;
//! # async fn shop(agent: Agent) -> Result<(), Error> {
//! let bounds = json!({
//!     "type": "transaction_authority",
//!     "domain": "ecommerce",
//!     "locations": ["https://shop.example"],
//!     "boundary": {"total_amount_limit": {"value": 1000, "currency": "USD"}},
//! });
//! let work = agent.work(bounds).start().await?;
//! let order = json!({"sku": "mouse", "quantity": 1});
//! match work.send(agent.http().post("https://shop.example/orders").json(&order)).await {
//!     Err(Error::OutOfBounds(it)) => println!("{:?} left", it.remaining("total_amount_limit")),
//!     other => println!("The shop answered {}", other?.status()),
//! }
//! work.complete().await
//! # }
//! ```
//!
//! An agent acts as itself until [`Agent::login`] or [`Agent::resume`] gives it a person's tokens.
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
pub use denial::Denial;
pub use error::Error;
pub use guardrail::GuardrailProposal;
pub use login::Login;
pub use reqwest;
pub use sayso_bounds as bounds;
pub use sayso_protocol::ErrorCode;
pub use sayso_protocol::ending::EndReason;
pub use sayso_protocol::jose::SigningKey;
pub use work::{Work, WorkLogin, WorkRequest};
