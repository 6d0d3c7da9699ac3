//! A connected agent that calls a guarded API by hand.

use reqwest::RequestBuilder;
use sayso_db::Json;
use sayso_protocol::detail::Detail;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::world::{Client, Page, Person, Received, Reply, World, claims};

pub struct Visit {
    pub world: World,
    pub person: Person,
    pub client: Client,
    /// Has the minimal scope, and acts for `person`.
    pub token: String,
}

/// A request that can be sent more than once, with any token.
#[derive(Clone, Debug)]
pub struct Call {
    line: String,
    headers: Vec<(String, String)>,
    body: String,
}

/// `line` is a method and a target, such as `GET /notes`.
pub fn call(line: &str) -> Call {
    Call { line: line.to_owned(), headers: Vec::new(), body: String::new() }
}

pub fn add_note(title: &str) -> Call {
    call("POST /notes").json(json!({"title": title}))
}

impl Call {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn body(self, content_type: &str, body: &str) -> Self {
        Self { body: body.to_owned(), ..self.header("content-type", content_type) }
    }

    pub fn json(self, body: impl ToString) -> Self {
        self.body("application/json", &body.to_string())
    }

    pub fn form(self, body: &str) -> Self {
        self.body("application/x-www-form-urlencoded", body)
    }
}

impl Visit {
    pub async fn begin(world: World) -> Self {
        let person = world.person("alice").await;
        let client = world.client(&person).await;
        let token = client.connect(&person, &[]).await.text("access_token").to_owned();
        Self { world, person, client, token }
    }

    pub fn without_token(&self, call: &Call) -> RequestBuilder {
        let (method, target) = call.line.split_once(' ').unwrap();
        let url = format!("{}{target}", self.client.resource);
        let request = self.world.http.request(method.parse().unwrap(), url).body(call.body.clone());
        call.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub async fn send(&self, call: &Call) -> Reply {
        self.send_with(&self.token, call).await
    }

    pub async fn send_with(&self, token: &str, call: &Call) -> Reply {
        Reply::to(self.without_token(call).bearer_auth(token)).await
    }

    /// The claims of the challenge that `call` gets.
    pub async fn challenge(&self, call: &Call) -> Value {
        claims(&challenge_in(&self.send(call).await))
    }

    /// The fields in a challenge's detail, each on one line.
    pub async fn fields(&self, challenge: &Value) -> Value {
        let Some(hash) = challenge["sayso_detail"].as_str() else { return json!({}) };
        let query = "SELECT content FROM details WHERE hash = $1";
        let Json(Detail { fields, .. }) =
            self.world.db().read().one(query, &[&hash]).await.unwrap();
        fields.iter().map(|field| (&field.name, field.line())).collect()
    }

    /// The page on which the person is asked about `call`.
    pub async fn page(&self, call: &Call) -> Page {
        let pending = self.client.ask(&challenge_in(&self.send(call).await), &[]).await.ok();
        self.person.open(pending.text("user_approval_endpoint")).await
    }

    /// The token that the person's approval of `call` yields.
    pub async fn approval(&self, call: &Call) -> String {
        let pending = self.client.ask(&challenge_in(&self.send(call).await), &[]).await.ok();
        self.person.approve(pending.text("user_approval_endpoint")).await;
        self.client.poll(pending.text("request_code")).await.ok().text("access_token").to_owned()
    }

    pub async fn send_approved(&self, call: &Call) -> Reply {
        self.send_with(&self.approval(call).await, call).await
    }

    pub async fn revoke(&self, token: &str) {
        self.client.post("/revoke", &[("token", token)]).await.ok();
    }

    /// Writes the head of a request exactly, where an HTTP client would tidy it.
    pub async fn write_head(&self, token: &str, call: &Call) -> TcpStream {
        let host = self.world.gateway.trim_start_matches("http://");
        let mut stream = TcpStream::connect(host).await.unwrap();
        let Call { line, headers, body } = call;
        let mut head = format!("{line} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n");
        head += &format!("authorization: Bearer {token}\r\ncontent-length: {}\r\n", body.len());
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        // A refusal can close the connection before all is written.
        let _ = stream.write_all(format!("{head}\r\n").as_bytes()).await;
        stream
    }

    pub async fn raw_status(&self, call: &Call) -> u16 {
        finish(self.write_head(&self.token, call).await, call).await
    }

    pub fn last_received(&self) -> Received {
        self.world.upstream.received().pop().expect("the upstream received nothing")
    }

    /// The method and target of each request that reached the upstream.
    pub fn received(&self) -> Vec<String> {
        let received = self.world.upstream.received().into_iter();
        received.map(|it| format!("{} {}", it.method, it.target)).collect()
    }
}

/// Sends the body after [`Visit::write_head`], and gives the status of the answer.
pub async fn finish(mut stream: TcpStream, call: &Call) -> u16 {
    let _ = stream.write_all(call.body.as_bytes()).await;
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// A parameter of `WWW-Authenticate`.
pub fn param(reply: &Reply, name: &str) -> Option<String> {
    let (_, rest) = reply.header("www-authenticate").split_once(&format!(" {name}=\""))?;
    Some(rest.split_once('"')?.0.to_owned())
}

#[track_caller]
pub fn challenge_in(reply: &Reply) -> String {
    reply.refused(403, "insufficient_scope");
    param(reply, "scope_challenge").unwrap_or_else(|| panic!("no challenge in {reply:?}"))
}
