//! The activity that the server itself knows of: requests, steps, and works that run out.

use sayso_db::Tx;

use crate::flows::overview;
use crate::flows::server::Server;
use crate::model::activity::{Deed, DeedKind, DeedState};
use crate::model::approval::Approval;
use crate::model::error::Result;
use crate::model::instance::StoredInstance;
use crate::store::{activity, people};

fn of_approval(
    approval: &Approval,
    what: (DeedKind, DeedState),
    time: jiff::Timestamp,
    description: String,
) -> Deed {
    let Approval { id, principal, client_id, resource, request, .. } = approval;
    let work_id =
        request.instances.first().and_then(|it| it.get("work_id")?.as_str()).map(str::to_owned);
    Deed { description, work_id, ..Deed::new(id, what, (principal, client_id), resource, time) }
}

/// It shows as expired, unless somebody decides first.
pub async fn expect_answer(server: &Server, tx: &mut Tx, approval: &Approval) -> Result<()> {
    let zone = people::get(tx, &approval.principal).await?.zone();
    let words = approval.summary(&overview::bounds(server, approval, &zone)?);
    activity::put(
        tx,
        &of_approval(approval, (DeedKind::Request, DeedState::Expired), approval.expires_at, words),
    )
}

pub async fn decided(tx: &mut Tx, approval: &Approval, approved: bool) -> Result<()> {
    let Some(step) = approval.step() else { return activity::cancel(tx, &approval.id).await };
    let state = if approved { DeedState::Approved } else { DeedState::Denied };
    let deed = of_approval(approval, (DeedKind::Step, state), tx.now(), step.reason.clone());
    activity::put(tx, &deed)
}

/// It shows as run out, unless it is ended first.
pub fn expect_end(
    tx: &mut Tx,
    work: &StoredInstance,
    approval: &Approval,
    description: String,
) -> Result<()> {
    let deed =
        of_approval(approval, (DeedKind::Work, DeedState::Expired), work.expires_at, description);
    activity::put(tx, &Deed { id: work.id.clone(), work_id: Some(work.id.clone()), ..deed })
}
