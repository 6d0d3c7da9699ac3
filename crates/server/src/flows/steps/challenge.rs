//! Validating a Scope Challenge. The numbers are those of the draft's list of checks.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use sayso_db::Db;
use sayso_db::Tx;
use sayso_protocol::MINIMAL_SCOPE;
use sayso_protocol::challenge::{CHALLENGE_TYPE, Challenge};
use sayso_protocol::jose::Jwt;
use sayso_protocol::{ErrorCode, text};

use crate::flows::authenticate::AuthenticatedClient;
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::model::error::{Error, Result, invalid_scope};
use crate::model::instance::Lineage;
use crate::store::{instances, requests};

const MAX_AGE: Duration = Duration::from_secs(600);
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// A challenge that has passed every check but the one for replay, which needs a transaction.
pub struct VerifiedChallenge {
    claims: Challenge,
    resource: Arc<Resource>,
}

impl VerifiedChallenge {
    pub async fn new(server: &Server, client: &AuthenticatedClient, compact: &str) -> Result<Self> {
        // 1. A signed JWT of the right type.
        let jwt = Jwt::parse(compact).map_err(invalid)?;
        ensure(jwt.has_type(CHALLENGE_TYPE), format_args!("must have the `typ` {CHALLENGE_TYPE}"))?;
        let claims: Challenge = jwt.unverified_claims().map_err(invalid)?;
        ensure(
            is_complete(&claims),
            "has an empty or malformed `jti`, `sub`, `scope`, `reason`, `sayso_instance` or `sayso_detail`",
        )?;

        // 2. From a configured resource. Nothing is fetched for any other.
        let resource = server.resources.find(&claims.iss);
        let resource =
            resource.ok_or_else(|| invalid("comes from a resource that is unknown here"))?;

        // 3 and 4. Signed with a key and algorithm that the resource publishes.
        let unreadable =
            |error| resource.unreadable(&error, |why| invalid(format!("cannot be checked: {why}")));
        resource.verify(&jwt).await.map_err(unreadable)?.map_err(invalid)?;
        let metadata = resource.metadata().await.map_err(unreadable)?;

        // 5. Meant for this server, by a resource that names this server.
        ensure(claims.aud.includes(&server.issuer), "is meant for another authorization server")?;
        let servers = metadata.authorization_servers.as_ref();
        ensure(
            servers.is_none_or(|servers| servers.iter().any(|it| server.issuer.is(it))),
            "comes from a resource whose `authorization_servers` leaves this one out",
        )?;

        // 6. Current.
        let now = server.now();
        ensure(now < claims.exp, "has expired; repeat the request to get a new one")?;
        let plausible = now - MAX_AGE..=now + CLOCK_SKEW;
        ensure(plausible.contains(&claims.iat), "has an `iat` outside the last ten minutes")?;

        // 7. Issued to this client.
        ensure(claims.client_id == client.id, "was issued to another client")?;

        // 9. For scopes that this client may seek there.
        // One request that no allowance counts needs no scope of its own.
        let is_one_request = claims.is_uncounted && claims.digest.is_some();
        let may_seek = |name: &str| {
            client.may_seek(name, &resource)
                || (is_one_request && name == MINIMAL_SCOPE && client.may_use(resource.id()))
        };
        if let Some(name) = claims.scope.iter().find(|name| !may_seek(name)) {
            return Err(invalid_scope(format!(
                "this client may not seek `{name}` at this resource"
            )));
        }
        Ok(Self { claims, resource })
    }

    /// 8. Not accepted before.
    pub async fn use_up(&self, tx: &mut Tx) -> Result<()> {
        let name = ["challenge", self.resource.id().canonical(), &self.jti];
        let is_new = tx.use_once(&name, self.exp).await?;
        ensure(is_new, "has been used before; repeat the request to get a new one")
    }

    /// The instance that the step is inside, which must be active and this client's own.
    pub async fn within(&self, db: &Db) -> Result<Option<Lineage>> {
        let Some(reference) = &self.instance else { return Ok(None) };
        let lineage = instances::at(&mut db.read(), reference, self.resource.id()).await?;
        let is_own = |it: &Lineage| {
            it.own.client_id == self.client_id && it.own.sub.as_deref() == self.person()
        };
        let lineage = lineage.filter(is_own);
        let lineage =
            lineage.ok_or_else(|| invalid("has a `sayso_instance` that is not this client's"))?;
        lineage.require_active(db.clock().now(), ErrorCode::InvalidScope)?;
        Ok(Some(lineage))
    }

    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// Under client credentials, a resource may copy the token's `sub`, which is the client's id.
    pub fn person(&self) -> Option<&str> {
        self.sub.as_deref().filter(|&sub| sub != self.client_id)
    }

    pub fn detail_owner(&self) -> String {
        requests::detail_owner(
            self.resource().id(),
            &self.client_id,
            self.person().unwrap_or(&self.client_id),
        )
    }
}

impl Deref for VerifiedChallenge {
    type Target = Challenge;

    fn deref(&self) -> &Challenge {
        &self.claims
    }
}

fn is_complete(claims: &Challenge) -> bool {
    !claims.jti.is_empty()
        && !claims.scope.is_empty()
        && !text::plain(&claims.reason, 1).is_empty()
        && claims
            .sub
            .iter()
            .chain(&claims.instance)
            .chain(&claims.detail)
            .chain(&claims.calls)
            .all(|it| !it.is_empty() && !it.contains('\0'))
}

fn ensure(holds: bool, problem: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid(problem)) }
}

fn invalid(problem: impl Display) -> Error {
    Error::Refused(ErrorCode::InvalidScopeChallenge, format!("the challenge {problem}"))
}
