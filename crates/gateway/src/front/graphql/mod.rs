//! A GraphQL request over HTTP. Each of its root fields that is not safe is a part of one call.

mod document;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
pub use document::named;
use document::{Executed, Room, RootField};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode, header};
use sayso_guard::internal::{Advice, Operation};
use sayso_guard::{Outcome, Refusal};
use sayso_protocol::json;
use sayso_protocol::text::plain;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::answers::buffered;
use super::reading::{self, Reading};
use super::upload::hex;
use crate::members::{list, one_or_many, text};
use crate::pipeline::Call;
use crate::pipeline::facts::sources::Inspected;
use crate::rules::api::Api;
use crate::rules::headers::{self, bad_request, single};
use crate::rules::named::{Kind, NamedRules};
use crate::rules::route::BodyFormat;

/// Of the requests in a batch, and of the root fields in all that are not safe.
const MAX_PARTS: usize = 100;
/// Apollo's clients send the whole query when they read this.
const PERSISTED: &str = "PersistedQueryNotSupported";

pub async fn read(api: &Api, mut head: Parts, body: Body) -> Result<Reading, Refusal> {
    let no_rules = NamedRules::default();
    let rules = api.graphql.as_ref().map_or(&no_rules, |it| &it.rules);
    reading::refuse_encoding(&head.headers)?;
    let mut bytes = reading::whole(body).await?;
    let operation = Operation::from(&Request::from_parts(head.clone(), bytes.clone()));
    let query = reading::pairs(head.uri.query().unwrap_or_default().as_bytes(), "query")?;
    let sent = match head.method {
        Method::POST if !query.is_empty() => {
            return Err(bad_request("send a GraphQL POST with no query in its URL"));
        }
        Method::POST => reading::parse_body(
            BodyFormat::Json,
            single(&head.headers, &header::CONTENT_TYPE)?,
            &bytes,
        )?,
        _ => query.into(),
    };
    let requests = one_or_many(&sent);
    if !(1..=MAX_PARTS).contains(&requests.len()) {
        return Err(bad_request(format!("a batch has 1 to {MAX_PARTS} requests")));
    }
    let (mut fields, mut reduced, mut room) = (Vec::new(), Vec::new(), Room::default());
    for request in requests {
        let executed = executed(request, rules, &mut room)?;
        fields.extend(executed.fields);
        reduced.push(executed.alone);
    }
    if fields.len() > MAX_PARTS {
        return Err(bad_request(format!("send at most {MAX_PARTS} root fields that are not safe")));
    }
    let mut inspections = Vec::new();
    for RootField { name, .. } in &fields {
        let inspection = rules.find(Kind::Field, name).and_then(|it| it.inspection());
        let unruled = || {
            Refusal::new(
                StatusCode::FORBIDDEN,
                format!("no rule of this API allows `{}`", plain(name, 100)),
            )
        };
        inspections.push(inspection.ok_or_else(unruled)?);
    }
    let listed = Vec::from_iter(inspections.iter().flat_map(|it| it.headers.iter().cloned()));
    let (mut forwarded, header) = headers::judged(&head.headers, &listed, &api.ignored_headers)?;
    let mut parts = Vec::new();
    for (field, inspection) in fields.into_iter().zip(inspections) {
        let values = Inspected {
            unknown_headers: reading::unknown_headers(&header, inspection),
            header: header.clone().into(),
            name: Some(field.name),
            text: field.selection.map(|it| ("asks for", it)),
            ..Inspected::arguments(field.arguments.into(), None)?
        };
        parts.push((Arc::clone(inspection), values));
    }
    if reduced.iter().any(Option::is_some) {
        bytes = reduce(&mut head, &sent, &bytes, reduced)?;
    }
    // A resolver can answer 401 after it has acted, and that answer is not read.
    let released_on = match parts.as_slice() {
        [(only, _)] => only.released_on.iter().copied().filter(|it| *it != 401).collect(),
        _ => Vec::new(),
    };
    if !parts.is_empty() {
        forwarded.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    head.headers = forwarded;
    Ok(Reading {
        call: Call { operation, parts },
        request: Request::from_parts(head, bytes.into()),
        released_on,
    })
}

fn executed(request: &Value, rules: &NamedRules, room: &mut Room) -> Result<Executed, Refusal> {
    let members =
        request.as_object().ok_or_else(|| bad_request("send an object with a `query`"))?;
    let (variables, extensions) = (object(request, "variables")?, object(request, "extensions")?);
    let Some(query) = text(request, "query").filter(|it| !it.trim().is_empty()) else {
        return Err(bad_request(match extensions.contains_key("persistedQuery") {
            true => PERSISTED,
            false => "send the document in `query`; a persisted query cannot be judged",
        }));
    };
    // Any other could name a stored document, which the server would run instead.
    let mut others = members
        .keys()
        .filter(|it| !["query", "operationName", "variables", "extensions"].contains(&it.as_str()));
    let mut more =
        extensions.keys().filter(|it| !["persistedQuery", "clientLibrary"].contains(&it.as_str()));
    if let Some(name) = others.next().or(more.next()) {
        return Err(bad_request(format!("`{}` cannot be judged; leave it out", plain(name, 60))));
    }
    if let Some(persisted) = extensions.get("persistedQuery") {
        let mut digest = Context::new(&SHA256);
        digest.update(query.as_bytes());
        if *persisted != json!({"version": 1, "sha256Hash": hex(digest)}) {
            return Err(bad_request("`persistedQuery` must have the hash of `query`"));
        }
    }
    let name = match members.get("operationName") {
        None | Some(Value::Null) => None,
        Some(name) => {
            Some(name.as_str().ok_or_else(|| bad_request("`operationName` must be one name"))?)
        }
    };
    let is_safe = |field: &str| rules.is_safe(Kind::Field, field);
    let found = document::read(query, name.filter(|it| !it.is_empty()), &variables, &is_safe, room);
    found.map_err(|problem| bad_request(format!("the GraphQL document {problem}")))
}

/// In a URL, and from some clients in a body too, it is JSON inside a string.
fn object(request: &Value, name: &str) -> Result<Map<String, Value>, Refusal> {
    let value = match request.get(name) {
        Some(Value::String(text)) if text.is_empty() => Value::Null,
        Some(Value::String(text)) => {
            json::parse(text.as_bytes()).map_err(|why| bad_request(format!("`{name}` {why}")))?
        }
        other => other.cloned().unwrap_or_default(),
    };
    match value {
        Value::Object(members) => Ok(members),
        Value::Null => Ok(Map::new()),
        _ => Err(bad_request(format!("`{name}` must be an object"))),
    }
}

/// Takes out the operations that were not named, so that no server can run one that was not judged.
fn reduce(
    head: &mut Parts,
    sent: &Value,
    body: &[u8],
    documents: Vec<Option<String>>,
) -> Result<Bytes, Refusal> {
    if head.method != Method::POST {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(documents.iter().flatten().map(|it| ("query", it)));
        query.extend_pairs(
            ["operationName", "variables"].iter().filter_map(|it| Some((it, text(sent, it)?))),
        );
        head.uri =
            format!("{}?{}", head.uri.path(), query.finish()).parse().map_err(bad_request)?;
        return Ok(Bytes::new());
    }
    // Raw, so that no number is rounded.
    let rewrite = || {
        let mut requests: Vec<BTreeMap<String, Box<RawValue>>> = if sent.is_array() {
            serde_json::from_slice(body)?
        } else {
            vec![serde_json::from_slice(body)?]
        };
        for (request, document) in requests.iter_mut().zip(documents) {
            if let Some(document) = document {
                request.insert("query".to_owned(), to_raw_value(&document)?);
                request.remove("extensions");
            }
        }
        if sent.is_array() {
            serde_json::to_vec(&requests)
        } else {
            serde_json::to_vec(&requests.first())
        }
    };
    rewrite().map(Bytes::from).map_err(Refusal::unavailable)
}

/// A status says little here. An answer with `data` has run, and one with `errors` may have in part.
pub async fn outcome(
    by_status: Outcome,
    response: Response,
    patience: Duration,
) -> (Outcome, Response) {
    if by_status == Outcome::Unknown || response.extensions().get::<Advice>().is_some() {
        return (by_status, response);
    }
    let (body, response) = buffered(response, patience).await;
    let answer = body.and_then(|it| serde_json::from_str::<Value>(&json::mend(&it)).ok());
    let has_errors = |it: &Value| !list(it, "errors").is_empty();
    let is_sure = match (by_status, &answer) {
        (Outcome::Refused, Some(Value::Object(members))) => !members.contains_key("data"),
        (Outcome::Refused, _) => false,
        (_, Some(Value::Array(batch))) => !batch.iter().any(has_errors),
        (_, answer) => !answer.as_ref().is_some_and(has_errors),
    };
    (if is_sure { by_status } else { Outcome::Unknown }, response)
}
