//! For the targets in `fuzz/`. These can change in any release.

use reqwest::Response;

use crate::bearer::Demand;

/// The main parameter of what a response demands, or `None` if it demands nothing.
pub fn demanded(response: &Response) -> Option<Option<String>> {
    Demand::of(response, true).map(|demand| match demand {
        Demand::Token { resource_metadata, .. } => resource_metadata,
        Demand::Nonce => None,
        Demand::Approval(challenge) => Some(challenge),
        Demand::Bounds(guidance) => guidance.description,
    })
}
