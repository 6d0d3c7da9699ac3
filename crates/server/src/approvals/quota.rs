//! How much policy may approve in one person's name before they are asked.
//!
//! A rule judges one request at a time, so without this an agent could ask for any number.

use std::time::Duration;

use sayso_db::Tx;

use super::{Approval, Kind};
use crate::error::Result;
use crate::{Server, attempts};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Whether policy may still approve this. The caller has locked the principal.
pub(super) async fn take(server: &Server, tx: &mut Tx, approval: &Approval) -> Result<bool> {
    let (limits, works) = (&server.limits, approval.new_works());
    if works > 0 {
        let query = "SELECT CAST(COALESCE(SUM(policy_works), 0) AS BIGINT) FROM approvals
                     WHERE principal = $1 AND created_at > $2 AND policy_works > 0";
        let so_far: i64 = tx.one(query, &[&approval.principal, &(server.now() - DAY)]).await?;
        return Ok(so_far + works <= limits.policy_works_per_person.into());
    }
    let Kind::Step(_) = approval.request.kind else { return Ok(true) };
    let name = ["steps by policy", &approval.principal];
    Ok(attempts::count(tx, &name, limits.policy_steps_per_person, DAY).await?.is_none())
}

impl Approval {
    /// A task names its work, and so does the instance that a step is inside.
    pub(super) fn new_works(&self) -> i64 {
        self.request.instances.iter().filter(|it| it.get("work_id").is_none()).map(|_| 1).sum()
    }
}
