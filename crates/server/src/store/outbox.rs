//! The messages that are not yet delivered, and the devices that take them. A message for a
//! request holds no text, and only names it.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Json;
use sayso_db::{Db, Event, FromRow, Row, Sql, Tx};
use sayso_protocol::secret;
use url::Url;

use crate::model::approval::Approval;
use crate::model::error::Result;
use crate::model::notification::Alert;
use crate::model::notification::{Addressee, Device, Outgoing};

/// The events' subject is the lane that has new rows.
pub const TOPIC: &str = "outbox";
/// How long a claimed row is left to its node, which is longer than an attempt.
/// If that node dies, another sends it after this.
const LEASE: Duration = Duration::from_secs(30);

impl FromRow for Outgoing {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, about, sub, device) = row.take()?;
        let (attempts, created_at, due_at) = row.take()?;
        let alert = row.take::<Option<Json<_>>>()?.map(|Json(it)| it);
        Ok(Self { id, about, alert, to: Addressee { sub, device }, attempts, created_at, due_at })
    }
}

/// What a message is for.
#[derive(Clone, Copy)]
pub enum About<'a> {
    Request(&'a Approval),
    /// With the id of what it concerns.
    Alert(&'a str, &'a Alert),
}

pub async fn add(
    tx: &mut Tx,
    about: About<'_>,
    lane: &str,
    addressees: &[Addressee],
    due_at: Timestamp,
) -> Result<()> {
    let now = tx.now();
    let (id, expires_at, alert) = match about {
        About::Request(approval) => (approval.id.as_str(), approval.expires_at, None),
        About::Alert(id, alert) => (id, alert.expires_at, Some(Json(alert))),
    };
    for Addressee { sub, device } in addressees {
        tx.execute(
            "INSERT INTO outbox (id, lane, approval_id, sub, device_id, attempts, created_at, due_at,
                 expires_at, alert)
             VALUES ($1, $2, $3, $4, $5, 0, $6, $7, $8, $9)",
            &[&secret::id(), &lane, &id, sub, device, &now, &due_at, &expires_at, &alert],
        )
        .await?;
    }
    if !addressees.is_empty() {
        tx.announce(Event::changed(TOPIC, lane, now));
    }
    Ok(())
}

/// The lane's row that is due first, which may be in the future.
pub async fn first(db: &Db, lane: &str) -> Result<Option<Outgoing>> {
    let query =
        "SELECT id, approval_id, sub, device_id, attempts, created_at, due_at, alert FROM outbox
                 WHERE lane = $1 AND expires_at > $2 ORDER BY due_at LIMIT 1";
    Ok(db.read().optional(query, &[&lane, &db.clock().now()]).await?)
}

/// `None` if another node was first.
pub async fn claim(db: &Db, item: Outgoing) -> Result<Option<Outgoing>> {
    let (mut tx, now) = (db.write().await?, db.clock().now());
    let claim = "UPDATE outbox SET attempts = attempts + 1, due_at = $3
                 WHERE id = $1 AND attempts = $2";
    let is_ours = tx.execute(claim, &[&item.id, &item.attempts, &(now + LEASE)]).await? == 1;
    tx.commit().await?;
    Ok(is_ours.then_some(Outgoing { attempts: item.attempts + 1, ..item }))
}

/// Does nothing once the lease has gone to another node.
pub async fn put_back(db: &Db, item: &Outgoing, wait: Duration) -> Result<()> {
    let (mut tx, now) = (db.write().await?, db.clock().now());
    let put_back = "UPDATE outbox SET due_at = $3 WHERE id = $1 AND attempts = $2 RETURNING lane";
    let lane: Option<String> =
        tx.optional(put_back, &[&item.id, &item.attempts, &(now + wait)]).await?;
    if let Some(lane) = lane {
        tx.announce(Event::changed(TOPIC, &lane, now));
    }
    Ok(tx.commit().await?)
}

pub async fn remove(db: &Db, item: &Outgoing) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute("DELETE FROM outbox WHERE id = $1", &[&item.id]).await?;
    Ok(tx.commit().await?)
}

pub async fn clear(tx: &mut Tx, approval_id: &str) -> Result<()> {
    Ok(tx.execute("DELETE FROM outbox WHERE approval_id = $1", &[&approval_id]).await.map(drop)?)
}

impl FromRow for Device {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, endpoint): (String, String) = row.take()?;
        let endpoint =
            Url::parse(&endpoint).map_err(|it| sayso_db::Error::Corrupt(it.to_string()))?;
        let (p256dh, auth, key_id) = row.take()?;
        Ok(Self { id, endpoint, p256dh, auth, key_id })
    }
}

pub async fn devices_of(sql: &mut Sql, sub: &str) -> Result<Vec<String>> {
    Ok(sql.all("SELECT id FROM devices WHERE sub = $1 ORDER BY created_at", &[&sub]).await?)
}

pub async fn device(sql: &mut Sql, id: &str) -> Result<Option<Device>> {
    let query = "SELECT id, endpoint, p256dh, auth, key_id FROM devices WHERE id = $1";
    Ok(sql.optional(query, &[&id]).await?)
}

pub async fn forget_device(db: &Db, id: &str) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute("DELETE FROM devices WHERE id = $1", &[&id]).await?;
    Ok(tx.commit().await?)
}

/// A browser has one subscription, so it goes to whoever turned it on last.
pub async fn add_device(tx: &mut Tx, sub: &str, device: &Device) -> Result<()> {
    let upsert = "INSERT INTO devices (id, sub, endpoint, p256dh, auth, key_id, created_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7)
                  ON CONFLICT (id) DO UPDATE SET sub = $2, p256dh = $4, auth = $5, key_id = $6";
    let (Device { id, endpoint, p256dh, auth, key_id }, now) = (device, tx.now());
    tx.execute(upsert, &[id, &sub, &endpoint.as_str(), p256dh, auth, key_id, &now]).await?;
    Ok(())
}

/// Removes the person's device with this `id`, or with `all` each of them.
pub async fn remove_devices(tx: &mut Tx, sub: &str, id: &str) -> Result<()> {
    let delete = "DELETE FROM devices WHERE sub = $1 AND $2 IN (id, 'all')";
    Ok(tx.execute(delete, &[&sub, &id]).await.map(drop)?)
}
