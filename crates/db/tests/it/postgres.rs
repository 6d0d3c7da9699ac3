use std::time::Duration;

use futures_util::future::join_all;
use sayso_db::{Db, Error, Schema};
use tokio::time::timeout;

use crate::events::announce;
use crate::place::{ADD, PATIENCE, Place, add, eventually, ids, open, plain_client};
use crate::proxy::{self, Link};

const END_SESSIONS: &str = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                            WHERE datname = current_database() AND pid <> pg_backend_pid()
                                AND backend_type = 'client backend'";

async fn listeners(db: &Db) -> i64 {
    let query = "SELECT COUNT(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND state = 'idle' AND query LIKE 'LISTEN%'";
    db.read().one(query, &[]).await.unwrap_or(0)
}

/// Stops the runtime's clock, and with it the poll.
async fn assert_woken_without_polling(writer: &Db, waiter: &Db) {
    let (done, waiting) = std::sync::mpsc::channel::<()>();
    // While this runs, a paused clock does not move by itself.
    let mut watchdog = tokio::task::spawn_blocking(move || waiting.recv_timeout(PATIENCE));
    tokio::time::pause();
    let mut changes = waiter.subscribe("notes", None);
    // A look that was already on its way could find the first.
    for _ in 0..3 {
        announce(writer, "any").await;
        let is_woken =
            tokio::select! { () = changes.changed() => true, _ = &mut watchdog => false };
        assert!(is_woken);
    }
    tokio::time::resume();
    drop(done);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_event_wakes_another_node_by_notify_also_after_the_server_ends_every_session() {
    let place = Place::postgres().await;
    let (one, other) = (place.open().await, place.open().await);
    eventually(async || listeners(&one).await == 2).await;
    assert_woken_without_polling(&one, &other).await;
    plain_client(&place.location).await.batch_execute(END_SESSIONS).await.unwrap();
    eventually(async || listeners(&one).await == 2).await;
    assert_woken_without_polling(&one, &other).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_recovers_from_an_outage_and_learns_what_it_missed() {
    let place = Place::postgres().await;
    let (url, link) = proxy::start(&place).await;
    let db = open(&url).await.unwrap();
    let mut changes = db.subscribe("notes", None);
    let mut tx = db.write().await.unwrap();
    tx.execute(ADD, &[&1_i64]).await.unwrap();
    link.send_replace(Link::Down);
    assert!(tx.commit().await.is_err() && db.ping().await.is_err());
    announce(&place.open().await, "missed").await;
    link.send_replace(Link::Up);
    timeout(PATIENCE, changes.changed()).await.unwrap();
    add(&db, 2).await.unwrap();
    assert_eq!(ids(&db).await, [2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_is_cut_off_fails_every_wait_loses_its_locks_and_comes_back() {
    let place = Place::postgres().await;
    let (url, link) = proxy::start(&place).await;
    let (db, other) = (open(&url).await.unwrap(), place.open().await);
    join_all((0..16).map(|_| db.ping())).await;
    let mut tx = db.write().await.unwrap();
    tx.lock("shared").await.unwrap();
    tx.execute(ADD, &[&1_i64]).await.unwrap();
    link.send_replace(Link::Silent);
    let waits = async { tokio::join!(tx.commit(), db.ping(), add(&db, 2), open(&url)) };
    let (commit, read, write, connect) = timeout(PATIENCE, waits).await.unwrap();
    assert!(matches!(commit, Err(Error::Timeout)));
    assert!(read.is_err() && write.is_err() && connect.is_err());
    eventually(async || other.write().await.unwrap().lock("shared").await.is_ok()).await;
    link.send_replace(Link::Up);
    for id in 3..20 {
        add(&db, id).await.unwrap();
    }
    assert_eq!(ids(&db).await, (3..20).collect::<Vec<_>>());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slow_statement_is_cut_but_not_a_migration_or_a_node_waiting_for_one() {
    let place = Place::postgres().await;
    let db = place.open().await;
    let (slow, mut sql) = (Schema::new("slow", &["SELECT pg_sleep(6)"]), db.read());
    let schemas = [&slow];
    let (one, other, statement) = tokio::join!(
        place.open_with(&schemas),
        place.open_with(&schemas),
        sql.one::<i64>("SELECT 1 FROM pg_sleep(6)", &[]),
    );
    assert!(one.is_ok() && other.is_ok());
    assert!(statement.unwrap_err().to_string().contains("statement timeout"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_take_turns_to_migrate_whatever_the_servers_lock_timeout() {
    let url = format!("{}?options=-c lock_timeout%3D1", Place::postgres().await.location);
    let schemas = [&Schema::new("slow", &["SELECT pg_sleep(1)"])];
    for node in join_all([(); 2].map(|()| Db::open(&url, &schemas, Default::default()))).await {
        node.unwrap().ping().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_host_and_port_can_be_given_as_parameters() {
    let place = Place::postgres().await;
    let (host, port) = place.address().split_once(':').unwrap();
    let url = format!("{}?host={host}&port={port}", place.location.replace(place.address(), ""));
    add(&open(&url).await.unwrap(), 1).await.unwrap();
    assert_eq!(ids(&place.open().await).await, [1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_url_that_was_written_for_libpq_connects() {
    let query = "keepalives=1&keepalives_count=5&gssencmode=disable&client_encoding=utf8&ssl=true\
                 &sslsni=1&sslcompression=0&fallback_application_name=psql&krbsrvname=postgres\
                 &target_session_attrs=primary&ssl_min_protocol_version=TLSv1.2";
    let db = open(&format!("{}?{query}", Place::postgres().await.location)).await.unwrap();
    add(&db, 1).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_are_durable_and_read_committed_whatever_the_defaults() {
    let place = Place::postgres().await;
    for (given, used) in
        [("off", "on"), ("local", "on"), ("remote_write", "on"), ("remote_apply", "remote_apply")]
    {
        let options = format!(
            "-c synchronous_commit%3D{given} -c default_transaction_isolation%3Dserializable"
        );
        let db = open(&format!("{}?options={options}", place.location)).await.unwrap();
        let query = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')";
        let found: (String, String) = db.write().await.unwrap().one(query, &[]).await.unwrap();
        assert_eq!(found, (used.into(), "read committed".into()));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_reconnects_to_a_server_that_only_reads_takes_no_answer_from_it() {
    let place = Place::postgres().await;
    let (db, admin) = (place.open().await, plain_client(&place.location).await);
    let name = place.location.rsplit_once('/').unwrap().1;
    let set = |to| format!("ALTER DATABASE {name} SET default_transaction_read_only = {to}");
    admin.batch_execute(&set("on")).await.unwrap();
    admin.batch_execute(END_SESSIONS).await.unwrap();
    eventually(async || db.ping().await.is_err_and(|it| it.to_string().contains("allow writes")))
        .await;
    admin.batch_execute(&set("off")).await.unwrap();
    eventually(async || db.ping().await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_is_refused_unless_its_encoding_holds_any_text() {
    let place = Place::postgres().await;
    let (admin, name) = (plain_client(&place.location).await, place.location.rsplit_once('/'));
    let in_encoding = async |encoding: &str| {
        let create = format!(
            "CREATE DATABASE {}_{encoding} TEMPLATE template0 LOCALE 'C' ENCODING '{encoding}'",
            name.unwrap().1
        );
        admin.batch_execute(&create).await.unwrap();
        open(&format!("{}_{encoding}", place.location)).await
    };
    assert!(in_encoding("latin1").await.err().unwrap().to_string().contains("encoding is LATIN1"));
    let mut tx = in_encoding("sql_ascii").await.unwrap().write().await.unwrap();
    let insert = "INSERT INTO notes VALUES (1, $1) RETURNING body";
    assert_eq!(tx.one::<String>(insert, &[&"ü 🙂"]).await.unwrap(), "ü 🙂");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_two_transactions_in_a_deadlock_one_commits_and_the_other_leaves_nothing() {
    let place = Place::postgres().await;
    let db = place.open().await;
    let both_hold = tokio::sync::Barrier::new(2);
    let cross = async |id: i64, first, second| {
        let mut tx = db.write().await?;
        tx.execute(ADD, &[&id]).await?;
        tx.lock(first).await?;
        both_hold.wait().await;
        tx.lock(second).await?;
        tx.commit().await.map(|()| id)
    };
    let (one, other) = tokio::join!(cross(1, "a", "b"), cross(2, "b", "a"));
    let committed = Vec::from_iter(one.into_iter().chain(other));
    assert_eq!((committed.len(), ids(&db).await), (1, committed));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_smallest_pool_has_one_connection_for_writing_and_keeps_one_for_reading() {
    let place = Place::postgres().await;
    let db = open(&format!("{}?pool_size=2", place.location)).await.unwrap();
    let _held = db.write().await.unwrap();
    assert!(timeout(Duration::from_millis(500), db.write()).await.is_err());
    db.ping().await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_points_to_pg_dump() {
    let place = Place::postgres().await;
    let refused = sayso_db::backup(&place.location, &place.folder.path().join("copy"));
    assert!(refused.unwrap_err().to_string().contains("pg_dump"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_refused_login_does_not_show_the_password() {
    let url = format!("postgres://postgres:hunter2@{}/postgres", Place::postgres().await.address());
    let error = open(&url).await.err().unwrap();
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("authentication failed") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_user_who_does_not_own_the_database_is_told_so() {
    let (place, user) = (Place::postgres().await, format!("guest_{}", fastrand::u64(..)));
    let set_up =
        format!("CREATE USER {user} PASSWORD 'x'; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    plain_client(&place.location).await.batch_execute(&set_up).await.unwrap();
    let url = format!("postgres://{user}:x@{}", place.location.split_once('@').unwrap().1);
    let error = open(&url).await.err().unwrap().to_string();
    assert!(error.contains("must own the database"), "{error}");
}

#[tokio::test]
async fn a_port_where_nothing_listens_is_named_as_the_cause() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("postgres://sayso@{}/sayso", socket.local_addr().unwrap());
    let error = open(&url).await.err().unwrap().to_string();
    assert!(error.contains("check the URL's host and port"), "{error}");
}

#[test]
fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
    for (rest, cause) in [
        ("hunter2@localhost/db?sslmode=maybe", "sslmode"),
        ("hunter2@localhost/db?sslmode=verify-ca", "sslrootcert"),
        ("hunter2@localhost/db?sslrootcert=missing.pem", "missing.pem"),
        ("hunter2@localhost/db?pool_size=0", "pool_size"),
        ("hunter2@localhost/db?colour=red", "colour"),
        ("hunter2@localhost/db?gssencmode=require", "gssencmode"),
        ("hunter2@localhost/db?client_encoding=LATIN1", "client_encoding"),
        ("hunter2@localhost/db?sslcrl=revoked.pem", "sslcrl"),
        ("hunter2@localhost/db?sslcert=own.pem", "sslkey"),
        ("hunter2@localhost:port/db", "port"),
        ("hunter2@localhost/db?target_session_attrs=any", "read-write"),
        ("hunter2@localhost/db?host=/run/postgresql", "not both"),
        ("hunter2@localhost/db?port=5433", "not both"),
        ("a@hunter2@localhost/db", "%40"),
        ("a?hunter2=@localhost/db", "%3F"),
        ("@localhost/db?password=a&hunter2=", "invalid"),
    ] {
        let error = Db::check_url(&format!("postgresql://sayso:{rest}")).expect_err(rest);
        let shown = format!("{error} {error:?}");
        assert!(matches!(error, Error::Url(_)), "{shown}");
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
    }
}
