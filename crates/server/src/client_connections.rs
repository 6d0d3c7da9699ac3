//! What the tokens of a client that acts as itself descend from at one resource. Ending that ends
//! them, and leaves those for other resources.

use sayso_db::{Sql, Tx};
use sayso_protocol::ending::EndReason;
use sayso_protocol::{Identifier, secret};

use crate::admission::{self, Candidate};
use crate::audit::Entry;
use crate::clients::{self, Client};
use crate::error::Result;
use crate::party::Party;
use crate::resources::Resource;
use crate::{Server, endings, locks};

/// The id of the client's connection, which is made if there is none.
pub async fn open(server: &Server, client: &Client, resource: &Resource) -> Result<String> {
    let find = "SELECT id FROM client_connections WHERE client_id = $1 AND resource = $2";
    if let Some(id) = server.db.read().optional(find, &[&client.id, resource.id()]).await? {
        return Ok(id);
    }
    let (mut tx, person) = (server.db.write().await?, client.owner.as_deref());
    locks::client_for(&mut tx, &client.id, person.as_slice()).await?;
    clients::require_present(&mut tx, &client.id).await?;
    // A client that can have no token must not become the first at a shared account.
    clients::current_run(&mut tx, &client.id).await?;
    let candidate = Candidate { client_id: &client.id, person };
    admission::admit(server, &mut tx, candidate, resource).await?;
    let insert = "INSERT INTO client_connections (id, client_id, resource) VALUES ($1, $2, $3)
                  ON CONFLICT DO NOTHING";
    tx.execute(insert, &[&secret::id(), &client.id, resource.id()]).await?;
    let id = tx.one(find, &[&client.id, resource.id()]).await?;
    tx.commit().await?;
    Ok(id)
}

/// The id, client and resource of each. With `None`, those of the clients that have no owner.
pub async fn of_owner(
    sql: &mut Sql,
    owner: Option<&str>,
) -> Result<Vec<(String, String, Identifier)>> {
    let owned = "SELECT id, client_id, resource FROM client_connections
                 WHERE client_id IN (SELECT id FROM clients WHERE owner = $1)";
    let ownerless = "SELECT client_connections.id, client_id, resource
                     FROM client_connections JOIN clients ON clients.id = client_id
                     WHERE owner IS NULL";
    Ok(match owner {
        Some(owner) => sql.all(owned, &[&owner]).await?,
        None => sql.all(ownerless, &[]).await?,
    })
}

pub async fn end(tx: &mut Tx, id: &str, owner: Option<&str>, by: &Party) -> Result<()> {
    let end = "DELETE FROM client_connections WHERE id = $1 RETURNING client_id, resource";
    let ended: Option<(String, Identifier)> = tx.optional(end, &[&id]).await?;
    let Some((client_id, resource)) = ended else { return Ok(()) };
    endings::announce(tx, id, Some(&resource), EndReason::Revoked);
    let entry = Entry::ending(tx, "connection.ended", by, id).about(owner, Some(&client_id));
    entry.saying(resource.as_str()).record(tx).await
}

/// For a client that is being removed, which ends its tokens anyway.
pub async fn forget(tx: &mut Tx, client_id: &str) -> Result<()> {
    tx.execute("DELETE FROM client_connections WHERE client_id = $1", &[&client_id]).await?;
    Ok(())
}
