//! What can be done with a token once it is issued: showing, introspecting and revoking it, and
//! completing its instances.

use std::sync::Arc;
use std::time::Duration;

use sayso_db::Db;
use sayso_db::Sql;
use sayso_protocol::Identifier;
use sayso_protocol::ending::EndReason;
use sayso_protocol::jose::Jwt;
use sayso_protocol::token::Person;
use sayso_protocol::token::{ACCESS_TOKEN_TYPE, AccessClaims};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::authenticate::{AuthenticatedClient, Caller};
use super::end;
use super::server::Server;
use crate::model::client::Client;
use crate::model::error::{DISCONNECTED, Error, Result, invalid_request};
use crate::model::grant::RefreshToken;
use crate::model::instance::Lineage;
use crate::model::params::Params;
use crate::model::party::Party;
use crate::store::locks::on_conflict;
use crate::store::people;
use crate::store::{attempts, endings, grants, instances};

const RATE_WINDOW: Duration = Duration::from_secs(3600);

/// The claims of an unexpired token that this server signed. It may still have been ended.
pub fn verify(server: &Server, token: &str) -> Option<Arc<AccessClaims>> {
    let (memory, keys) = (&server.verified, server.keys.key_set());
    let claims = match memory.get(token) {
        Some((claims, checked_by)) if checked_by.as_ptr() == Arc::as_ptr(&keys) => claims,
        _ => {
            let jwt = Jwt::parse(token).ok().filter(|jwt| jwt.has_type(ACCESS_TOKEN_TYPE))?;
            jwt.verify(&keys).ok()?;
            let claims: Arc<AccessClaims> = Arc::new(jwt.unverified_claims().ok()?);
            let entry = (Arc::clone(&claims), Arc::downgrade(&keys));
            memory.insert(token.into(), entry, claims.exp, server.now());
            claims
        }
    };
    (server.issuer.is(&claims.iss) && server.now() < claims.exp).then_some(claims)
}

/// The instances of an access or refresh token, ended or not.
pub async fn instances_of(server: &Server, sql: &mut Sql, token: &str) -> Result<Vec<Lineage>> {
    match verify(server, token) {
        Some(claims) => instances::of_token(sql, &claims).await,
        None => {
            let found = grants::find_token(sql, token).await?;
            Ok(found.map(|it| it.grant.lineages).unwrap_or_default())
        }
    }
}

/// The person that the client's own live access token acts for, if any, and its resource.
pub async fn person_of(
    server: &Server,
    client: &Client,
    token: &str,
) -> Result<(Option<String>, Identifier)> {
    let unusable = || invalid_request("`subject_token` must be a live access token of this client");
    let claims = verify(server, token).filter(|claims| claims.client_id == client.id);
    let claims = claims.ok_or_else(unusable)?;
    if endings::of_token(&mut server.db.read(), &claims).await?.is_some() {
        return Err(unusable());
    }
    let resource = instances::audience(&claims).ok_or_else(unusable)?;
    Ok((claims.person().map(str::to_owned), resource))
}

/// A live access token for `resource`, which an agent has shown there, and that agent.
pub async fn shown_at(
    server: &Server,
    resource: &Identifier,
    token: &str,
) -> Result<(AccessClaims, AuthenticatedClient)> {
    let claims = verify(server, token).filter(|claims| claims.aud.includes(resource));
    let claims =
        claims.ok_or(Error::Denied("the token has expired, or is for another resource"))?;
    if endings::of_token(&mut server.db.read(), &claims).await?.is_some() {
        return Err(Error::Denied(DISCONNECTED));
    }
    let client = AuthenticatedClient::by_token(&server.db, &claims).await?;
    Ok((Arc::unwrap_or_clone(claims), client))
}

async fn introspect_access(
    db: &Db,
    caller: &Caller,
    mut claims: Arc<AccessClaims>,
    wants_person: bool,
) -> Result<Option<Introspected>> {
    let concerns_caller = match caller {
        Caller::Client(client) => claims.client_id == client.id,
        Caller::Resource(resource) => claims.aud.includes(resource.id()),
    };
    if !concerns_caller {
        return Ok(None);
    }
    let (mut sql, is_resource) = (db.read(), matches!(caller, Caller::Resource(_)));
    if let Some(reason) = endings::of_token(&mut sql, &claims).await? {
        // A resource must answer 403 for an instance that has ended, and 401 for anything else.
        let is_told = is_resource && reason != EndReason::Revoked;
        return Ok(
            is_told.then(|| Introspected::Other(json!({"active": false, "sayso_ended": reason})))
        );
    }
    let (lineages, mut sayso_instances) =
        (instances::of_token(&mut sql, &claims).await?, Map::new());
    if !lineages.is_empty() {
        let Some(resource) = instances::audience(&claims) else { return Ok(None) };
        let details = lineages.iter().filter_map(|lineage| lineage.details(&resource));
        Arc::make_mut(&mut claims).authorization_details = details.collect();
        let told = lineages.iter().filter(|_| is_resource);
        sayso_instances.extend(told.flat_map(|lineage| lineage.instances(&resource)));
    }
    let mut sayso_person = None;
    if let Some(sub) = claims.person().filter(|_| is_resource && wants_person) {
        let (person, groups) =
            (people::get(&mut sql, sub).await?, people::groups(&mut sql, sub).await?);
        sayso_person = Some(Person { username: person.username, email: person.email, groups });
    }
    let token_type = claims.token_type();
    Ok(Some(Introspected::Active {
        active: true,
        token_type,
        claims,
        sayso_instances,
        sayso_person,
    }))
}

async fn introspect_refresh(
    server: &Server,
    caller: &Caller,
    token: &str,
) -> Result<Option<Value>> {
    let Caller::Client(client) = caller else { return Ok(None) };
    let (found, now) = (grants::find_token(&mut server.db.read(), token).await?, server.now());
    let is_active = |it: &RefreshToken| {
        !it.is_used && now < it.expires_at && it.grant.require_active(now).is_ok()
    };
    let own = found.filter(|it| it.grant.client_id == client.id).filter(is_active);
    Ok(own.map(|RefreshToken { grant, expires_at, .. }| {
        json!({
            "active": true,
            "iss": server.issuer,
            "client_id": client.id,
            "sub": grant.subject(),
            "scope": grant.scope,
            "exp": expires_at.as_second(),
        })
    }))
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Introspected {
    Active {
        active: bool,
        token_type: &'static str,
        #[serde(flatten)]
        claims: Arc<AccessClaims>,
        #[serde(skip_serializing_if = "Map::is_empty")]
        sayso_instances: Map<String, Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        sayso_person: Option<Person>,
    },
    Other(Value),
}

/// RFC 7662. A resource learns of tokens for itself, and a client of its own.
pub async fn introspect(server: &Server, caller: &Caller, params: &Params) -> Result<Introspected> {
    if matches!(&caller, Caller::Client(client) if client.is_public()) {
        return Err(Error::Unauthenticated("a public client cannot introspect".to_owned()));
    }
    let token = params.require("token")?;
    let found = match verify(server, token) {
        Some(claims) => {
            introspect_access(
                &server.db,
                caller,
                claims,
                params.get("sayso_person") == Some("true"),
            )
            .await?
        }
        None => introspect_refresh(server, caller, token).await?.map(Introspected::Other),
    };
    Ok(found.unwrap_or_else(|| Introspected::Other(json!({"active": false}))))
}

async fn revoke_access(server: &Server, claims: &AccessClaims) -> Result<()> {
    let mut tx = server.db.write().await?;
    if endings::of_token(&mut tx, claims).await?.is_none() {
        // Tokens cost an agent nothing, and every guard must remember each one that is revoked.
        let name = ["revoked", &claims.client_id, &claims.sub];
        let limit = server.limits.revocations_per_client;
        if let Some(wait) = attempts::count(&mut tx, &name, limit, RATE_WINDOW).await? {
            let advice = "this client has revoked too many access tokens, and this one stays \
                          valid; revoke its refresh token, or let it expire";
            return Err(Error::SlowDown(advice, wait));
        }
        // A token with instances may have been exchanged for one at another location.
        let resource = instances::audience(claims).filter(|_| claims.lineages.is_empty());
        let (id, resource) = (&claims.jti, resource.as_ref());
        endings::announce_until(&mut tx, id, resource, EndReason::Revoked, claims.exp);
    }
    Ok(tx.commit().await?)
}

async fn revoke_refresh(db: &Db, client: &Client, token: &str) -> Result<()> {
    let found = grants::find_token(&mut db.read(), token).await?;
    let Some(RefreshToken { grant, .. }) = found.filter(|it| it.grant.client_id == client.id)
    else {
        return Ok(());
    };
    let by = Party::Client(client.id.clone());
    end::grant(db, &grant.id, grant.principal(), &by, false).await
}

/// A token that is unknown or another client's is no error, and nothing happens to it.
pub async fn revoke(server: &Server, client: &Client, token: &str) -> Result<()> {
    match verify(server, token) {
        Some(claims) if claims.client_id == client.id => revoke_access(server, &claims).await,
        Some(_) => Ok(()),
        None => on_conflict(|| revoke_refresh(&server.db, client, token)).await,
    }
}

/// A client's report that it has finished. That only removes authority, so it needs no consent.
pub async fn complete(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<()> {
    let mut lineages = named(server, &mut server.db.read(), client, params).await?;
    let work_id = params.get("work_id");
    lineages.retain(|it| {
        it.own.client_id == client.id && work_id.is_none_or(|id| it.own.work_id == id)
    });
    if lineages.is_empty() {
        return Err(invalid_request("`token` or `work_id` must name an instance of this client"));
    }
    end::lineages(&server.db, &Party::Client(client.id.clone()), &lineages, EndReason::Completed)
        .await
}

async fn named(
    server: &Server,
    sql: &mut Sql,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<Vec<Lineage>> {
    match (params.get("token"), params.get("work_id")) {
        (Some(token), _) => instances_of(server, sql, token).await,
        // Anyone can claim to be a public client, and a `work_id` is no secret.
        (None, Some(work_id)) if !client.is_public() => {
            Ok(instances::find(sql, work_id).await?.into_iter().collect())
        }
        (None, _) => Err(invalid_request("`token` is required")),
    }
}
