use std::time::Duration;

use sayso_db::{Expired, Schema};

use crate::events::announce;
use crate::place::{ADD, NOTES, Place, ids};

#[tokio::test]
async fn pruning_takes_expired_events_and_uses_and_no_live_ones() {
    let place = Place::new().await;
    let db = place.open().await;
    announce(&db, "old").await;
    let mut tx = db.write().await.unwrap();
    for (name, hours) in [("old", 1), ("live", 3)] {
        tx.use_once(&[name], place.clock.now() + Duration::from_hours(hours)).await.unwrap();
    }
    tx.commit().await.unwrap();
    assert_eq!(db.prune(&NOTES, Duration::ZERO).await.unwrap(), 0);
    place.clock.advance(Duration::from_hours(2));
    announce(&db, "live").await;
    assert_eq!(db.prune(&NOTES, Duration::ZERO).await.unwrap(), 2);
    assert!(db.read().was_used(&["live"]).await.unwrap());
    assert_eq!(db.read().all::<String>("SELECT subject FROM events", &[]).await.unwrap(), ["live"]);
}

#[tokio::test]
async fn two_nodes_prune_a_table_that_takes_several_batches() {
    let place = Place::new().await;
    let (one, other) = (place.open().await, place.open().await);
    let mut tx = one.write().await.unwrap();
    for id in (0..1200).chain([i64::MAX]) {
        tx.execute(ADD, &[&id]).await.unwrap();
    }
    tx.execute("UPDATE notes SET body = ''", &[]).await.unwrap();
    tx.commit().await.unwrap();
    let expired = &[Expired { table: "notes", key: "id, body", condition: "id < $1 OR id = 0" }];
    let (schema, kept) = (Schema { expired, ..NOTES }, Duration::ZERO);
    let pruned = tokio::try_join!(one.prune(&schema, kept), other.prune(&schema, kept)).unwrap();
    assert_eq!(pruned.0 + pruned.1, 1200);
    assert_eq!(ids(&one).await, [i64::MAX]);
}
