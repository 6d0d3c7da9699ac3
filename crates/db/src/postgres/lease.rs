//! A pooled connection in use. It goes back only when it is known to be idle and in no transaction.

use std::time::Duration;

use deadpool_postgres::Object;
use futures_util::TryStreamExt;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;

use super::ANSWER_TIMEOUT;
use super::value::{self, Typed};
use crate::sql::QueryResult;
use crate::value::Param;
use crate::{Error, Result};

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

    pub async fn run(&mut self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        self.run_typed(query, params.iter().map(value::typed).collect()).await
    }

    pub async fn run_typed(&mut self, query: &str, params: Vec<Typed>) -> Result<QueryResult> {
        let client = self.client.as_ref().ok_or(Error::Timeout)?;
        let exchange = exchange(client, query, params, self.is_pooled);
        let answer = tokio::time::timeout(self.patience, exchange).await;
        answer.map_err(|_| self.give_up())?
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        let client = self.client.as_ref().ok_or(Error::Timeout)?;
        let answer = tokio::time::timeout(self.patience, client.batch_execute(script)).await;
        Ok(answer.map_err(|_| self.give_up())??)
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

async fn exchange(
    client: &Object,
    query: &str,
    params: Vec<Typed>,
    is_pooled: bool,
) -> Result<QueryResult> {
    let found = if is_pooled {
        client.query_typed_raw(query, params).await?
    } else {
        let (values, types): (Vec<_>, Vec<_>) = params.into_iter().unzip();
        client.query_raw(&client.prepare_typed_cached(query, &types).await?, values).await?
    };
    let mut found = std::pin::pin!(found);
    let mut rows = Vec::new();
    while let Some(row) = found.try_next().await? {
        rows.push(value::decode(&row)?);
    }
    Ok(QueryResult { rows, changed: found.rows_affected().unwrap_or(0) })
}
