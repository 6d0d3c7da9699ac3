//! Admission: whose agents may have tokens for a resource at all.
//!
//! It is checked when a request is made and whenever a token is issued. What was issued under
//! earlier rules is ended by [`recheck`].

mod allow;
mod recheck;
mod record;

pub use allow::{Allow, AllowList};
pub use recheck::{Recheck, note_change, watch};
pub use record::{learn, learn_anew};
use sayso_db::{Sql, Tx};
use sayso_protocol::text;

use self::record::Record;
use crate::error::{Error, Result, access_denied};
use crate::party::Party;
use crate::policy::Requester;
use crate::resources::Resource;
use crate::{Server, clients, people};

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

enum Obstacle {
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
    server: &Server,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<()> {
    let obstacle = by_allow(server, sql, candidate, resource).await?;
    refuse(sql, obstacle, candidate, resource).await
}

/// As [`require`], and records the candidate if nobody was there before.
pub async fn admit(
    server: &Server,
    tx: &mut Tx,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<()> {
    // First, so that of two who come at once the loser sees the winner. A refusal undoes it.
    record::claim(tx, resource.id(), &candidate.party()).await?;
    require(server, tx, candidate, resource).await
}

async fn obstacle(
    server: &Server,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<Option<Obstacle>> {
    if server.policy.can_forbid() {
        let Candidate { client_id, person } = candidate;
        let name = clients::name_of(sql, client_id).await?;
        let requester = Requester::find(sql, client_id, &name, person).await?;
        if let Some(refusal) = server.policy.on_connection(&requester, resource.id(), sql.now()) {
            return Ok(Some(Obstacle::Policy(refusal.rule.unwrap_or_default())));
        }
    }
    by_allow(server, sql, candidate, resource).await
}

async fn by_allow(
    server: &Server,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    resource: &Resource,
) -> Result<Option<Obstacle>> {
    if let Some(sub) = candidate.person
        && server.logins.company_refuses(sql, sub).await?
    {
        return Ok(Some(Obstacle::OutsideCompany));
    }
    let allow = match resource.allow() {
        Allow::Everyone => return Ok(None),
        Allow::Listed(list) => {
            return Ok((!list.has(sql, candidate).await?).then_some(Obstacle::NotListed));
        }
        other => other,
    };
    let Record { first_party, has_shared_account } = Record::of(sql, resource.id()).await?;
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
            let first = text::plain(&first.name(sql).await?, 100);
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
