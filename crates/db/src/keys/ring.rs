//! The keys that a running process holds, kept in step with the database and the clock.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use sayso_protocol::jose::{KeySet, SigningKey};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::store::{self, Stored, Term};
use super::{MasterKey, TOPIC};
use crate::{Db, Error, Result, Subscription};

/// Catches a change whose event was pruned during a long outage.
const RELOAD_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// The keys for one purpose, such as access tokens or one resource's challenges.
pub struct Keyring {
    view: Arc<Mutex<View>>,
    source: Source,
    _follower: AbortOnDropHandle<()>,
}

type Held = Vec<(Arc<SigningKey>, Term)>;

/// How things stand until `stale_at`.
struct View {
    published: Held,
    signer: Arc<SigningKey>,
    key_set: Arc<KeySet>,
    stale_at: Timestamp,
}

impl Keyring {
    /// Loads the keys for `purpose`, making the first if there is none, and follows rotations.
    pub async fn open(db: &Db, master: &MasterKey, purpose: &str) -> Result<Self> {
        let changes = db.subscribe(TOPIC, Some(purpose));
        let (mut tx, now) = (db.write().await?, db.clock().now());
        if !store::lock_all(&mut tx, master).await?.iter().any(|key| key.purpose == purpose) {
            store::add(&mut tx, master, purpose, now).await?;
        }
        let stored = store::all(&mut tx).await?;
        tx.commit().await?;
        let source = Source { db: db.clone(), master: master.clone(), purpose: purpose.to_owned() };
        let held = source.unseal(&stored, &Held::new());
        let first = Arc::clone(&held.first().ok_or(Error::Key)?.0);
        let view = Arc::new(Mutex::new(View::new(held, first, now)?));
        let follower = tokio::spawn(source.clone().follow(changes, Arc::clone(&view)));
        Ok(Self { view, source, _follower: AbortOnDropHandle::new(follower) })
    }

    pub fn signer(&self) -> Arc<SigningKey> {
        Arc::clone(&self.view().signer)
    }

    /// A key by its id, even a retired one, for a peer that is tied to it. `None` if it has leaked.
    pub async fn past_or_present(&self, kid: &str) -> Result<Option<Arc<SigningKey>>> {
        let held =
            self.view().published.iter().map(|(key, _)| key).find(|it| it.id() == kid).cloned();
        if held.is_some() {
            return Ok(held);
        }
        let Source { db, master, purpose } = &self.source;
        let stored = store::all(&mut db.read()).await?;
        let found = stored.iter().find(|key| key.id == kid && !key.term.is_leaked());
        let unseal =
            |key: &Stored| master.unseal_key(&key.sealed, purpose).ok_or(Error::WrongMasterKey);
        Ok(found.map(unseal).transpose()?.map(Arc::new))
    }

    /// For checking our own signatures.
    pub fn key_set(&self) -> Arc<KeySet> {
        Arc::clone(&self.view().key_set)
    }

    /// The JWK Set to publish.
    pub fn public_keys(&self) -> Value {
        document(&self.view().published)
    }

    /// Whether what this key signed still counts. For those who remember a signature check.
    pub fn is_valid(&self, kid: &str) -> bool {
        self.view().publishes(kid)
    }

    /// False if the signer is gone and its successor is sealed under another master key. What this
    /// process signs is then refused everywhere, so it is not ready.
    pub fn can_sign(&self) -> bool {
        let view = self.view();
        view.publishes(view.signer.id())
    }

    fn view(&self) -> MutexGuard<'_, View> {
        let (now, mut view) = (self.source.db.clock().now(), lock(&self.view));
        if now >= view.stale_at {
            let held = view.published.clone();
            view.update(held, now);
        }
        view
    }
}

impl View {
    /// `last_signer` stays only if no other key is left.
    fn new(mut published: Held, last_signer: Arc<SigningKey>, now: Timestamp) -> Result<Self> {
        published.retain(|(_, term)| term.is_published(now));
        let terms = || published.iter().map(|(_, term)| *term);
        let signer = published.get(store::signer_among(terms(), now));
        let changes = terms().flat_map(|term| [Some(term.signs_from), term.published_until]);
        let key_set = serde_json::from_value(document(&published)).map_err(|_| Error::Key)?;
        Ok(Self {
            signer: signer.map_or(last_signer, |(key, _)| Arc::clone(key)),
            key_set: Arc::new(key_set),
            stale_at: changes.flatten().filter(|time| *time > now).min().unwrap_or(Timestamp::MAX),
            published,
        })
    }

    fn update(&mut self, held: Held, now: Timestamp) {
        match Self::new(held, Arc::clone(&self.signer), now) {
            Ok(view) => *self = view,
            Err(error) => tracing::error!(%error, "the signing keys cannot be updated"),
        }
    }

    fn publishes(&self, kid: &str) -> bool {
        self.published.iter().any(|(key, _)| key.id() == kid)
    }
}

#[derive(Clone)]
struct Source {
    db: Db,
    master: MasterKey,
    purpose: String,
}

impl Source {
    async fn follow(self, mut changes: Subscription, view: Arc<Mutex<View>>) {
        let mut pause = RELOAD_INTERVAL;
        loop {
            let _ = tokio::time::timeout(pause, changes.changed()).await;
            let Ok(stored) = store::all(&mut self.db.read()).await else {
                pause = RETRY_PAUSE;
                continue;
            };
            pause = RELOAD_INTERVAL;
            let mut view = lock(&view);
            let held = self.unseal(&stored, &view.published);
            view.update(held, self.db.clock().now());
        }
    }

    /// A key that is held already is not unsealed again, as the master key may have changed.
    fn unseal(&self, stored: &[Stored], held: &Held) -> Held {
        let now = self.db.clock().now();
        let own = stored.iter().filter(|key| key.purpose == self.purpose);
        own.filter(|key| key.term.is_published(now))
            .filter_map(|Stored { id, purpose, sealed, term }| {
                let known = held.iter().map(|(key, _)| key).find(|key| key.id() == id);
                let key = known
                    .cloned()
                    .or_else(|| self.master.unseal_key(sealed, purpose).map(Arc::new));
                if key.is_none() {
                    tracing::error!(
                        purpose,
                        kid = id,
                        "a signing key is sealed under another master key; \
                         restart this process with the current master key"
                    );
                }
                Some((key?, *term))
            })
            .collect()
    }
}

fn document(keys: &Held) -> Value {
    json!({"keys": keys.iter().map(|(key, _)| key.public_jwk()).collect::<Vec<_>>()})
}

fn lock(view: &Mutex<View>) -> MutexGuard<'_, View> {
    view.lock().unwrap_or_else(PoisonError::into_inner)
}
