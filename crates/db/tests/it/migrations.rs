use futures_util::future::join_all;
use sayso_db::{Error, Schema};

use crate::place::{NOTES, Place, ids};

const NEXT: Schema =
    Schema { steps: &[NOTES.steps[0], "INSERT INTO notes (id) VALUES (7)"], ..NOTES };

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_start_together_apply_each_step_once() {
    let place = Place::new().await;
    for db in join_all((0..6).map(|_| place.open_with(&[&NEXT]))).await {
        assert_eq!(ids(&db.unwrap()).await, [7]);
    }
}

#[tokio::test]
async fn a_newer_database_is_refused_untouched() {
    let place = Place::new().await;
    place.open().await;
    let newer = place.open_with(&[&NEXT]).await.unwrap();
    let extra = Schema::new("extra", &["CREATE TABLE extra (id BIGINT)"]);
    let refused = place.open_with(&[&extra, &NOTES]).await;
    assert!(matches!(refused, Err(Error::Newer { schema: "notes", found: 2, known: 1 })));
    assert!(newer.read().all::<i64>("SELECT id FROM extra", &[]).await.is_err());
    assert_eq!(ids(&newer).await, [7]);
}

#[tokio::test]
async fn a_failed_step_undoes_those_before_it() {
    let place = Place::new().await;
    const BROKEN: Schema = Schema { steps: &[NEXT.steps[0], NEXT.steps[1], "no"], ..NOTES };
    assert!(place.open_with(&[&BROKEN]).await.is_err());
    assert!(ids(&place.open().await).await.is_empty());
}

#[tokio::test]
async fn the_tables_of_the_server_apply() {
    let server = Schema::new("server", &[include_str!("../../../server/migrations/1.sql")]);
    let place = Place::new().await;
    let db = place.open_with(&[&server]).await.unwrap();
    assert_eq!(db.read().one::<i64>("SELECT COUNT(*) FROM approvals", &[]).await.unwrap(), 0);
}
