//! Asking every server of a group at once, and going on without those that are down or slow.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use http::HeaderMap;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Visit;
use super::member::Member;
use crate::front::mcp::patience;
use crate::members::{lock, text};
use crate::rules::named::Kind;
use crate::upstream::mcp::{Peer, Session};
use crate::upstream::wire::event::Fault;
use crate::upstream::wire::message::Message;

/// From when a server was first asked. Clients give up on starting after 30 seconds or more.
const PATIENCE: Duration = Duration::from_secs(10);

/// A method, the list in its result, and the member that names an item.
pub type List = (&'static str, &'static str, &'static str);
/// What each server has listed.
type Lists = Vec<(Arc<Member>, Result<Vec<Value>, Fault>)>;
pub const RESOURCES: List = ("resources/list", "resources", "uri");
pub const TEMPLATES: List = ("resources/templates/list", "resourceTemplates", "uriTemplate");

/// One server, in the session that this visit has there.
pub struct Asked {
    pub visit: Visit,
    pub member: Arc<Member>,
    pub peer: Peer,
    pub session: Session,
}

impl Visit {
    pub fn patience(&self, headers: &HeaderMap, message: &Message) -> Duration {
        if patience::may_be_impatient(&self.peer, headers, message) {
            patience::BRIEF
        } else {
            PATIENCE
        }
    }

    /// Each server's answer, in the group's order. One that is late goes on, and the client is told when it is there.
    async fn gather<T: Send + 'static>(
        &self,
        patience: Duration,
        errand: impl Fn(Asked) -> BoxFuture<'static, Result<T, Fault>> + Clone + Send + Sync + 'static,
    ) -> Vec<(Arc<Member>, Result<T, Fault>)> {
        let of_member = |member: &Arc<Member>| {
            let (member, visit, errand) = (Arc::clone(member), self.clone(), errand.clone());
            let deadline =
                *lock(&member.owing).entry(self.handle().to_owned()).or_insert_with(Instant::now)
                    + patience;
            let (sender, answer) = oneshot::channel();
            let own = Arc::clone(&member);
            let asking = async move {
                let answer = own.run(&visit, errand).await;
                lock(&own.owing).remove(visit.handle());
                if let Err(error) = &answer {
                    tracing::warn!(server = own.name(), %error, "a server of a group is left out");
                }
                if let Err(Ok(_)) = sender.send(answer) {
                    visit.announce_change();
                }
            };
            if Instant::now() < deadline {
                tokio::spawn(self.endpoint.closing.clone().run_until_cancelled_owned(asking));
            }
            async move {
                let answer = timeout_at(deadline, answer).await.ok().and_then(Result::ok);
                (member, answer.unwrap_or_else(|| Err(Fault::not_sent("it has yet to answer"))))
            }
        };
        join_all(Vec::from_iter(self.members().iter().map(of_member))).await
    }

    /// For the model: each server's own, and which are missing.
    pub async fn instructions(&self, patience: Duration) -> String {
        let said = self.gather(patience, |it| Box::pin(async move { Ok(it.session.agreed) })).await;
        let of_members = said.into_iter().filter_map(|(member, said)| match said {
            Ok(said) => Some(format!(
                "For the tools that start with {}:\n{}",
                member.prefix,
                text(&said?.1, "instructions")?
            )),
            Err(why) => Some(format!("The server {} is not available: {why}", member.name())),
        });
        let unusable = self.peer.server.api.group().into_iter().flat_map(|it| &it.unusable);
        let unusable = unusable
            .map(|(name, _)| format!("The server {name} is not available: it cannot be started"));
        Vec::from_iter(of_members.chain(unusable)).join("\n\n")
    }

    pub async fn tools(&self, patience: Duration) -> Vec<Value> {
        let errand = |it: Asked| -> BoxFuture<'static, _> {
            Box::pin(async move { it.shown_tools().await })
        };
        items(self.gather(patience, errand).await)
    }

    pub async fn prompts(&self, patience: Duration) -> Vec<Value> {
        let errand = |Asked { member, peer, session, .. }| -> BoxFuture<'static, _> {
            Box::pin(async move {
                let mut all = if session.offers("prompts") {
                    peer.list(Kind::Prompt).await?
                } else {
                    Vec::new()
                };
                all.retain(|it| {
                    text(it, "name")
                        .is_some_and(|it| member.endpoint.rules().shows(Kind::Prompt, it))
                });
                Ok(all)
            })
        };
        items(self.gather(patience, errand).await)
    }

    pub async fn resources(&self, list: List, patience: Duration) -> Vec<Value> {
        items(self.resources_by_member(list, patience).await)
    }

    pub async fn resources_by_member(
        &self,
        (method, list, key): List,
        patience: Duration,
    ) -> Lists {
        let errand = move |Asked { member, peer, session, .. }| -> BoxFuture<'static, _> {
            Box::pin(async move {
                let mut all = if session.offers("resources") {
                    peer.pages(method, list).await?
                } else {
                    Vec::new()
                };
                all.retain(|it| {
                    text(it, key)
                        .is_some_and(|it| member.endpoint.rules().shows(Kind::Resource, it))
                });
                Ok(all)
            })
        };
        self.gather(patience, errand).await
    }

    /// Sets the level of each server's log.
    pub async fn pass_to_all(&self, message: &Message, patience: Duration) {
        let message = message.clone();
        let errand = move |Asked { peer, session, .. }| -> BoxFuture<'static, _> {
            let message = message.clone();
            Box::pin(async move {
                if session.offers("logging") && !peer.is_stateless() {
                    peer.ask(message).await.map(drop)
                } else {
                    Ok(())
                }
            })
        };
        self.gather(patience, errand).await;
    }
}

impl Member {
    /// Tries once more in a new session, if the server has lost the old one.
    pub async fn run<T>(
        self: &Arc<Self>,
        visit: &Visit,
        errand: impl Fn(Asked) -> BoxFuture<'static, Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let mut is_repeat = false;
        loop {
            let (peer, session) = self.open(visit).await?;
            match errand(Asked { visit: visit.clone(), member: Arc::clone(self), peer, session })
                .await
            {
                Err(lost) if lost.is_not_found() && !is_repeat => self.forget(visit).await?,
                other => return other,
            }
            is_repeat = true;
        }
    }
}

fn items(answers: Lists) -> Vec<Value> {
    answers.into_iter().flat_map(|(_, answer)| answer.unwrap_or_default()).collect()
}
