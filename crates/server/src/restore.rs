//! Making a restored database safe: it has forgotten what was spent, used or ended since its backup.

use sayso_db::{Db, MasterKey, Tx};
use sayso_protocol::ending::EndReason;

use crate::audit::Entry;
use crate::error::{AdminError, Result};
use crate::party::Party;
use crate::{TOKEN_KEYS, approvals, connections, locks, works};

/// Ends every access token, work, open request, connection, login and invitation.
pub async fn end_restored(db: &Db, master: &MasterKey) -> Result<(), AdminError> {
    match sayso_db::rotate_keys_immediately(db, master, Some(TOKEN_KEYS)).await {
        // A server that never started has signed nothing.
        Ok(_) | Err(sayso_db::Error::NoSuchKeys(_)) => {}
        Err(error) => return Err(error.into()),
    }
    for sub in db.read().all::<String>("SELECT sub FROM people", &[]).await? {
        let mut tx = db.write().await?;
        end_for(&mut tx, &sub).await?;
        tx.commit().await?;
    }
    let mut tx = db.write().await?;
    for table in ["invitations", "ceremonies", "pushed_requests", "outbox"] {
        tx.execute(&format!("DELETE FROM {table}"), &[]).await?;
    }
    Entry::change(&tx, "database.restored", &Party::Server, "").record(&mut tx).await?;
    Ok(tx.commit().await?)
}

async fn end_for(tx: &mut Tx, sub: &str) -> Result<()> {
    locks::person(tx, sub).await?;
    tx.execute("UPDATE people SET epoch = epoch + 1 WHERE sub = $1", &[&sub]).await?;
    approvals::close_for_principal(tx, sub).await?;
    for work in works::open_works_of(tx, sub).await? {
        works::end(tx, &work, EndReason::Terminated, &Party::Server).await?;
    }
    for (id, ..) in connections::of_person(tx, sub).await? {
        connections::end(tx, &id, &Party::Server).await?;
    }
    Ok(())
}
