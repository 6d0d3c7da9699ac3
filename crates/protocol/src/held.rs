//! Held calls: a resource seeks approval in place of an agent that cannot.

use serde::{Deserialize, Serialize};

use crate::Identifier;

/// The `Prefer` token (RFC 7240) by which an agent asks for a challenge instead of a held call.
pub const PREFER_CHALLENGE: &str = "scope-challenge";

/// Below the issuer.
pub const BUDGET_PATH: &str = "/budget";

/// The path and query of the page on which a person gives an agent its default work at a resource.
pub fn budget_page(client_id: &str, resource: &Identifier) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.append_pair("client_id", client_id).append_pair("resource", resource.as_str());
    format!("{BUDGET_PATH}?{}", query.finish())
}

/// How the approval of a held call stands.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Held {
    Pending {
        id: String,
        /// Absent if the operator keeps it from agents.
        url: Option<String>,
        expires_in: u64,
    },
    Approved {
        access_token: String,
    },
    /// The plan that was proposed has begun.
    Planned {
        id: String,
        boundary: serde_json::Value,
    },
    Denied {
        description: String,
    },
    /// An identical call took the approval.
    Used,
}
