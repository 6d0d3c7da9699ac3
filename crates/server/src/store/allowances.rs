//! The rows of allowances.

use sayso_bounds::Money;
use sayso_db::{FromRow, Json, Row, Sql, Tx};
use sayso_protocol::allowance::CHANGED;
use sayso_protocol::ending::EndReason;

use crate::model::allowance::StoredAllowance;
use crate::model::error::Result;
use crate::model::party::Party;
use crate::store::{self, endings};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, holder, is_own, currency, amount, period, ledger, cover FROM allowances ",
            $rest,
            " ORDER BY currency, period, created_at, id"
        )
    };
}

impl FromRow for StoredAllowance {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let ((id, holder, is_own), (currency, amount)): (_, (String, _)) = row.take()?;
        let limit = Money::from_millionths(amount, &currency)
            .map_err(|it| sayso_db::Error::Corrupt(it.to_string()))?;
        let (period, (ledger, Json(cover))) = (row.take_variant()?, row.take()?);
        Ok(Self { id, holder, is_own, limit, period, ledger, cover })
    }
}

pub async fn all(sql: &mut Sql) -> Result<Vec<StoredAllowance>> {
    Ok(sql.all(select!(""), &[]).await?)
}

pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<StoredAllowance>> {
    Ok(sql.optional(select!("WHERE id = $1"), &[&id]).await?)
}

pub async fn held_by(sql: &mut Sql, holder: &Party) -> Result<Vec<StoredAllowance>> {
    Ok(sql.all(select!("WHERE holder = $1"), &[&holder.to_string()]).await?)
}

/// Their own, an operator's, and those of their groups.
pub async fn of_person(sql: &mut Sql, sub: &str) -> Result<Vec<StoredAllowance>> {
    let query = select!("WHERE holder IN (
            SELECT 'person:' || $1 UNION ALL SELECT 'group:' || group_name FROM memberships WHERE sub = $1
        )");
    Ok(sql.all(query, &[&sub]).await?)
}

/// Those of the agents that this person owns or has connected.
pub async fn of_agents(sql: &mut Sql, sub: &str) -> Result<Vec<StoredAllowance>> {
    let query = select!("WHERE holder IN (
            SELECT 'client:' || id FROM clients WHERE owner = $1 AND removed_at IS NULL
            UNION ALL SELECT 'client:' || client_id FROM connections WHERE sub = $1 AND ended_at IS NULL
        )");
    Ok(sql.all(query, &[&sub]).await?)
}

pub async fn insert(tx: &mut Tx, allowance: &StoredAllowance) -> Result<()> {
    let (StoredAllowance { id, holder, is_own, limit, period, ledger, cover }, now) =
        (allowance, tx.now());
    tx.execute(
"INSERT INTO allowances (id, holder, is_own, currency, amount, period, ledger, cover, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
&[id, &holder.to_string(), is_own, &limit.currency(), &limit.millionths(), &period.to_string(), ledger, &Json(cover), &now],
).await?;
    store::wake(tx, holder);
    announce(tx);
    Ok(())
}

/// False if it was gone already.
pub async fn delete(tx: &mut Tx, allowance: &StoredAllowance) -> Result<bool> {
    store::wake(tx, &allowance.holder);
    announce(tx);
    Ok(tx.execute("DELETE FROM allowances WHERE id = $1", &[&allowance.id]).await? == 1)
}

/// Has every ledger ask anew what it must keep to.
pub fn announce(tx: &mut Tx) {
    endings::announce(tx, CHANGED, None, EndReason::Revoked);
}
