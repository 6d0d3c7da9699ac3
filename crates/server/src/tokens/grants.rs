//! A grant is a line of refresh tokens, each replacing the last: for one login of an agent, or for
//! the instances that one request gave it.

use jiff::Timestamp;
use sayso_db::{Json, Sql, Tx};
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{ErrorCode, Identifier, Scope};

use super::Authority;
use super::refresh_token::RefreshToken;
use crate::audit::Entry;
use crate::clients::AuthenticatedClient;
use crate::connections::{self, Connection};
use crate::error::{Result, invalid_scope, invalid_target};
use crate::party::Party;
use crate::works::Line;
use crate::{Server, endings, locks};

pub struct Grant {
    pub id: String,
    pub client_id: String,
    /// Only a login has one. Instances carry their own.
    pub connection: Option<Connection>,
    /// What its tokens are for, unless a request names another of the instances' locations.
    pub resource: Identifier,
    pub scope: Scope,
    pub lines: Vec<Line>,
}

impl Grant {
    pub async fn insert(&self, tx: &mut Tx) -> Result<()> {
        let (now, connection_id) = (tx.now(), self.connection.as_ref().map(|it| &it.id));
        let instances = Json(Vec::from_iter(self.lines.iter().map(|line| &line.own.id)));
        tx.execute(
            "INSERT INTO grants (id, client_id, connection_id, resource, scope, instances, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
            &[&self.id, &self.client_id, &connection_id, &self.resource, &self.scope, &instances, &now],
        )
        .await?;
        Ok(())
    }

    /// `None` once it or its connection has ended.
    pub async fn live(sql: &mut Sql, id: String) -> Result<Option<Self>> {
        let query = "SELECT client_id, connection_id, resource, scope, instances FROM grants
                     WHERE id = $1 AND ended_at IS NULL";
        let row: Option<((_, Option<String>), _, _, Json<Vec<_>>)> =
            sql.optional(query, &[&id]).await?;
        let Some(((client_id, connection_id), resource, scope, Json(instances))) = row else {
            return Ok(None);
        };
        let connection = match connection_id {
            None => None,
            Some(id) => match connections::live(sql, &id).await? {
                None => return Ok(None),
                live => live,
            },
        };
        let Some(lines) = Line::all(sql, &instances).await? else { return Ok(None) };
        Ok(Some(Self { id, client_id, connection, resource, scope, lines }))
    }

    pub fn subject(&self) -> &str {
        let person = self.connection.as_ref().map(|connection| connection.sub.as_str());
        person.or(self.lines.first().map(Line::subject)).unwrap_or(&self.client_id)
    }

    /// The person whose authority it uses.
    pub fn principal(&self) -> Option<&str> {
        let person = self.connection.as_ref().map(|connection| connection.sub.as_str());
        person.or(self.lines.first().map(|line| line.own.principal.as_str()))
    }

    /// A grant with instances is good while any one of them is.
    pub fn require_active(&self, now: Timestamp) -> Result<()> {
        match self.lines.first() {
            Some(first) if self.lines.iter().all(|line| line.ending(now).is_some()) => {
                first.require_active(now, ErrorCode::InvalidGrant)
            }
            _ => Ok(()),
        }
    }

    /// A new access token, and a refresh token in place of `replaced`.
    pub async fn issue(
        &self,
        server: &Server,
        tx: &mut Tx,
        client: &AuthenticatedClient,
        asked_scope: Option<Scope>,
        named_resource: Option<&str>,
        replaced: Option<&RefreshToken>,
    ) -> Result<TokenResponse> {
        let now = server.now();
        let resource = named_resource.map_or(Ok(self.resource.clone()), str::parse);
        let resource = resource.ok().filter(|it| *it == self.resource || self.is_at(it));
        let resource =
            resource.ok_or_else(|| invalid_target("`resource` must be one that was granted"))?;
        let (active, ended): (Vec<_>, Vec<_>) =
            (self.lines.iter().filter(|it| it.is_at(&resource)))
                .partition(|line| line.ending(now).is_none());
        if let (None, Some(line)) = (active.first(), ended.first()) {
            line.require_active(now, ErrorCode::InvalidGrant)?;
        }
        let place = active.first().and_then(|line| line.own.place(&resource));
        let granted = place.map_or(&self.scope, |place| &place.scope);
        let scope = asked_scope.unwrap_or_else(|| granted.clone());
        if !granted.covers(&scope) {
            return Err(invalid_scope("`scope` must be no wider than what was granted"));
        }
        let mut issued = Authority::new(client, &resource, scope)
            .through(self.connection.as_ref())
            .bounded_by(active.into_iter().cloned().collect())
            .ending_with([self.id.clone()])
            .issue(server, tx)
            .await?;

        let longest = now + server.lifetimes.refresh_token.get();
        let last_end = self.lines.iter().map(|line| line.own.expires_at).max();
        let expires_at = last_end.map_or(longest, |end| end.min(longest));
        // Any other client's credential already does what the key would (RFC 9449, section 5).
        let key = client.key.as_deref().filter(|_| client.is_public());
        let token = RefreshToken::create(tx, &self.id, replaced, expires_at, key).await?;
        issued.refresh_token = Some(token);
        Ok(issued)
    }

    fn is_at(&self, resource: &Identifier) -> bool {
        self.lines.iter().any(|line| line.is_at(resource))
    }
}

/// The scope of each live login through a connection.
pub async fn scopes_of(sql: &mut Sql, connection_id: &str) -> Result<Vec<Scope>> {
    let query = "SELECT scope FROM grants WHERE connection_id = $1 AND ended_at IS NULL";
    Ok(sql.all(query, &[&connection_id]).await?)
}

/// Ends a grant with its tokens and instances. A connection goes with its last login. The caller
/// has locked the grant's principal.
pub async fn end(tx: &mut Tx, id: &str, by: &Party) -> Result<()> {
    locks::grant(tx, id).await?;
    let now = tx.now();
    let end = "UPDATE grants SET ended_at = $2 WHERE id = $1 AND ended_at IS NULL
               RETURNING client_id, connection_id, resource, instances";
    let ended: Option<(String, Option<String>, Identifier, _)> =
        tx.optional(end, &[&id, &now]).await?;
    let Some((client_id, connection_id, resource, Json::<Vec<_>>(instances))) = ended else {
        return Ok(());
    };
    RefreshToken::delete_all(tx, id).await?;
    let entry = Entry::ending(tx, "grant.revoked", by, id).about(None, Some(&client_id));
    entry.saying(resource.as_str()).record(tx).await?;
    // A token for another location holds one of the instances, and ends with that.
    endings::announce(tx, id, Some(&resource), EndReason::Revoked);
    for line in Line::all(tx, &instances).await?.unwrap_or_default() {
        line.own.outline().revoke(tx, by).await?;
    }
    let Some(connection_id) = connection_id else { return Ok(()) };
    if scopes_of(tx, &connection_id).await?.is_empty() {
        connections::end(tx, &connection_id, by).await?;
    }
    Ok(())
}
