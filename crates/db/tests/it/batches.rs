use futures_util::future::join_all;
use sayso_db::{Batched, Batches, Result, Rows, Tx};

use crate::place::{ADD, Place, add, ids};

/// Adds its id, unless that is negative. The outcome is the size of its batch.
struct Adding(i64);

impl Batched for Adding {
    type Outcome = usize;

    async fn write(tx: &mut Tx, batch: &[Self]) -> Result<Result<Vec<usize>, usize>> {
        for Self(id) in batch {
            tx.defer(ADD, &[id])?;
        }
        Ok(if batch.iter().any(|it| it.0 < 0) {
            Err(0)
        } else {
            Ok(vec![batch.len(); batch.len()])
        })
    }
}

#[tokio::test]
async fn changes_share_a_transaction_and_one_that_is_refused_or_fails_takes_no_other_with_it() {
    let place = Place::new().await;
    let db = place.open().await;
    let batches = Batches::new(db.clone());
    let write = async |ids: [i64; 4]| {
        Vec::from_iter(
            join_all(ids.map(|it| batches.write(Adding(it)))).await.into_iter().map(Result::ok),
        )
    };
    assert_eq!(write([1, 2, 3, 4]).await, [Some(4); 4]);
    assert_eq!(write([5, 6, -1, 7]).await, [Some(2), Some(2), Some(0), Some(1)]);
    add(&db, 9).await.unwrap();
    assert_eq!(write([8, 9, 10, 11]).await, [Some(1), None, Some(1), Some(1)]);
    assert_eq!(ids(&db).await, Vec::from_iter(1..=11));
}

#[tokio::test]
async fn a_statement_for_many_rows_gives_what_it_would_for_each() {
    let place = Place::new().await;
    let mut tx = place.open().await.write().await.unwrap();
    let all =
        [(1, Some("a\0{b},\"$1\"".to_owned())), (2, None), (i64::MIN, Some("NULL".to_owned()))];
    for count in 0..=all.len() {
        let mut rows = Rows::default();
        all[..count].iter().for_each(|(number, text)| rows.push(&[number, text]).unwrap());
        let found: Vec<(i64, Option<String>)> =
            tx.for_each("SELECT $1, $2 {from rows}", &rows).await.unwrap();
        assert_eq!(found, all[..count]);
    }
}
