//! The requests in progress at this node, so that their clients can cancel and answer them.

use std::collections::HashMap;
use std::sync::Mutex;

use sayso_protocol::secret;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::lock;
use super::relay::input::Reply;
use super::upstream::Peer;

/// By the gateway's id.
#[derive(Default)]
pub struct Running(Mutex<HashMap<String, Request>>);

struct Request {
    /// What the client knows it by.
    name: String,
    cancelled: CancellationToken,
    replies: Option<mpsc::Sender<Reply>>,
}

impl Running {
    pub fn add(&self, id: &str, peer: &Peer, clients_id: &Value) -> CancellationToken {
        let (name, cancelled) = (name(peer, clients_id), CancellationToken::new());
        lock(&self.0)
            .insert(id.to_owned(), Request { name, cancelled: cancelled.clone(), replies: None });
        cancelled
    }

    pub fn remove(&self, id: &str) {
        lock(&self.0).remove(id);
    }

    pub fn cancel(&self, peer: &Peer, clients_id: &Value) {
        let name = name(peer, clients_id);
        lock(&self.0).values().filter(|it| it.name == name).for_each(|it| it.cancelled.cancel());
    }

    pub fn take_replies(&self, id: &str, replies: mpsc::Sender<Reply>) {
        if let Some(request) = lock(&self.0).get_mut(id) {
            request.replies = Some(replies);
        }
    }

    pub fn replies_of(&self, id: &str) -> Option<mpsc::Sender<Reply>> {
        lock(&self.0).get(id)?.replies.clone()
    }
}

fn name(peer: &Peer, id: &Value) -> String {
    let session = peer.session.as_ref().map_or("", |session| session.handle.as_str());
    let (client_id, subject) = (peer.owner.client_id.as_str(), peer.owner.subject.as_str());
    secret::hash_parts([client_id, subject, session, id.to_string().as_str()])
}
