//! What a person reads and changes: real content, giving less, the queue, activity, and true words.

mod activity;
mod content;
mod deciding;
mod repeats;
