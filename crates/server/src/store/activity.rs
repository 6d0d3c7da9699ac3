//! The rows of what agents did, and the sums of what they spent.

use jiff::Timestamp;
use sayso_db::{FromRow, Json, Row, Rows, Sql, ToValue, Tx};
use sayso_protocol::calendar::Window;
use sayso_protocol::secret;
use serde_json::json;

use crate::model::activity::{Deed, DeedFilter, Sum};
use crate::model::error::Result;

pub const SLOT_MS: i64 = 15 * 60 * 1000;
/// Of one person's rows that may need them.
const MAX_OPEN: i64 = 1000;

macro_rules! select {
($rest:literal) => { select!("", $rest) };
($and:literal, $rest:literal) => {
concat!(
"SELECT id, principal, created_at, kind, state, client_id, resource, work_id, description, ledger,
                tags, currency, amount, spent, version, open_until, detail
             FROM activity", $and, " WHERE ", $rest
)
};
}

impl FromRow for Deed {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        Ok(Self {
            id: row.take()?,
            principal: row.take()?,
            time: row.take()?,
            kind: row.take_variant()?,
            state: row.take_variant()?,
            client_id: row.take()?,
            resource: row.take()?,
            work_id: row.take()?,
            description: row.take()?,
            ledger: row.take()?,
            tags: row.take::<Option<Json<_>>>()?.map(|it| it.0),
            currency: row.take()?,
            amount: row.take()?,
            spent: row.take()?,
            version: row.take()?,
            open_until: row.take()?,
            detail: row.take::<Option<Json<_>>>()?.map(|it| it.0).unwrap_or_default(),
        })
    }
}

impl FromRow for Sum {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (ledger, currency, Json(tags), amount) = row.take()?;
        Ok(Self { ledger, currency, tags, amount })
    }
}

pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<Deed>> {
    Ok(sql.optional(select!("id = $1"), &[&id]).await?)
}

pub async fn find_all(tx: &mut Tx, ids: &[String]) -> Result<Vec<Deed>> {
    let mut rows = Rows::default();
    ids.iter().try_for_each(|id| rows.push(&[id]))?;
    Ok(tx.for_each(select!(" {and rows}", "id = $1"), &rows).await?)
}

/// In place of any with its id.
pub fn put(tx: &mut Tx, deed: &Deed) -> Result<()> {
    put_all(tx, &[deed])
}

/// No two may have the same id.
pub fn put_all(tx: &mut Tx, deeds: &[&Deed]) -> Result<()> {
    let mut rows = Rows::default();
    for deed in deeds {
        let Deed {
            id,
            principal,
            time,
            client_id,
            resource,
            work_id,
            description,
            ledger,
            currency,
            amount,
            spent,
            version,
            open_until,
            ..
        } = deed;
        let (kind, state, tags) =
            (json!(deed.kind), json!(deed.state), deed.tags.as_ref().map(Json));
        rows.push(&[
            id,
            principal,
            time,
            &kind.as_str(),
            &state.as_str(),
            client_id,
            resource,
            work_id,
            description,
            &description.to_lowercase(),
            ledger,
            &tags,
            currency,
            amount,
            spent,
            version,
            open_until,
            &Json(&deed.detail),
        ])?;
    }
    let put = "INSERT INTO activity (id, principal, created_at, kind, state, client_id, resource, work_id,
                   description, search, ledger, tags, currency, amount, spent, version, open_until, detail)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
               ON CONFLICT (id) DO UPDATE SET created_at = excluded.created_at, kind = excluded.kind,
                   state = excluded.state, description = excluded.description, search = excluded.search,
                   amount = excluded.amount, spent = excluded.spent, version = excluded.version,
                   open_until = excluded.open_until, detail = excluded.detail";
    Ok(tx.defer_each(put, &rows)?)
}

/// What was going to run out has ended otherwise.
pub async fn cancel(tx: &mut Tx, id: &str) -> Result<()> {
    Ok(tx
        .execute("DELETE FROM activity WHERE id = $1 AND state = 'expired'", &[&id])
        .await
        .map(drop)?)
}

/// A ledger's report takes the place of a step's own row.
pub fn forget_step(tx: &mut Tx, id: &str, principal: &str) -> Result<()> {
    let delete = "DELETE FROM activity WHERE id = $1 AND principal = $2 AND kind = 'step'";
    Ok(tx.defer(delete, &[&id, &principal])?)
}

/// Newest first, below `before`.
pub async fn page(
    sql: &mut Sql,
    filter: &DeedFilter,
    before: (Timestamp, &str),
    most: usize,
) -> Result<Vec<Deed>> {
    let DeedFilter { principal, client_id, resource, work_id, since, words, is_uncertain } = filter;
    let like =
        |text: &str| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
    let (among_agents, words) = (
        client_id.as_ref().map(|it| like(&json!(it).to_string())),
        words.as_ref().map(|it| like(&it.to_lowercase())),
    );
    let before = before.min((sql.now() + std::time::Duration::from_millis(1), ""));
    let query = format!(
        "{} {} AND (created_at, id) < ($2, $3) AND created_at >= $4
         AND resource = COALESCE($5, resource)
         AND (principal = $10 OR kind NOT IN ('step', 'request'))
         AND (CAST($6 AS TEXT) IS NULL OR client_id = $6 OR tags LIKE $7 ESCAPE '!')
         AND (CAST($8 AS TEXT) IS NULL OR search LIKE $8 ESCAPE '!') {}
         ORDER BY created_at DESC, id DESC LIMIT $9",
        select!(""),
        if work_id.is_some() { "work_id = $1" } else { "principal = $1" },
        if *is_uncertain { "AND state = 'unknown'" } else { "" },
    );
    let (whose, since) = (work_id.as_ref().unwrap_or(principal), since.unwrap_or_default());
    let params: [&dyn ToValue; 10] = [
        whose,
        &before.0,
        &before.1,
        &since,
        resource,
        client_id,
        &among_agents,
        &words,
        &(most as i64),
        principal,
    ];
    Ok(sql.all(&query, &params).await?)
}

/// Those that may need the person, the newest first.
pub async fn open(sql: &mut Sql, principal: &str) -> Result<Vec<Deed>> {
    let query = select!(
        "principal = $1 AND open_until IS NOT NULL AND open_until > $2 ORDER BY open_until DESC LIMIT $3"
    );
    let mut all: Vec<Deed> = sql.all(query, &[&principal, &sql.now(), &MAX_OPEN]).await?;
    all.sort_by_key(|it| std::cmp::Reverse(it.time));
    Ok(all)
}

/// Those of a work that have paused it, or once had.
pub async fn pausing(sql: &mut Sql, work_id: &str, principal: &str) -> Result<Vec<Deed>> {
    let query =
        select!("principal = $1 AND open_until IS NOT NULL AND work_id = $2 AND kind = 'charge'");
    let all: Vec<Deed> = sql.all(query, &[&principal, &work_id]).await?;
    Ok(all.into_iter().filter(Deed::is_pausing).collect())
}

/// Each sum comes with its principal and its slot. No two may be alike but for their amounts.
pub fn add_spending(tx: &mut Tx, sums: impl Iterator<Item = (String, i64, Sum)>) -> Result<()> {
    let mut rows = Rows::default();
    for (principal, slot, Sum { ledger, currency, tags, amount }) in sums {
        let tags = json!(tags).to_string();
        let sort = secret::hash_parts([&ledger, &currency, &tags]);
        rows.push(&[&principal, &slot, &sort, &ledger, &currency, &tags, &amount])?;
    }
    let add = "INSERT INTO spending (principal, slot, sort, ledger, currency, tags, spent)
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (principal, slot, sort) DO UPDATE SET spent = spending.spent + excluded.spent";
    Ok(tx.defer_each(add, &rows)?)
}

fn whose(principal: Option<&str>) -> &'static str {
    if principal.is_some() { "principal = $1" } else { "CAST($1 AS TEXT) IS NULL" }
}

/// With no `principal`, everyone's.
pub async fn spent(
    sql: &mut Sql,
    principal: Option<&str>,
    Window { start, end }: Window,
) -> Result<Vec<Sum>> {
    let query = format!(
        "SELECT ledger, currency, tags, CAST(SUM(spent) AS BIGINT) FROM spending
         WHERE {} AND slot >= $2 AND slot < $3 GROUP BY ledger, currency, tags",
        whose(principal)
    );
    Ok(sql.all(&query, &[&principal, &start, &end]).await?)
}

/// What the kept charges were billed, leaving refunds aside.
pub async fn billed(
    sql: &mut Sql,
    principal: Option<&str>,
    Window { start, end }: Window,
) -> Result<Vec<Sum>> {
    let query = format!(
        "SELECT ledger, currency, tags, CAST(SUM(amount) AS BIGINT) FROM activity
         WHERE {} AND created_at >= $2 AND created_at < $3 AND kind = 'charge' AND state = 'kept'
            AND currency IS NOT NULL
         GROUP BY ledger, currency, tags",
        whose(principal)
    );
    Ok(sql.all(&query, &[&principal, &start, &end]).await?)
}

/// Each with its day since 1970. The zone is `offsets` milliseconds ahead of UTC, before and after `change`.
pub async fn by_day(
    sql: &mut Sql,
    principal: &str,
    since: Timestamp,
    change: Timestamp,
    offsets: [i64; 2],
) -> Result<Vec<(i64, Sum)>> {
    let query = "SELECT (slot + CASE WHEN slot < $3 THEN CAST($4 AS BIGINT) ELSE CAST($5 AS BIGINT) END) / 86400000,
            ledger, currency, tags, CAST(SUM(spent) AS BIGINT)
        FROM spending WHERE principal = $1 AND slot >= $2 GROUP BY 1, 2, 3, 4";
    Ok(sql.all(query, &[&principal, &since, &change, &offsets[0], &offsets[1]]).await?)
}

pub async fn has_spent(sql: &mut Sql, principal: &str) -> Result<bool> {
    Ok(sql
        .optional::<i64>("SELECT slot FROM spending WHERE principal = $1 LIMIT 1", &[&principal])
        .await?
        .is_some())
}
