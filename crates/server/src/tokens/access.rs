//! Issuing access tokens. There is no row for any of them.

use jiff::Timestamp;
use sayso_db::Sql;
use sayso_protocol::token::{ACCESS_TOKEN_TYPE, AccessClaims, ApprovedStep, TokenResponse};
use sayso_protocol::{Identifier, Scope, secret};
use serde_json::Value;

use crate::admission::{self, Candidate};
use crate::approvals::Step;
use crate::clients::AuthenticatedClient;
use crate::connections::{self, Connection};
use crate::error::{Error, Result, invalid_grant, invalid_target, unauthorized_client};
use crate::resources::Resource;
use crate::works::Line;
use crate::{Server, approvals, clients, people};

/// Past this, `schema_ref` stands in. The token then fits the 8 KiB that proxies allow a header.
const MAX_INLINE_BYTES: usize = 3 * 1024;

/// What a token is about to be issued for.
pub struct Authority<'a> {
    client: &'a AuthenticatedClient,
    resource: &'a Identifier,
    scope: Scope,
    person: Option<&'a str>,
    descends_from: Vec<String>,
    step: Option<ApprovedStep>,
    lines: Vec<Line>,
    not_after: Timestamp,
    key: Option<&'a str>,
}

impl<'a> Authority<'a> {
    pub fn new(client: &'a AuthenticatedClient, resource: &'a Identifier, scope: Scope) -> Self {
        Self {
            client,
            resource,
            scope,
            person: None,
            descends_from: Vec::new(),
            step: None,
            lines: Vec::new(),
            not_after: Timestamp::MAX,
            key: client.key.as_deref(),
        }
    }

    /// A token acts for a person only through a connection: this one, or its instances' own.
    pub fn through(self, connection: Option<&'a Connection>) -> Self {
        let person = connection.map(|connection| connection.sub.as_str());
        Self { person, ..self.ending_with(connection.map(|connection| connection.id.clone())) }
    }

    pub fn ending_with(mut self, ids: impl IntoIterator<Item = String>) -> Self {
        self.descends_from.extend(ids);
        self
    }

    /// A pushed token answers no request that could carry a proof, so the step has the key.
    pub fn for_step(self, step: &'a Step) -> Self {
        let key = step.key.as_deref().or(self.key);
        Self { step: Some(ApprovedStep::new(step.digest.clone())), key, ..self }
    }

    /// Active instances of one subject, each with the resource among its locations.
    pub fn bounded_by(self, lines: Vec<Line>) -> Self {
        Self { lines, ..self }
    }

    pub fn not_after(self, not_after: Timestamp) -> Self {
        Self { not_after, ..self }
    }

    pub async fn issue(self, server: &Server, sql: &mut Sql) -> Result<TokenResponse> {
        let resource = server.resources.find(self.resource.as_str());
        let resource =
            resource.ok_or_else(|| invalid_target("the resource is no longer served"))?;
        let principal = self.lines.first().map(|line| line.own.principal.as_str());
        let person = self.person.or(principal).or(self.client.owner.as_deref());
        let candidate = Candidate { client_id: &self.client.id, person };
        admission::require(server, sql, candidate, &resource).await?;
        let lifetime = match self.step {
            Some(_) => server.lifetimes.approved_token.get(),
            None => server.lifetimes.access_token.get(),
        };
        let (issuer, now) = (&server.issuer, server.now());
        let ends = self.lines.iter().map(|line| line.own.expires_at);
        let exp = ends.clone().fold(self.not_after.min(now + lifetime), Timestamp::min);
        let mut claims =
            AccessClaims::new(issuer, resource.id(), &self.client.id, self.scope, now, exp);
        claims.is_last = ends.max() == Some(exp);
        claims.descends_from = self.descends_from;
        claims.step = self.step;
        claims.cnf = self.key.map(|key| key.to_owned().into());
        let details = bind(server, sql, &mut claims, &self.lines, &resource).await?;
        let person = self.person.or(self.lines.first().and_then(|it| it.own.sub.as_deref()));
        if let Some(sub) = person {
            claims.sub = sub.to_owned();
            claims.locale = people::get(sql, sub).await?.language;
        }
        if claims.sub == self.client.id && self.client.owner.is_some() {
            claims.descends_from.push(clients::current_run(sql, &self.client.id).await?);
        } else if let Some(owner) = &self.client.owner
            && people::get(sql, owner).await?.disabled_at.is_some()
        {
            return Err(unauthorized_client("this client's owner is disabled"));
        }
        claims.descends_from.sort();
        claims.descends_from.dedup();
        let token =
            server.keys.signer().sign(ACCESS_TOKEN_TYPE, &claims).map_err(Error::internal)?;
        let expires_in = now.duration_until(exp).as_secs().try_into().unwrap_or(0);
        let mut issued = TokenResponse::new(token, claims, expires_in);
        issued.authorization_details = details;
        Ok(issued)
    }
}

/// Puts the instances into the claims, and returns them as `authorization_details`.
async fn bind(
    server: &Server,
    sql: &mut Sql,
    claims: &mut AccessClaims,
    lines: &[Line],
    resource: &Resource,
) -> Result<Vec<Value>> {
    let Some(first) = lines.first() else { return Ok(Vec::new()) };
    // Instances that came by different hands could not share one `act`.
    if lines.iter().any(|line| line.actors() != first.actors()) {
        return Err(invalid_grant("these instances cannot share a token; ask for each by itself"));
    }
    for line in lines {
        let place = line.own.place(resource.id());
        let place = place.ok_or_else(|| Error::internal("an instance is for another resource"))?;
        let is_cumulative =
            || server.types.instance(&line.own.content).map(|it| it.is_cumulative());
        if place.ledger != resource.ledger() && is_cumulative()? {
            return Err(invalid_grant("the resource has changed its ledger; ask for a new work"));
        }
        if let Some(id) = &place.connection_id {
            let live = connections::live(sql, id).await?;
            claims
                .descends_from
                .push(live.ok_or_else(|| invalid_grant(approvals::DISCONNECTED))?.id);
        }
    }
    claims.sub = first.subject().to_owned();
    claims.act = first.actors();
    claims.chains = lines.iter().map(|line| line.chain(resource.id())).collect();
    let details: Vec<_> = lines.iter().filter_map(|line| line.details(resource.id())).collect();
    if details.iter().map(|it| it.to_string().len()).sum::<usize>() <= MAX_INLINE_BYTES {
        claims.authorization_details.clone_from(&details);
    } else {
        let references = claims.chains.iter().filter_map(|chain| chain.refs.last());
        claims.schema_ref = Some(secret::hash_parts(references));
    }
    Ok(details)
}

/// The one resource that a token of this server is for.
pub fn audience(claims: &AccessClaims) -> Option<Identifier> {
    claims.aud.values().first()?.parse().ok()
}
