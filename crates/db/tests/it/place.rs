//! A database of its own for each test.

use std::time::Duration;

use sayso_db::{Clock, Db, Result, Schema};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

pub const NOTES: Schema =
    Schema::new("notes", &["CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT)"]);

/// Ends a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Place {
    pub location: String,
    pub clock: Clock,
    pub folder: TempDir,
}

impl Place {
    pub async fn new() -> Self {
        match std::env::var_os("SAYSO_TEST_POSTGRES") {
            Some(_) => Self::postgres().await,
            None => Self::sqlite(),
        }
    }

    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let location = folder.path().join("sayso.db").to_str().unwrap().to_owned();
        Self { location, clock: Clock::default(), folder }
    }

    pub async fn postgres() -> Self {
        let admin = std::env::var("SAYSO_TEST_POSTGRES").expect("SAYSO_TEST_POSTGRES");
        let name = format!("test_{}", fastrand::u64(..));
        plain_client(&admin).await.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        let location = format!("{}/{name}", admin.rsplit_once('/').unwrap().0);
        Self { location, ..Self::sqlite() }
    }

    /// Each handle stands for a node.
    pub async fn open(&self) -> Db {
        self.open_with(&[&NOTES]).await.unwrap()
    }

    pub async fn open_with(&self, schemas: &[&Schema]) -> Result<Db> {
        Db::open(&self.location, schemas, self.clock.clone()).await
    }

    /// The `host:port` of a PostgreSQL URL.
    pub fn address(&self) -> &str {
        self.location.split_once('@').unwrap().1.split_once('/').unwrap().0
    }
}

pub async fn open(location: &str) -> Result<Db> {
    Db::open(location, &[&NOTES], Clock::default()).await
}

pub async fn plain_client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub const ADD: &str = "INSERT INTO notes (id) VALUES ($1)";

pub async fn add(db: &Db, id: i64) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute(ADD, &[&id]).await?;
    tx.commit().await
}

pub async fn ids(db: &Db) -> Vec<i64> {
    db.read().all("SELECT id FROM notes ORDER BY id", &[]).await.unwrap()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("it never came to hold");
}
