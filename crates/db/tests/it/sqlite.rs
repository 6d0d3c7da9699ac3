use std::process::{Command, Stdio};

use sayso_db::{Error, backup};

use crate::place::{ADD, Place, add, ids, open};

#[tokio::test]
async fn processes_that_create_the_file_together_all_start() {
    const FILE: &str = "SAYSO_TEST_SHARED_FILE";
    if let Ok(file) = std::env::var(FILE) {
        return add(&open(&file).await.unwrap(), std::process::id().into()).await.unwrap();
    }
    for _ in 0..5 {
        let place = Place::sqlite();
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.arg("processes_that_create_the_file").env(FILE, &place.location);
        let children: Vec<_> = (0..6).map(|_| again.stdout(Stdio::piped()).spawn()).collect();
        for child in children {
            let output = child.unwrap().wait_with_output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        }
        assert_eq!(ids(&place.open().await).await.len(), 6);
    }
}

#[tokio::test]
async fn a_backup_is_private_and_holds_what_was_committed_and_no_more() {
    let place = Place::sqlite();
    let (db, copy) = (place.open().await, place.folder.path().join("copy.db"));
    add(&db, 1).await.unwrap();
    let mut unfinished = db.write().await.unwrap();
    unfinished.execute(ADD, &[&2_i64]).await.unwrap();
    backup(&place.location, &copy).unwrap();
    unfinished.commit().await.unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&copy.metadata().unwrap()) & 0o777, 0o600);
    assert_eq!(ids(&open(copy.to_str().unwrap()).await.unwrap()).await, [1]);
}

#[tokio::test]
async fn a_backup_overwrites_nothing() {
    let place = Place::sqlite();
    let (_db, taken) = (place.open().await, place.folder.path().join("taken"));
    std::fs::write(&taken, "precious").unwrap();
    assert!(matches!(backup(&place.location, &taken), Err(Error::BackupExists(_))));
    assert_eq!(std::fs::read_to_string(taken).unwrap(), "precious");
}
