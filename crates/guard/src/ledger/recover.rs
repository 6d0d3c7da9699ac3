//! A ledger that starts on an empty or older database takes back the totals that it once reported.

use std::time::Duration;

use sayso_db::Memory;
use sayso_protocol::usage::Usage;

use super::Bill;
use crate::{Core, Refusal};

const REMEMBERED_INSTANCES: usize = 100_000;
const REMEMBERED_FOR: Duration = Duration::from_hours(24);

/// The instances that the server has been asked about since this guard started.
pub struct Recovered(Memory<()>);

impl Default for Recovered {
    fn default() -> Self {
        Self(Memory::new(REMEMBERED_INSTANCES))
    }
}

/// Once this succeeds, no total on the bill is behind its last report.
pub async fn recover(core: &Core, bill: &Bill) -> Result<(), Refusal> {
    // On one database, the totals and their reports are lost together or not at all.
    if core.issuer.is_local() {
        return Ok(());
    }
    let Recovered(known) = &core.recovered;
    let references = Vec::from_iter(bill.references().filter(|it| known.get(it).is_none()));
    if references.is_empty() {
        return Ok(());
    }
    for usage in core.issuer.reported(&references).await.map_err(Refusal::unavailable)? {
        catch_up(core, bill, &usage).await.map_err(Refusal::unavailable)?;
    }
    let now = core.now();
    for reference in references {
        known.insert(reference.into(), (), now + REMEMBERED_FOR, now);
    }
    Ok(())
}

/// In a transaction of its own: holding several totals at once could deadlock with a reservation.
async fn catch_up(core: &Core, bill: &Bill, usage: &Usage) -> sayso_db::Result<()> {
    let Usage { reference, field, spent, version, .. } = usage;
    let raise = "INSERT INTO totals (reference, field, period_start, period_end, spent, version,
                     expires_at)
                 VALUES ($1, $2, 0, 0, $3, $4, $5)
                 ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                     SET spent = CASE WHEN totals.spent > $3 THEN totals.spent ELSE $3 END,
                         version = $4
                     WHERE totals.version < $4";
    let mut tx = core.db.write().await?;
    let changed =
        tx.execute(raise, &[reference, field, spent, version, &bill.work_ends_at]).await?;
    tx.commit().await?;
    if changed == 1 {
        let resource = core.settings.resource.as_str();
        tracing::warn!(resource, reference, field, "the ledger was behind what it had reported");
    }
    Ok(())
}
