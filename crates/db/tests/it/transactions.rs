use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use sayso_db::Error;

use crate::place::{ADD, Place, add, ids};

#[tokio::test]
async fn a_dropped_transaction_does_not_undo_its_neighbours() {
    let place = Place::new().await;
    let db = place.open().await;
    join_all((0..60_i64).map(async |id| {
        let mut tx = db.write().await.unwrap();
        tx.execute(ADD, &[&id]).await.unwrap();
        if id % 2 == 0 {
            tx.commit().await.unwrap();
        }
    }))
    .await;
    assert_eq!(ids(&place.open().await).await, (0..60).step_by(2).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_transaction_cancelled_at_any_point_leaves_nothing_behind() {
    let place = Place::new().await;
    let db = place.open().await;
    for polls in 1..40_i64 {
        let mut work = Box::pin(async {
            let mut tx = db.write().await.unwrap();
            tx.lock("shared").await.unwrap();
            tx.execute(ADD, &[&-polls]).await.unwrap();
            std::future::pending::<()>().await;
        });
        for _ in 0..polls {
            (&mut work).now_or_never();
            tokio::task::yield_now().await;
        }
        drop(work);
        add(&db, polls).await.unwrap();
    }
    assert_eq!(ids(&db).await, (1..40).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_commit_after_a_failed_statement_is_not_acknowledged() {
    let place = Place::new().await;
    let db = place.open().await;
    let mut tx = db.write().await.unwrap();
    tx.execute(ADD, &[&1_i64]).await.unwrap();
    tx.execute(ADD, &[&1_i64]).await.unwrap_err();
    assert!(matches!(tx.commit().await, Err(Error::Aborted)));
    assert!(ids(&db).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_who_use_a_thing_at_once_one_succeeds() {
    let place = Place::new().await;
    let nodes = [place.open().await, place.open().await];
    let expires_at = place.clock.now() + Duration::from_secs(60);
    let outcomes = join_all(nodes.iter().cycle().take(40).map(async |db| {
        let mut tx = db.write().await.unwrap();
        let is_first = tx.use_once(&["code", "1"], expires_at).await.unwrap();
        tx.commit().await.unwrap();
        is_first
    }));
    assert_eq!(outcomes.await.into_iter().filter(|is_first| *is_first).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_keeps_a_count_within_its_limit() {
    let place = Place::new().await;
    let nodes = [place.open().await, place.open().await];
    join_all((0..40_i64).zip(nodes.iter().cycle()).map(async |(id, db)| {
        let mut tx = db.write().await.unwrap();
        tx.lock("notes").await.unwrap();
        if tx.one::<i64>("SELECT COUNT(*) FROM notes", &[]).await.unwrap() < 3 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            tx.execute(ADD, &[&id]).await.unwrap();
        }
        tx.commit().await.unwrap();
    }))
    .await;
    assert_eq!(ids(&nodes[0]).await.len(), 3);
}

#[tokio::test]
async fn writers_past_the_queue_are_refused_and_those_in_it_time_out_while_reads_go_on() {
    let place = Place::new().await;
    let db = place.open().await;
    let mut writers: FuturesUnordered<_> = (0..1100).map(|_| db.write()).collect();
    let (mut held, mut refused) = (Vec::new(), 0);
    loop {
        match writers.next().await.unwrap() {
            Ok(tx) => held.push(tx),
            Err(Error::Overloaded) => refused += 1,
            Err(error) => break assert!(matches!(error, Error::Timeout), "{error}"),
        }
    }
    assert!((1..=1100 - 1024).contains(&refused), "{refused}");
    db.ping().await.unwrap();
    drop((writers, held));
    add(&db, 1).await.unwrap();
}
