//! A ledger's reports of what has been spent. They are displayed, and given back to a ledger that
//! has lost its totals.

use sayso_db::Db;
use sayso_protocol::Identifier;
use sayso_protocol::usage::Usage;

use crate::model::error::{Result, invalid_request};
use crate::store::instances;

/// It is part of a key, and PostgreSQL refuses an index entry of more than 2,704 bytes.
const MAX_FIELD_BYTES: usize = 1024;

pub async fn report(db: &Db, resource: &Identifier, usage: &str) -> Result<()> {
    let mut reports: Vec<Usage> = serde_json::from_str(usage)
        .map_err(|error| invalid_request(format!("`usage` must be an array of totals: {error}")))?;
    if reports
        .iter()
        .any(|it| it.spent < 0 || it.reference.contains('\0') || it.field.contains('\0'))
    {
        return Err(invalid_request("`usage` must have no negative total, and no NUL in a name"));
    }
    if reports.iter().any(|it| it.field.len() > MAX_FIELD_BYTES) {
        return Err(invalid_request(format!("a `field` must be at most {MAX_FIELD_BYTES} bytes")));
    }
    // Two resources with one ledger may report at once, so both lock in one order.
    reports.sort_by(|a, b| {
        (&a.reference, &a.field, b.version).cmp(&(&b.reference, &b.field, a.version))
    });
    reports.dedup_by(|a, b| (&a.reference, &a.field) == (&b.reference, &b.field));
    let mut tx = db.write().await?;
    instances::report(&mut tx, resource, &reports).await?;
    Ok(tx.commit().await?)
}
