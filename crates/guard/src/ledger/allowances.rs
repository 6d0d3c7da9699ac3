//! The sums that allowances cap. The charges are the truth: a sum is only remembered, and one that is
//! missing is added up anew. So no change to an allowance forgets anything.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Json, Result, Sql, Tx};
use sayso_protocol::allowance::{Allowance, Pause, Standing, Tags};
use serde::{Deserialize, Serialize};

use super::charges::first_id_at;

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

impl Spender {
    async fn lock(tx: &mut Tx, id: String, agent: Option<&String>) -> Result<Self> {
        let lock = "INSERT INTO spenders (id, books) VALUES ($1, $2)
                    ON CONFLICT (id) DO UPDATE SET books = spenders.books RETURNING books";
        let Json(stored): Json<Books> = tx.one(lock, &[&id, &Json(Books::default())]).await?;
        Ok(Self { id, agent: agent.cloned(), books: stored.clone(), stored })
    }
}

fn row_of(agent: &str) -> String {
    format!("agent {agent}")
}

impl Spenders {
    /// Brings the sums into line with the allowances in `standing`.
    pub async fn lock_for(tx: &mut Tx, standing: &Standing, tags: &Tags) -> Result<Self> {
        let mut all = vec![Spender::lock(tx, standing.principal.clone(), None).await?];
        for agent in &tags.agents {
            if standing.allowances.iter().any(|it| it.agent.as_ref() == Some(agent)) {
                all.push(Spender::lock(tx, row_of(agent), Some(agent)).await?);
            }
        }
        for Spender { agent, books, .. } in &mut all {
            let mut sums = Vec::new();
            for allowance in standing.allowances.iter().filter(|it| it.agent == *agent) {
                let known = books.find(allowance).cloned();
                sums.push(match known {
                    Some(sum) if sum.check_at.is_none_or(|it| tx.now() < it) => sum,
                    _ => Sum {
                        spent: add_up(tx, allowance, &standing.principal, None).await?,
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
        Ok(Self(all))
    }

    /// For changing a charge that exists.
    pub async fn lock(tx: &mut Tx, principal: Option<&String>, tags: &Tags) -> Result<Self> {
        let Some(principal) = principal else { return Ok(Self(Vec::new())) };
        let mut all = vec![Spender::lock(tx, principal.clone(), None).await?];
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

    pub async fn store(self, tx: &mut Tx) -> Result<()> {
        for Spender { id, books, .. } in self.0.into_iter().filter(|it| it.books != it.stored) {
            tx.execute("UPDATE spenders SET books = $2 WHERE id = $1", &[&id, &Json(books)])
                .await?;
        }
        Ok(())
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
