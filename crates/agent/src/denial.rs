//! What an API says with `insufficient_authorization`.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::Response;
use sayso_protocol::usage::REMAINING_HEADER;
use sayso_protocol::{json, text};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::bearer::Guidance;
use crate::transport::read_json;

const MAX_DESCRIPTION_CHARS: usize = 500;
const MAX_URL_CHARS: usize = 2000;

/// Why a request is outside the approved bounds, and what would fit. All of it is the API's word.
#[derive(Clone)]
pub struct Denial {
    description: String,
    remaining: Option<Value>,
    budget_page: Option<String>,
    pub(crate) profile_uri: Option<String>,
    pub(crate) remediation: Option<Remediation>,
    /// Why the agent did not ask for more, although it has a ceiling.
    obstacle: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Remediation {
    pub(crate) authorization_details: Vec<Value>,
    pub(crate) authorization_reference: Option<String>,
}

impl Denial {
    /// [`Error::Ended`] if the API says so. A denial that is unclear counts as out of bounds.
    pub(crate) async fn read(mut response: Response, guidance: Guidance) -> Result<Self, Error> {
        let body: Value = read_json("the denial", &mut response).await.unwrap_or_default();
        if let Some(Ok(Some(reason))) = body.get("sayso_ended").map(Option::deserialize) {
            return Err(Error::Ended { reason });
        }
        let description = body.get("error_description").and_then(Value::as_str);
        let description = description.or(guidance.description.as_deref());
        let budget_page = body.get("sayso_budget_uri").and_then(Value::as_str);
        Ok(Self {
            budget_page: budget_page.map(|page| text::plain(page, MAX_URL_CHARS)),
            description: text::plain(description.unwrap_or_default(), MAX_DESCRIPTION_CHARS),
            remaining: body.get("sayso_remaining").cloned(),
            profile_uri: guidance.profile_uri,
            remediation: guidance.remediation.as_deref().and_then(Remediation::decode),
            obstacle: None,
        })
    }

    /// The API's explanation, as one line of plain text. It may be empty.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// What is left of the `allowance` or the boundary field that the request would overdraw, in that field's shape.
    pub fn remaining(&self, field: &str) -> Option<&Value> {
        self.remaining.as_ref()?.get(field)
    }

    /// The instances that the API says would allow the request. They have not been checked.
    pub fn suggested(&self) -> &[Value] {
        self.remediation.as_ref().map_or(&[], |it| &it.authorization_details)
    }

    /// Where the API describes the kind of instance that it wants. It has not been checked.
    pub fn profile_uri(&self) -> Option<&str> {
        self.profile_uri.as_deref()
    }

    /// Without guidance, other bounds would not help, and the API's words say what would.
    fn is_guided(&self) -> bool {
        self.profile_uri.is_some()
            || self.remaining.is_some()
            || self.budget_page.is_some()
            || !self.suggested().is_empty()
    }

    pub(crate) fn stands(self) -> Error {
        Error::OutOfBounds(Box::new(self))
    }

    pub(crate) fn stands_because(self, obstacle: impl fmt::Display) -> Error {
        let obstacle = text::plain(&obstacle.to_string(), MAX_DESCRIPTION_CHARS);
        Self { obstacle: Some(obstacle), ..self }.stands()
    }
}

impl Remediation {
    fn decode(encoded: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
        serde_json::from_value(json::parse(&bytes).ok()?).ok()
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_guided() && !self.description.is_empty() {
            return write!(formatter, "the request was not carried out: {}", self.description);
        }
        formatter
            .write_str("the request is outside the approved bounds and was not carried out")?;
        if !self.description.is_empty() {
            write!(formatter, " ({})", self.description)?;
        }
        if let Some(obstacle) = &self.obstacle {
            write!(formatter, "; {obstacle}")?;
        }
        formatter.write_str("; do something that fits, or tell the person")?;
        self.budget_page
            .as_ref()
            .map_or(Ok(()), |page| write!(formatter, ", who can give or renew a budget at {page}"))
    }
}

impl fmt::Debug for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Denial")
            .field("description", &self.description)
            .field("obstacle", &self.obstacle)
            .finish_non_exhaustive()
    }
}

/// What is left of the `allowance` or of a boundary field after a request that was charged, in the shape
/// that [`Denial::remaining`] has. It is the API's word.
pub fn remaining(response: &Response, field: &str) -> Option<Value> {
    json::parse(response.headers().get(REMAINING_HEADER)?.as_bytes()).ok()?.get(field).cloned()
}
