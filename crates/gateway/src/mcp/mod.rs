//! An MCP server behind the gateway.
//!
//! A client's message is read strictly and written anew from the parts that are known, so the
//! server gets exactly what was judged. Revisions are passed through, never translated.
//!
//! A request goes from `serve` to `session` or `relay`, and from there to `upstream`.

mod catalog;
mod endpoint;
mod handles;
mod lookup;
mod queue;
mod relay;
mod reply;
mod rules;
mod running;
mod serve;
mod session;
mod settings;
mod upstream;
mod visit;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use endpoint::Endpoint;
pub use rules::{Kind, Pattern, Rule, Rules, Treatment, UNRULED_SCOPE, unruled_scope};
pub use serve::answer;
pub use settings::{Program, Settings};
pub use visit::{list_tools, look_up_once};

/// However often the server reports progress, or asks for more input.
pub const MAX_CALL: Duration = Duration::from_hours(1);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
