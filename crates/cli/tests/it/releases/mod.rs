//! What a release stored opens, whole, in every later one. See `docs/internals/stored-data.md`.
//!
//! Each kind of record has a file, whose `write` leaves such records and whose `read` uses them.

mod accounts;
mod agents;
mod approvals;
mod audit;
mod database;
mod guardrails;
mod keys;
mod mcp;
mod money;
mod notifications;
mod people;
mod plans;
mod rides;
mod site;
mod tools;
mod works;

use std::path::{Path, PathBuf};
use std::{env, fs};

use database::Engine;
use sayso_db::Clock;
use sayso_protocol::secret;
use serde_json::{Map, Value};
use site::Site;
use tempfile::TempDir;

#[tokio::test]
async fn every_record_of_release_0_1_works_in_sqlite() {
    read(&released("0.1"), Engine::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_record_of_release_0_1_works_in_postgres() {
    read(&released("0.1"), Engine::Postgres).await;
}

#[tokio::test]
async fn every_record_of_release_0_2_works_in_sqlite() {
    read(&released("0.2"), Engine::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_record_of_release_0_2_works_in_postgres() {
    read(&released("0.2"), Engine::Postgres).await;
}

#[tokio::test]
async fn of_the_people_whom_release_0_1_let_into_a_shared_account_the_first_stays_in_sqlite() {
    only_the_first_stays(Engine::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_the_people_whom_release_0_1_let_into_a_shared_account_the_first_stays_in_postgres() {
    only_the_first_stays(Engine::Postgres).await;
}

async fn only_the_first_stays(engine: Engine) {
    let mut site = load(&released("0.1"), engine).await;
    let credential = r#"credential = { header = "X-Key", secret = { file = "company.key" } }"#;
    site.world.edit("hold = 1", &format!("hold = 1\n{credential}"));
    site.world.restart().await;
    site.client.refresh(&site.refresh_token("Runner"), &[]).await.ok();
    let ended = site.world.audit(&["--event", "connection.ended"]).await;
    let by_server = ended.iter().filter(|entry| entry["actor"] == "server");
    assert_eq!(by_server.count(), 1, "{ended:?}");
    let again = site.browser("hana").open(&site.agent("Public").authorize_url(&[])).await;
    again.shows("alice connected first");
}

#[tokio::test]
async fn every_record_written_today_works_in_sqlite() {
    write_and_read(&[Engine::Sqlite]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_whole_set_written_today_works_in_both_engines() {
    let set = write_and_read(&[Engine::Sqlite, Engine::Postgres]).await;
    if let Ok(release) = env::var("SAYSO_KEEP_RELEASE") {
        copy_to_new_folder(set.path(), &released(&release));
    }
}

async fn write_and_read(engines: &[Engine]) -> TempDir {
    let set = TempDir::new().unwrap();
    copy_to_new_folder(&in_crate("tests/it/releases/config"), &set.path().join("config"));
    for &engine in engines {
        Box::pin(write(set.path(), engine)).await;
        Box::pin(read(set.path(), engine)).await;
    }
    set
}

async fn write(set: &Path, engine: Engine) {
    let clock = Clock::stopped_at(Clock::default().now());
    let mut site = Site::new(set, engine, clock, Map::new(), 503).await;
    site.add_person("alice", "").await;
    site.add_agent("Runner", "--owner alice").await;
    site.cast("alice", "Runner");
    site.world.restart().await;
    keys::leak(&mut site).await;

    // Commands keep the system's time, so what they will be asked about is written before the
    // clock runs ahead of that. So is what must have grown old.
    agents::write(&site).await;
    works::write(&site).await;
    approvals::write_one_to_expire(&site).await;
    notifications::subscribe(&site).await;
    keys::rotate(&mut site).await;
    let mut pruner = sayso_db::Pruner::new(site.world.db().clone());
    site.world.advance(60);
    pruner.next_pass(&[], std::time::Duration::ZERO).await.unwrap();

    Box::pin(approvals::write(&site)).await;
    people::write(&site).await;
    guardrails::write(&site).await;
    works::write_rate(&site).await;
    mcp::write(&site).await;
    accounts::write(&site).await;
    tools::write(&site).await;
    money::write(&site).await;
    plans::write(&site).await;
    Box::pin(rides::write(&mut site)).await;
    notifications::write(&site).await;
    keys::write(&site).await;

    site.world.stop().await;
    site.keep("migrations", migrations());
    database::save(&site, set, engine).await;
    let held = serde_json::to_string_pretty(&site.all_kept()).unwrap();
    fs::write(set.join(engine.holders_file()), held + "\n").unwrap();
}

/// A copy of the set, on which Sayso has not started.
async fn load(set: &Path, engine: Engine) -> Site {
    let held: Map<String, Value> =
        serde_json::from_slice(&fs::read(set.join(engine.holders_file())).unwrap()).unwrap();
    let today = migrations();
    for (file, hash) in held["migrations"].as_object().unwrap() {
        assert_eq!(today.get(file), Some(hash), "{file} is released; add a step instead");
    }
    let clock = Clock::stopped_at(held["written at"].as_str().unwrap().parse().unwrap());
    let mut site = Site::new(set, engine, clock, held, 200).await;
    database::load(&site, set, engine).await;
    site.cast("alice", "Runner");
    site
}

async fn read(set: &Path, engine: Engine) {
    let mut site = load(set, engine).await;
    works::read_meanings(&site).await;
    site.world.restart().await;

    keys::read(&site).await;
    people::read(&site).await;
    Box::pin(approvals::read(&site)).await;
    money::read(&site).await;
    plans::read(&site).await;
    works::read(&site).await;
    guardrails::read(&site).await;
    agents::read(&site).await;
    mcp::read(&site).await;
    accounts::read(&site).await;
    tools::read(&site).await;
    Box::pin(rides::read(&mut site)).await;
    // Late, because it moves the clock.
    notifications::read(&site).await;
    rides::read_later(&mut site).await;
    site.world.stop().await;
}

/// The hash of each migration, whatever line endings it was checked out with.
fn migrations() -> Map<String, Value> {
    let mut hashes = Map::new();
    for part in ["db", "gateway", "guard", "server"] {
        for file in fs::read_dir(in_crate(&format!("../{part}/migrations"))).unwrap().flatten() {
            let text = fs::read_to_string(file.path()).unwrap().replace('\r', "");
            let name = format!("{part}/migrations/{}", file.file_name().display());
            hashes.insert(name, secret::hash(&text).into());
        }
    }
    hashes
}

fn released(release: &str) -> PathBuf {
    in_crate("tests/releases").join(release)
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn copy_to_new_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::create_dir(to).unwrap_or_else(|error| panic!("cannot make {}: {error}", to.display()));
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_to_new_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}
