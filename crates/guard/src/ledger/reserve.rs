//! Reserving what a request costs, before it is forwarded.

use bytes::Bytes;
use http::Request;
use sayso_db::{Json, Tx};
use sayso_protocol::{secret, text};
use serde::{Deserialize, Serialize};

use super::bill::Account;
use super::{Bill, Reservation, Shortfall};
use crate::{Caller, Core};

/// What an operator needs to find a charge in the API's own records, and to undo it.
#[derive(Serialize, Deserialize)]
pub(super) struct Detail {
    pub client_id: String,
    pub subject: String,
    pub request: String,
    pub amount: String,
    pub lines: Vec<(Account, i64)>,
}

/// Charges every account on the bill and commits, or charges none.
pub async fn reserve(
    core: &Core,
    mut tx: Tx,
    bill: &Bill,
    caller: &Caller,
    request: &Request<Bytes>,
) -> sayso_db::Result<Result<Option<Reservation>, Shortfall>> {
    let resource = &core.settings.resource;
    if let Some(shortfall) = bill.charge(&mut tx, resource).await? {
        return Ok(Err(shortfall));
    }
    if bill.is_empty() {
        tx.commit().await?;
        return Ok(Ok(None));
    }
    let charge = open_charge(core, tx, caller, request, bill.summary(), bill.amounts()).await?;
    Ok(Ok(Some(charge)))
}

/// Records what `tx` has added to each account, and commits.
pub(super) async fn open_charge(
    core: &Core,
    mut tx: Tx,
    caller: &Caller,
    request: &Request<Bytes>,
    amount: String,
    lines: Vec<(Account, i64)>,
) -> sayso_db::Result<Reservation> {
    let resource = &core.settings.resource;
    let detail = Detail {
        client_id: caller.client_id().to_owned(),
        subject: caller.subject().to_owned(),
        request: format!("{} {}", request.method(), text::plain(request.uri().path(), 200)),
        amount,
        lines,
    };
    // Time first, so that new rows land together in the index.
    let now = core.now();
    let id = format!("{:011x}{:.16}", now.as_millisecond(), secret::id());
    tx.execute(
        "INSERT INTO charges (id, resource, detail, state, created_at, answer_by)
         VALUES ($1, $2, $3, 'open', $4, $5)",
        &[&id, resource, &Json(detail), &now, &(now + core.settings.answer_timeout)],
    )
    .await?;
    tx.commit().await?;
    Ok(Reservation(id))
}
