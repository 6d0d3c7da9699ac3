//! A client's message: reading it, keeping only what is known, and writing it for the server.

use std::borrow::Cow;
use std::collections::BTreeMap;

use http::{HeaderMap, StatusCode};
use sayso_protocol::json::{self, JsonError};
use sayso_protocol::text::plain;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::event::{Fault, code};
use super::{STATELESS, VERSIONS, WITH_SESSIONS, meta};
use crate::members::{retain_keys, set, take, text};

const MAX_ID_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 4096;
/// Without `roots`, by which a client tells a server which files it may touch, and without tasks
/// and extensions, whose outcome the gateway could not follow.
const CLIENT_CAPABILITIES: [&str; 2] = ["elicitation", "sampling"];
/// A server may act on any other key, and the person would not have seen it.
const META: [&str; 3] = [meta::PROGRESS, "traceparent", "tracestate"];
const STATELESS_META: [&str; 4] =
    [meta::VERSION, meta::CLIENT, meta::CAPABILITIES, meta::LOG_LEVEL];

pub enum Incoming {
    Message(Box<Message>),
    /// The answer to a request of the server's, as the message to pass on.
    Response(Value),
}

/// A request, or without an id a notification.
#[derive(Clone)]
pub struct Message {
    pub id: Option<Value>,
    pub method: String,
    /// An object.
    pub params: Value,
    /// `params.arguments` in one spelling, with every number as it was written.
    pub arguments: Option<Box<RawValue>>,
    /// The `Mcp-Param-` headers.
    pub mirrored: HeaderMap,
    /// The keys of `_meta` that are the client's own. Only a safe call forwards them.
    own_meta: Map<String, Value>,
}

impl Incoming {
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        // The server gets the mended text, and so still what was judged.
        let mended = str::from_utf8(bytes).map(|_| json::mend(bytes));
        let bytes = mended.as_ref().map_or(bytes, |it| it.as_bytes());
        let mut body = json::parse(bytes).map_err(|error| {
            let is_syntax = matches!(error, JsonError::Syntax(_));
            let code = if is_syntax { code::PARSE } else { code::INVALID_REQUEST };
            Fault::new(StatusCode::BAD_REQUEST, code, format!("the body {error}"))
        })?;
        if body.is_array() {
            return Err(Fault::invalid("batches are not accepted; send one message at a time"));
        }
        if text(&body, "jsonrpc") != Some("2.0") {
            return Err(Fault::invalid("send an object whose `jsonrpc` is \"2.0\""));
        }
        let id = take(&mut body, "id");
        if !id.as_ref().is_none_or(is_id) {
            return Err(Fault::invalid("`id` must be a whole number or a short string"));
        }
        let outcome = ["result", "error"].map(|name| take(&mut body, name).map(|it| (name, it)));
        match (take(&mut body, "method"), outcome, id) {
            (Some(Value::String(method)), [None, None], id) => {
                let params = take(&mut body, "params").filter(|it| !it.is_null());
                let params = params.unwrap_or_else(|| json!({}));
                if !params.is_object() {
                    return Err(Fault::invalid("`params` must be an object"));
                }
                let arguments = params.get("arguments").and_then(|_| exact_arguments(bytes));
                let message = Message::new(&method, params);
                Ok(Self::Message(Box::new(Message { id, arguments, ..message })))
            }
            (None, [Some((name, value)), None] | [None, Some((name, value))], Some(id)) => {
                refuse_roots(&value)?;
                Ok(Self::Response(json!({"jsonrpc": "2.0", "id": id, name: value})))
            }
            _ => Err(Fault::invalid("send one request, notification or response")),
        }
    }

    pub fn request_id(&self) -> Option<Value> {
        match self {
            Self::Message(message) => message.id.clone(),
            Self::Response(_) => None,
        }
    }
}

pub fn is_id(id: &Value) -> bool {
    id.is_i64() || id.as_str().is_some_and(|it| it.len() <= MAX_ID_BYTES)
}

fn exact_arguments(bytes: &[u8]) -> Option<Box<RawValue>> {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        params: Arguments<'a>,
    }
    #[derive(Deserialize)]
    struct Arguments<'a> {
        #[serde(borrow)]
        arguments: &'a RawValue,
    }
    canonical(serde_json::from_slice::<Body<'_>>(bytes).ok()?.params.arguments).ok()
}

/// With members in order, no white space, and one way to escape.
fn canonical(raw: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let text = raw.get();
    match text.bytes().next() {
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let members = members.into_iter().map(|(key, raw)| Ok((key, canonical(raw)?)));
            to_raw_value(&members.collect::<serde_json::Result<BTreeMap<_, _>>>()?)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            to_raw_value(&items.into_iter().map(canonical).collect::<Result<Vec<_>, _>>()?)
        }
        Some(b'"') if text.contains('\\') => to_raw_value(&serde_json::from_str::<String>(text)?),
        _ => Ok(raw.to_owned()),
    }
}

#[derive(Serialize)]
struct Written<'a> {
    jsonrpc: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    others: BTreeMap<&'a str, Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a RawValue>,
}

impl Message {
    pub fn new(method: &str, params: Value) -> Self {
        let (method, mirrored) = (method.to_owned(), HeaderMap::new());
        Self { id: None, method, params, arguments: None, mirrored, own_meta: Map::new() }
    }

    /// The tool, prompt or resource that it is about.
    pub fn name(&self) -> Option<&str> {
        match self.method.as_str() {
            "tools/call" | "prompts/get" => text(&self.params, "name"),
            "resources/read" => text(&self.params, "uri"),
            _ => None,
        }
    }

    /// With the name that the server of a group has for its tool or prompt.
    pub fn without_prefix(&self, prefix: &str) -> Cow<'_, Self> {
        let mut message = Cow::Borrowed(self);
        let place = if self.method == "completion/complete" { "/ref/name" } else { "/name" };
        let name = (!prefix.is_empty()).then(|| self.params.pointer(place)?.as_str()).flatten();
        if let Some(own) = name.and_then(|it| it.strip_prefix(prefix))
            && let Some(name) = message.to_mut().params.pointer_mut(place)
        {
            *name = own.into();
        }
        message
    }

    pub fn with_own_meta(&self) -> Cow<'_, Self> {
        let mut message = Cow::Borrowed(self);
        for (key, value) in &self.own_meta {
            if let Some(meta) = message.to_mut().params.get_mut("_meta") {
                set(meta, key, value.clone());
            }
        }
        message
    }

    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.params.get("_meta")?.get(key)
    }

    /// The server sees an id of the gateway's, which is also the progress token. With ids of its
    /// own choosing, a client could have one call's answer taken for another's.
    pub fn line(&self, id: Option<&str>) -> String {
        let members = self.params.as_object().into_iter().flatten();
        let mut others =
            BTreeMap::from_iter(members.map(|(key, it)| (key.as_str(), Cow::Borrowed(it))));
        if self.arguments.is_some() {
            others.remove("arguments");
        }
        if let Some(own) = others.get_mut("_meta").filter(|it| it.get(meta::PROGRESS).is_some()) {
            set(own.to_mut(), meta::PROGRESS, id);
        }
        let params = Params { others, arguments: self.arguments.as_deref() };
        let written = Written { jsonrpc: "2.0", id, method: &self.method, params };
        serde_json::to_string(&written).unwrap_or_default()
    }
}

fn parameters(method: &str, is_stateless: bool) -> Option<&'static [&'static str]> {
    Some(match (method, is_stateless) {
        ("tools/list" | "prompts/list" | "resources/list" | "resources/templates/list", _) => {
            &["cursor"]
        }
        ("tools/call" | "prompts/get", _) => {
            &["name", "arguments", "inputResponses", "requestState"]
        }
        ("resources/read", _) => &["uri", "inputResponses", "requestState"],
        ("completion/complete", _) => &["ref", "argument", "context"],
        ("notifications/cancelled", _) => &["requestId"],
        ("server/discover", true) => &[],
        ("subscriptions/listen", true) => &["notifications"],
        ("initialize", false) => &["protocolVersion", "capabilities", "clientInfo"],
        ("ping" | "notifications/initialized" | "notifications/roots/list_changed", false) => &[],
        ("notifications/progress", false) => &["progressToken", "progress", "total", "message"],
        ("logging/setLevel", false) => &["level"],
        ("resources/subscribe" | "resources/unsubscribe", false) => &["uri"],
        _ => return None,
    })
}

/// Refuses a method that is not listed, and takes out of the message all that is not known.
pub fn admit(message: &mut Message, is_stateless: bool) -> Result<(), Fault> {
    let is_request = message.id.is_some();
    let Some(known) = parameters(&message.method, is_stateless) else {
        let status = match (is_request, is_stateless) {
            (false, _) => StatusCode::BAD_REQUEST,
            (true, true) => StatusCode::NOT_FOUND,
            // There, 404 would say that the session is gone.
            (true, false) => StatusCode::OK,
        };
        let words = format!("Method not found: {}", plain(&message.method, 60));
        return Err(Fault::new(status, code::NO_METHOD, words));
    };
    if is_request == message.method.starts_with("notifications/") {
        return Err(Fault::invalid("a request needs an `id`, and a notification has none"));
    }
    let params = &mut message.params;
    let own = take(params, "_meta").filter(|_| is_request);
    retain_keys(params, known);
    if let Some(members) = params.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    if let Some(mut own) = own {
        let more = if is_stateless { STATELESS_META.as_slice() } else { &[] };
        // The protocol's own keys are kept for the gateway, in any spelling.
        let is_reserved = |key: &str| {
            let key = key.to_uppercase().to_lowercase();
            let is_protocol = key.split_once('/').is_some_and(|(prefix, _)| {
                prefix
                    .split('.')
                    .any(|label| ["modelcontextprotocol", "mcp", "sayso"].contains(&label))
            });
            is_protocol || META.iter().any(|it| it.eq_ignore_ascii_case(&key))
        };
        let members = own.as_object().into_iter().flatten();
        let clients = members.filter(|(key, _)| !more.contains(&key.as_str()) && !is_reserved(key));
        message.own_meta = clients.map(|(key, it)| (key.clone(), it.clone())).collect();
        retain_keys(&mut own, &[META.as_slice(), more].concat());
        if !own.get(meta::PROGRESS).is_none_or(is_id) {
            take(&mut own, meta::PROGRESS);
        }
        if let Some(capabilities) = own.get_mut(meta::CAPABILITIES) {
            retain_keys(capabilities, &CLIENT_CAPABILITIES);
        }
        set(params, "_meta", own);
    }
    if let Some(capabilities) = params.get_mut("capabilities") {
        retain_keys(capabilities, &CLIENT_CAPABILITIES);
    }
    let is_known = |version: &str| version != STATELESS && VERSIONS.contains(&version);
    if text(params, "protocolVersion").is_some_and(|version| !is_known(version)) {
        set(params, "protocolVersion", WITH_SESSIONS);
    }
    let responses = params.get("inputResponses").and_then(Value::as_object);
    responses.into_iter().flat_map(|it| it.values()).try_for_each(refuse_roots)?;

    for name in ["name", "uri"].into_iter().filter(|name| known.contains(name)) {
        if !text(params, name).is_some_and(|it| (1..=MAX_NAME_BYTES).contains(&it.len())) {
            return Err(Fault::params(format!("`{name}` must be 1 to {MAX_NAME_BYTES} bytes")));
        }
    }
    match params.get("arguments") {
        None => message.arguments = None,
        Some(Value::Object(_)) if message.arguments.is_some() => {}
        Some(_) => return Err(Fault::params("`arguments` must be an object")),
    }
    Ok(())
}

/// For a server that asks although the capability was withheld.
pub fn refuse_roots(result: &Value) -> Result<(), Fault> {
    let mut keys = result.as_object().into_iter().flat_map(|members| members.keys());
    if keys.any(|key| key.to_uppercase() == "ROOTS") {
        return Err(Fault::invalid("a client cannot set this server's roots"));
    }
    Ok(())
}
