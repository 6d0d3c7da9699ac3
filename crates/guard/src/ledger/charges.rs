//! A charge is reserved before its operation is forwarded, and then kept or released.

use jiff::Timestamp;
use sayso_db::{Db, Json, Result, Tx};
use sayso_protocol::{Identifier, secret, text};
use serde::{Deserialize, Serialize};

use super::{Outcome, accounts};
use crate::decide::bill::{Account, Bill, Shortfall};
use crate::decide::caller::Caller;
use crate::decide::settings::Settings;
use crate::decide::step::Operation;

/// What an operator needs to find a charge in the API's own records, and to undo it.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub client_id: String,
    pub subject: String,
    pub request: String,
    pub amount: String,
    pub lines: Vec<(Account, i64)>,
}

/// Charges every account on the bill and commits, or charges none. Gives the charge's id.
pub async fn reserve(
    mut tx: Tx,
    settings: &Settings,
    bill: &Bill<'_>,
    caller: &Caller,
    operation: &Operation,
) -> Result<Result<Option<String>, Shortfall>> {
    let Settings { resource, answer_timeout, .. } = settings;
    let (lines, amount) = match bill {
        Bill::Free => (Ok(Vec::new()), String::new()),
        Bill::Work(it) => (accounts::charge(&mut tx, it, resource).await?, it.summary()),
        Bill::Threshold(it) => {
            let lines = accounts::charge_threshold(&mut tx, it, resource, caller.subject()).await?;
            (lines, it.amount.to_string())
        }
    };
    let lines = match lines {
        Ok(_) if bill.is_free() => return tx.commit().await.map(|()| Ok(None)),
        Ok(lines) => lines,
        Err(shortfall) => return Ok(Err(shortfall)),
    };
    let path = operation.target.split('?').next().unwrap_or_default();
    let request = format!("{} {}", operation.method, text::plain(path, 200));
    let (client_id, subject) = (caller.client_id().to_owned(), caller.subject().to_owned());
    let record = Json(Record { client_id, subject, request, amount, lines });
    // Time first, so that new rows land together in the index.
    let now = tx.now();
    let id = format!("{:011x}{:.16}", now.as_millisecond(), secret::id());
    let insert = "INSERT INTO charges (id, resource, detail, state, created_at, answer_by)
                  VALUES ($1, $2, $3, 'open', $4, $5)";
    tx.execute(insert, &[&id, resource, &record, &now, &(now + *answer_timeout)]).await?;
    tx.commit().await.map(|()| Ok(Some(id)))
}

/// False unless the charge was open, and its answer was due by `due_by`.
pub async fn settle(db: &Db, id: &str, outcome: Outcome, due_by: Timestamp) -> Result<bool> {
    let state = match outcome {
        Outcome::Done => "kept",
        Outcome::Refused => "released",
        Outcome::Unknown => "open",
    };
    let mut tx = db.write().await?;
    let settle = "UPDATE charges SET state = $2, answer_by = $3
                  WHERE id = $1 AND state = 'open' AND answer_by <= $4";
    let is_settled = tx.execute(settle, &[&id, &state, &db.clock().now(), &due_by]).await? == 1;
    if is_settled && outcome == Outcome::Refused {
        let (resource, Json(detail)): (Identifier, Json<Record>) =
            tx.one("SELECT resource, detail FROM charges WHERE id = $1", &[&id]).await?;
        for (account, amount) in &detail.lines {
            accounts::refund(&mut tx, account, *amount, &resource).await?;
        }
        // Being refused costs an agent nothing, so it must not leave a row.
        tx.execute("DELETE FROM charges WHERE id = $1", &[&id]).await?;
    }
    tx.commit().await?;
    Ok(is_settled)
}

/// A charge whose answer, if it got one, does not say whether the API acted.
pub struct UnknownCharge {
    pub id: String,
    pub resource: Identifier,
    pub client_id: String,
    pub subject: String,
    pub request: String,
    pub amount: String,
    pub created_at: Timestamp,
}

pub async fn unknown_charges(db: &Db) -> Result<Vec<UnknownCharge>> {
    let query = "SELECT id, resource, detail, created_at FROM charges
                 WHERE state = 'open' AND answer_by <= $1 ORDER BY id";
    let rows: Vec<(_, _, Json<Record>, _)> = db.read().all(query, &[&db.clock().now()]).await?;
    let charge = |(id, resource, Json(detail), created_at)| {
        let Record { client_id, subject, request, amount, .. } = detail;
        UnknownCharge { id, resource, client_id, subject, request, amount, created_at }
    };
    Ok(rows.into_iter().map(charge).collect())
}

pub async fn count_unknown(db: &Db) -> Result<i64> {
    let query = "SELECT COUNT(*) FROM charges WHERE state = 'open' AND answer_by <= $1";
    db.read().one(query, &[&db.clock().now()]).await
}

/// False if `id` is not among the [`unknown_charges`].
pub async fn settle_unknown(db: &Db, id: &str, outcome: Outcome) -> Result<bool> {
    settle(db, id, outcome, db.clock().now()).await
}

/// False once it has been released.
pub async fn is_charged(db: &Db, id: &str) -> Result<bool> {
    let query = "SELECT id FROM charges WHERE id = $1 AND state <> 'released'";
    Ok(db.read().optional::<String>(query, &[&id]).await?.is_some())
}
