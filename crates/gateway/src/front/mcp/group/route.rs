//! Finding the one server of a group that a request is for, and passing it there.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::Visit;
use super::gather::{RESOURCES, TEMPLATES};
use super::member::Member;
use crate::front::mcp::endpoint::Endpoint;
use crate::front::mcp::relay::{self, Given, Turn};
use crate::front::mcp::{patience, visible, without_account};
use crate::members::{set, text};
use crate::rules::named::Kind;
use crate::rules::plans::PLAN_TOOL;
use crate::upstream::mcp::{Peer, client_info};
use crate::upstream::wire::event::Fault;
use crate::upstream::wire::message::{Incoming, Message};
use crate::upstream::wire::{STATELESS, headers, meta};

impl Visit {
    pub async fn route(
        self,
        message: Message,
        headers: &HeaderMap,
        turn: Turn,
    ) -> Result<Response, Fault> {
        let (api, patience) = (&self.peer.server.api, self.patience(headers, &message));
        let hold = patience::hold(api, &self.peer, headers, &message);
        if message.method == "tools/call" && message.name().is_some_and(|it| api.has_own_tool(it)) {
            let tools = if message.name() == Some(PLAN_TOOL) {
                Some(self.tools(patience).await)
            } else {
                None
            };
            let given = Given { hold, tools, ..Given::default() };
            return self.relay(&self.endpoint, self.peer.clone(), message, given, turn).await;
        }
        let member = self.member_for(&message, patience).await?;
        let mut is_repeat = false;
        loop {
            let mut response = match self.send(&member, message.clone(), hold, turn.clone()).await {
                Ok(response) => response,
                Err(fault) => {
                    let incoming = Incoming::Message(Box::new(message.clone()));
                    without_account(fault, Some(incoming), headers)
                }
            };
            // The server has lost its session and done nothing. The client's own is still good.
            if response.status() == StatusCode::NOT_FOUND && !is_repeat {
                member.forget(&self).await?;
                is_repeat = true;
                continue;
            } else if response.status() == StatusCode::NOT_FOUND {
                *response.status_mut() = StatusCode::OK;
            }
            return Ok(response);
        }
    }

    async fn send(
        &self,
        member: &Member,
        mut message: Message,
        hold: Option<Duration>,
        turn: Turn,
    ) -> Result<Response, Fault> {
        let peer = member.peer(self).await?;
        let mut given = Given { hold, client: Some(self.peer.clone()), ..Given::default() };
        let mut tool = Value::Null;
        if message.method == "tools/call" {
            let rule;
            (tool, rule) =
                member.tool(&peer, &self.caller, message.name().unwrap_or_default()).await?;
            given.rule = Some(rule);
        }
        if peer.is_stateless() {
            make_stateless(&mut message, &tool);
        }
        self.relay(&member.endpoint, peer, message, given, turn).await
    }

    async fn relay(
        &self,
        endpoint: &Arc<Endpoint>,
        peer: Peer,
        message: Message,
        given: Given,
        turn: Turn,
    ) -> Result<Response, Fault> {
        let ended =
            Arc::clone(endpoint).access_ended(self.caller.clone(), peer.identity.clone(), true);
        relay::respond(
            relay::begin(endpoint, peer, self.caller.clone(), message, given, turn),
            ended,
        )
        .await
    }

    async fn member_for(
        &self,
        message: &Message,
        patience: Duration,
    ) -> Result<Arc<Member>, Fault> {
        let about = message.params.get("ref").unwrap_or(&message.params);
        if let Some(uri) = text(about, "uri") {
            return self.holder_of(uri, patience).await;
        }
        let (name, kind) =
            (text(about, "name").unwrap_or_default(), Kind::of_method(&message.method));
        let member = self.members().iter().find(|it| name.starts_with(&it.prefix));
        member.cloned().ok_or_else(|| visible::unknown(kind.unwrap_or(Kind::Prompt), name, false))
    }

    /// URIs stay as they are, since results link to them. So one goes by the rules, and then by who lists it.
    async fn holder_of(&self, uri: &str, patience: Duration) -> Result<Arc<Member>, Fault> {
        let mut holders = self.members().to_vec();
        holders.retain(|it| it.endpoint.rules().shows(Kind::Resource, uri));
        if holders.len() > 1 {
            let (ruled, mut listing) = (holders, Vec::new());
            for list in [RESOURCES, TEMPLATES] {
                let has = |item: &Value| {
                    text(item, list.2).is_some_and(|it| {
                        it.split_once('{').map_or(it == uri, |(start, _)| uri.starts_with(start))
                    })
                };
                if listing.is_empty() {
                    let all = self.resources_by_member(list, patience).await.into_iter();
                    listing.extend(
                        all.filter(|(_, items)| items.iter().flatten().any(has))
                            .map(|(member, _)| member),
                    );
                }
            }
            listing.retain(|it| ruled.iter().any(|other| Arc::ptr_eq(it, other)));
            holders = listing;
        }
        match holders.as_slice() {
            [] => Err(visible::unknown(Kind::Resource, uri, false)),
            [only] => Ok(Arc::clone(only)),
            several => {
                let names = Vec::from_iter(several.iter().map(|it| it.name())).join(" and ");
                Err(Fault::params(format!(
                    "{names} each have this resource; a rule must hide it at all but one"
                )))
            }
        }
    }
}

/// For a server that has no sessions. It is offered no capability, so it asks the client nothing.
fn make_stateless(message: &mut Message, tool: &Value) {
    let mut own = message.params.get("_meta").cloned().unwrap_or_else(|| json!({}));
    set(&mut own, meta::VERSION, STATELESS);
    set(&mut own, meta::CLIENT, client_info());
    set(&mut own, meta::CAPABILITIES, json!({}));
    set(&mut message.params, "_meta", own);
    if let Some((schema, arguments)) = tool.get("inputSchema").zip(message.params.get("arguments"))
    {
        headers::mirror_arguments(schema, arguments, &mut message.mirrored);
    }
}
