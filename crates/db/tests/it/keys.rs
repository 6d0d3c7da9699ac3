use std::time::Duration;

use futures_util::future::join_all;
use sayso_db::{
    Db, Error, KeyState, Keyring, MasterKey, change_master_key, list_keys, rotate_keys,
    rotate_keys_immediately,
};
use sayso_protocol::jose::Jwt;
use sayso_protocol::token::MAX_ACCESS_LIFETIME;
use serde_json::json;

use crate::place::{NOTES, Place, eventually};

fn master() -> MasterKey {
    MasterKey::generate().unwrap().parse().unwrap()
}

/// A running node, and the command line beside it.
async fn running() -> (Place, MasterKey, Keyring, Db) {
    let (place, master) = (Place::new().await, master());
    let ring = Keyring::open(&place.open().await, &master, "tokens").await.unwrap();
    let db = place.open().await;
    (place, master, ring, db)
}

fn sign(ring: &Keyring) -> String {
    ring.signer().sign("test+jwt", &json!({})).unwrap()
}

fn accepts(ring: &Keyring, token: &str) -> bool {
    Jwt::parse(token).unwrap().verify(&ring.key_set()).is_ok()
}

async fn states(db: &Db) -> Vec<KeyState> {
    list_keys(db).await.unwrap().iter().map(|key| key.state).collect()
}

#[tokio::test]
async fn nodes_that_start_together_share_one_key() {
    let (place, master) = (Place::new().await, master());
    let start = async |_| Keyring::open(&place.open().await, &master, "tokens").await.unwrap();
    let rings = join_all((0..4).map(start)).await;
    assert!(rings.iter().all(|ring| accepts(ring, &sign(&rings[0]))));
}

#[tokio::test]
async fn a_key_is_published_before_it_signs_and_until_all_that_it_signed_has_expired() {
    let (place, master, ring, db) = running().await;
    let old = ring.signer().id().to_owned();
    let new = rotate_keys(&db, &master, None).await.unwrap().remove(0).id;
    eventually(async || ring.is_valid(&new)).await;
    assert_eq!(ring.public_keys()["keys"][1]["kid"], new);

    place.clock.advance(Duration::from_mins(9));
    assert_eq!(ring.signer().id(), old);
    assert!(matches!(states(&db).await[..], [KeyState::Signing, KeyState::Upcoming { .. }]));
    let last = sign(&ring);

    place.clock.advance(Duration::from_mins(1));
    assert_eq!(ring.signer().id(), new);
    place.clock.advance(MAX_ACCESS_LIFETIME);
    db.prune(&NOTES, db.clock().now(), Duration::ZERO).await.unwrap();
    assert!(accepts(&ring, &last));
    assert!(accepts(&Keyring::open(&db, &master, "tokens").await.unwrap(), &last));
    assert!(matches!(states(&db).await[..], [KeyState::Retiring { .. }, KeyState::Signing]));

    place.clock.advance(Duration::from_mins(6));
    assert!(!accepts(&ring, &last) && !ring.is_valid(&old));
    db.prune(&NOTES, db.clock().now(), Duration::ZERO).await.unwrap();
    assert_eq!(states(&db).await, [KeyState::Retired, KeyState::Signing]);
}

#[tokio::test]
async fn a_second_rotation_during_the_first_lets_each_key_sign_in_turn() {
    let (place, master, ring, db) = running().await;
    let mut keys = Vec::new();
    for _ in 0..2 {
        keys.extend(rotate_keys(&db, &master, None).await.unwrap());
        place.clock.advance(Duration::from_mins(3));
    }
    eventually(async || ring.is_valid(&keys[1].id)).await;
    for key in keys {
        place.clock.advance(Duration::from_mins(4));
        assert_eq!(ring.signer().id(), key.id);
    }
}

#[tokio::test]
async fn a_leaked_key_is_dropped_at_once_and_other_purposes_keep_theirs() {
    let (_place, master, ring, db) = running().await;
    let other = Keyring::open(&db, &master, "challenges").await.unwrap();
    let leaked = sign(&ring);
    rotate_keys(&db, &master, Some("tokens")).await.unwrap();
    let new = rotate_keys_immediately(&db, &master, Some("tokens")).await.unwrap().remove(0);
    eventually(async || ring.signer().id() == new.id).await;
    assert!(!accepts(&ring, &leaked) && accepts(&ring, &sign(&ring)));
    let listed = list_keys(&db).await.unwrap().into_iter();
    let listed: Vec<_> =
        listed.filter(|key| key.state != KeyState::Leaked).map(|key| key.id).collect();
    assert_eq!(listed, [other.signer().id(), &new.id]);
}

#[tokio::test]
async fn a_wrong_master_key_or_purpose_changes_nothing() {
    let (_place, right, _ring, db) = running().await;
    let (before, wrong) = (list_keys(&db).await.unwrap(), master());
    assert!(matches!(Keyring::open(&db, &wrong, "more").await, Err(Error::WrongMasterKey)));
    assert!(matches!(rotate_keys(&db, &wrong, None).await, Err(Error::WrongMasterKey)));
    assert!(matches!(change_master_key(&db, &wrong, &right).await, Err(Error::WrongMasterKey)));
    assert!(matches!(rotate_keys(&db, &right, Some("more")).await, Err(Error::NoSuchKeys(_))));
    assert_eq!(list_keys(&db).await.unwrap(), before);
}

#[tokio::test]
async fn a_node_with_the_old_master_key_works_on_and_says_when_it_cannot_follow() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
    let _logging = tracing::subscriber::set_default(subscriber);
    let ((_place, old, ring, db), new) = (running().await, master());
    assert_eq!(change_master_key(&db, &old, &new).await.unwrap(), 1);
    assert!(matches!(Keyring::open(&db, &old, "tokens").await, Err(Error::WrongMasterKey)));
    let restarted = Keyring::open(&db, &new, "tokens").await.unwrap();

    rotate_keys(&db, &new, None).await.unwrap();
    eventually(async || std::fs::read_to_string(&log).unwrap().contains("another master key"))
        .await;
    let token = sign(&ring);
    assert!(ring.can_sign() && accepts(&ring, &token) && accepts(&restarted, &token));

    rotate_keys_immediately(&db, &new, None).await.unwrap();
    eventually(async || !ring.can_sign()).await;
    assert!(!accepts(&ring, &token));
}
