use std::path::Path;

use sayso_db::{Error, Result, Schema, move_to_postgres};

use crate::place::{NOTES, Place, add, ids};

const TREE: Schema = Schema::new(
    "tree",
    &["CREATE TABLE tree (id BIGINT PRIMARY KEY, parent BIGINT REFERENCES tree, body TEXT)"],
);

/// A closed database, made by a connection that checks no reference.
async fn source(schema: &Schema, script: &str) -> Place {
    let (place, source) = (Place::sqlite(), Place::sqlite());
    let _db = place.open_with(&[schema]).await.unwrap();
    sayso_db::backup(&place.location, Path::new(&source.location)).unwrap();
    let connection = rusqlite::Connection::open(&source.location).unwrap();
    connection.execute_batch(&format!("PRAGMA foreign_keys = OFF; {script}")).unwrap();
    source
}

async fn move_all(from: &Place, to: &Place, known: &Schema) -> Result<i64> {
    move_to_postgres(Path::new(&from.location), &to.location, &[known]).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_text_moves_and_so_do_rows_that_refer_to_later_ones() {
    let script =
        "WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 5000)
                  INSERT INTO tree SELECT id, NULLIF(id + 1, 5001), char(0, 1, 1, 10, 92, 128578)
                  FROM n";
    let (from, to) = (source(&TREE, script).await, Place::postgres().await);
    // With the event counter, two versions and the mark of a backup.
    assert_eq!(move_all(&from, &to, &TREE).await.unwrap(), 5004);
    let mut tx = to.open_with(&[&TREE]).await.unwrap().write().await.unwrap();
    let query = "SELECT COUNT(*) FROM tree WHERE body = $1";
    assert_eq!(tx.one::<i64>(query, &[&"\0\x01\x01\n\\🙂"]).await.unwrap(), 5000);
    let orphan = tx.execute("INSERT INTO tree (id, parent) VALUES (0, -1)", &[]).await;
    assert!(orphan.unwrap_err().to_string().contains("foreign key"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_move_that_fails_leaves_the_target_empty_and_the_source_in_use() {
    let to = Place::postgres().await;
    for (values, cause) in [("1, 2, ''", "foreign key"), ("'one', NULL, ''", "table tree")] {
        let from = source(&TREE, &format!("INSERT INTO tree VALUES ({values})")).await;
        let error = move_all(&from, &to, &TREE).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        from.open_with(&[&TREE]).await.unwrap();
    }
    move_all(&source(&TREE, "").await, &to, &TREE).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_target_that_has_tables_is_refused_untouched() {
    let (from, to) =
        (source(&NOTES, "INSERT INTO notes (id) VALUES (1)").await, Place::postgres().await);
    let db = to.open().await;
    add(&db, 2).await.unwrap();
    assert!(matches!(move_all(&from, &to, &NOTES).await, Err(Error::NotEmpty(_))));
    assert_eq!((ids(&from.open().await).await, ids(&db).await), (vec![1], vec![2]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_older_database_moves_unchanged_and_a_newer_or_unknown_one_is_refused() {
    const NEXT: Schema =
        Schema { steps: &[NOTES.steps[0], "INSERT INTO notes (id) VALUES (7)"], ..NOTES };
    let (newer, to) = (source(&NEXT, "").await, Place::postgres().await);
    assert!(matches!(move_all(&newer, &to, &NOTES).await, Err(Error::Newer { .. })));
    assert!(move_all(&newer, &to, &TREE).await.unwrap_err().to_string().contains("notes"));

    let older = source(&NOTES, "INSERT INTO notes (id) VALUES (1)").await;
    let before = std::fs::read(&older.location).unwrap();
    move_all(&older, &to, &NEXT).await.unwrap();
    assert_eq!(ids(&to.open_with(&[&NEXT]).await.unwrap()).await, [1, 7]);
    assert!(std::fs::read(&older.location).unwrap() == before);
    assert!(matches!(older.open_with(&[&NOTES]).await, Err(Error::Moved(_))));
    std::fs::remove_file(format!("{}.moved", older.location)).unwrap();
    assert_eq!(ids(&older.open().await).await, [1]);
}
