//! The sums that allowances cap. The charges are the truth: a sum is only remembered, and one that is
//! missing is added up anew. So no change to an allowance forgets anything.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Json, Result, Rows, Sql, Tx};
use sayso_protocol::allowance::{Allowance, Pause, Tags};
use serde::{Deserialize, Serialize};

use super::charges::first_id_at;
use super::reserve::Order;

/// Longer than a node can go on without knowing of a new allowance.
const SETTLING: Duration = Duration::from_secs(10);

/// One row of `spenders`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Books {
    sums: Vec<Sum>,
    pub pauses: Vec<Pause>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sum {
    of: Allowance,
    spent: i64,
    /// Only those who know of an agent's allowance lock its row, so a new sum is checked once more.
    check_at: Option<Timestamp>,
}

/// The rows that a transaction has locked: the principal's, and then agents' in the order of their ids.
pub struct Spenders(Vec<Spender>);

struct Spender {
    id: String,
    agent: Option<String>,
    stored: Books,
    books: Books,
}

/// The rows of all who spend in one transaction, by their ids.
pub struct Locked(BTreeMap<String, Spender>);

impl Locked {
    /// Principals first, and each kind in order, so that no two transactions wait for each other.
    async fn rows(
        tx: &mut Tx,
        principals: BTreeSet<&String>,
        agents: BTreeSet<&String>,
    ) -> Result<Self> {
        let agents = Vec::from_iter(agents.into_iter().map(|it| (row_of(it), it)));
        let (mut rows, mut ids) = (Rows::default(), Rows::default());
        let empty = serde_json::json!(Books::default()).to_string();
        for id in principals.into_iter().chain(agents.iter().map(|it| &it.0)) {
            rows.push(&[id, &empty])?;
            ids.push(&[id])?;
        }
        // A row that exists is locked, and not written.
        let lock = "INSERT INTO spenders (id, books) VALUES ($1, $2)
                    ON CONFLICT (id) DO UPDATE SET books = spenders.books WHERE FALSE";
        tx.defer_each(lock, &rows)?;
        let read = "SELECT id, books FROM spenders {and rows} WHERE id = $1";
        let spender = |(id, Json(stored)): (String, Json<Books>)| {
            let agent = agents.iter().find(|it| it.0 == id).map(|it| it.1.clone());
            (id.clone(), Spender { id, agent, books: stored.clone(), stored })
        };
        Ok(Self(tx.for_each(read, &ids).await?.into_iter().map(spender).collect()))
    }

    pub async fn of(tx: &mut Tx, orders: &[Order]) -> Result<Self> {
        Self::rows(
            tx,
            orders.iter().map(|it| &it.standing.principal).collect(),
            orders.iter().flat_map(Order::limited_agents).collect(),
        )
        .await
    }

    /// Those of one order, with their sums brought into line with its allowances. `earlier` are not yet among the charges.
    pub async fn take(
        &mut self,
        tx: &mut Tx,
        order: &Order,
        earlier: &[Order],
    ) -> Result<Spenders> {
        let standing = &order.standing;
        let ids = [standing.principal.clone()]
            .into_iter()
            .chain(order.limited_agents().map(|it| row_of(it)));
        let mut all = Vec::from_iter(ids.filter_map(|it| self.0.remove(&it)));
        for Spender { agent, books, .. } in &mut all {
            let mut sums = Vec::new();
            for allowance in standing.allowances.iter().filter(|it| it.agent == *agent) {
                let known = books.find(allowance).cloned();
                let pending = earlier
                    .iter()
                    .filter(|it| agent.is_some() || it.standing.principal == standing.principal);
                sums.push(match known {
                    Some(sum) if sum.check_at.is_none_or(|it| tx.now() < it) => sum,
                    _ => Sum {
                        spent: add_up(tx, allowance, &standing.principal, None)
                            .await?
                            .saturating_add(
                                pending
                                    .map(|it| it.amount_under(allowance))
                                    .fold(0, i64::saturating_add),
                            ),
                        check_at: (agent.is_some() && known.is_none()).then(|| tx.now() + SETTLING),
                        of: allowance.clone(),
                    },
                });
            }
            books.sums = sums;
            books.pauses.retain(|own| {
                !standing.pauses.iter().any(|it| it.is_lifted && it.charge == own.charge)
            });
        }
        Ok(Spenders(all))
    }

    pub fn put_back(&mut self, spenders: Spenders) {
        self.0.extend(spenders.0.into_iter().map(|it| (it.id.clone(), it)));
    }

    pub fn store(self, tx: &mut Tx) -> Result<()> {
        Spenders(self.0.into_values().collect()).store(tx)
    }
}

fn row_of(agent: &str) -> String {
    format!("agent {agent}")
}

impl Spenders {
    /// For changing a charge that exists.
    pub async fn lock(tx: &mut Tx, principal: Option<&String>, tags: &Tags) -> Result<Self> {
        let Some(principal) = principal else { return Ok(Self(Vec::new())) };
        let mut all =
            Vec::from_iter(Locked::rows(tx, [principal].into(), [].into()).await?.0.into_values());
        for agent in &tags.agents {
            let (id, lock) =
                (row_of(agent), "UPDATE spenders SET books = books WHERE id = $1 RETURNING books");
            if let Some(Json::<Books>(stored)) = tx.optional(lock, &[&id]).await? {
                all.push(Spender { id, agent: Some(agent.clone()), books: stored.clone(), stored });
            }
        }
        Ok(Self(all))
    }

    pub fn spent(&self, allowance: &Allowance) -> i64 {
        self.0.iter().find_map(|it| it.books.find(allowance)).map_or(0, |it| it.spent)
            + allowance.lost
    }

    pub fn pauses(&mut self) -> Option<&mut Vec<Pause>> {
        self.0.first_mut().map(|it| &mut it.books.pauses)
    }

    /// For a charge that was made at `time`.
    pub fn add(&mut self, amount: i64, currency: &str, tags: &Tags, time: Timestamp) {
        for sum in self.0.iter_mut().flat_map(|it| &mut it.books.sums) {
            if sum.of.window.contains(time) && sum.of.counts(currency, tags) {
                sum.spent = sum.spent.saturating_add(amount);
            }
        }
    }

    pub fn store(self, tx: &mut Tx) -> Result<()> {
        let mut rows = Rows::default();
        for Spender { id, books, .. } in self.0.into_iter().filter(|it| it.books != it.stored) {
            rows.push(&[&id, &Json(books)])?;
        }
        tx.defer_each("UPDATE spenders SET books = $2 {from rows} WHERE id = $1", &rows)
    }
}

impl Books {
    fn find(&self, allowance: &Allowance) -> Option<&Sum> {
        self.sums.iter().find(|it| it.of.id == allowance.id && it.of.window == allowance.window)
    }

    pub async fn read(sql: &mut Sql, id: &str) -> Result<Self> {
        let found = sql.optional("SELECT books FROM spenders WHERE id = $1", &[&id]).await?;
        Ok(found.map(|Json(it)| it).unwrap_or_default())
    }
}

/// With no lock, for a step that nobody has yet been asked about.
pub async fn peek(sql: &mut Sql, allowance: &Allowance, principal: &str) -> Result<i64> {
    let id = allowance.agent.as_deref().map_or_else(|| principal.to_owned(), row_of);
    let spent = match Books::read(sql, &id).await?.find(allowance) {
        Some(sum) => sum.spent,
        None => add_up(sql, allowance, principal, None).await?,
    };
    Ok(spent + allowance.lost)
}

/// What has been spent under it. With `billed_before`, what the kept charges until then were billed.
pub async fn add_up(
    sql: &mut Sql,
    allowance: &Allowance,
    principal: &str,
    billed_before: Option<Timestamp>,
) -> Result<i64> {
    let Allowance { agent, currency, window, .. } = allowance;
    let (start, end) = (
        first_id_at(window.start),
        first_id_at(billed_before.map_or(window.end, |it| it.min(window.end))),
    );
    let what = if billed_before.is_some() {
        "CASE WHEN state = 'kept' THEN amount ELSE 0 END"
    } else {
        "spent"
    };
    let whose = if agent.is_some() { "CAST($1 AS TEXT) IS NOT NULL" } else { "principal = $1" };
    let query = format!(
        "SELECT tags, CAST(SUM({what}) AS BIGINT) FROM charges
         WHERE {whose} AND id >= $2 AND id < $3 AND currency = $4 GROUP BY tags"
    );
    let rows: Vec<(Json<Tags>, i64)> =
        sql.all(&query, &[&principal, &start, &end, currency]).await?;
    let counted = rows.into_iter().filter(|(Json(tags), _)| allowance.counts(currency, tags));
    Ok(counted.fold(0, |sum, (_, amount)| sum.saturating_add(amount)))
}
