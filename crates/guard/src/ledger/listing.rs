//! Finding charges: for an operator, for the server, and to ask the API what came of them.

use std::time::Duration;

use jiff::Timestamp;
use sayso_bounds::Money;
use sayso_db::{Db, Result, Rows};
use sayso_protocol::Identifier;
use sayso_protocol::usage::ChargeState;

use super::charges::{Charge, columns, first_id_at};

pub const PAGE: i64 = 500;
const LONGEST_CHECK_INTERVAL: Duration = Duration::from_secs(3600);
const CHECKED_FOR: Duration = Duration::from_hours(30 * 24);

/// Which charges to list. Each field that is set must match.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ChargeFilter {
    /// Only those whose outcome is unknown.
    pub is_unknown: bool,
    /// Only those at this API.
    pub resource: Option<Identifier>,
    /// The `sub` of the person in whose name it is.
    pub person: Option<String>,
    /// The agent, or one that delegated to it.
    pub client_id: Option<String>,
    /// From this time on.
    pub since: Option<Timestamp>,
    /// Before this time.
    pub until: Option<Timestamp>,
    /// The id of the last charge of the page before.
    pub after: Option<String>,
}

/// One charge in the ledger.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChargeRecord {
    /// Later ones sort later.
    pub id: String,
    /// When it was reserved.
    pub created_at: Timestamp,
    /// The API.
    pub resource: Identifier,
    /// The agent that made it.
    pub client_id: String,
    /// The other agents that its work was handed through.
    pub delegated_by: Vec<String>,
    /// The `sub` of the token.
    pub subject: String,
    /// Like `POST /orders`.
    pub request: String,
    /// What it was for, in the rule's words.
    pub description: String,
    /// How it came out.
    pub state: ChargeState,
    /// In words, with any counts: `40.00 USD`.
    pub summary: String,
    /// What was billed, or else what was reserved.
    pub amount: Option<Money>,
    /// What counts: that less refunds, or nothing once it is released.
    pub spent: Option<Money>,
    /// The API's own name for it.
    pub reference: Option<String>,
}

impl ChargeRecord {
    fn new(charge: Charge, now: Timestamp) -> Self {
        let (state, amount, spent) =
            (charge.state_at(now), charge.money(charge.amount), charge.money(charge.spent));
        let Charge { id, created_at, resource, record, tags, reference, .. } = charge;
        let changed = amount.as_ref().filter(|it| it.millionths() != record.reserved);
        Self {
            id,
            created_at,
            resource,
            delegated_by: tags.agents.into_iter().filter(|it| *it != record.client_id).collect(),
            client_id: record.client_id,
            subject: record.subject,
            description: record.description.unwrap_or_else(|| record.request.clone()),
            request: record.request,
            state,
            summary: record.overrun.or(changed.map(ToString::to_string)).unwrap_or(record.amount),
            amount,
            spent,
            reference,
        }
    }
}

/// The next page, oldest first. It is empty once there are no more.
pub async fn list_charges(db: &Db, filter: &ChargeFilter) -> Result<Vec<ChargeRecord>> {
    let ChargeFilter { is_unknown, resource, person, client_id, since, until, after } = filter;
    let mut after = after.clone().max(since.map(first_id_at)).unwrap_or_default();
    let (end, now) = (first_id_at(until.unwrap_or(Timestamp::MAX)), db.clock().now());
    let query = format!(
        "SELECT {} FROM charges WHERE id > $1 AND id < $2 AND is_free = 0 AND resource = COALESCE($3, resource) {}
         ORDER BY id LIMIT {PAGE}",
        columns!(),
        if *is_unknown { "AND state = 'open'" } else { "" }
    );
    loop {
        let mut page: Vec<Charge> = db.read().all(&query, &[&after, &end, resource]).await?;
        let Some(last) = page.last() else { return Ok(Vec::new()) };
        after.clone_from(&last.id);
        page.retain(|it| {
            (!is_unknown || it.answer_by <= now)
                && person
                    .as_ref()
                    .is_none_or(|sub| sub == it.principal.as_ref().unwrap_or(&it.record.subject))
                && client_id
                    .as_ref()
                    .is_none_or(|id| *id == it.record.client_id || it.tags.agents.contains(id))
        });
        if !page.is_empty() {
            return Ok(page.into_iter().map(|it| ChargeRecord::new(it, now)).collect());
        }
    }
}

pub async fn find_charge(db: &Db, id: &str) -> Result<Option<ChargeRecord>> {
    Ok(Charge::find(&mut db.read(), id).await?.map(|it| ChargeRecord::new(it, db.clock().now())))
}

pub async fn count_unknown(db: &Db) -> Result<i64> {
    let query =
        "SELECT COUNT(*) FROM charges WHERE state = 'open' AND answer_by <= $1 AND is_free = 0";
    db.read().one(query, &[&db.clock().now()]).await
}

/// The newest first, since a person is likelier to be looking at those.
pub async fn unreported(db: &Db, resource: &Identifier) -> Result<Vec<Charge>> {
    let query = concat!(
        "SELECT ",
        columns!(),
        " FROM charges WHERE resource = $1 AND is_reported = 0 AND (state <> 'open' OR answer_by <= $2)
          ORDER BY id DESC LIMIT $3"
    );
    db.read().all(query, &[resource, &db.clock().now(), &PAGE]).await
}

/// `reported` has ids with versions, the newest first.
pub async fn mark_reported(db: &Db, reported: &[(String, i64)]) -> Result<()> {
    let mut rows = Rows::default();
    reported.iter().try_for_each(|(id, version)| rows.push(&[id, version]))?;
    let (mut tx, mark) = (
        db.write().await?,
        "UPDATE charges SET is_reported = 1 {from rows} WHERE id = $1 AND version = $2",
    );
    tx.defer_each(mark, &rows)?;
    tx.commit().await
}

/// Some charges of unknown outcome that this node is to ask the API about. Each is due again when
/// it is twice as old.
pub async fn take_due(db: &Db, resource: &Identifier) -> Result<Vec<Charge>> {
    let query = concat!(
        "SELECT ",
        columns!(),
        " FROM charges WHERE resource = $1 AND check_at <= $2 AND answer_by <= $2 ORDER BY check_at LIMIT 8"
    );
    let (now, mut taken) = (db.clock().now(), Vec::new());
    for charge in db.read().all::<Charge>(query, &[resource, &now]).await? {
        let age = now.duration_since(charge.answer_by).unsigned_abs();
        let next = (age < CHECKED_FOR)
            .then(|| now + age.clamp(Duration::from_secs(2), LONGEST_CHECK_INTERVAL));
        let (mut tx, take) = (
            db.write().await?,
            "UPDATE charges SET check_at = $3 WHERE id = $1 AND check_at <= $2",
        );
        let is_ours = tx.execute(take, &[&charge.id, &now, &next]).await? == 1;
        tx.commit().await?;
        taken.extend(is_ours.then_some(charge));
    }
    Ok(taken)
}
