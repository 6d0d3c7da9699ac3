//! Sending a request on, and passing back what the server says until it answers.

use std::sync::atomic::Ordering;
use std::time::Duration;

use http::StatusCode;
use sayso_guard::internal::Pending;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Outgoing, Relay};
use crate::members::set;
use crate::rules::named::MAX_CALL;
use crate::upstream::wire::event::{Answer, Event, Fault, code};
use crate::upstream::wire::message::Message;
use crate::upstream::wire::{self, meta};

/// How long the server may be silent after it has asked the client something.
pub const CLIENT_PATIENCE: Duration = Duration::from_mins(10);

impl Relay {
    pub fn report_waiting(&self, pending: &Pending) {
        if let Some(token) = self.message.meta(meta::PROGRESS) {
            let place = pending.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
            let words = format!("Waiting for a person to approve this{place}");
            let progress = self.notices.fetch_add(1, Ordering::Relaxed);
            let params = json!({meta::PROGRESS: token, "progress": progress, "message": words});
            let notice = Event::notification("notifications/progress", &params);
            let _ = self.out.try_send(Outgoing::Event(notice));
        }
    }

    /// What is not `harmless` goes on if the client hangs up, so that its outcome is learned.
    pub async fn send(&self, message: &Message, is_harmless: bool) -> Result<Answer, Fault> {
        if self.cancelled.is_cancelled() {
            return Err(Fault::not_sent("the request was cancelled"));
        }
        let is_subscription = message.method == "subscriptions/listen";
        let stopping = async {
            self.endpoint.shutdown.begun.cancelled().await;
            sleep(self.peer.server.api.upstream.timeout).await;
        };
        let cause = tokio::select! {
            biased;
            answer = self.follow(message, is_subscription) => return answer,
            () = self.cancelled.cancelled() => "the request was cancelled",
            () = self.out.closed(), if is_harmless && self.peer.is_stateless() => "the client left",
            () = sleep(MAX_CALL), if !is_subscription => "the MCP server took more than an hour",
            () = self.endpoint.closing.cancelled(), if is_subscription => "the gateway is restarting",
            () = stopping => "the gateway is stopping",
        };
        Box::pin(self.peer.cancel(&self.id)).await;
        if is_subscription {
            return Ok(self.end_of_subscription());
        }
        Err(Fault::unanswered(cause))
    }

    async fn follow(&self, message: &Message, is_subscription: bool) -> Result<Answer, Fault> {
        let is_stateless = self.peer.is_stateless();
        let is_audience = !is_stateless || message.meta(meta::LOG_LEVEL).is_some();
        let prefix = self.peer.server.api.prefix();
        let mut exchange =
            self.peer.request(&self.id, &message.without_prefix(&prefix), is_audience).await?;
        let mut patience = self.peer.patience();
        loop {
            let event = timeout(patience, wire::next_event(&mut exchange.events)).await;
            let mut event = event.map_err(|_| self.peer.give_up(&self.id, message))??;
            if is_subscription {
                if event.get("method") == "notifications/cancelled" {
                    return Ok(self.end_of_subscription());
                }
                self.name_subscription(&mut event);
            }
            if event.is_response() && event.get("id") == self.id {
                let status = self.status(exchange.status, &event);
                let mut answer = Answer { status, event };
                self.endpoint.rules().filter(message, &mut answer, is_stateless);
                return Ok(answer);
            }
            if is_subscription {
                patience = Duration::MAX;
            } else if event.has("id") && event.get("method") != "ping" {
                patience = patience.max(CLIENT_PATIENCE);
            }
            if event.has("id")
                && !event.is_response()
                && self.peer.session.is_none()
                && !is_stateless
            {
                let judged = self.endpoint.running.replies_of(&self.id).map(|_| self.id.as_str());
                self.endpoint
                    .handles(&self.peer.owner)
                    .note_question(&event.get("id"), judged)
                    .await
                    .map_err(|error| {
                        tracing::error!(%error, "an MCP server's question could not be stored");
                        Fault::unanswered("the MCP server's question could not be passed on")
                    })?;
            }
            if event.get("method") == "notifications/progress" {
                event.edit("params", |params| self.continue_progress(params));
            }
            self.peer.heed(&event);
            if self.endpoint.rules().lets_out(&event) {
                let _ = self.out.send(Outgoing::Event(event.prefixed(&prefix))).await;
            }
        }
    }

    /// A process has no statuses, but a stateless client expects these.
    fn status(&self, given: StatusCode, event: &Event) -> StatusCode {
        match event.error_code().filter(|_| self.peer.is_stateless() && given.is_success()) {
            Some(code::NO_METHOD) => StatusCode::NOT_FOUND,
            Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
            _ if given.is_redirection() => StatusCode::BAD_GATEWAY,
            _ => given,
        }
    }

    fn end_of_subscription(&self) -> Answer {
        self.own_result(json!({"_meta": {meta::SUBSCRIPTION: self.message.id}}))
    }

    fn name_subscription(&self, event: &mut Event) {
        for part in ["params", "result"] {
            event.edit(part, |part| {
                if let Some(id) =
                    part.get_mut("_meta").and_then(|it| it.get_mut(meta::SUBSCRIPTION))
                {
                    *id = self.message.id.clone().unwrap_or_default();
                }
            });
        }
    }

    /// Progress must only rise, so the server's counts on from the gateway's.
    fn continue_progress(&self, params: &mut Value) {
        if let Some(token) = self.message.meta(meta::PROGRESS) {
            set(params, meta::PROGRESS, token.clone());
        }
        let notices = self.notices.load(Ordering::Relaxed);
        for name in ["progress", "total"].into_iter().filter(|_| notices > 0) {
            if let Some(count) = params.get(name).and_then(Value::as_f64) {
                set(params, name, count + f64::from(notices));
            }
        }
    }
}
