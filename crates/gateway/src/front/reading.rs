//! Reading a request in the one way that every upstream would. What two parsers could read
//! differently is refused.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Request, StatusCode, header};
use mime::Mime;
use percent_encoding::percent_decode;
use sayso_guard::Refusal;
use sayso_guard::internal::Operation;
use sayso_net::read_body;
use sayso_protocol::{json, text};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::upload::{self, BoundTo, Content};
use crate::pipeline::Call;
use crate::pipeline::facts::sources::{self, Inspected};
use crate::rules::api::Api;
use crate::rules::headers::{self, bad_request, single};
use crate::rules::pattern::below;
use crate::rules::route::{BodyFormat, Inspection, Route};

const OVERRIDE_HEADERS: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];
pub const MAX_INSPECTED_BYTES: usize = 1024 * 1024;

pub fn route<'a>(api: &'a Api, head: &Parts) -> Result<(&'a Route, Map<String, Value>), Refusal> {
    api.routes.find(&head.method, below(&api.resource, head.uri.path()).unwrap_or_default())
}

/// A request that has been read whole.
pub struct Reading {
    pub call: Call,
    /// All that is forwarded.
    pub request: Request<Body>,
    pub released_on: Vec<u16>,
}

pub async fn call(
    api: &Api,
    route: &Arc<Inspection>,
    path: Map<String, Value>,
    mut head: Parts,
    body: Body,
) -> Result<Reading, Refusal> {
    refuse_encoding(&head.headers)?;
    let query = pairs(head.uri.query().unwrap_or_default().as_bytes(), "query")?;
    let (mut forwarded, mut header) =
        headers::judged(&head.headers, &route.headers, &api.ignored_headers)?;
    let content_type = single(&head.headers, &header::CONTENT_TYPE)?;
    let content = match route.body {
        BodyFormat::Multipart if !body.is_end_stream() => {
            Box::pin(upload::multipart(content_type, body, api.max_upload)).await?
        }
        BodyFormat::Opaque => {
            // Such a body must be searched for `_method`, and so be in memory.
            let is_searched =
                head.method == Method::POST && may_override(content_type.unwrap_or_default());
            let limit = if is_searched { MAX_INSPECTED_BYTES as u64 } else { api.max_upload };
            Box::pin(upload::opaque(content_type, body, limit)).await?
        }
        format => {
            let bytes = whole(body).await?;
            Content::of(parse_body(format, content_type, &bytes)?, bytes)
        }
    };
    let mut operation = Operation::from(&Request::from_parts(head.clone(), Bytes::new()));
    match content.bound_to {
        BoundTo::Bytes(bytes) => {
            refuse_in_body(&head, &bytes)?;
            operation.body = bytes;
        }
        // No header can have this type, so no small body can pose as the digest of a large one.
        BoundTo::Digest(digest) => {
            (operation.content_type, operation.body) = (b"\0digest".into(), digest.into())
        }
    }
    if route.body == BodyFormat::Multipart {
        // They are of the body as it came.
        for name in ["content-digest", "content-md5", "digest", "repr-digest"] {
            forwarded.remove(name);
            header.remove(name);
        }
    }
    forwarded.extend(content.headers);
    let is_form = matches!(route.body, BodyFormat::Form | BodyFormat::Multipart);
    for name in content.value.as_object().into_iter().flat_map(Map::keys).filter(|_| is_form) {
        refuse_fixed(
            api,
            String::from_iter(form_urlencoded::byte_serialize(name.as_bytes())).as_bytes(),
        )?;
    }

    // Some frameworks merge the query and the body into one set of parameters.
    let top_level = query.keys().chain(content.value.as_object().into_iter().flat_map(Map::keys));
    sources::refuse_lookalikes(top_level)?;
    sources::refuse_nested_lookalikes(&content.value)?;
    let values = Inspected {
        unknown_headers: unknown_headers(&header, route),
        is_form,
        path: path.into(),
        query: query.into(),
        body: content.value,
        header: header.into(),
        name: None,
        input: None,
        text: content.text,
    };
    head.headers = forwarded;
    Ok(Reading {
        call: Call { operation, parts: vec![(Arc::clone(route), values)] },
        request: Request::from_parts(head, content.body),
        released_on: route.released_on.clone(),
    })
}

pub fn unknown_headers(fields: &Map<String, Value>, route: &Inspection) -> Vec<String> {
    let is_known =
        |name: &str| headers::is_standard(name) || route.headers.iter().any(|it| it == name);
    fields.keys().filter(|name| !is_known(name)).cloned().collect()
}

pub fn parse_body(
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
        BodyFormat::Multipart | BodyFormat::Opaque => {
            Err(unsupported("send the body as multipart/form-data"))
        }
    }
}

pub fn pairs(encoded: &[u8], what: &str) -> Result<Map<String, Value>, Refusal> {
    if encoded.contains(&b';') || percent_decode(encoded).decode_utf8().is_err() {
        return Err(bad_request(format!("the {what} must be UTF-8, with any semicolon encoded")));
    }
    let mut found = Map::new();
    for (name, value) in form_urlencoded::parse(encoded) {
        add_pair(&mut found, &name, value.into(), what)?;
    }
    // As in a JSON body, the order in which they came makes no other request.
    found.sort_keys();
    Ok(found)
}

/// The values of a repeated name become a list.
pub fn add_pair(
    found: &mut Map<String, Value>,
    name: &str,
    value: Value,
    what: &str,
) -> Result<(), Refusal> {
    // Rack and qs read `[a]` and `a]` as `a`.
    if name.starts_with('[') || name.matches('[').count() != name.matches(']').count() {
        return Err(bad_request(format!(
            "`{}` in the {what} has a stray bracket",
            text::plain(name, 60)
        )));
    }
    match found.get_mut(name) {
        None => drop(found.insert(name.to_owned(), value)),
        // Which item of `a[][b]` a value joins depends on its place among the other names.
        Some(_) if name.contains("[][") => {
            let name = text::plain(name, 60);
            return Err(bad_request(format!("the {what} repeats `{name}`; number its items")));
        }
        Some(Value::Array(items)) => items.push(value),
        Some(first) => *first = vec![first.take(), value].into(),
    }
    Ok(())
}

/// What can be refused on every route without reading the body.
pub fn refuse_overrides(api: &Api, head: &Parts, body: &Body) -> Result<(), Refusal> {
    let query = head.uri.query().unwrap_or_default().as_bytes();
    refuse_fixed(api, query)?;
    if let Some(name) = head.headers.keys().find(|name| OVERRIDE_HEADERS.contains(&name.as_str())) {
        return Err(bad_request(format!("`{name}` is not allowed; use the real method and path")));
    }
    // A server that expects no body leaves it on the connection, and reads it as the next request.
    if [Method::GET, Method::HEAD].contains(&head.method) && !body.is_end_stream() {
        return Err(bad_request(format!("send {} without a body", head.method)));
    }
    refuse_in_form(query)
}

/// Many frameworks let a form's field take the place of the query's.
fn refuse_fixed(api: &Api, encoded: &[u8]) -> Result<(), Refusal> {
    // With this, Gitea and GitLab act as another user.
    let has_account = api.upstream.sends_secret() || api.upstream.identity.all().next().is_some();
    let sudo = has_account.then_some(Cow::Borrowed("sudo"));
    for own in api.upstream.fixed_parameters().map(|(name, _)| name).chain(sudo) {
        let (folded, given) = (
            sources::fold(&own),
            encoded.split(|byte| *byte == b';').flat_map(form_urlencoded::parse),
        );
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|it| it.is_empty() || it.starts_with('['))
        };
        // A multipart name reads here as the value of `name`.
        let name = |(key, value): (Cow<'_, str>, Cow<'_, str>)| match key.strip_prefix(' ') {
            Some("name") => sources::fold(
                value.split(['\r', '\n']).next().unwrap_or_default().trim_matches('"'),
            ),
            _ => sources::fold(&key),
        };
        if given.map(name).any(|it| extends(&it, &folded) || extends(&folded, &it)) {
            return Err(bad_request(format!("an agent cannot set `{own}`; leave it out")));
        }
    }
    Ok(())
}

/// A safe route's body streams through, unless it could hold `_method`. `headers` are those that the
/// upstream will get, since they decide how it reads the body.
pub async fn safe_body(
    api: &Api,
    method: &Method,
    headers: &HeaderMap,
    body: Body,
) -> Result<Body, Refusal> {
    let Some(refuse) = check_for(method, headers)? else { return Ok(body) };
    refuse_encoding(headers)?;
    let body = whole(body).await?;
    if !body.trim_ascii_start().starts_with(b"{") {
        refuse_fixed(api, &body)?;
    }
    refuse(&body).map(|()| body.into())
}

/// Whether a framework might look for `_method` in such a body.
fn may_override(content_type: &str) -> bool {
    let headers = HeaderMap::from_iter(content_type.parse().map(|it| (header::CONTENT_TYPE, it)));
    !matches!(check_for(&Method::POST, &headers), Ok(None))
}

fn refuse_in_body(head: &Parts, body: &[u8]) -> Result<(), Refusal> {
    check_for(&head.method, &head.headers)?.map_or(Ok(()), |refuse| refuse(body))
}

type Check = fn(&[u8]) -> Result<(), Refusal>;

/// Goes by words in the type, as lenient frameworks do.
fn check_for(method: &Method, headers: &HeaderMap) -> Result<Option<Check>, Refusal> {
    if method != Method::POST {
        return Ok(None);
    }
    let media_type = single(headers, &header::CONTENT_TYPE)?.unwrap_or_default().to_lowercase();
    let is_read = ["urlencoded", "multipart", "json"].iter().any(|word| media_type.contains(word));
    Ok(match media_type.split([';', ',']).next().unwrap_or_default().trim() {
        essence if essence.starts_with("multipart/") => Some(refuse_in_multipart),
        essence if essence.contains("json") => Some(refuse_in_json),
        // Rack reads a POST with no type as a form.
        essence if is_read || !essence.contains('/') => {
            Some(|body| refuse_in_form(body).and(refuse_in_json(body)))
        }
        _ => None,
    })
}

fn refuse_in_form(encoded: &[u8]) -> Result<(), Refusal> {
    let mut pairs = encoded.split(|byte| *byte == b';').flat_map(form_urlencoded::parse);
    pairs.try_for_each(|(name, _)| refuse_method_name(&name))
}

/// Laravel takes `_method` from JSON too.
fn refuse_in_json(body: &[u8]) -> Result<(), Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Also in UTF-16 or UTF-32.
    if body.iter().find(|byte| byte.is_ascii_graphic()) != Some(&b'{') {
        return Ok(());
    }
    // An object that cannot be read here may be read by a more lenient upstream.
    let members: BTreeMap<String, IgnoredAny> =
        Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(body))
            .map_err(|error| bad_request(format!("the body is not JSON in UTF-8: {error}")))?;
    members.keys().try_for_each(|name| refuse_method_name(name))
}

/// Parsers differ on quoting and folding a part's name, so this looks past both.
fn refuse_in_multipart(body: &[u8]) -> Result<(), Refusal> {
    let mut text = String::from_utf8_lossy(body).to_lowercase();
    text.retain(|it| !it.is_whitespace() && !"\"'\\".contains(it));
    match [";name=_method", ";name=.method"].iter().any(|part| text.contains(part)) {
        true => refuse_method_name("_method"),
        false => Ok(()),
    }
}

/// PHP reads a leading dot as an underscore, and drops leading spaces.
pub fn refuse_method_name(name: &str) -> Result<(), Refusal> {
    let name = name.trim_start().split(['[', '\0']).next().unwrap_or_default();
    match name.strip_prefix(['_', '.']) {
        Some(rest) if rest.eq_ignore_ascii_case("method") => {
            Err(bad_request("`_method` is not allowed; use the real method"))
        }
        _ => Ok(()),
    }
}

pub fn unsupported(description: &str) -> Refusal {
    Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, description)
}

pub fn refuse_encoding(headers: &HeaderMap) -> Result<(), Refusal> {
    match single(headers, &header::CONTENT_ENCODING)? {
        None | Some("identity") => Ok(()),
        Some(_) => Err(unsupported("send the body without `Content-Encoding`")),
    }
}

pub async fn whole(body: Body) -> Result<bytes::Bytes, Refusal> {
    read_body(body, MAX_INSPECTED_BYTES).await.map_err(|error| Refusal::new(error.status(), error))
}
