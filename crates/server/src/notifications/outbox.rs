//! The rows that stand for messages not yet delivered. A row holds no text: it names a request.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Event, FromRow, Row, Tx};
use sayso_protocol::secret;

use super::channel::Addressee;
use super::courier::PATIENCE;
use super::dispatch::Lane;
use crate::Server;
use crate::approvals::{self, Approval};
use crate::error::Result;
use crate::party::Party;

/// The events' subject is the lane that has new rows.
pub(super) const TOPIC: &str = "outbox";
/// How long a claimed row is left to its node. If that node dies, another sends it after this.
const LEASE: Duration = PATIENCE.saturating_add(Duration::from_secs(10));

pub(super) struct Item {
    pub id: String,
    pub approval_id: String,
    pub to: Addressee,
    pub attempts: i64,
    pub created_at: Timestamp,
    pub due_at: Timestamp,
}

impl FromRow for Item {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, approval_id, sub, device) = row.take()?;
        let (attempts, created_at, due_at) = row.take()?;
        Ok(Self { id, approval_id, to: Addressee { sub, device }, attempts, created_at, due_at })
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
        tx.execute("DELETE FROM outbox WHERE approval_id = $1", &[&approval.id]).await?;
    }
    if let Party::Program(name) = assignee {
        let (mut patience, nobody) = (Duration::ZERO, [Addressee::default()]);
        if let Some(approver) = settings.approver(name) {
            // The person must be left time to decide.
            patience = approver.timeout.min(server.db.clock().until(approval.expires_at) / 2);
            add(tx, approval, &Lane::Approver(approver), &nobody, now).await?;
        }
        return add(tx, approval, &Lane::Overdue, &nobody, now + patience).await;
    }
    if settings.channels.is_empty() {
        return Ok(());
    }
    let people = approvals::people_for(tx, assignee, &approval.principal).await?;
    for channel in &settings.channels {
        let addressees = channel.addressees(tx, &people).await?;
        add(tx, approval, &Lane::Channel(channel), &addressees, now).await?;
    }
    Ok(())
}

async fn add(
    tx: &mut Tx,
    approval: &Approval,
    lane: &Lane<'_>,
    addressees: &[Addressee],
    due_at: Timestamp,
) -> Result<()> {
    let (lane, now) = (lane.name(), tx.now());
    for Addressee { sub, device } in addressees {
        tx.execute(
            "INSERT INTO outbox (id, lane, approval_id, sub, device_id, attempts, created_at, due_at,
                 expires_at)
             VALUES ($1, $2, $3, $4, $5, 0, $6, $7, $8)",
            &[&secret::id(), &lane, &approval.id, sub, device, &now, &due_at, &approval.expires_at],
        )
        .await?;
    }
    if !addressees.is_empty() {
        tx.announce(Event::changed(TOPIC, &lane, now));
    }
    Ok(())
}

/// The lane's row that is due first, which may be in the future.
pub(super) async fn first(db: &Db, lane: &str) -> Result<Option<Item>> {
    let query = "SELECT id, approval_id, sub, device_id, attempts, created_at, due_at FROM outbox
                 WHERE lane = $1 AND expires_at > $2 ORDER BY due_at LIMIT 1";
    Ok(db.read().optional(query, &[&lane, &db.clock().now()]).await?)
}

impl Item {
    /// `None` if another node was first.
    pub async fn claim(self, db: &Db) -> Result<Option<Self>> {
        let (mut tx, now) = (db.write().await?, db.clock().now());
        let claim = "UPDATE outbox SET attempts = attempts + 1, due_at = $3
                     WHERE id = $1 AND attempts = $2";
        let is_ours = tx.execute(claim, &[&self.id, &self.attempts, &(now + LEASE)]).await? == 1;
        tx.commit().await?;
        Ok(is_ours.then_some(Self { attempts: self.attempts + 1, ..self }))
    }

    /// Does nothing once the lease has gone to another node.
    pub async fn put_back(&self, db: &Db, wait: Duration) -> Result<()> {
        let (mut tx, now) = (db.write().await?, db.clock().now());
        let put_back =
            "UPDATE outbox SET due_at = $3 WHERE id = $1 AND attempts = $2 RETURNING lane";
        let lane: Option<String> =
            tx.optional(put_back, &[&self.id, &self.attempts, &(now + wait)]).await?;
        if let Some(lane) = lane {
            tx.announce(Event::changed(TOPIC, &lane, now));
        }
        Ok(tx.commit().await?)
    }

    pub async fn remove(&self, db: &Db) -> Result<()> {
        let mut tx = db.write().await?;
        tx.execute("DELETE FROM outbox WHERE id = $1", &[&self.id]).await?;
        Ok(tx.commit().await?)
    }
}
