//! Saving a database into a set, and putting a copy of it in place.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::NamedTempFile;

use super::site::Site;
use crate::world::fresh_database;

#[derive(Clone, Copy)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub fn holders_file(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite.json",
            Self::Postgres => "postgres.json",
        }
    }

    /// The value of `database` in the configuration.
    pub async fn empty_database(self, folder: &Path) -> String {
        match self {
            Self::Sqlite => {
                NamedTempFile::new_in(folder).unwrap().persist(folder.join("sayso.db")).unwrap();
                "sayso.db".to_owned()
            }
            Self::Postgres => {
                env::var("SAYSO_TEST_POSTGRES").expect("see .ci/postgres.sh");
                fresh_database().await
            }
        }
    }
}

pub async fn save(site: &Site, set: &Path, engine: Engine) {
    match engine {
        Engine::Sqlite => {
            let saved =
                site.world.sayso(&["backup", set.join("sqlite.db").to_str().unwrap()]).await;
            assert_eq!(saved.code, Some(0), "{saved:?}");
            // A set stands for a database in use, which is not recovered when it starts.
            let copy = rusqlite::Connection::open(set.join("sqlite.db")).unwrap();
            let unmark = "DELETE FROM used_once WHERE hash = 'is a backup'";
            assert_eq!(copy.execute(unmark, []), Ok(1));
        }
        Engine::Postgres => fs::write(set.join("postgres.sql"), dump(&site.database)).unwrap(),
    }
}

/// Without psql's own commands, and without settings, some of which older servers do not know.
fn dump(url: &str) -> String {
    let pg_dump = Path::new(&env::var("SAYSO_TEST_POSTGRES_BIN").unwrap()).join("pg_dump");
    let options = ["--no-owner", "--no-privileges", "--inserts", url];
    let output = Command::new(pg_dump).args(options).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let dropped = ["\\", "--", "SET ", "SELECT pg_catalog.set_config"];
    let is_kept = |line: &&str| !line.is_empty() && !dropped.iter().any(|it| line.starts_with(it));
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect()
}

/// Sayso has not opened the copy yet, so the SQL here meets the tables as they were released.
pub async fn load(site: &Site, set: &Path, engine: Engine) {
    let (copy, list_tables) = match engine {
        Engine::Sqlite => {
            let file = site.world.folder.path().join(&site.database);
            fs::write(&file, fs::read(set.join("sqlite.db")).unwrap()).unwrap();
            let copy = Direct::Sqlite(rusqlite::Connection::open(file).unwrap());
            (copy, "SELECT name FROM sqlite_schema WHERE type = 'table'")
        }
        Engine::Postgres => {
            let connected = tokio_postgres::connect(&site.database, tokio_postgres::NoTls).await;
            let (client, connection) = connected.unwrap();
            tokio::spawn(connection);
            let dump = fs::read_to_string(set.join("postgres.sql")).unwrap();
            client.batch_execute(&dump).await.unwrap();
            (
                Direct::Postgres(client),
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
            )
        }
    };
    let tables = copy.texts(list_tables).await;
    assert!(tables.iter().any(|it| it == "schema_versions"), "{tables:?}");
    for table in tables {
        let rows = copy.texts(&format!("SELECT 'row' FROM {table} LIMIT 1")).await;
        assert!(!rows.is_empty(), "the set has no row in {table}");
    }

    // Sayso connects to these URLs, and their servers now have other ports.
    for (table, column, then, now) in [
        ("devices", "endpoint", site.kept("receiver"), &site.receiver.url),
        ("clients", "credential", site.kept("publisher"), &site.publisher),
    ] {
        let update = format!(
            "UPDATE {table} SET {column} = REPLACE({column}, '{then}', '{now}')
             WHERE {column} LIKE '%{then}%' RETURNING id"
        );
        assert_eq!(copy.texts(&update).await.len(), 1, "{update}");
    }
}

enum Direct {
    Sqlite(rusqlite::Connection),
    Postgres(tokio_postgres::Client),
}

impl Direct {
    /// The first column of each row.
    async fn texts(&self, sql: &str) -> Vec<String> {
        match self {
            Self::Sqlite(file) => {
                let mut statement = file.prepare(sql).unwrap();
                statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
            }
            Self::Postgres(client) => {
                client.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
            }
        }
    }
}
