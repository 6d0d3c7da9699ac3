//! Deferred statements, prefetched queries and shared lookups give what plain ones would.

use futures_util::future::join_all;
use sayso_db::{Rows, Tx};

use crate::place::{ADD, Place, add, ids};

const BODY: &str = "SELECT body FROM notes WHERE id = $1";
const WRITE: &str = "UPDATE notes SET body = $2 WHERE id = $1";

async fn body(tx: &mut Tx, id: i64) -> Option<Option<String>> {
    tx.optional(BODY, &[&id]).await.unwrap()
}

#[tokio::test]
async fn deferred_statements_keep_their_order_however_many_and_whichever_are_prepared() {
    let place = Place::new().await;
    let db = place.open().await;
    add(&db, 0).await.unwrap();
    let mut tx = db.write().await.unwrap();
    for id in 1..=100_i64 {
        tx.defer("DELETE FROM notes WHERE id = $1", &[&id]).unwrap();
        tx.defer(ADD, &[&id]).unwrap();
        tx.defer(WRITE, &[&0_i64, &id.to_string()]).unwrap();
    }
    assert_eq!(body(&mut tx, 0).await, Some(Some("100".to_owned())));
    tx.commit().await.unwrap();
    assert_eq!(ids(&db).await, Vec::from_iter(0..=100));
}

#[tokio::test]
async fn a_deferred_statement_that_fails_takes_its_whole_transaction_with_it() {
    let place = Place::new().await;
    let db = place.open().await;
    add(&db, 2).await.unwrap();
    let mut tx = db.write().await.unwrap();
    for id in 1..=3_i64 {
        let _ = tx.defer(ADD, &[&id]);
    }
    assert!(tx.commit().await.is_err());
    add(&db, 4).await.unwrap();
    assert_eq!(ids(&db).await, [2, 4]);
}

#[tokio::test]
async fn a_prefetched_query_sees_what_its_transaction_has_written_since() {
    let place = Place::new().await;
    let mut tx = place.open().await.write().await.unwrap();
    let prefetch = |tx: &mut Tx| tx.prefetch(BODY, &[&1_i64]).unwrap();
    prefetch(&mut tx);
    tx.defer(ADD, &[&1_i64]).unwrap();
    assert_eq!(body(&mut tx, 1).await, Some(None));
    prefetch(&mut tx);
    assert_eq!([body(&mut tx, 1).await, body(&mut tx, 2).await], [Some(None), None]);
    tx.execute(WRITE, &[&1_i64, &"one"]).await.unwrap();
    prefetch(&mut tx);
    assert_eq!(body(&mut tx, 1).await, Some(Some("one".to_owned())));
    let mut rows = Rows::default();
    [1_i64, 2].iter().for_each(|id| rows.push(&[id]).unwrap());
    tx.defer_each("UPDATE notes SET body = 'all' {from rows} WHERE id = $1", &rows).unwrap();
    prefetch(&mut tx);
    assert_eq!(body(&mut tx, 1).await, Some(Some("all".to_owned())));
    tx.execute("DELETE FROM notes WHERE id = $1", &[&1_i64]).await.unwrap();
    assert_eq!(body(&mut tx, 1).await, None);
}

#[tokio::test]
async fn what_is_deferred_behind_a_lock_sees_all_that_its_last_holder_wrote() {
    let place = Place::new().await;
    let db = place.open().await;
    add(&db, 0).await.unwrap();
    for is_row_lock in [false, true] {
        let count = async |_| {
            let mut tx = db.write().await.unwrap();
            match is_row_lock {
                true => tx.defer_row_lock("SELECT 1 FROM notes WHERE id = 0", &[]).unwrap(),
                false => tx.defer_lock("notes", false).unwrap(),
            }
            tx.prefetch(BODY, &[&0_i64]).unwrap();
            let longer = body(&mut tx, 0).await.flatten().unwrap_or_default() + "x";
            tx.defer(WRITE, &[&0_i64, &longer]).unwrap();
            tx.commit().await.unwrap();
        };
        join_all((0..20).map(count)).await;
    }
    assert_eq!(db.read().one::<String>(BODY, &[&0_i64]).await.unwrap().len(), 40);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_many_lookups_gets_its_own_row_and_sees_what_was_committed_before_it() {
    let place = Place::new().await;
    let (db, other) = (place.open().await, place.open().await);
    let use_own = async |id: i64| {
        let look = async || db.read().look_up::<Option<String>>(BODY, &[&id]).await.unwrap();
        assert_eq!(look().await, None);
        add(&other, id).await.unwrap();
        for round in 0..5 {
            let (mut tx, text) = (other.write().await.unwrap(), format!("{id} {round}"));
            tx.execute(WRITE, &[&id, &text]).await.unwrap();
            tx.commit().await.unwrap();
            assert_eq!(join_all([look(), look()]).await, vec![Some(Some(text)); 2]);
        }
    };
    join_all((0..40).map(use_own)).await;
}
