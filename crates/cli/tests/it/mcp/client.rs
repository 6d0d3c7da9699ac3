//! An MCP client that sends exactly what a test tells it to.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::world::{Client, Events, Params, Person, Reply, World, with};

pub const STATELESS: &str = "2026-07-28";

pub struct Mcp {
    pub oauth: Client,
    pub token: String,
    pub version: &'static str,
    /// Empty if there is none.
    pub session: String,
}

impl Mcp {
    /// `changes` are to the authorization request.
    pub async fn log_in(world: &World, person: &Person, changes: Params<'_>) -> Self {
        Self::through(world.public_client().await, person, changes).await
    }

    pub async fn through(oauth: Client, person: &Person, changes: Params<'_>) -> Self {
        let token = oauth.connect(person, changes).await.text("access_token").to_owned();
        Self { oauth, token, version: STATELESS, session: String::new() }
    }

    pub async fn initialize(mut self, version: &'static str) -> Self {
        (self.version, self.session) = (version, String::new());
        let hello = json!({
            "protocolVersion": version,
            "capabilities": {"roots": {}, "elicitation": {}},
            "clientInfo": {"name": "test", "version": "1"},
        });
        let reply = self.send("initialize", hello).await.ok();
        assert_eq!(reply.json["result"]["protocolVersion"], version, "{reply:?}");
        self.session = reply.header("mcp-session-id").to_owned();
        let done = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(Reply::to(self.post(&done, &[])).await.status, 202);
        self
    }

    /// With `changes` to the usual headers.
    pub fn http(&self, method: Method, changes: Params<'_>) -> RequestBuilder {
        let bearer = format!("Bearer {}", self.token);
        let usual = [
            ("authorization", bearer.as_str()),
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("mcp-protocol-version", self.version),
            ("mcp-session-id", &self.session),
        ];
        let request = self.oauth.http.request(method, &self.oauth.resource);
        with(&usual, changes).into_iter().fold(request, |it, (name, value)| it.header(name, value))
    }

    pub fn post(&self, body: &impl ToString, changes: Params<'_>) -> RequestBuilder {
        self.http(Method::POST, changes).body(body.to_string())
    }

    pub fn request(&self, method: &str, mut params: Value, changes: Params<'_>) -> RequestBuilder {
        let name = params["name"].as_str().or(params["uri"].as_str()).unwrap_or("").to_owned();
        let mut mirrors = Vec::new();
        if self.version == STATELESS {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
            mirrors = vec![("mcp-method", method), ("mcp-name", &name)];
        }
        mirrors.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        mirrors.extend(changes);
        let id = fastrand::u32(..);
        self.post(
            &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}),
            &mirrors,
        )
    }

    pub async fn send(&self, method: &str, params: Value) -> Reply {
        Reply::to(self.request(method, params, &[])).await
    }

    /// The JSON-RPC response, whether it comes alone or ends a stream.
    pub async fn ask(&self, method: &str, params: Value) -> Value {
        match Events::try_open(self.request(method, params, &[])).await {
            Ok(events) => answer(events).await,
            Err(reply) => reply.ok().json,
        }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// A call that waits for a person, and the page that its first progress notice names.
    pub async fn waiting(&self, method: &str, mut params: Value) -> (Events, String) {
        params["_meta"]["progressToken"] = "mine".into();
        let mut events = Events::open(self.request(method, params, &[])).await;
        let (_, notice) = events.event().await.unwrap();
        assert_eq!(notice["params"]["progressToken"], "mine", "{notice}");
        let (_, page) = notice["params"]["message"].as_str().unwrap().split_once(" at ").unwrap();
        (events, page.to_owned())
    }

    pub async fn waiting_call(&self, tool: &str, arguments: Value) -> (Events, String) {
        self.waiting("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// The member `key` of each item that `method` lists.
    pub async fn list(&self, method: &str, list: &str, key: &str) -> Vec<String> {
        let listed = self.ask(method, json!({})).await;
        let items = listed["result"][list].as_array().unwrap();
        items.iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
    }
}

pub async fn answer(mut events: Events) -> Value {
    loop {
        let (_, message) = events.event().await.expect("the stream ended with no answer");
        if message.get("method").is_none() {
            return message;
        }
    }
}

/// The words of a tool's result that is no error.
#[track_caller]
pub fn done(response: &Value) -> &str {
    assert_ne!(response["result"]["isError"], true, "{response}");
    let Some(text) = response["result"]["content"][0]["text"].as_str() else {
        panic!("{response}")
    };
    text
}

/// Asserts a tool's result that is an error, and has `words` in it.
#[track_caller]
pub fn not_done(response: &Value, words: &str) {
    assert_eq!(response["result"]["isError"], true, "{response}");
    let text = response["result"]["content"][0]["text"].as_str().unwrap();
    assert!(text.contains(words), "no {words:?} in {response}");
}

/// The link in the result of a call that outlasted the hold.
#[track_caller]
pub fn link(response: &Value) -> String {
    let url = response["result"]["_meta"]["sayso/pending"]["url"].as_str().unwrap_or("no link");
    not_done(response, url);
    url.to_owned()
}

/// Asserts a JSON-RPC error with `words` in it.
#[track_caller]
pub fn failed(response: &Value, code: i64, words: &str) {
    assert_eq!(response["error"]["code"], code, "{response}");
    assert!(response["error"]["message"].as_str().unwrap().contains(words), "{response}");
}
