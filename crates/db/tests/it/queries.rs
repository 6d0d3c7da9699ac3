use sayso_db::Error;

use crate::place::{ADD, Place, add, ids};

#[tokio::test]
async fn expressions_read_alike_on_both_engines() {
    let place = Place::new().await;
    let db = place.open().await;
    let big = 1_i64 << 60;
    add(&db, big).await.unwrap();
    add(&db, -1).await.unwrap();
    let mut sql = db.read();
    let query = "SELECT 1, SUM(id), COUNT(*) > 1, MAX(body) FROM notes WHERE $1 > 0";
    let found: (i64, i64, bool, Option<String>) = sql.one(query, &[&big]).await.unwrap();
    assert_eq!(found, (1, big - 1, true, None));
    let query = "SELECT COUNT(*) FROM notes WHERE ($2 IS NULL OR id = $2) AND $3 IS NULL";
    for (id, count) in [(None, 2), (Some(big), 1)] {
        assert_eq!(sql.one::<i64>(query, &[&"unused", &id, &None::<&str>]).await.unwrap(), count);
    }
}

#[tokio::test]
async fn any_text_comes_back_as_it_was_stored() {
    let place = Place::new().await;
    let mut tx = place.open().await.write().await.unwrap();
    let texts = ["", "a\0b", "\0", "\x01\x01", "\x01\0\x02\x01\x02", "'; -- \\ ü 🙂"];
    for (id, text) in (0_i64..).zip(texts) {
        tx.execute("INSERT INTO notes (id, body) VALUES ($1, $2)", &[&id, &text]).await.unwrap();
        let found = tx.all::<String>("SELECT body FROM notes WHERE body = $1", &[&text]).await;
        assert_eq!(found.unwrap(), [text]);
    }
}

#[tokio::test]
async fn a_read_cannot_write() {
    let place = Place::new().await;
    let db = place.open().await;
    assert!(db.read().all::<i64>(ADD, &[&1_i64]).await.is_err());
    assert!(ids(&db).await.is_empty());
}

#[tokio::test]
async fn a_column_of_another_type_is_corrupt() {
    let place = Place::new().await;
    let found = place.open().await.read().one::<i64>("SELECT 'one'", &[]).await;
    assert!(matches!(found, Err(Error::Corrupt(_))));
}
