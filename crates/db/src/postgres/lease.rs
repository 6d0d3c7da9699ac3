//! A pooled connection in use. It goes back only when it is known to be idle and in no transaction.

use std::borrow::Cow;
use std::time::Duration;

use deadpool_postgres::Object;
use futures_util::stream::FuturesOrdered;
use futures_util::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::ANSWER_TIMEOUT;
use super::value::{self, Typed};
use crate::sql::QueryResult;
use crate::value::Param;
use crate::{Error, Result};

pub(crate) struct Statement<'a> {
    pub text: Cow<'a, str>,
    /// `None` for a script.
    params: Option<Vec<Typed>>,
}

impl<'a> Statement<'a> {
    pub fn new(text: impl Into<Cow<'a, str>>, params: &[Param<'_>]) -> Self {
        Self { text: text.into(), params: Some(params.iter().map(value::typed).collect()) }
    }

    pub fn on_arrays(text: String, rows: &[Vec<Param<'_>>]) -> Self {
        Self { text: text.into(), params: Some(value::arrays(rows)) }
    }

    pub fn script(text: &'a str) -> Self {
        Self { text: text.into(), params: None }
    }
}

pub(super) struct Lease {
    /// `None` once it has been closed or given back.
    client: Option<Object>,
    writer: Option<OwnedSemaphorePermit>,
    is_rolling_back: bool,
    /// Whether a pooler lends the server's session to others between transactions.
    pub is_pooled: bool,
    pub patience: Duration,
}

impl Lease {
    pub fn new(client: Object, writer: Option<OwnedSemaphorePermit>, is_pooled: bool) -> Self {
        Self {
            client: Some(client),
            writer,
            is_rolling_back: false,
            is_pooled,
            patience: ANSWER_TIMEOUT,
        }
    }

    /// Sends them all at once, and gives what came of each, or the first failure.
    pub async fn run(&mut self, statements: Vec<Statement<'_>>) -> Result<Vec<QueryResult>> {
        let client = self.client.as_ref().ok_or(Error::Timeout)?;
        let answer = pipeline(client, statements, self.is_pooled, self.patience).await;
        answer.map_err(|error| if matches!(error, Error::Timeout) { self.give_up() } else { error })
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        self.run(vec![Statement::script(script)]).await.map(drop)
    }

    pub fn give_back(mut self) {
        self.client = None;
    }

    /// The idle connections took the same route. Kept, each would fail one more request.
    fn give_up(&mut self) -> Error {
        if let Some(pool) = self.client.as_ref().and_then(Object::pool) {
            pool.retain(|_, _| false);
        }
        drop(self.client.take().map(Object::take));
        Error::Timeout
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(client) = self.client.take() else { return };
        match Handle::try_current() {
            Ok(runtime) if !self.is_rolling_back => {
                let mut lease = Self::new(client, self.writer.take(), self.is_pooled);
                lease.is_rolling_back = true;
                // This is answered after any statement that was cancelled on its way.
                runtime.spawn(async move {
                    if lease.run_script("ROLLBACK").await.is_ok() {
                        lease.give_back();
                    }
                });
            }
            // Closing the connection rolls back too.
            _ => drop(Object::take(client)),
        }
    }
}

/// `patience` is for each answer.
async fn pipeline(
    client: &Object,
    statements: Vec<Statement<'_>>,
    is_pooled: bool,
    patience: Duration,
) -> Result<Vec<QueryResult>> {
    // All are prepared first, or one that is known would overtake one that is not.
    let mut exchanges = FuturesOrdered::new();
    for statement in statements {
        let prepared = match &statement.params {
            Some(params) if !is_pooled => {
                let types = Vec::from_iter(params.iter().map(|(_, it)| it.clone()));
                let prepared =
                    timeout(patience, client.prepare_typed_cached(&statement.text, &types));
                let prepared = prepared.await.map_err(|_| Error::Timeout)??;
                // The driver would not send it, and yet send a `COMMIT` that follows.
                if prepared.params().len() != params.len() {
                    return Err(Error::Postgres("a statement lacks a parameter".to_owned()));
                }
                Some(prepared)
            }
            _ => None,
        };
        exchanges.push_back(exchange(client, statement, prepared));
    }
    // The driver sends each when it is first polled, and they are polled in order.
    let mut answers = Vec::with_capacity(exchanges.len());
    while let Some(answer) =
        timeout(patience, exchanges.next()).await.map_err(|_| Error::Timeout)?
    {
        answers.push(answer);
    }
    answers.into_iter().collect()
}

async fn exchange(
    client: &Object,
    Statement { text, params }: Statement<'_>,
    prepared: Option<tokio_postgres::Statement>,
) -> Result<QueryResult> {
    let found = match (params, prepared) {
        (None, _) => {
            return Ok(client.batch_execute(&text).await.map(|()| QueryResult::default())?);
        }
        (Some(params), None) => client.query_typed_raw(&text, params).await?,
        (Some(params), Some(it)) => {
            client.query_raw(&it, params.into_iter().map(|it| it.0)).await?
        }
    };
    let mut found = std::pin::pin!(found);
    let mut rows = Vec::new();
    while let Some(row) = found.try_next().await? {
        rows.push(value::decode(&row)?);
    }
    Ok(QueryResult { rows, changed: found.rows_affected().unwrap_or(0) })
}
