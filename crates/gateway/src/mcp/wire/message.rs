//! A client's message: reading it, and writing it for the server.

use std::collections::BTreeMap;

use http::{HeaderMap, StatusCode};
use sayso_protocol::json::{self, JsonError};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Fault, code, meta};
use crate::members::{set, take, text};

const MAX_ID_BYTES: usize = 256;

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
}

impl Incoming {
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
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
                let message = Message::new(&method, params);
                let arguments = exact_arguments(bytes);
                Ok(Self::Message(Box::new(Message { id, arguments, ..message })))
            }
            (None, [Some((name, value)), None] | [None, Some((name, value))], Some(id)) => {
                super::methods::refuse_roots(&value)?;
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

pub(super) fn is_id(id: &Value) -> bool {
    id.is_i64() || id.as_str().is_some_and(|it| it.len() <= MAX_ID_BYTES)
}

fn exact_arguments(bytes: &[u8]) -> Option<Box<RawValue>> {
    let body: BTreeMap<String, &RawValue> = serde_json::from_slice(bytes).ok()?;
    let params: BTreeMap<String, &RawValue> =
        serde_json::from_str(body.get("params")?.get()).ok()?;
    canonical(params.get("arguments")?).ok()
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
        Some(b'"') => to_raw_value(&serde_json::from_str::<String>(text)?),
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
    others: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a RawValue>,
}

impl Message {
    pub fn new(method: &str, params: Value) -> Self {
        let (method, mirrored) = (method.to_owned(), HeaderMap::new());
        Self { id: None, method, params, arguments: None, mirrored }
    }

    /// The tool, prompt or resource that it is about.
    pub fn name(&self) -> Option<&str> {
        match self.method.as_str() {
            "tools/call" | "prompts/get" => text(&self.params, "name"),
            "resources/read" => text(&self.params, "uri"),
            _ => None,
        }
    }

    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.params.get("_meta")?.get(key)
    }

    /// The server sees an id of the gateway's, which is also the progress token. With ids of its
    /// own choosing, a client could have one call's answer taken for another's.
    pub fn line(&self, id: Option<&str>) -> String {
        let mut others = self.params.clone();
        if self.arguments.is_some() {
            take(&mut others, "arguments");
        }
        if let Some(own) = others.get_mut("_meta").filter(|it| it.get(meta::PROGRESS).is_some()) {
            set(own, meta::PROGRESS, id);
        }
        let params = Params { others, arguments: self.arguments.as_deref() };
        let written = Written { jsonrpc: "2.0", id, method: &self.method, params };
        serde_json::to_string(&written).unwrap_or_default()
    }
}
