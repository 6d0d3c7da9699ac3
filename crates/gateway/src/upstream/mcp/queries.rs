//! The gateway's own requests: lists and lookups, in a caller's session or from the command line.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sayso_net::{FetchError, Outbound, Shutdown};
use sayso_protocol::json;
use sayso_protocol::secret;
use sayso_protocol::text::plain;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Peer, Server, Session};
use crate::members::{lock, take, text};
use crate::rules::api::Api;
use crate::rules::named::Kind;
use crate::upstream::http::Link;
use crate::upstream::identity::Identity;
use crate::upstream::identity::Visitor;
use crate::upstream::wire::event::{Answer, Fault, code};
use crate::upstream::wire::message::Message;
use crate::upstream::wire::{STATELESS, VERSIONS, WITH_SESSIONS, headers};
use crate::upstream::{Agent, NotFound, mcp};

const MAX_PAGES: usize = 100;
const LIST_BELIEVED_FOR: Duration = Duration::from_secs(300);

impl Peer {
    /// Whether the server lists this very name. One that is not remembered may be new.
    pub async fn has(&self, kind: Kind, name: &str, now: Timestamp) -> Result<bool, Fault> {
        let (Agent { client_id, subject }, session) = self.key();
        let key =
            secret::hash_parts([kind.noun(), &client_id, &subject, &session.unwrap_or_default()]);
        if self
            .server
            .listed
            .get(&key)
            .is_some_and(|(names, until)| now < until && names.contains(name))
        {
            return Ok(true);
        }
        let items = Box::pin(self.list(kind)).await?;
        let names: Arc<HashSet<_>> =
            Arc::new(items.iter().filter_map(|it| text(it, "name")).map(str::to_owned).collect());
        let until = now + LIST_BELIEVED_FOR;
        self.server.listed.insert(key.into(), (Arc::clone(&names), until), until, now);
        Ok(names.contains(name))
    }

    /// Its tools or its prompts.
    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>, Fault> {
        let list = format!("{}s", kind.noun());
        let (mut items, prefix) =
            (self.pages(&format!("{list}/list"), &list).await?, self.server.api.prefix());
        for item in items.iter_mut().filter(|_| !prefix.is_empty()) {
            if let Some(Value::String(name)) = item.get_mut("name") {
                name.insert_str(0, &prefix);
            }
        }
        Ok(items)
    }

    /// All the items under `list` in the answers to `method`.
    pub async fn pages(&self, method: &str, list: &str) -> Result<Vec<Value>, Fault> {
        let (mut items, mut params, mut cursors) = (Vec::new(), json!({}), HashSet::new());
        for _ in 0..MAX_PAGES {
            let (Answer { event, .. }, _) = self.ask(Message::new(method, params)).await?;
            let mut result = event.get("result");
            match take(&mut result, list) {
                Some(Value::Array(page)) => {
                    items.extend(page.into_iter().filter(|it| !needs_task(it)))
                }
                _ if event.error_code() == Some(code::NO_METHOD) => {}
                _ => {
                    let cause = plain(text(&event.get("error"), "message").unwrap_or("none"), 200);
                    let words = format!("the MCP server did not list its {list} (error: {cause})");
                    return Err(Fault::not_sent(words));
                }
            }
            // An empty cursor is one like any other. A server that means it as the end starts over.
            match text(&result, "nextCursor").filter(|it| cursors.insert((*it).to_owned())) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(items),
            }
        }
        Err(Fault::not_sent(format!("the MCP server has more than {MAX_PAGES} pages of {list}")))
    }

    pub async fn look_up(
        &self,
        params: &str,
        on_lost_session: impl FnOnce(),
    ) -> Result<Result<Value, NotFound>, FetchError> {
        let unusable = |cause: &dyn std::fmt::Display| FetchError::Unusable(cause.to_string());
        let params = serde_json::from_str(params).map_err(|error| unusable(&error))?;
        let answer = self.call_tool(params).await.map_err(|fault| {
            if fault.is_not_found() && self.session.is_some() {
                on_lost_session();
            }
            unusable(&fault)
        })?;
        let result = answer.event.raw("result").map(|raw| json::parse(raw.as_bytes()));
        let result = result.transpose().map_err(|it| unusable(&it))?.unwrap_or_default();
        let is_invalid = answer.event.error_code() == Some(code::INVALID_PARAMS);
        if is_invalid || result.get("isError").is_some_and(|it| *it == true) {
            return Ok(Err(NotFound("an error".to_owned())));
        }
        content_of(result).map(Ok).ok_or_else(|| unusable(&"the tool gave no content"))
    }

    /// Only a tool's schema says which arguments must be repeated in headers. Few have any, so it is
    /// fetched once the server has missed them.
    async fn call_tool(&self, params: Value) -> Result<Answer, Fault> {
        let mut call = Message::new("tools/call", params);
        let (answer, _) = self.ask(call.clone()).await?;
        if !self.is_stateless() || answer.event.error_code() != Some(code::HEADER_MISMATCH) {
            return Ok(answer);
        }
        let tools = self.pages("tools/list", "tools").await?;
        let tool = tools.iter().find(|tool| text(tool, "name") == call.name());
        let schema = tool.and_then(|tool| tool.get("inputSchema"));
        if let Some((schema, arguments)) = schema.zip(call.params.get("arguments")) {
            headers::mirror_arguments(schema, arguments, &mut call.mirrored);
        }
        Ok(self.ask(call).await?.0)
    }

    /// Opens a session, or goes on without one if the server refuses that.
    async fn introduce(&mut self) -> Result<(), Fault> {
        let hello = json!({
            "protocolVersion": WITH_SESSIONS,
            "capabilities": {},
            "clientInfo": mcp::client_info(),
        });
        let (answer, upstream) = self.ask(Message::new("initialize", hello)).await?;
        let result = answer.event.get("result");
        let Some(agreed) = text(&result, "protocolVersion") else {
            self.version = Some(STATELESS);
            return Ok(());
        };
        self.version = VERSIONS.into_iter().find(|version| *version == agreed);
        let opened = upstream.map(|id| Session { upstream: Some(id), ..Session::default() });
        self.session = opened.or(self.session.take());
        self.tell(Message::new("notifications/initialized", json!({})).line(None)).await
    }
}

/// A tool's structured result, or else its first text, as JSON if it is that.
pub fn content_of(mut result: Value) -> Option<Value> {
    take(&mut result, "structuredContent").filter(|it| !it.is_null()).or_else(|| {
        let first = result.pointer("/content/0/text")?.as_str()?;
        Some(json::parse(json::mend(first.as_bytes()).as_bytes()).unwrap_or_else(|_| first.into()))
    })
}

/// Such a tool cannot be called, since the gateway could not follow a task to its outcome.
pub fn needs_task(tool: &Value) -> bool {
    tool.pointer("/execution/taskSupport").is_some_and(|it| it == "required")
}

/// All of an MCP server's tools as it describes them, hidden ones included.
pub async fn list_tools(
    api: &Api,
    outbound: &Outbound,
    visitor: &Visitor,
) -> Result<Vec<Value>, String> {
    let owner = Agent { client_id: visitor.client_id.clone(), subject: visitor.subject.clone() };
    visit(api, outbound, (owner, Identity::of_visitor(api, visitor)), |peer| async move {
        peer.list(Kind::Tool).await
    })
    .await
}

pub async fn look_up_once(
    link: &Link,
    params: &str,
) -> Result<Result<Value, NotFound>, FetchError> {
    let Link { api, outbound, caller, identity } = link;
    let errand = |peer: Peer| async move { Ok(peer.look_up(params, || ()).await) };
    visit(api, outbound, (Agent::of(caller), identity.clone()), errand)
        .await
        .map_err(FetchError::Unusable)?
}

/// In a session of its own, at the running server.
pub async fn look_up_alone(
    server: Arc<Server>,
    (owner, identity): (Agent, Identity),
    params: &str,
) -> Result<Result<Value, NotFound>, FetchError> {
    // A process is known by its session, and this one must be no other lookup's.
    let session =
        server.is_program().then(|| Session { handle: secret::id(), ..Session::default() });
    let mut peer = Peer { server, owner, identity, version: None, session };
    let found = match peer.introduce().await {
        Ok(()) => peer.look_up(params, || ()).await,
        Err(fault) => Err(FetchError::Unusable(fault.to_string())),
    };
    peer.close().await;
    found
}

/// Does `errand` in a session of its own, and with a process of its own if the server is a program.
async fn visit<T, Errand: Future<Output = Result<T, Fault>>>(
    api: &Api,
    outbound: &Outbound,
    (owner, identity): (Agent, Identity),
    errand: impl FnOnce(Peer) -> Errand,
) -> Result<T, String> {
    let (shutdown, api_has_login) = (Shutdown::default(), api.upstream.sends_secret());
    // Made beside the others by another user, such as root, a folder would lock the server out.
    let (mut api, mut _data) = (api.clone(), None);
    if let Some(program) = api.mcp.as_mut().and_then(|it| Arc::make_mut(it).program.as_mut()) {
        let data = TempDir::new().map_err(|it| format!("cannot make a temporary folder: {it}"))?;
        program.data = _data.insert(data).path().to_owned();
    }
    let server = Server::of(&Arc::new(api), outbound, &shutdown);
    let server = server.ok_or("this API is not an MCP server")?;
    let mut peer = Peer { server, owner, identity, version: None, session: None };
    let result = async {
        peer.introduce().await?;
        errand(peer.clone()).await
    };
    let result = result.await;
    peer.close().await;
    shutdown.run(Duration::ZERO).await;
    result.map_err(|fault| match fault.may_have_acted && peer.server.is_program() {
        true => match peer.server.pool.as_ref().and_then(|it| lock(&it.last_words).take()) {
            Some(line) => format!("the program stopped, and its last words were: {line}"),
            None => "the program stopped, or did not answer in time".to_owned(),
        },
        false if fault.answered == Some(http::StatusCode::UNAUTHORIZED) && !api_has_login => {
            r#"it wants a login; give it a `credential`, or account.kind = "oauth""#.to_owned()
        }
        false => fault.to_string(),
    })
}
