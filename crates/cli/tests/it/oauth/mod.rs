//! OAuth 2.1 itself.

mod code;
