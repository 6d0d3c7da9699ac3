//! Behind a pooler that lends each of the server's sessions to one client after another.

use std::path::Path;

use futures_util::future::join_all;
use sayso_db::move_to_postgres;
use tokio::time::timeout;

use crate::events::announce;
use crate::pgbouncer::PgBouncer;
use crate::place::{NOTES, PATIENCE, Place, add, ids, open, plain_client};

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn nodes_work_through_a_pooler_in_either_mode() {
    for mode in ["pool_mode = transaction\ndefault_pool_size = 3", "pool_mode = session"] {
        let place = Place::postgres().await;
        let pooler = PgBouncer::start(&place, mode).await;
        let url = format!("{}?pool_size=6", pooler.url);
        let nodes = [open(&url).await.unwrap(), open(&url).await.unwrap()];
        let adding = (0..40).zip(nodes.iter().cycle()).map(async |(id, db)| {
            add(db, id).await.unwrap();
            assert!(ids(db).await.contains(&id));
        });
        join_all(adding).await;
        let mut tx = nodes[0].write().await.unwrap();
        assert_eq!(tx.execute("DELETE FROM notes WHERE id < $1", &[&30_i64]).await.unwrap(), 30);
        tx.commit().await.unwrap();

        let mut changes = nodes[1].subscribe("notes", None);
        announce(&nodes[0], "any").await;
        timeout(PATIENCE, changes.changed()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_poolers_other_clients_find_their_session_as_it_was() {
    let (place, file, copy) = (Place::postgres().await, Place::sqlite(), Place::sqlite());
    let pooler = PgBouncer::start(&place, "default_pool_size = 1").await;
    let other = plain_client(&pooler.url).await;
    let state = async || {
        let query = "SELECT name || setting FROM pg_settings WHERE name <> 'application_name'
                     UNION SELECT statement FROM pg_prepared_statements
                     UNION SELECT pg_listening_channels()
                     UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
                     ORDER BY 1";
        let rows = other.query_typed(query, &[]).await.unwrap();
        Vec::from_iter(rows.iter().map(|row| row.get::<_, String>(0)))
    };
    // PL/pgSQL adds settings of its own when it is first used.
    other.batch_execute("DO $$ BEGIN END $$").await.unwrap();
    let before = state().await;

    add(&file.open().await, 1).await.unwrap();
    sayso_db::backup(&file.location, Path::new(&copy.location)).unwrap();
    move_to_postgres(Path::new(&copy.location), &pooler.url, &[&NOTES]).await.unwrap();
    let db = open(&pooler.url).await.unwrap();
    assert!(add(&db, 1).await.is_err());
    announce(&db, "any").await;

    assert_eq!(state().await, before);
    other.batch_execute("INSERT INTO notes (id) VALUES (2)").await.unwrap();
    assert_eq!(ids(&db).await, [1, 2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn each_transaction_through_a_pooler_has_the_usual_limits_and_a_read_cannot_write() {
    let place = Place::postgres().await;
    let name = place.location.rsplit_once('/').unwrap().1;
    let defaults = format!(
        "ALTER DATABASE {name} SET synchronous_commit = off;
         ALTER DATABASE {name} SET default_transaction_isolation = serializable"
    );
    plain_client(&place.location).await.batch_execute(&defaults).await.unwrap();
    let pooler = PgBouncer::start(&place, "").await;
    let db = open(&pooler.url).await.unwrap();
    let query = "SELECT concat_ws(' ', current_setting('synchronous_commit'),
                 current_setting('transaction_isolation'), current_setting('statement_timeout'),
                 current_setting('transaction_read_only'))";
    let writing: String = db.write().await.unwrap().one(query, &[]).await.unwrap();
    let reading: String = db.read().one(query, &[]).await.unwrap();
    assert_eq!([writing, reading], ["on read committed 3s off", "on read committed 3s on"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_pooler_that_allows_no_transactions_is_refused_at_the_start() {
    let place = Place::postgres().await;
    let pooler = PgBouncer::start(&place, "pool_mode = statement").await;
    let error = open(&pooler.url).await.err().unwrap().to_string();
    assert!(error.contains("statement pooling"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn statements_are_prepared_on_a_direct_connection_unless_the_url_says_that_it_is_pooled() {
    let place = Place::postgres().await;
    for (query, is_prepared) in
        [("", true), ("application_name=a%20b", true), ("pgbouncer=true", false)]
    {
        let db = open(&format!("{}?{query}", place.location)).await.unwrap();
        let any = "SELECT COUNT(*) > 0 FROM pg_prepared_statements";
        assert_eq!(db.read().one::<bool>(any, &[]).await.unwrap(), is_prepared, "{query}");
    }
}
