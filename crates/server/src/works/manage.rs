//! What an operator does with works.

use jiff::tz::TimeZone;
use sayso_bounds::Types;
use sayso_db::Db;
use sayso_protocol::ending::EndReason;
use sayso_protocol::text;

use super::{Line, Overview, end, store};
use crate::error::AdminError;
use crate::party::Party;
use crate::{locks, retry};

/// The newest first.
pub async fn list_works(
    db: &Db,
    types: &Types,
    with_ended: bool,
) -> Result<Vec<Overview>, AdminError> {
    let (mut sql, mut listed) = (db.read(), Vec::new());
    for work in store::works(&mut sql, with_ended).await? {
        listed.push(Overview::new(&mut sql, types, work, None, &TimeZone::UTC).await?);
    }
    Ok(listed)
}

/// By `work_id`, or by `evidence_ref`, which several works can share.
pub async fn find_works(db: &Db, types: &Types, name: &str) -> Result<Vec<Overview>, AdminError> {
    let (mut sql, mut found) = (db.read(), Vec::new());
    for work in store::works_named(&mut sql, name).await? {
        found.push(Overview::of_work(&mut sql, types, work, &TimeZone::UTC, usize::MAX).await?);
    }
    if found.is_empty() { Err(unknown(name)) } else { Ok(found) }
}

/// Returns how it had ended before, if it had.
pub async fn terminate(db: &Db, id: &str) -> Result<Option<EndReason>, AdminError> {
    retry::on_conflict(|| try_terminate(db, id)).await
}

async fn try_terminate(db: &Db, id: &str) -> Result<Option<EndReason>, AdminError> {
    let mut tx = db.write().await?;
    let line = Line::find(&mut tx, id).await?.ok_or_else(|| unknown(id))?;
    locks::person(&mut tx, &line.own.principal).await?;
    let earlier = line.ending(tx.now());
    if earlier.is_none() {
        end(&mut tx, &line.own.outline(), EndReason::Terminated, &Party::Operator).await?;
    }
    tx.commit().await?;
    Ok(earlier)
}

fn unknown(id: &str) -> AdminError {
    let id = text::shortened(&text::one_line(id), 80, 80);
    AdminError::Refused(format!("no work has the id `{id}`; see `sayso work list --all`"))
}
