//! What a client gives when the server asks it something during a call that was judged. It can
//! change what the call does, so it is judged as more fields of that call.

use std::sync::Arc;

use http::StatusCode;
use sayso_guard::internal::Stop;
use sayso_guard::{Caller, Outcome};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::exchange::CLIENT_PATIENCE;
use super::{Relay, call};
use crate::front::mcp::endpoint::Endpoint;
use crate::members::text;
use crate::pipeline::Pipeline;
use crate::rules::route::Inspection;
use crate::upstream::mcp::Peer;
use crate::upstream::wire::event::{Answer, Fault, code};

/// What a session's answer goes by in `client_input`, since its question has no key.
const IN_SESSION: &str = "answer";

/// A client's answer in a session, on its way to the call that may have asked for it.
pub struct Reply {
    message: Value,
    input: Value,
    caller: Caller,
}

/// The data in each answer, under its key. `None` if each only declines.
pub fn given<'a>(answers: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Option<Value> {
    let data = answers.into_iter().filter_map(|(key, answer)| Some((key.clone(), data(answer)?)));
    Some(Map::from_iter(data)).filter(|it| !it.is_empty()).map(Value::Object)
}

fn data(answer: &Value) -> Option<Value> {
    let Some(mut rest) = answer.as_object().cloned() else { return Some(answer.clone()) };
    rest.retain(|key, value| key != "_meta" && !value.is_null());
    let content = rest.get("content").filter(|it| it.as_object().is_none_or(|it| !it.is_empty()));
    let is_form = rest.keys().all(|key| key == "action" || key == "content");
    match (text(answer, "action"), content) {
        _ if rest.is_empty() => None,
        (Some("decline" | "cancel"), None) if is_form => None,
        // A bare yes may be to "it costs more now; go on?"
        (Some(action), None) if is_form => Some(action.into()),
        (Some(_), Some(content)) if is_form => Some(content.clone()),
        _ => Some(rest.into()),
    }
}

/// Passes a client's answer on, by way of the judged call that is running in its session, if any.
pub async fn answer(
    endpoint: &Endpoint,
    peer: &Peer,
    caller: Caller,
    message: Value,
) -> Result<(), Fault> {
    let handles = endpoint.handles(&peer.owner);
    let input = message.get("result").and_then(data).map(|it| json!({IN_SESSION: it}));
    let calls = match &peer.session {
        // A question does not say which call it is for, and may have come by another stream or node.
        Some(session) if input.is_some() => handles.judged_calls(&session.handle).await?,
        Some(_) => Vec::new(),
        // Without this check, it could answer what the server asked of someone else.
        None => {
            let asked = handles.take_question(message.get("id").unwrap_or(&Value::Null)).await?;
            Vec::from_iter(asked.ok_or_else(|| {
                Fault::invalid("no question with this `id` waits for your answer")
            })?)
        }
    };
    let (call, input) = match (calls.as_slice(), input) {
        ([], _) | (_, None) => return peer.tell(message.to_string()).await,
        ([only], Some(input)) => (endpoint.running.replies_of(only), input),
        (_, Some(input)) => (None, input),
    };
    let id = message.get("id").cloned();
    if call.is_some_and(|call| call.try_send(Reply { message, input, caller }).is_ok()) {
        return Ok(());
    }
    let words = "this answer cannot be checked, because it could be for another call of this \
                 session; make one call at a time, or open a new session";
    reject(peer, id.as_ref(), words).await;
    Err(Fault::http(StatusCode::CONFLICT, words))
}

/// The server is waiting, and its tool passes the words on to the model.
async fn reject(peer: &Peer, id: Option<&Value>, why: impl std::fmt::Display) {
    let error = Answer::from(Fault::new(StatusCode::OK, code::NOT_PERMITTED, why));
    let _ = peer.tell(error.to(id).event.line()).await;
}

impl Relay {
    /// Sends the call, and judges what its client answers the server meanwhile.
    pub async fn send_judged(
        self: &Arc<Self>,
        inspection: &Arc<Inspection>,
    ) -> Result<Answer, Fault> {
        if inspection.allows_unlisted() || self.peer.is_stateless() {
            return self.send(&self.message, false).await;
        }
        let (sender, mut replies) = mpsc::channel(1);
        self.endpoint.running.take_replies(&self.id, sender);
        let handles = self.endpoint.handles(&self.peer.owner);
        if let Some(session) = &self.peer.session {
            handles.begin_judged_call(&session.handle, &self.id).await?;
        }
        let judging = async {
            while let Some(reply) = replies.recv().await {
                let id = reply.message.get("id").cloned();
                if let Err(stop) = self.admit(inspection, reply).await {
                    reject(&self.peer, id.as_ref(), stop).await;
                }
            }
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = self.send(&self.message, false) => answer,
            never = judging => never,
        };
        // A server that has not answered may still be waiting for the client.
        let lingers = answer.as_ref().is_err_and(|it| it.may_have_acted).then_some(CLIENT_PATIENCE);
        if let Some(session) = &self.peer.session
            && let Err(error) = handles.end_judged_call(&session.handle, &self.id, lingers).await
        {
            tracing::error!(%error, "the end of an MCP call could not be stored");
        }
        answer
    }

    async fn admit(&self, inspection: &Arc<Inspection>, reply: Reply) -> Result<(), Stop> {
        let Reply { message, input, caller } = reply;
        let (call, peer) = (call::read(&self.message, inspection, Some(input))?, self.peer.clone());
        // If this fails, so does the call.
        let tell =
            move |_| async move { (Outcome::Done, drop(peer.tell(message.to_string()).await)) };
        // No client sends an answer twice, so this waits for as long as the server will.
        let pipeline = Pipeline { caller: &caller, ..self.pipeline(&call) };
        pipeline.run(Some(CLIENT_PATIENCE), |it| self.report_waiting(it), tell).await
    }
}
