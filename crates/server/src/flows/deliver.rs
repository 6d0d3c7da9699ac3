//! The background work that empties the outbox: lanes run side by side, and none waits on another.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_db::Db;
use sayso_protocol::text;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::channels::message::Topic;
use super::channels::message::{Failure, Notice, Sent};
use super::channels::webhook::Payload;
use super::channels::{Channel, Medium, Message};
use super::notify::Lane;
use super::server::Server;
use super::{answer, channels, overview};
use crate::model::approval::{Approval, ApprovalState, Kind};
use crate::model::error::{RETRY_WHEN_UNAVAILABLE, Result};
use crate::model::notification::Alert;
use crate::model::notification::Outgoing;
use crate::model::party::Party;
use crate::model::person::Person;
use crate::store::{approvals, outbox, people};

/// Catches a row whose event was pruned during a long outage.
const LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// How long a message under way can hold up a node that is stopping.
const GRACE: Duration = Duration::from_secs(1);
const SENDS_AT_ONCE: usize = 16;
/// Each is a connection, and Exchange Online takes no more from one mailbox.
const MAILS_AT_ONCE: usize = 3;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// After this many failures a program's webhook counts as dead.
const APPROVER_ATTEMPTS: i64 = 3;
/// Keeps a message within a push service's 4 KiB, and Slack's 3,000 characters once escaped.
const MAX_REASON_CHARS: usize = 300;
const MAX_NAME_CHARS: usize = 80;

/// Nothing more is claimed once the guard is dropped, or shutdown begins.
pub fn start(server: &Arc<Server>) -> DropGuard {
    let stop = server.shutdown.begun.child_token();
    let (owned, stopped) = (Arc::clone(server), stop.clone());
    server.shutdown.tasks.spawn(async move {
        let settings = &owned.courier.settings;
        let lanes = settings.channels.iter().map(Lane::Channel);
        let lanes = lanes.chain(settings.approvers.iter().map(Lane::Approver));
        let lanes: Vec<_> = lanes.chain([Lane::Overdue]).collect();
        let mut running = Vec::new();
        for lane in lanes {
            running.push(run(&owned, lane, &stopped));
        }
        join_all(running).await;
    });
    stop.drop_guard()
}

enum Next {
    Send(Outgoing),
    Wait(Timestamp),
}

async fn run(server: &Server, lane: Lane<'_>, stop: &CancellationToken) {
    let claimed = futures_util::stream::unfold(
        server.db.subscribe(outbox::TOPIC, Some(&lane.name())),
        |mut added| async move {
            while !stop.is_cancelled() {
                let until = match next(&server.db, &lane.name()).await {
                    Ok(Next::Send(item)) => return Some((item, added)),
                    Ok(Next::Wait(until)) => until,
                    Err(error) => {
                        tracing::warn!(%error, "the outbox cannot be read");
                        server.now() + RETRY_WHEN_UNAVAILABLE
                    }
                };
                tokio::select! {
                    () = stop.cancelled() => {}
                    () = added.changed() => {}
                    () = server.db.clock().sleep_until(until) => {}
                }
            }
            None
        },
    );
    claimed.for_each_concurrent(lane.width(), |item| deliver(server, lane, item)).await;
}

async fn next(db: &Db, lane: &str) -> Result<Next> {
    let now = db.clock().now();
    Ok(match outbox::first(db, lane).await? {
        Some(item) if item.due_at <= now => {
            outbox::claim(db, item).await?.map_or(Next::Wait(now), Next::Send)
        }
        Some(item) => Next::Wait(item.due_at.min(now + LOOK_INTERVAL)),
        None => Next::Wait(now + LOOK_INTERVAL),
    })
}

async fn deliver(server: &Server, lane: Lane<'_>, item: Outgoing) {
    let out_of_time = async {
        server.shutdown.begun.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    let settled = tokio::select! {
        sent = lane.attempt(server, &item) => lane.settle(server, &item, sent).await,
        () = out_of_time => outbox::put_back(&server.db, &item, Duration::ZERO).await,
    };
    if let Err(error) = settled {
        tracing::warn!(%error, "the outbox cannot be written, so a message may be sent again");
    }
}

impl Lane<'_> {
    /// How many of its messages a node sends at a time.
    fn width(&self) -> usize {
        match self {
            Self::Channel(Channel { medium: Medium::Email(_), .. }) => MAILS_AT_ONCE,
            _ => SENDS_AT_ONCE,
        }
    }

    pub async fn attempt(&self, server: &Server, item: &Outgoing) -> Sent {
        if let (Self::Channel(channel), Some(alert)) = (self, &item.alert) {
            return channels::in_time(warn(server, channel, alert, item)).await;
        }
        let Some(approval) = pending(&server.db, item).await? else { return Ok(()) };
        match (self, &approval.assignee) {
            (Self::Channel(channel), _) => {
                channels::in_time(tell(server, channel, &approval, item)).await
            }
            (Self::Approver(approver), Party::Program(_)) => {
                let review = answer::describe(server, &approval).await?;
                let payload = Payload::event("review.requested", item.created_at, &review);
                channels::in_time(approver.webhook.send(&server.courier, &item.id, payload)).await
            }
            (Self::Overdue, _) => {
                Ok(answer::take_back(server, &approval, "the program did not decide in time")
                    .await?)
            }
            (Self::Approver(_), _) => Ok(()),
        }
    }

    pub async fn settle(&self, server: &Server, item: &Outgoing, sent: Sent) -> Result<()> {
        let Err(Failure { cause, retry_after }) = sent else {
            return outbox::remove(&server.db, item).await;
        };
        let is_approver = matches!(self, Self::Approver(_));
        let retry_after = retry_after.filter(|_| !is_approver || item.attempts < APPROVER_ATTEMPTS);
        let (lane, attempts, will_retry) = (self.name(), item.attempts, retry_after.is_some());
        tracing::warn!(lane, attempts, will_retry, cause, "a notification was not delivered");
        if let Some(asked) = retry_after {
            let backoff = Duration::from_secs(1 << attempts.min(16)).min(LONGEST_BACKOFF);
            return outbox::put_back(&server.db, item, backoff.max(asked)).await;
        }
        if is_approver && let Some(approval) = pending(&server.db, item).await? {
            let note = format!("the program's webhook failed: {cause}");
            answer::take_back(server, &approval, &note).await?;
        }
        outbox::remove(&server.db, item).await
    }
}

async fn pending(db: &Db, item: &Outgoing) -> Result<Option<Approval>> {
    let approval = approvals::by_id(&mut db.read(), &item.about).await?;
    Ok(approval.filter(|it| it.state == ApprovalState::Pending))
}

async fn tell(server: &Server, channel: &Channel, approval: &Approval, item: &Outgoing) -> Sent {
    // Since the row was written, its person may have left the group or the channel.
    let mut sql = server.db.read();
    let mut subs = people::deciding(&mut sql, &approval.assignee, &approval.principal).await?;
    subs.retain(|sub| item.to.sub.as_ref().is_none_or(|own| own == sub));
    if !channel.addressees(&mut sql, &subs).await?.contains(&item.to) {
        return Ok(());
    }
    let person = match &item.to.sub {
        Some(sub) => Some(people::get(&mut sql, sub).await?),
        None => None,
    };
    let zone = person.as_ref().map_or(TimeZone::UTC, Person::zone);
    let message = Message {
        id: &item.id,
        created_at: item.created_at,
        to: person.as_ref(),
        device: item.to.device.as_deref(),
        notice: &notice_of(server, channel, approval, zone).await?,
        request: Some(&approval.id),
    };
    server.courier.send(channel, message).await
}

async fn warn(server: &Server, channel: &Channel, alert: &Alert, item: &Outgoing) -> Sent {
    let mut sql = server.db.read();
    if !channel.addressees(&mut sql, std::slice::from_ref(&alert.sub)).await?.contains(&item.to) {
        return Ok(());
    }
    let person = people::get(&mut sql, &alert.sub).await?;
    let notice = &Notice {
        title: alert.title.clone(),
        acts_for: person.username.clone(),
        topic: Topic::Alert { event: alert.event.clone(), sentence: alert.sentence.clone() },
        url: channel.site(&server.issuer, server.public_url.as_ref()).join(&alert.page),
        expires_at: alert.expires_at,
        zone: person.zone(),
    };
    let (to, device) = (item.to.sub.as_ref().map(|_| &person), item.to.device.as_deref());
    let message =
        Message { id: &item.id, created_at: item.created_at, to, device, notice, request: None };
    server.courier.send(channel, message).await
}

async fn notice_of(
    server: &Server,
    channel: &Channel,
    approval: &Approval,
    zone: TimeZone,
) -> Result<Notice> {
    let mut reason = approval.summary(&overview::bounds(server, approval, &zone)?);
    // The headline alone does not say that a limit is at stake, or which way it would move.
    if let Kind::Guardrail(proposed) = &approval.request.kind {
        let change = match &proposed.replaces {
            Some(old) if old.is_relaxed => "Loosen a limit to",
            Some(_) => "Change a limit to",
            None => "Set a limit",
        };
        reason = format!("{change}: {reason}");
    }
    let principal = people::get(&mut server.db.read(), &approval.principal).await?;
    let outside = approval
        .request
        .outside
        .as_ref()
        .map(|it| text::shortened(&it.words, MAX_NAME_CHARS, MAX_REASON_CHARS));
    Ok(Notice {
        title: format!(
            "{} at {}",
            if outside.is_some() { "Outside the plan: approval needed" } else { "Approval needed" },
            text::plain(&approval.place(), MAX_NAME_CHARS)
        ),
        acts_for: principal.username,
        topic: Topic::Request {
            agent: approval.request.client_name.clone(),
            is_self_registered: approval.request.unverified.is_some(),
            outside,
            reason: text::shortened(&text::one_line(&reason), MAX_REASON_CHARS, MAX_REASON_CHARS),
        },
        url: approval.url(channel.site(&server.issuer, server.public_url.as_ref())),
        expires_at: approval.expires_at,
        zone,
    })
}
