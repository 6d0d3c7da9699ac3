//! The Agent Authorization Grant: a person approves one step that a resource described.

mod challenge;
mod deliver;
mod detail;
mod endpoint;
mod events;
mod held;
mod opening;
mod pacing;
mod socket;
mod waiter;

pub use deliver::poll;
pub use detail::leave as leave_detail;
pub use endpoint::request;
pub use events::events;
pub use held::held;
pub use pacing::{Pacing, StreamPlace};
pub use socket::socket;
