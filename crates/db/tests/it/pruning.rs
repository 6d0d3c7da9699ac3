use std::time::Duration;

use sayso_db::{Expired, Pruner, Schema};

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
    assert_eq!(db.prune(&NOTES, place.clock.now(), Duration::ZERO).await.unwrap(), 0);
    place.clock.advance(Duration::from_hours(2));
    announce(&db, "live").await;
    assert_eq!(db.prune(&NOTES, place.clock.now(), Duration::ZERO).await.unwrap(), 2);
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
    let pruned = tokio::try_join!(
        one.prune(&schema, place.clock.now(), kept),
        other.prune(&schema, place.clock.now(), kept)
    )
    .unwrap();
    assert_eq!(pruned.0 + pruned.1, 1200);
    assert_eq!(ids(&one).await, [i64::MAX]);
}

#[tokio::test]
async fn a_jump_of_the_clock_is_believed_only_after_a_day_of_passes() {
    let place = Place::new().await;
    let db = place.open().await;
    announce(&db, "for an hour").await;
    let mut tx = db.write().await.unwrap();
    tx.use_once(&["for a week"], place.clock.now() + Duration::from_hours(7 * 24)).await.unwrap();
    tx.commit().await.unwrap();
    place.clock.set_error(jiff::SignedDuration::from_hours(30 * 24));
    let (mut pruner, mut pruned_in) = (Pruner::new(db), Vec::new());
    for pass in 1..=24 * 60 {
        place.clock.advance(Duration::from_secs(60));
        let rows = pruner.next_pass(&[&NOTES], Duration::ZERO).await.unwrap();
        pruned_in.extend((rows > 0).then_some(pass));
    }
    assert_eq!(pruned_in, [61, 24 * 60]);
}
