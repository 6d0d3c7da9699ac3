//! Endings: the record that something which tokens descend from is over.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Event, Json, Sql, ToValue, Tx};
use sayso_protocol::Identifier;
use sayso_protocol::ending::{EndReason, Ending};
use sayso_protocol::token::{AccessClaims, MAX_ACCESS_LIFETIME};

use crate::model::error::Result;

pub const TOPIC: &str = "ending";
/// Covers clocks that differ, and a token that was being issued at the moment of the ending.
const MARGIN: Duration = Duration::from_secs(300);

/// Ends every token that descends from `id`, and tells `resource`, or with `None` all of them.
pub fn announce(tx: &mut Tx, id: &str, resource: Option<&Identifier>, reason: EndReason) {
    let last_expiry = tx.latest() + MAX_ACCESS_LIFETIME;
    announce_until(tx, id, resource, reason, last_expiry);
}

/// The same, where no such token outlives `last_expiry`.
pub fn announce_until(
    tx: &mut Tx,
    id: &str,
    resource: Option<&Identifier>,
    reason: EndReason,
    last_expiry: Timestamp,
) {
    let keep_until = last_expiry + MARGIN;
    tx.announce(Event {
        topic: TOPIC,
        subject: id.to_owned(),
        audience: resource.map(|resource| resource.canonical().to_owned()),
        detail: Some(serde_json::json!(reason).to_string()),
        keep_until,
    });
}

/// Why a token has ended, if it has.
pub async fn of_token(sql: &mut Sql, claims: &AccessClaims) -> Result<Option<EndReason>> {
    let ids = claims.ended_by();
    let places = Vec::from_iter((0..ids.len()).map(|index| format!("${}", index + 2))).join(", ");
    let query = format!(
        "SELECT subject, detail FROM events
         WHERE topic = $1 AND subject IN ({places}) AND detail IS NOT NULL"
    );
    let params = Vec::from_iter([&TOPIC].into_iter().chain(&ids).map(|it| it as &dyn ToValue));
    let endings: Vec<(String, Json<EndReason>)> = sql.all(&query, &params).await?;
    let ending = ids.iter().find_map(|id| endings.iter().find(|(subject, _)| subject == id));
    Ok(ending.map(|(_, Json(reason))| *reason))
}

/// Those for any of `audiences` after the number `seq`, also any that look over: the clock may be ahead.
pub async fn after(
    sql: &mut Sql,
    audiences: &[Identifier],
    seq: i64,
    most: i64,
) -> Result<Vec<(i64, Ending)>> {
    let places =
        Vec::from_iter((0..audiences.len()).map(|index| format!("${}", index + 4))).join(", ");
    let query = format!(
        "SELECT seq, subject, detail, keep_until FROM events
         WHERE topic = $1 AND seq > $2 AND detail IS NOT NULL
             AND (audience IS NULL OR audience IN ({places}))
         ORDER BY seq LIMIT $3"
    );
    let mut params: Vec<&dyn ToValue> = vec![&TOPIC, &seq, &most];
    params.extend(audiences.iter().map(|it| it as &dyn ToValue));
    let rows: Vec<(_, String, _, _)> = sql.all(&query, &params).await?;
    Ok(rows
        .into_iter()
        .map(|(seq, id, Json(why), until)| (seq, Ending::new(id, why, until)))
        .collect())
}
