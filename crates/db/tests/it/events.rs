use std::time::Duration;

use futures_util::future::join_all;
use sayso_db::{Db, Event};
use tokio::time::timeout;

use crate::place::{PATIENCE, Place};

pub async fn announce(db: &Db, subject: &str) {
    let mut tx = db.write().await.unwrap();
    tx.announce(Event::changed("notes", subject, db.clock().now()));
    tx.commit().await.unwrap();
}

#[tokio::test]
async fn only_a_committed_event_wakes_another_node_and_only_for_its_subject() {
    let place = Place::new().await;
    let (one, other) = (place.open().await, place.open().await);
    let mut dropped = other.subscribe("notes", Some("dropped"));
    let mut kept = other.subscribe("notes", Some("kept"));
    one.write().await.unwrap().announce(Event::changed("notes", "dropped", place.clock.now()));
    announce(&one, "kept").await;
    timeout(PATIENCE, kept.changed()).await.unwrap();
    assert!(timeout(Duration::ZERO, dropped.changed()).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_never_sees_an_event_before_an_earlier_one() {
    let place = Place::new().await;
    let nodes = [place.open().await, place.open().await];
    let write = join_all(nodes.iter().cycle().take(100).map(|db| announce(db, "any")));
    let follow = async {
        let (mut changes, mut seen) = (nodes[0].subscribe("notes", None), 0_i64);
        while seen < 100 {
            let query = "SELECT seq FROM events WHERE seq > $1 ORDER BY seq";
            for seq in nodes[0].read().all::<i64>(query, &[&seen]).await.unwrap() {
                assert_eq!(seq, seen + 1);
                seen = seq;
            }
            let _ = timeout(Duration::from_millis(1), changes.changed()).await;
        }
    };
    timeout(PATIENCE, async { tokio::join!(write, follow) }).await.unwrap();
}

#[tokio::test]
async fn hints_that_come_thick_all_reach_another_node_and_a_dropped_one_does_not() {
    let place = Place::new().await;
    let (one, other) = (place.open().await, place.open().await);
    let hinting = async |subject: &str| {
        let mut tx = one.write().await.unwrap();
        tx.hint(Event::changed("notes", subject, place.clock.now()));
        tx
    };
    let subjects = Vec::from_iter((0..20).map(|it| it.to_string()));
    let waiters = Vec::from_iter(subjects.iter().map(|it| other.subscribe("notes", Some(it))));
    let mut dropped = other.subscribe("notes", Some("dropped"));
    join_all(subjects.iter().map(async |it| {
        drop(hinting("dropped").await);
        hinting(it).await.commit().await.unwrap();
    }))
    .await;
    for mut waiter in waiters {
        timeout(PATIENCE, waiter.changed()).await.unwrap();
    }
    assert!(timeout(Duration::ZERO, dropped.changed()).await.is_err());
}
