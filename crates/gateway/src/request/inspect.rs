//! The values in a request on a route that asks or is bounded.

use std::collections::HashSet;

use axum::body::Body;
use bytes::Bytes;
use http::request::Parts;
use http::{Request, header};
use mime::Mime;
use percent_encoding::percent_decode;
use sayso_guard::Refusal;
use sayso_protocol::{json, text};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{bad_request, overrides, refuse_encoding, single, unsupported};
use crate::proxy::IDEMPOTENCY_KEY;
use crate::route::Inspection;

/// How the upstream reads this route's body. Some read it that way whatever its declared type.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodyFormat {
    #[default]
    Json,
    Form,
    /// Not read. The person sees its size and type, and its content as text or as escaped bytes.
    Opaque,
}

impl BodyFormat {
    pub fn of(media_type: &Mime) -> Self {
        let syntax = media_type.suffix().unwrap_or(media_type.subtype());
        if media_type.type_() == "application" && syntax == mime::JSON {
            Self::Json
        } else if media_type.essence_str() == mime::APPLICATION_WWW_FORM_URLENCODED {
            Self::Form
        } else {
            Self::Opaque
        }
    }
}

pub struct Inspected {
    pub path: Value,
    pub query: Value,
    pub body: Value,
    pub header: Value,
    /// What an MCP client gave when the server asked for more.
    pub input: Option<Value>,
    /// An opaque body as a person reads it, and the name of that field.
    pub text: Option<(&'static str, String)>,
}

impl Inspected {
    pub async fn read(
        route: &Inspection,
        path: Map<String, Value>,
        head: Parts,
        body: Body,
    ) -> Result<(Request<Bytes>, Self), Refusal> {
        refuse_encoding(&head.headers)?;
        let content_type = single(&head.headers, &header::CONTENT_TYPE)?;
        let bytes = super::whole(body).await?;
        let body = read_body(route.body, content_type, &bytes)?;
        overrides::refuse_in_body(&head, &bytes)?;
        let query = pairs(head.uri.query().unwrap_or_default().as_bytes(), "query")?;

        // Some frameworks merge the query and the body into one set of parameters.
        let top_level = query.keys().chain(body.as_object().into_iter().flat_map(Map::keys));
        refuse_lookalikes(top_level)?;
        refuse_nested_lookalikes(&body)?;

        let mut listed = Map::new();
        // A retry with a new key is still the request that was approved.
        for name in route.headers.iter().filter(|name| **name != IDEMPOTENCY_KEY) {
            listed
                .extend(single(&head.headers, name)?.map(|value| (name.to_string(), value.into())));
        }
        let is_opaque = route.body == BodyFormat::Opaque && !bytes.is_empty();
        let text = is_opaque.then(|| match str::from_utf8(&bytes) {
            Ok(text) => ("body text", text.to_owned()),
            Err(_) => ("body bytes", bytes.escape_ascii().to_string()),
        });
        let (path, query, header) = (path.into(), query.into(), listed.into());
        let inspected = Self { path, query, body, header, input: None, text };
        Ok((Request::from_parts(head, bytes), inspected))
    }

    /// The arguments of an MCP call, which take the place of a body.
    pub fn arguments(body: Value) -> Result<Self, Refusal> {
        refuse_nested_lookalikes(&body)?;
        let none = || Value::Object(Map::new());
        Ok(Self { path: none(), query: none(), body, header: none(), input: None, text: None })
    }
}

fn read_body(
    format: BodyFormat,
    content_type: Option<&str>,
    bytes: &[u8],
) -> Result<Value, Refusal> {
    let media_type =
        content_type.and_then(|value| value.parse::<Mime>().ok()).filter(|media_type| {
            media_type.params().all(|(name, value)| name != mime::CHARSET || value == mime::UTF_8)
        });
    let declared = media_type.as_ref().map(BodyFormat::of);
    match format {
        _ if bytes.is_empty() => Ok(Value::Object(Map::new())),
        BodyFormat::Json if declared == Some(format) => {
            json::parse(bytes).map_err(|error| bad_request(format!("the body {error}")))
        }
        BodyFormat::Json => Err(unsupported("send the body as application/json, in UTF-8")),
        BodyFormat::Form if declared == Some(format) => Ok(pairs(bytes, "form")?.into()),
        BodyFormat::Form => Err(unsupported("send the body as application/x-www-form-urlencoded")),
        BodyFormat::Opaque => {
            Ok(format!("{} bytes of {}", bytes.len(), content_type.unwrap_or("unknown type"))
                .into())
        }
    }
}

fn pairs(encoded: &[u8], what: &str) -> Result<Map<String, Value>, Refusal> {
    if encoded.contains(&b';') || percent_decode(encoded).decode_utf8().is_err() {
        return Err(bad_request(format!("the {what} must be UTF-8, with any semicolon encoded")));
    }
    let mut found = Map::new();
    for (name, value) in form_urlencoded::parse(encoded) {
        if found.insert(name.to_string(), value.into()).is_some() {
            return Err(bad_request(format!("the {what} repeats `{}`", text::plain(&name, 60))));
        }
    }
    // As in a JSON body, the order in which they came makes no other request.
    found.sort_keys();
    Ok(found)
}

/// Names that some parser takes for one: Go's ignores case, PHP's turns dots and spaces into
/// underscores, and many read `name[…]` as part of `name`.
fn refuse_lookalikes<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Refusal> {
    let fold = |name: &str| name.trim().to_uppercase().to_lowercase().replace(['.', ' '], "_");
    let folded: Vec<(String, &String)> = names.map(|name| (fold(name), name)).collect();
    let mut seen = HashSet::new();
    let repeated =
        folded.iter().find(|(folded, name)| !seen.insert(folded.as_str()) || name.contains('\0'));
    let extends_another = |folded: &str| {
        folded
            .match_indices('[')
            .take(json::MAX_DEPTH)
            .any(|(at, _)| folded.get(..at).is_some_and(|base| seen.contains(base)))
    };
    match repeated.or_else(|| folded.iter().find(|(folded, _)| extends_another(folded))) {
        Some((_, name)) => Err(bad_request(format!(
            "`{}` could be read as another field of the request; send each field once",
            text::plain(name, 60)
        ))),
        None => Ok(()),
    }
}

fn refuse_nested_lookalikes(value: &Value) -> Result<(), Refusal> {
    match value {
        Value::Array(items) => items.iter().try_for_each(refuse_nested_lookalikes),
        Value::Object(members) => {
            refuse_lookalikes(members.keys())?;
            members.values().try_for_each(refuse_nested_lookalikes)
        }
        _ => Ok(()),
    }
}
