//! The headers that repeat parts of a message. Nothing is decided on them; they must only agree.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use sayso_protocol::text::plain;
use serde_json::{Value, json};

use super::event::{Fault, code};
use super::message::{Incoming, Message};
use super::{STATELESS, VERSIONS, meta};
use crate::members::{members, text};

pub const SESSION_HEADER: &str = "mcp-session-id";
pub const VERSION_HEADER: &str = "mcp-protocol-version";
const METHOD_HEADER: &str = "mcp-method";
const NAME_HEADER: &str = "mcp-name";
const PARAM_PREFIX: &str = "mcp-param-";
const MAX_PARAMS: usize = 32;

fn mismatch(name: &str) -> Fault {
    let words = format!("the header `{name}` must be sent once, and agree with the body");
    Fault::new(StatusCode::BAD_REQUEST, code::HEADER_MISMATCH, words)
}

fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Fault> {
    crate::rules::headers::single(headers, name).map_err(|_| mismatch(name))
}

fn decoded(headers: &HeaderMap, name: &str) -> Result<Option<String>, Fault> {
    let Some(value) = single(headers, name)? else { return Ok(None) };
    let Some(encoded) = value.strip_prefix("=?base64?").and_then(|it| it.strip_suffix("?=")) else {
        return Ok(Some(value.to_owned()));
    };
    let text = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(Some).ok_or_else(|| mismatch(name))
}

pub fn version(headers: &HeaderMap) -> Result<Option<&'static str>, Fault> {
    let Some(named) = single(headers, VERSION_HEADER)? else { return Ok(None) };
    VERSIONS.into_iter().find(|it| *it == named).map(Some).ok_or_else(|| {
        let words = "Unsupported protocol version";
        Fault::new(StatusCode::BAD_REQUEST, code::UNSUPPORTED_VERSION, words)
            .data(json!({"supported": VERSIONS, "requested": plain(named, 60)}))
    })
}

/// Checks each header against the message, and keeps in it those that repeat arguments.
pub fn check_mirrors(
    headers: &HeaderMap,
    version: Option<&str>,
    message: &mut Message,
) -> Result<(), Fault> {
    let is_required = version == Some(STATELESS) && message.id.is_some();
    let in_body = message.meta(meta::VERSION);
    let has_capabilities = message.meta(meta::CAPABILITIES).is_some_and(Value::is_object);
    if is_required && !(in_body.is_some() && has_capabilities) {
        let words = format!("`_meta` needs `{}` and `{}`", meta::VERSION, meta::CAPABILITIES);
        return Err(Fault::new(StatusCode::BAD_REQUEST, code::INVALID_PARAMS, words));
    }
    if in_body.is_some() && in_body != version.map(Value::from).as_ref() {
        return Err(mismatch(VERSION_HEADER));
    }
    let method = single(headers, METHOD_HEADER)?;
    if (is_required || method.is_some()) && method != Some(message.method.as_str()) {
        return Err(mismatch(METHOD_HEADER));
    }
    let name = decoded(headers, NAME_HEADER)?;
    if (is_required || name.is_some()) && name.as_deref() != message.name() {
        return Err(mismatch(NAME_HEADER));
    }
    let params = headers.iter().filter(|(name, _)| name.as_str().starts_with(PARAM_PREFIX));
    for (index, (name, value)) in params.enumerate() {
        // Only the tool's schema says which argument it repeats, so the server checks that.
        let text = decoded(headers, name.as_str())?.unwrap_or_default();
        let arguments = message.params.get("arguments");
        if index == MAX_PARAMS || !arguments.is_some_and(|it| holds(it, &text)) {
            return Err(mismatch(name.as_str()));
        }
        if is_required {
            message.mirrored.insert(name, value.clone());
        }
    }
    Ok(())
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::Object(members) => members.values().any(|member| holds(member, text)),
        Value::String(own) => own == text,
        Value::Bool(own) => text.parse() == Ok(*own),
        Value::Number(own) => own.as_f64() == text.parse().ok(),
        Value::Null | Value::Array(_) => false,
    }
}

/// The headers that a stateless server requires, made from the message.
pub fn mirrors(message: &Message) -> HeaderMap {
    let mut headers = message.mirrored.clone();
    let values =
        [(METHOD_HEADER, Some(message.method.clone())), (NAME_HEADER, message.name().map(encoded))];
    for (name, value) in values {
        if let Some(value) = value.and_then(|it| HeaderValue::try_from(it).ok()) {
            headers.insert(name, value);
        }
    }
    headers
}

/// For a client's message that came without HTTP. Only a stateless one needs any.
pub fn of_line(line: &[u8]) -> HeaderMap {
    let Ok(Incoming::Message(message)) = Incoming::parse(line) else { return HeaderMap::new() };
    let version =
        message.meta(meta::VERSION).and_then(|it| HeaderValue::try_from(it.as_str()?).ok());
    let Some(version) = version else { return HeaderMap::new() };
    let mut headers = mirrors(&message);
    headers.insert(VERSION_HEADER, version);
    headers
}

/// The `Mcp-Param-` headers that a tool's input schema asks for with `x-mcp-header`.
pub fn mirror_arguments(schema: &Value, arguments: &Value, headers: &mut HeaderMap) {
    for (key, property) in members(schema, "properties") {
        let value = match arguments.get(key) {
            Some(inner @ Value::Object(_)) => {
                mirror_arguments(property, inner, headers);
                continue;
            }
            Some(Value::String(text)) => encoded(text),
            Some(other @ (Value::Number(_) | Value::Bool(_))) => other.to_string(),
            _ => continue,
        };
        if let Some(name) = text(property, "x-mcp-header")
            && let Ok(name) = HeaderName::try_from(format!("{PARAM_PREFIX}{name}"))
            && let Ok(value) = HeaderValue::try_from(value)
        {
            headers.insert(name, value);
        }
    }
}

fn encoded(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic()) && !text.starts_with("=?");
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) }
}
