//! Changes of one kind that wait at the same time share a transaction.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::{Db, Error, Result, Tx};

const MAX_BATCH: usize = 128;
/// A batch of this size has little more to gain by waiting.
const ENOUGH: usize = 32;
/// After this the next batch starts anyway, so that one locked row holds up only its own batch.
pub(crate) const TURN: Duration = Duration::from_millis(20);

pub trait Batched: Send + Sync + Sized + 'static {
    type Outcome: Send;

    /// Gives an outcome for each. After an inner error nothing is committed: that is the outcome of a
    /// change that is alone, and several are tried again in smaller batches.
    fn write(
        tx: &mut Tx,
        batch: &[Self],
    ) -> impl Future<Output = Result<Result<Vec<Self::Outcome>, Self::Outcome>>> + Send;
}

type Reply<T> = oneshot::Sender<Result<<T as Batched>::Outcome>>;

pub struct Batches<T: Batched> {
    db: Db,
    /// With the database, so that the writer does not keep it open.
    waiting: mpsc::UnboundedSender<(Db, T, Reply<T>)>,
}

impl<T: Batched> Batches<T> {
    pub fn new(db: Db) -> Self {
        Self::spaced(db, Duration::ZERO)
    }

    /// Starts a batch at most once in `interval`, for changes that no reply waits for.
    pub fn spaced(db: Db, interval: Duration) -> Self {
        let (waiting, mut queue) = mpsc::unbounded_channel::<(Db, T, Reply<T>)>();
        tokio::spawn(async move {
            let (mut taken, mut next_at) = (Vec::new(), Instant::now());
            while let Some(first) = queue.recv().await {
                if next_at > Instant::now() && queue.len() < MAX_BATCH {
                    tokio::time::sleep_until(next_at).await;
                }
                let_others_join(|| queue.len()).await;
                next_at = Instant::now() + interval;
                taken.push(first);
                taken.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_BATCH - 1));
                taken.retain(|(.., reply)| !reply.is_closed());
                if let Some(db) = taken.first().map(|it| it.0.clone()) {
                    let batch =
                        Vec::from_iter(taken.drain(..).map(|(_, change, reply)| (change, reply)));
                    let _ = tokio::time::timeout(TURN, tokio::spawn(run(db, batch))).await;
                }
            }
        });
        Self { db, waiting }
    }

    /// Returns once it is durable.
    pub async fn write(&self, change: T) -> Result<T::Outcome> {
        let (reply, outcome) = oneshot::channel();
        self.waiting.send((self.db.clone(), change, reply)).map_err(|_| Error::Aborted)?;
        outcome.await.unwrap_or(Err(Error::Aborted))
    }
}

/// Gives way while the tasks that are ready add to those who wait. On an idle process that costs no time.
pub(crate) async fn let_others_join(waiting: impl Fn() -> usize) {
    let mut before = waiting();
    while before < ENOUGH {
        tokio::task::yield_now().await;
        if std::mem::replace(&mut before, waiting()) == before {
            break;
        }
    }
}

fn run<T: Batched>(db: Db, batch: Vec<(T, Reply<T>)>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let (changes, mut replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let mut tx = match db.write().await {
            Ok(tx) => tx,
            Err(error) => return fail::<T>(replies, error),
        };
        let size = match T::write(&mut tx, &changes).await {
            Ok(Ok(outcomes)) => match tx.commit().await {
                Ok(()) => {
                    return replies
                        .into_iter()
                        .zip(outcomes)
                        .for_each(|(reply, it)| drop(reply.send(Ok(it))));
                }
                Err(Error::Undone(_) | Error::Conflict(_)) if changes.len() > 1 => 1,
                // It may have taken effect, so it is never tried again.
                Err(error) => return fail::<T>(replies, error),
            },
            uncommitted => {
                drop(tx);
                match uncommitted {
                    Ok(Err(outcome)) if changes.len() == 1 => {
                        return drop(replies.pop().map(|it| it.send(Ok(outcome))));
                    }
                    Ok(_) => changes.len().div_ceil(2),
                    Err(error) if changes.len() == 1 || matches!(error, Error::Timeout) => {
                        return fail::<T>(replies, error);
                    }
                    // It may be the fault of one.
                    Err(_) => 1,
                }
            }
        };
        let (mut rest, mut parts) = (changes.into_iter().zip(replies).peekable(), Vec::new());
        while rest.peek().is_some() {
            parts.push(run(db.clone(), rest.by_ref().take(size).collect()));
        }
        join_all(parts).await;
    })
}

fn fail<T: Batched>(replies: Vec<Reply<T>>, error: Error) {
    let error = Arc::new(error);
    replies.into_iter().for_each(|it| drop(it.send(Err(Error::OfBatch(Arc::clone(&error))))));
}
