//! What a server answers when a resource asks for a person's credential at the service behind it.

use serde::{Deserialize, Serialize};

/// It has no `Debug`, so that no log can hold the token.
#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Loan {
    Linked {
        /// Changes when the person links again.
        account_id: String,
        /// Changes with the token. The stream of endings names it once it must not be used.
        credential_id: String,
        token: String,
        /// How long the resource may use it without asking again.
        keep_ms: u64,
    },
    /// The person has none there.
    Missing,
    /// The service no longer takes it.
    Lapsed,
    /// It could not be renewed just now.
    Unavailable,
}

/// Below the issuer.
pub const CONNECT_PATH: &str = "/accounts/connect";

/// The page at which a person links an account, below the issuer.
pub fn connect_page(resource: &crate::Identifier) -> String {
    let encoded =
        String::from_iter(url::form_urlencoded::byte_serialize(resource.as_str().as_bytes()));
    format!("{CONNECT_PATH}?resource={encoded}")
}
