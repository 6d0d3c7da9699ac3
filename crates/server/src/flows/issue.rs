//! Issuing access tokens. There is no row for any of them.

use jiff::Timestamp;
use sayso_bounds::Types;
use sayso_db::Sql;
use sayso_protocol::token::{ACCESS_TOKEN_TYPE, AccessClaims, ApprovedStep, TokenResponse};
use sayso_protocol::{ErrorCode, Identifier, Scope, secret};
use serde_json::Value;

use super::admit::{self, Candidate};
use super::authenticate::AuthenticatedClient;
use super::resources::Resource;
use super::server::Server;
use crate::model::approval::Step;
use crate::model::error::{
    DISCONNECTED, Error, Result, invalid_grant, invalid_scope, invalid_target, unauthorized_client,
};
use crate::model::grant::{Connection, Grant, RefreshToken};
use crate::model::instance::Lineage;
use crate::store::locks::Locked;
use crate::store::{clients, connections, grants, people};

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
    lineages: Vec<Lineage>,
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
            lineages: Vec::new(),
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
    pub fn for_step(self, id: &str, step: &'a Step) -> Self {
        let key = step.key.as_deref().or(self.key);
        let mut approved = ApprovedStep::new(step.digest.clone());
        approved.id = Some(id.to_owned());
        approved.delegators.clone_from(&step.delegators);
        Self { step: Some(approved), key, ..self }
    }

    /// Active instances of one subject, each with the resource among its locations.
    pub fn bounded_by(self, lineages: Vec<Lineage>) -> Self {
        Self { lineages, ..self }
    }

    pub fn not_after(self, not_after: Timestamp) -> Self {
        Self { not_after, ..self }
    }

    pub async fn issue(self, server: &Server, sql: &mut Sql) -> Result<TokenResponse> {
        let resource = server.resources.find(self.resource.as_str());
        let resource =
            resource.ok_or_else(|| invalid_target("the resource is no longer served"))?;
        let principal = self.lineages.first().map(|lineage| lineage.own.principal.as_str());
        let person = self.person.or(principal).or(self.client.owner.as_deref());
        let candidate = Candidate { client_id: &self.client.id, person };
        admit::require(server, sql, candidate, &resource).await?;
        let lifetime = match self.step {
            Some(_) => server.lifetimes.approved_token.get(),
            None => server.lifetimes.access_token.get(),
        };
        let (issuer, now) = (&server.issuer, server.now());
        let ends = self.lineages.iter().map(|lineage| lineage.own.expires_at);
        let exp = ends.clone().fold(self.not_after.min(now + lifetime), Timestamp::min);
        let mut claims =
            AccessClaims::new(issuer, resource.id(), &self.client.id, self.scope, now, exp);
        claims.is_last = ends.max() == Some(exp);
        claims.descends_from = self.descends_from;
        claims.step = self.step;
        claims.cnf = self.key.map(|key| key.to_owned().into());
        let details = bind(&server.types, sql, &mut claims, &self.lineages, &resource).await?;
        let person = self.person.or(self.lineages.first().and_then(|it| it.own.sub.as_deref()));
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

/// Asks for what [`Authority::issue`] is likely to read.
pub fn prefetch(
    tx: &mut Locked,
    client_id: &str,
    resource: &Identifier,
    person: Option<&str>,
) -> Result<()> {
    clients::prefetch(tx, client_id)?;
    connections::ResourceRecord::prefetch(tx, resource)?;
    person.map_or(Ok(()), |sub| people::prefetch(tx, sub))
}

/// Puts the instances into the claims, and returns them as `authorization_details`.
async fn bind(
    types: &Types,
    sql: &mut Sql,
    claims: &mut AccessClaims,
    lineages: &[Lineage],
    resource: &Resource,
) -> Result<Vec<Value>> {
    let Some(first) = lineages.first() else { return Ok(Vec::new()) };
    // Instances that came by different hands could not share one `act`.
    if lineages.iter().any(|lineage| lineage.actors() != first.actors()) {
        return Err(invalid_grant("these instances cannot share a token; ask for each by itself"));
    }
    for lineage in lineages {
        let place = lineage.own.place(resource.id());
        let place = place.ok_or_else(|| Error::internal("an instance is for another resource"))?;
        let is_cumulative = || types.instance(&lineage.own.content).map(|it| it.is_cumulative());
        if place.ledger != resource.ledger() && is_cumulative()? {
            return Err(invalid_grant("the resource has changed its ledger; ask for a new work"));
        }
        if let Some(id) = &place.connection_id {
            let live = connections::live(sql, id).await?;
            claims.descends_from.push(live.ok_or_else(|| invalid_grant(DISCONNECTED))?.id);
        }
    }
    claims.sub = first.subject().to_owned();
    claims.act = first.actors();
    claims.lineages = lineages.iter().map(|lineage| lineage.claim(resource.id())).collect();
    let details: Vec<_> =
        lineages.iter().filter_map(|lineage| lineage.details(resource.id())).collect();
    if details.iter().map(|it| it.to_string().len()).sum::<usize>() <= MAX_INLINE_BYTES {
        claims.authorization_details.clone_from(&details);
    } else {
        let references = claims.lineages.iter().filter_map(|claim| claim.refs.last());
        claims.schema_ref = Some(secret::hash_parts(references));
    }
    Ok(details)
}

/// A new access token, and a refresh token in place of `replaced`.
pub async fn for_grant(
    server: &Server,
    grant: &Grant,
    tx: &mut Locked,
    client: &AuthenticatedClient,
    asked_scope: Option<Scope>,
    named_resource: Option<&str>,
    replaced: Option<&RefreshToken>,
) -> Result<TokenResponse> {
    let now = server.now();
    let resource = named_resource.map_or(Ok(grant.resource.clone()), str::parse);
    let resource = resource.ok().filter(|it| *it == grant.resource || grant.is_at(it));
    let resource =
        resource.ok_or_else(|| invalid_target("`resource` must be one that was granted"))?;
    let (active, ended): (Vec<_>, Vec<_>) =
        (grant.lineages.iter().filter(|it| it.is_at(&resource)))
            .partition(|lineage| lineage.ending(now).is_none());
    if let (None, Some(lineage)) = (active.first(), ended.first()) {
        lineage.require_active(now, ErrorCode::InvalidGrant)?;
    }
    let place = active.first().and_then(|lineage| lineage.own.place(&resource));
    let granted = place.map_or(&grant.scope, |place| &place.scope);
    let scope = asked_scope.unwrap_or_else(|| granted.clone());
    if !granted.covers(&scope) {
        return Err(invalid_scope("`scope` must be no wider than what was granted"));
    }
    let mut issued = Authority::new(client, &resource, scope)
        .through(grant.connection.as_ref())
        .bounded_by(active.into_iter().cloned().collect())
        .ending_with([grant.id.clone()])
        .issue(server, tx)
        .await?;

    let longest = now + server.lifetimes.refresh_token.get();
    let last_end = grant.lineages.iter().map(|lineage| lineage.own.expires_at).max();
    let expires_at = last_end.map_or(longest, |end| end.min(longest));
    // Any other client's credential already does what the key would (RFC 9449, section 5).
    let key = client.key.as_deref().filter(|_| client.is_public());
    let token = grants::new_token(tx, &grant.id, replaced, expires_at, key).await?;
    issued.refresh_token = Some(token);
    Ok(issued)
}
