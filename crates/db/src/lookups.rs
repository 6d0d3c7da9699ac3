//! Lookups by one query that wait at the same time share a read. None joins a read that
//! has begun, so each sees all that was committed before it was made.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use crate::batches::{TURN, let_others_join};
use crate::value::{Param, Row};
use crate::{Db, Error, Result};

type Reply = oneshot::Sender<Result<Vec<Row>>>;
/// Those who wait, by their parameters.
type Waiting = HashMap<Vec<Param<'static>>, Vec<Reply>>;

/// A query has an entry for as long as a task serves it.
#[derive(Default)]
pub(crate) struct Lookups(Mutex<HashMap<&'static str, Waiting>>);

impl Lookups {
    fn all(&self) -> MutexGuard<'_, HashMap<&'static str, Waiting>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, query: &'static str) -> Option<Waiting> {
        let mut all = self.all();
        let waiting = all.remove(query).filter(|it| !it.is_empty())?;
        all.insert(query, Waiting::new());
        Some(waiting)
    }
}

impl Db {
    pub(crate) async fn look_up(
        &self,
        query: &'static str,
        params: Vec<Param<'static>>,
    ) -> Result<Vec<Row>> {
        let (reply, rows) = oneshot::channel();
        let start = || {
            tokio::spawn(self.clone().serve(query));
            Waiting::new()
        };
        self.0
            .lookups
            .all()
            .entry(query)
            .or_insert_with(start)
            .entry(params)
            .or_default()
            .push(reply);
        rows.await.unwrap_or(Err(Error::Aborted))
    }

    async fn serve(self, query: &'static str) {
        loop {
            let_others_join(|| self.0.lookups.all().get(query).map_or(0, HashMap::len)).await;
            let Some(waiting) = self.0.lookups.take(query) else { return };
            let answering = tokio::spawn(self.clone().answer(query, waiting));
            let _ = tokio::time::timeout(TURN, answering).await;
        }
    }

    async fn answer(self, query: &'static str, waiting: Waiting) {
        let (keys, replies): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        match self.0.engine.read_each(query, &keys).await.map_err(Arc::new) {
            Ok(found) => {
                for (replies, rows) in replies.into_iter().zip(found) {
                    let copies = std::iter::repeat_n(rows, replies.len());
                    replies.into_iter().zip(copies).for_each(|(it, rows)| drop(it.send(Ok(rows))));
                }
            }
            Err(error) => {
                let failed = || Err(Error::OfBatch(Arc::clone(&error)));
                replies.into_iter().flatten().for_each(|it| drop(it.send(failed())));
            }
        }
    }
}
