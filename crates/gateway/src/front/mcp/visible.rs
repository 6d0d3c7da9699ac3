//! Keeping from the client what the rules hide.

use http::StatusCode;
use sayso_protocol::text::plain;
use serde_json::{Value, json};

use crate::members::{retain_keys, set, text};
use crate::rules::named::{Kind, NamedRules};
use crate::upstream::mcp::queries::needs_task;
use crate::upstream::wire::VERSIONS;
use crate::upstream::wire::event::{Answer, Event, Fault, code};
use crate::upstream::wire::message::Message;

/// Those whose methods pass.
const SERVER_CAPABILITIES: [&str; 5] = ["tools", "prompts", "resources", "completions", "logging"];
const LIST_CHANGES: [&str; 3] = ["toolsListChanged", "promptsListChanged", "resourcesListChanged"];
const SUBSCRIPTIONS: &str = "resourceSubscriptions";

/// The one answer for what is hidden and for what does not exist.
pub fn unknown(kind: Kind, name: &str, is_stateless: bool) -> Fault {
    let is_older = kind == Kind::Resource && !is_stateless;
    let code = if is_older { code::NO_RESOURCE } else { code::INVALID_PARAMS };
    let fault =
        Fault::new(StatusCode::OK, code, format!("Unknown {}: {}", kind.noun(), plain(name, 200)));
    // By this, clients tell a missing resource from other invalid parameters.
    if kind == Kind::Resource { fault.data(json!({"uri": name})) } else { fault }
}

fn retain(object: &mut Value, list: &str, keep: impl Fn(&Value) -> bool) {
    if let Some(items) = object.get_mut(list).and_then(Value::as_array_mut) {
        items.retain(keep);
    }
}

impl NamedRules {
    /// Completions and subscriptions tell of a thing with nobody asked, so it must be safe. Gives
    /// the result if the server is not to see the request.
    pub(super) fn narrow(&self, message: &mut Message) -> Result<Option<Value>, Fault> {
        let params = &mut message.params;
        match message.method.as_str() {
            "resources/subscribe" | "resources/unsubscribe" => {
                let uri = text(params, "uri").unwrap_or_default();
                if !self.is_safe(Kind::Resource, uri) {
                    return Err(unknown(Kind::Resource, uri, false));
                }
            }
            "subscriptions/listen" => {
                if let Some(filter) = params.get_mut("notifications") {
                    let has_list = filter.get(SUBSCRIPTIONS).is_some_and(Value::is_array);
                    let more = if has_list { [SUBSCRIPTIONS].as_slice() } else { &[] };
                    retain_keys(filter, &[LIST_CHANGES.as_slice(), more].concat());
                    retain(filter, SUBSCRIPTIONS, |uri| {
                        uri.as_str().is_some_and(|uri| self.is_safe(Kind::Resource, uri))
                    });
                }
            }
            "completion/complete" => match params.get("ref").and_then(|it| self.completable(it)) {
                Some(reference) => set(params, "ref", reference),
                None => return Ok(Some(json!({"completion": {"values": []}}))),
            },
            _ => {}
        }
        Ok(None)
    }

    fn completable(&self, reference: &Value) -> Option<Value> {
        let kind = text(reference, "type")?;
        match (kind, text(reference, "name"), text(reference, "uri")) {
            ("ref/prompt", Some(name), _) if self.is_safe(Kind::Prompt, name) => {
                Some(json!({"type": kind, "name": name}))
            }
            ("ref/resource", _, Some(uri)) if self.is_wholly_safe(uri) => {
                Some(json!({"type": kind, "uri": uri}))
            }
            _ => None,
        }
    }

    pub(super) fn filter(&self, request: &Message, answer: &mut Answer, is_stateless: bool) {
        let (list, key, kind) = match request.method.as_str() {
            "tools/list" => ("tools", "name", Kind::Tool),
            "prompts/list" => ("prompts", "name", Kind::Prompt),
            "resources/list" => ("resources", "uri", Kind::Resource),
            "resources/templates/list" => ("resourceTemplates", "uriTemplate", Kind::Resource),
            "resources/read" => ("contents", "uri", Kind::Resource),
            "initialize" | "server/discover" => return answer.event.edit("result", introduce),
            _ => return,
        };
        let read = request.name();
        if let (Some(uri), Some(code::NO_RESOURCE | code::INVALID_PARAMS)) =
            (read, answer.event.error_code())
        {
            *answer = unknown(kind, uri, is_stateless).into();
        }
        // Reading a folder can give what is in it, which may be guarded more closely.
        let is_shown = |name: &str| match read {
            Some(uri) => {
                let rule = |uri| self.find(kind, uri).map(|rule| &rule.pattern);
                self.is_safe(kind, name) || rule(name) == rule(uri)
            }
            None => self.shows(kind, name),
        };
        answer.event.edit("result", |result| {
            retain(result, list, |item| text(item, key).is_some_and(is_shown) && !needs_task(item));
            keep_private(result);
        });
    }

    /// For what the server sends of its own accord.
    pub(super) fn lets_out(&self, event: &Event) -> bool {
        let is_safe = |uri: &str| self.is_safe(Kind::Resource, uri);
        !event.is_response()
            && (event.get("method") != "notifications/resources/updated"
                || text(&event.get("params"), "uri").is_some_and(is_safe))
    }
}

fn introduce(result: &mut Value) {
    if let Some(capabilities) = result.get_mut("capabilities") {
        retain_keys(capabilities, &SERVER_CAPABILITIES);
    }
    retain(result, "supportedVersions", |it| it.as_str().is_some_and(|it| VERSIONS.contains(&it)));
    keep_private(result);
}

/// A shared cache would hand it to someone without a token.
fn keep_private(result: &mut Value) {
    if result.get("cacheScope").is_some() {
        set(result, "cacheScope", "private");
    }
}
