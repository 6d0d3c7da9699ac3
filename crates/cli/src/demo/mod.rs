//! The demo: a shop that knows nothing of OAuth, behind an ordinary Sayso configuration.

mod cast;
mod certificates;
mod serve;
mod setup;
mod shop;
mod stage;
mod story;

pub use serve::serve;
pub use setup::{Ports, Setup};
pub use story::tell_story;
