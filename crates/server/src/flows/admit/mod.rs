//! Admission: whose agents may have tokens for a resource at all.
//!
//! It is checked when a request is made and whenever a token is issued. What was issued under
//! earlier rules is ended by [`recheck`].

pub mod recheck;

use sayso_db::Sql;
use sayso_net::FetchError;
use sayso_protocol::text;

use super::resources::Resource;
use super::server::Server;
use crate::flows::logins::Logins;
use crate::model::client::Client;
use crate::model::error::{Error, Result, access_denied};
use crate::model::party::Party;
use crate::model::person::normalized;
use crate::model::settings::{Allow, AllowList};
use crate::store::connections::ResourceRecord;
use crate::store::locks::Locked;
use crate::store::{clients, connections, locks, people};

pub const FORBIDDEN: &str = "the server's policy does not let this agent connect here";

/// An agent, and the person whose authority it would use.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub client_id: &'a str,
    /// The person acted for, or else the client's owner. `None` if there is neither.
    pub person: Option<&'a str>,
}

impl<'a> Candidate<'a> {
    pub fn acting_for(client_id: &'a str, sub: &'a str) -> Self {
        Self { client_id, person: Some(sub) }
    }

    fn party(self) -> Party {
        match self.person {
            Some(sub) => Party::Person(sub.to_owned()),
            None => Party::Client(self.client_id.to_owned()),
        }
    }
}

pub enum Obstacle {
    /// By the id of the rule.
    Policy(String),
    NotListed,
    /// The shared account is this party's.
    Taken(Party),
    OutsideCompany,
    /// Another was first, and the resource has not said whether that matters.
    Unknown,
}

/// Refuses a candidate whom `allow` or policy keeps out.
pub async fn require(
    server: &Server,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<()> {
    let obstacle = obstacle(server, sql, candidate, resource).await?;
    refuse(sql, obstacle, candidate, resource).await
}

/// The same, for a request that goes on to policy, where a refusal leaves evidence.
pub async fn require_allowed(
    logins: &Logins,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<()> {
    let obstacle = by_allow(logins, sql, candidate, resource).await?;
    refuse(sql, obstacle, candidate, resource).await
}

/// As [`require`], and records the candidate if nobody was there before.
pub async fn admit(
    server: &Server,
    tx: &mut Locked,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<()> {
    // First, so that of two who come at once the loser sees the winner. A refusal undoes it.
    connections::claim_first(tx, resource.id(), &candidate.party()).await?;
    require(server, tx, candidate, resource).await
}

pub async fn obstacle(
    server: &Server,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<Option<Obstacle>> {
    if server.policy.can_forbid() {
        let Candidate { client_id, person } = candidate;
        let name = clients::name_of(sql, client_id).await?;
        let requester = people::requester(sql, client_id, &name, person).await?;
        if let Some(refusal) = server.policy.on_connection(&requester, resource.id(), sql.now()) {
            return Ok(Some(Obstacle::Policy(refusal.rule.unwrap_or_default())));
        }
    }
    by_allow(&server.logins, sql, candidate, resource).await
}

async fn by_allow(
    logins: &Logins,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<Option<Obstacle>> {
    if let Some(sub) = candidate.person
        && logins.company_refuses(sql, sub).await?
    {
        return Ok(Some(Obstacle::OutsideCompany));
    }
    let allow = match resource.allow() {
        Allow::Everyone => return Ok(None),
        Allow::Listed(list) => {
            return Ok((!is_listed(sql, list, candidate).await?).then_some(Obstacle::NotListed));
        }
        other => other,
    };
    let ResourceRecord { first_party, has_shared_account } =
        ResourceRecord::of(sql, resource.id()).await?;
    let Some(first) = first_party.filter(|it| *it != candidate.party()) else { return Ok(None) };
    Ok(match (allow, has_shared_account.or(resource.said_shared())) {
        (Allow::FirstOnly, _) | (_, Some(true)) => Some(Obstacle::Taken(first)),
        (_, Some(false)) => None,
        (_, None) => Some(Obstacle::Unknown),
    })
}

async fn refuse(
    sql: &mut Sql,
    obstacle: Option<Obstacle>,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<()> {
    let Some(obstacle) = obstacle else { return Ok(()) };
    let id = resource.id();
    let (list, name) = match candidate.person {
        Some(sub) => ("users", people::get(sql, sub).await?.username),
        None => ("clients", candidate.client_id.to_owned()),
    };
    let fix = format!("add {name} to `{list}` in its `allow` setting");
    Err(match obstacle {
        Obstacle::Policy(_) => access_denied(FORBIDDEN),
        Obstacle::NotListed => access_denied(format!(
            "{id} is only for those who are listed; ask whoever runs this server to {fix}"
        )),
        Obstacle::Taken(first) => {
            let first = text::plain(&people::name_of(sql, &first).await?, 100);
            access_denied(format!(
                "every agent at {id} acts as one shared account, and {first} connected first; ask \
                 {first} or whoever runs this server to {fix}"
            ))
        }
        Obstacle::OutsideCompany => {
            access_denied(format!("{name} is not among those whom company login allows"))
        }
        Obstacle::Unknown => Error::Unavailable(format!(
            "the metadata of {id} cannot be read, so it may have one account for every agent; try \
             again, or have `allow` set in its [[resource]]"
        )),
    })
}

async fn is_listed(sql: &mut Sql, list: &AllowList, candidate: Candidate<'_>) -> Result<bool> {
    let Some(sub) = candidate.person else {
        return Ok(list.clients.iter().any(|id| id == candidate.client_id));
    };
    let username = people::get(sql, sub).await?.username;
    Ok(list.users.iter().any(|name| normalized(name) == username)
        || people::groups(sql, sub).await?.iter().any(|group| list.groups.contains(group)))
}

/// The id of the live connection, which is made if there is none.
pub async fn connect(
    server: &Server,
    tx: &mut Locked,
    sub: &str,
    client_id: &str,
    resource: &Resource,
) -> Result<String> {
    admit(server, tx, Candidate::acting_for(client_id, sub), resource).await?;
    connections::insert(tx, sub, client_id, resource.id()).await?;
    connections::require(tx, sub, client_id, resource.id()).await
}

/// The id of the client's connection, which is made if there is none.
pub async fn connect_itself(
    server: &Server,
    client: &Client,
    resource: &Resource,
) -> Result<String> {
    if let Some(id) =
        connections::of_client_itself(&mut server.db.read(), &client.id, resource.id()).await?
    {
        return Ok(id);
    }
    let person = client.owner.as_deref();
    let mut tx = locks::client_for(&server.db, &client.id, person.as_slice()).await?;
    clients::require_present(&mut tx, &client.id).await?;
    // A client that can have no token must not become the first at a shared account.
    clients::current_run(&mut tx, &client.id).await?;
    let candidate = Candidate { client_id: &client.id, person };
    admit(server, &mut tx, candidate, resource).await?;
    let id = connections::insert_own(&mut tx, &client.id, resource.id()).await?;
    tx.commit().await?;
    Ok(id)
}

/// Reads the resource's metadata, if the candidate's admission may turn on it. Call this before
/// the transaction. While it cannot be read, only the first party gets in.
pub async fn learn(server: &Server, candidate: Candidate<'_>, resource: &Resource) -> Result<()> {
    if !matches!(resource.allow(), Allow::FirstOnlyIfShared) {
        return Ok(());
    }
    let known = ResourceRecord::of(&mut server.db.read(), resource.id()).await?;
    if known.has_shared_account.is_some() || known.first_party == Some(candidate.party()) {
        return Ok(());
    }
    let is_shared = match resource.metadata_now().await {
        Ok(metadata) => metadata.has_shared_account,
        // It publishes nothing, so it is no gateway.
        Err(error @ FetchError::Status(_)) if !error.is_transient() => false,
        Err(_) => return Ok(()),
    };
    note_shared(server, resource, is_shared).await
}

/// For a resource that has just started or reloaded, and may have been given a credential.
pub async fn learn_anew(server: &Server, resource: &Resource) -> Result<()> {
    if !matches!(resource.allow(), Allow::FirstOnlyIfShared) {
        return Ok(());
    }
    let metadata = resource.metadata_now().await;
    let metadata = metadata.map_err(|error| resource.unreadable(&error, Error::Unavailable))?;
    note_shared(server, resource, metadata.has_shared_account).await
}

async fn note_shared(server: &Server, resource: &Resource, is_shared: bool) -> Result<()> {
    let known = ResourceRecord::of(&mut server.db.read(), resource.id()).await?;
    if known.has_shared_account != Some(is_shared) {
        let mut tx = server.db.write().await?;
        connections::set_shared(&mut tx, resource.id(), is_shared).await?;
        tx.commit().await?;
    }
    // Also if that was known, as the last attempt may have failed from here on.
    if is_shared { Box::pin(recheck::everyone(server)).await } else { Ok(()) }
}
