//! Telling an approval's assignee of it, and a person of an alert. The rows are added in the
//! transaction that causes them, and each channel has a lane that sends them.

use std::time::Duration;

use sayso_db::Tx;

use super::channels::{Approver, Channel};
use super::server::Server;
use crate::model::approval::Approval;
use crate::model::error::Result;
use crate::model::notification::Addressee;
use crate::model::notification::Alert;
use crate::model::party::Party;
use crate::store::outbox::About;
use crate::store::{outbox, people};

#[derive(Clone, Copy)]
pub enum Lane<'a> {
    Channel(&'a Channel),
    Approver(&'a Approver),
    /// A row here is due when a program has had a request for too long.
    Overdue,
}

impl Lane<'_> {
    pub fn name(&self) -> String {
        match self {
            Self::Channel(channel) => format!("channel:{}", channel.name),
            Self::Approver(approver) => format!("approver:{}", approver.name),
            Self::Overdue => "overdue".to_owned(),
        }
    }
}

/// Tells `assignee` of the request if `tx` commits, in place of whoever had it before.
pub async fn enqueue(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    assignee: &Party,
) -> Result<()> {
    let (settings, now) = (&server.courier.settings, tx.now());
    if *assignee != approval.assignee {
        outbox::clear(tx, &approval.id).await?;
    }
    if let Party::Program(name) = assignee {
        let (mut patience, nobody) = (Duration::ZERO, [Addressee::default()]);
        if let Some(approver) = settings.approver(name) {
            // The person must be left time to decide.
            patience = approver.timeout.min(server.db.clock().until(approval.expires_at) / 2);
            outbox::add(
                tx,
                About::Request(approval),
                &Lane::Approver(approver).name(),
                &nobody,
                now,
            )
            .await?;
        }
        return outbox::add(
            tx,
            About::Request(approval),
            &Lane::Overdue.name(),
            &nobody,
            now + patience,
        )
        .await;
    }
    if settings.channels.is_empty() {
        return Ok(());
    }
    let people = people::deciding(tx, assignee, &approval.principal).await?;
    for channel in &settings.channels {
        let addressees = channel.addressees(tx, &people).await?;
        outbox::add(tx, About::Request(approval), &Lane::Channel(channel).name(), &addressees, now)
            .await?;
    }
    Ok(())
}

/// Tells the alert's person if `tx` commits. `about` is the id of what it concerns.
pub async fn alert(server: &Server, tx: &mut Tx, about: &str, alert: &Alert) -> Result<()> {
    let (people, now) = ([alert.sub.clone()], tx.now());
    for channel in &server.courier.settings.channels {
        let (lane, addressees) = (Lane::Channel(channel), channel.addressees(tx, &people).await?);
        outbox::add(tx, About::Alert(about, alert), &lane.name(), &addressees, now).await?;
    }
    Ok(())
}
