//! Several MCP servers at one address.
//!
//! The client's session is with the group, which opens one at each server as it is needed. A call
//! then takes the same way as at a server that stands alone.

pub mod gather;
pub mod member;
pub mod review;
pub mod route;

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::request::Parts as Head;
use http::{HeaderMap, Method, StatusCode};
use member::Member;
use sayso_guard::internal::Parts;
use sayso_guard::{Caller, Guard};
use sayso_protocol::secret;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::endpoint::Endpoint;
use super::relay::{self, Turn, plan};
use super::{patience, session};
use crate::members::{lock, set, text};
use crate::rules::api;
use crate::upstream::mcp::{Peer, Session, client_info};
use crate::upstream::queue::{self, Sender};
use crate::upstream::wire::event::{Answer, Event, Fault};
use crate::upstream::wire::headers::{self, SESSION_HEADER};
use crate::upstream::wire::message::{self, Incoming, Message};

pub struct Group {
    pub members: Vec<Arc<Member>>,
    /// By session, to say that a slow server has come up.
    listeners: Mutex<HashMap<String, Sender<Event>>>,
}

impl Group {
    pub fn new(
        group: &api::Group,
        guard: &Guard,
        parts: &Parts,
        closing: &CancellationToken,
    ) -> Self {
        let endpoints = group
            .members
            .iter()
            .filter_map(|it| Endpoint::of(&Arc::new(it.clone()), guard, parts, closing));
        Self {
            members: endpoints.map(|it| Member::new(it, group.is_reviewed)).collect(),
            listeners: Mutex::default(),
        }
    }
}

/// One request to a group. `endpoint` and `peer` are the group's own.
#[derive(Clone)]
pub struct Visit {
    pub endpoint: Arc<Endpoint>,
    pub peer: Peer,
    pub caller: Caller,
}

impl Visit {
    pub async fn serve(
        mut self,
        incoming: Option<Incoming>,
        head: &Head,
        turn: Turn,
    ) -> Result<Response, Fault> {
        let headers = &head.headers;
        let mut message = match incoming {
            // This is what makes a client that knows both kinds of revision fall back to a session.
            Some(_) if self.peer.is_stateless() => {
                return Err(Fault::invalid("this MCP server needs `initialize` first"));
            }
            Some(Incoming::Message(message)) => *message,
            Some(Incoming::Response(answer)) => {
                self.join(headers).await?;
                return self
                    .pass_answer(answer)
                    .await
                    .map(|()| StatusCode::ACCEPTED.into_response());
            }
            None if !headers.contains_key(SESSION_HEADER) => return Err(Fault::post_only()),
            None => {
                self.join(headers).await?;
                return if head.method == Method::DELETE {
                    self.close().await
                } else {
                    self.listen()
                };
            }
        };
        headers::check_mirrors(headers, self.peer.version, &mut message)?;
        message::admit(&mut message, false)?;
        if message.method == "initialize" {
            return self.initialize(&message, headers).await;
        }
        self.join(headers).await?;
        if message.id.is_none() {
            if let ("notifications/cancelled", Some(id)) =
                (message.method.as_str(), message.params.get("requestId"))
            {
                let endpoints =
                    self.members().iter().map(|it| &it.endpoint).chain([&self.endpoint]);
                endpoints.for_each(|it| it.running.cancel(&self.peer, id));
            }
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        let patience = self.patience(headers, &message);
        let result = match message.method.as_str() {
            "ping" => json!({}),
            "logging/setLevel" => {
                self.pass_to_all(&message, patience).await;
                json!({})
            }
            "tools/list" => {
                let mut result = json!({"tools": self.tools(patience).await});
                plan::add_tools(&self.peer.server.api, &mut result, true);
                result
            }
            "prompts/list" => json!({"prompts": self.prompts(patience).await}),
            "resources/list" => {
                json!({"resources": self.resources(gather::RESOURCES, patience).await})
            }
            "resources/templates/list" => {
                json!({"resourceTemplates": self.resources(gather::TEMPLATES, patience).await})
            }
            _ => return self.route(message, headers, turn).await,
        };
        Ok(Answer::result(&result).to(message.id.as_ref()).into_response())
    }

    fn members(&self) -> &[Arc<Member>] {
        self.endpoint.group.as_ref().map_or(&[], |it| &it.members)
    }

    fn handle(&self) -> &str {
        self.peer.session.as_ref().map_or("", |it| &it.handle)
    }

    async fn join(&mut self, headers: &HeaderMap) -> Result<(), Fault> {
        let handle = headers.get(SESSION_HEADER).ok_or_else(Fault::needs_session)?;
        let session = self
            .endpoint
            .handles(&self.peer.owner)
            .session(handle.to_str().unwrap_or_default())
            .await?;
        self.peer.session = Some(session.ok_or_else(Fault::no_session)?);
        Ok(())
    }

    async fn initialize(
        mut self,
        message: &Message,
        headers: &HeaderMap,
    ) -> Result<Response, Fault> {
        let greeting = session::greeting(message)?;
        let version = text(&greeting, "protocolVersion")
            .ok_or_else(|| Fault::params("give a `protocolVersion`"))?
            .to_owned();
        let client = patience::client_name(greeting.get("clientInfo")).map(str::to_owned);
        let session = Session {
            handle: secret::generate(),
            greeting: Some(greeting),
            client,
            ..Session::default()
        };
        self.endpoint.handles(&self.peer.owner).open_session(&session).await?;
        self.peer.session = Some(session);

        let changing = json!({"listChanged": true});
        let capabilities = json!({"tools": changing, "prompts": changing, "resources": {"listChanged": true, "subscribe": true}, "completions": {}, "logging": {}});
        let mut result = json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": client_info()});
        let instructions = self.instructions(self.patience(headers, message)).await;
        if !instructions.is_empty() {
            set(&mut result, "instructions", instructions);
        }
        Ok(([(SESSION_HEADER, self.handle())], Answer::result(&result).to(message.id.as_ref()))
            .into_response())
    }

    fn listen(self) -> Result<Response, Fault> {
        let (slot, (sender, own)) = (self.endpoint.stream_slot(&self.caller)?, queue::channel());
        if let Some(group) = &self.endpoint.group {
            let mut listeners = lock(&group.listeners);
            listeners.retain(|_, it| !it.is_closed());
            listeners.insert(self.handle().to_owned(), sender);
        }
        let of_member = |member: &Arc<Member>| {
            let (member, visit) = (Arc::clone(member), self.clone());
            let opening = async move {
                let peer = member.peer(&visit).await.ok()?;
                let events = peer.listen().await.ok()?.filter_map(move |event| {
                    let event = event
                        .ok()
                        .inspect(|it| peer.heed(it))
                        .filter(|it| member.endpoint.rules().lets_out(it));
                    ready(event.map(|it| it.prefixed(&member.prefix)))
                });
                Some(events)
            };
            stream::once(opening).filter_map(ready).flatten().boxed()
        };
        let events = stream::select_all(
            self.members().iter().map(of_member).chain([own.into_stream().boxed()]),
        );
        let Self { endpoint, peer, caller } = self;
        let ended = async move {
            endpoint
                .closing
                .clone()
                .run_until_cancelled(endpoint.access_ended(caller, peer.identity, false))
                .await;
            drop(slot);
        };
        Ok(relay::stream_until(events, ended))
    }

    /// Has the client list everything again.
    fn announce_change(&self) {
        let listener = self
            .endpoint
            .group
            .as_ref()
            .and_then(|it| lock(&it.listeners).get(self.handle()).cloned());
        for (listener, list) in
            listener.iter().flat_map(|it| ["tools", "prompts", "resources"].map(|list| (it, list)))
        {
            let _ = listener.try_send(Event::notification(
                &format!("notifications/{list}/list_changed"),
                &json!({}),
            ));
        }
    }

    async fn close(self) -> Result<Response, Fault> {
        self.endpoint.handles(&self.peer.owner).close_session(self.handle()).await?;
        for member in self.members() {
            let (member, visit) = (Arc::clone(member), self.clone());
            self.endpoint.shutdown.tasks.spawn(async move { member.close(&visit).await });
        }
        Ok(StatusCode::OK.into_response())
    }

    /// A client's answer to a server's request, whose id says which server that is.
    async fn pass_answer(self, mut answer: Value) -> Result<(), Fault> {
        let id = text(&answer, "id").unwrap_or_default();
        let found = self.members().iter().find_map(|it| {
            Some((it, serde_json::from_str::<Value>(id.strip_prefix(&it.prefix)?).ok()?))
        });
        let (member, id) = found
            .ok_or_else(|| Fault::invalid("no question with this `id` waits for your answer"))?;
        set(&mut answer, "id", id);
        relay::input::answer(
            &member.endpoint,
            &member.peer(&self).await?,
            self.caller.clone(),
            answer,
        )
        .await
    }
}
