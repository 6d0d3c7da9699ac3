//! Sealing what keeps changing. The master key seals only the keys that do it, so a running node
//! loses nothing that it seals while the master key is being changed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{MasterKey, store};
use crate::{Db, Error, Result, Tx};

/// One purpose's keys as they were when it was opened, the newest first.
pub struct Sealer(Vec<MasterKey>);

impl Sealer {
    /// Makes the first key if there is none.
    pub async fn open(db: &Db, master: &MasterKey, purpose: &str) -> Result<Self> {
        let mut tx = db.write().await?;
        store::lock_all(&mut tx, master).await?;
        let query = "SELECT sealed FROM sealing_keys WHERE purpose = $1 ORDER BY serial DESC";
        let mut stored: Vec<String> = tx.all(query, &[&purpose]).await?;
        if stored.is_empty() {
            stored.push(add(&mut tx, master, purpose, 0).await?);
        }
        tx.commit().await?;
        let open = |sealed: &String| {
            let key = master.unseal(sealed, purpose).ok_or(Error::WrongMasterKey)?;
            String::from_utf8_lossy(&key).parse()
        };
        stored.iter().map(open).collect::<Result<_>>().map(Self)
    }

    /// It opens only for the same `owner`.
    pub fn seal(&self, content: &impl Serialize, owner: &str) -> Result<String> {
        let content = serde_json::to_vec(content).map_err(|_| Error::Key)?;
        self.0.first().ok_or(Error::Key)?.seal(content, owner)
    }

    pub fn unseal<T: DeserializeOwned>(&self, sealed: &str, owner: &str) -> Result<T> {
        let content = self.0.iter().find_map(|key| key.unseal(sealed, owner));
        // The parser's message could quote a secret.
        serde_json::from_slice(&content.ok_or(Error::WrongMasterKey)?)
            .map_err(|_| Error::Corrupt("what was sealed cannot be read".to_owned()))
    }
}

/// Also adds a key to each purpose, which an old copy of the database does not hold.
pub(super) async fn move_to(tx: &mut Tx, old: &MasterKey, new: &MasterKey) -> Result<()> {
    let query = "SELECT purpose, serial, sealed FROM sealing_keys ORDER BY purpose, serial DESC";
    let stored: Vec<(String, i64, String)> = tx.all(query, &[]).await?;
    let mut last = None;
    for (purpose, serial, sealed) in &stored {
        let key = old.unseal(sealed, purpose).ok_or(Error::WrongMasterKey)?;
        let reseal = "UPDATE sealing_keys SET sealed = $3 WHERE purpose = $1 AND serial = $2";
        tx.execute(reseal, &[purpose, serial, &new.seal(key, purpose)?]).await?;
        if last.replace(purpose) != Some(purpose) {
            add(tx, new, purpose, serial + 1).await?;
        }
    }
    Ok(())
}

async fn add(tx: &mut Tx, master: &MasterKey, purpose: &str, serial: i64) -> Result<String> {
    let sealed = master.seal(MasterKey::generate()?.into_bytes(), purpose)?;
    let insert = "INSERT INTO sealing_keys (purpose, serial, sealed) VALUES ($1, $2, $3)";
    tx.execute(insert, &[&purpose, &serial, &sealed]).await.map(|_| sealed)
}
