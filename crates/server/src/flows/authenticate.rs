//! Who is calling: a client or a resource, by Basic, the form or `private_key_jwt`.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, header};
use sayso_db::Db;
use sayso_net::Slot;
use sayso_protocol::challenge::CHALLENGE_TYPE;
use sayso_protocol::dpop::{DPOP, Use};
use sayso_protocol::jose::{ASSERTION_TYPE, Assertion, Jwt, KeySet};
use sayso_protocol::token::AccessClaims;
use sayso_protocol::{ErrorCode, basic, secret};
use serde::Deserialize;

use super::resources::Resource;
use super::server::Server;
use crate::model::client::{Client, StoredCredential};
use crate::model::error::{DISCONNECTED, Error, Result, invalid_request, unauthorized_client};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::clients;

const MAX_ASSERTION_LIFETIME: Duration = Duration::from_secs(3660);
const CLIENT_ASSERTION_JWT: &str = "client-authentication+jwt";
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// A client that has passed its registered method of authentication.
pub struct AuthenticatedClient {
    client: Client,
    /// The thumbprint of the key that this request has proved, to which its tokens are bound.
    pub key: Option<String>,
    _slot: Option<Slot<String>>,
}

impl Deref for AuthenticatedClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl AuthenticatedClient {
    /// The client that signed `jwt` with one of its registered keys. The inner error says why not.
    pub async fn by_signature(
        server: &Server,
        id: &str,
        jwt: &Jwt<'_>,
    ) -> Result<Result<Self, String>> {
        let client = clients::find(&mut server.db.read(), id).await?;
        let Some(client) = client.filter(Client::has_keys) else {
            return Ok(Err("must have as `iss` a client with registered keys".to_owned()));
        };
        match verify(server, &client, jwt).await? {
            Ok(()) => Self::admit(server, client, paths::TOKEN).await.map(Ok),
            Err(problem) => Ok(Err(problem)),
        }
    }

    /// The holder of a token that a resource has been shown.
    pub async fn by_token(db: &Db, claims: &AccessClaims) -> Result<Self> {
        let client = clients::find(&mut db.read(), &claims.client_id).await?;
        let key = claims.key().map(str::to_owned);
        Ok(Self { client: client.ok_or(Error::Denied(DISCONNECTED))?, key, _slot: None })
    }

    /// Waits for one of the client's slots, so that a noisy one queues behind itself.
    async fn admit(server: &Server, client: Client, endpoint: &str) -> Result<Self> {
        tracing::Span::current().record("client_id", &client.id);
        // Anyone could use up a public client's slots, and streams have a limit of their own.
        let is_stream = [paths::AGENT_EVENTS, paths::AGENT_SOCKET].contains(&endpoint);
        if client.is_public() || is_stream {
            return Ok(Self { client, key: None, _slot: None });
        }
        let slot = server.clients.wait(client.id.clone()).await?;
        Ok(Self { client, key: None, _slot: Some(slot) })
    }

    /// With no `person` to act for, a client acts as itself, which takes an operator's trust.
    pub fn require_standing(&self, person: Option<&str>) -> Result<()> {
        if person.is_none() && self.registration.self_registered {
            return Err(unauthorized_client(
                "a client that registered itself can act only for a person who has connected it",
            ));
        }
        Ok(())
    }

    pub fn require_confidential(&self) -> Result<()> {
        if self.is_public() {
            return Err(unauthorized_client(
                "this grant is only for clients with a secret or keys",
            ));
        }
        Ok(())
    }

    /// Takes the proof in a `POST` to `endpoint`, if it has one, and uses it up.
    pub async fn with_proof(
        mut self,
        server: &Server,
        headers: &HeaderMap,
        endpoint: &str,
    ) -> Result<Self> {
        if !headers.contains_key(DPOP) {
            return Ok(self);
        }
        let url = &server.issuer.join(endpoint).parse().map_err(Error::internal)?;
        let values = headers.get_all(DPOP).into_iter().map(HeaderValue::as_bytes);
        let proof = Use { method: "POST", url, token: None }.check(values, server.now());
        if let Some(proof) = proof.map_err(bad_proof)? {
            let mut tx = server.db.write().await?;
            if !tx.use_once(&proof.name(), proof.expires_at).await? {
                return Err(bad_proof("has been used before; sign a new one for each request"));
            }
            tx.commit().await?;
            self.key = Some(proof.key);
        }
        Ok(self)
    }

    /// For a request that leads to a token, before anybody is asked about it.
    pub fn require_proof_if_registered(&self) -> Result<()> {
        if self.registration.requires_dpop && self.key.is_none() {
            return Err(bad_proof("is missing, and this client is registered to send one"));
        }
        Ok(())
    }

    /// Refuses `what`, if it is bound to a key that this request has not proved.
    pub fn require_key(&self, bound_to: Option<&str>, what: &str) -> Result<()> {
        if bound_to.is_some() && bound_to != self.key.as_deref() {
            return Err(bad_proof(format!("must be sent, and by the key that {what} is bound to")));
        }
        Ok(())
    }
}

pub enum Caller {
    Client(Box<AuthenticatedClient>),
    Resource(Arc<Resource>),
}

/// The credentials in a request, not yet checked.
pub struct Presented<'a> {
    id: String,
    proof: ClientProof<'a>,
}

enum ClientProof<'a> {
    None,
    Secret(String),
    Assertion(Box<(Jwt<'a>, Assertion)>),
}

impl<'a> Presented<'a> {
    pub fn has_proof(headers: &HeaderMap, params: &Params) -> bool {
        headers.contains_key(header::AUTHORIZATION)
            || params.get("client_secret").or(params.get("client_assertion")).is_some()
    }

    pub fn read(headers: &HeaderMap, params: &'a Params) -> Result<Self> {
        let basic = headers.get(header::AUTHORIZATION).map(|header| {
            header.to_str().ok().and_then(basic::parse).ok_or_else(|| {
                failed("`Authorization` must be Basic, with the client's id and secret")
            })
        });
        let (in_header, secret) = basic.transpose()?.unzip();
        let names = [in_header.as_deref(), params.get("client_id")];
        let named = || {
            names.into_iter().flatten().next().ok_or_else(|| failed("the request names no client"))
        };
        // An empty secret is none (RFC 6749, section 2.3.1), so such a header only names the client.
        let methods = (
            secret.as_deref().filter(|it| !it.is_empty()),
            params.get("client_secret"),
            params.get("client_assertion"),
        );
        let (id, proof) = match methods {
            (None, None, None) => (named()?.to_owned(), ClientProof::None),
            (Some(secret), None, None) | (None, Some(secret), None) => {
                (named()?.to_owned(), ClientProof::Secret(secret.to_owned()))
            }
            (None, None, Some(compact)) => {
                if params.get("client_assertion_type") != Some(ASSERTION_TYPE) {
                    return Err(failed(format!(
                        "`client_assertion_type` must be {ASSERTION_TYPE}"
                    )));
                }
                let jwt = Jwt::parse(compact).map_err(bad_assertion)?;
                let claims: Assertion = jwt.unverified_claims().map_err(bad_assertion)?;
                (claims.sub.clone(), ClientProof::Assertion(Box::new((jwt, claims))))
            }
            _ => return Err(invalid_request("use only one method of client authentication")),
        };
        if id.contains('\0') || names.into_iter().flatten().any(|named| named != id) {
            return Err(failed("`client_id` is not the client that the credentials name"));
        }
        Ok(Self { id, proof })
    }

    /// `endpoint` is the path that was called, which an assertion may have as its audience.
    pub async fn client(self, server: &Server, endpoint: &str) -> Result<AuthenticatedClient> {
        let client = clients::find(&mut server.db.read(), &self.id).await?.ok_or_else(wrong)?;
        match (&client.credential, &self.proof) {
            (StoredCredential::None, ClientProof::None) => {}
            (StoredCredential::SecretHash(hash), ClientProof::Secret(presented))
                if secret::equal(hash, &secret::hash(presented)) => {}
            (_, ClientProof::Assertion(assertion)) if client.has_keys() => {
                verify(server, &client, &assertion.0).await?.map_err(bad_assertion)?;
            }
            _ => return Err(wrong()),
        }
        let client = AuthenticatedClient::admit(server, client, endpoint).await?;
        if let ClientProof::Assertion(assertion) = &self.proof {
            accept(server, assertion, endpoint).await?;
        }
        Ok(client)
    }

    pub async fn resource(self, server: &Server, endpoint: &str) -> Result<Arc<Resource>> {
        // A secret is given for introspection alone.
        let is_signed = matches!(self.proof, ClientProof::Assertion(_));
        match self.client_or_resource(server, endpoint).await? {
            Caller::Resource(resource) if is_signed => Ok(resource),
            _ => {
                Err(unauthorized_client("this endpoint is only for a resource, by private_key_jwt"))
            }
        }
    }

    /// A resource's client id is its identifier, and its keys are those in its metadata.
    pub async fn client_or_resource(self, server: &Server, endpoint: &str) -> Result<Caller> {
        let Some(resource) = server.resources.find(&self.id) else {
            return Ok(Caller::Client(Box::new(self.client(server, endpoint).await?)));
        };
        match &self.proof {
            ClientProof::Secret(presented) if resource.has_secret(presented) => {}
            ClientProof::Assertion(assertion) => {
                let verdict = resource.verify(&assertion.0).await;
                let verdict = verdict.map_err(|error| resource.unreadable(&error, failed))?;
                verdict.map_err(bad_assertion)?;
                accept(server, assertion, endpoint).await?;
            }
            _ => return Err(wrong()),
        }
        Ok(Caller::Resource(resource))
    }
}

fn failed(description: impl Into<String>) -> Error {
    Error::Unauthenticated(description.into())
}

fn wrong() -> Error {
    failed("the client is unknown, or its credential is wrong or not of the registered kind")
}

/// The inner error says why this client cannot be taken to have signed `jwt`.
pub async fn verify(server: &Server, client: &Client, jwt: &Jwt<'_>) -> Result<Result<(), String>> {
    let verdict = match &client.credential {
        StoredCredential::Keys(keys) => {
            jwt.verify(&KeySet::deserialize(keys).map_err(Error::internal)?)
        }
        StoredCredential::KeysAt(url) => {
            let (registrar, url) = (&server.registrar, url.as_str());
            let keys =
                registrar.key_sets.get_or_insert_with(url, || Ok::<_, Error>(Arc::default()))?;
            match keys.verify(|it| jwt.verify(it), &registrar.outbound, url, server.now()).await {
                Ok(verdict) => verdict,
                Err(why) => return Ok(Err(format!("has keys that cannot be read: {why}"))),
            }
        }
        _ => return Ok(Err("is from a client with no keys".to_owned())),
    };
    Ok(verdict.map_err(|problem| problem.to_string()))
}

/// Checks the claims of an assertion whose signature holds, and uses it up.
pub async fn accept(
    server: &Server,
    (jwt, claims): &(Jwt<'_>, Assertion),
    endpoint: &str,
) -> Result<()> {
    // A resource signs challenges with the same key, and hands those to agents.
    if claims.iss != claims.sub || jwt.has_type(CHALLENGE_TYPE) {
        return Err(bad_assertion("must have the client's id as both `iss` and `sub`"));
    }
    check_assertion(server, jwt, claims, endpoint).map_err(bad_assertion)?;
    let mut tx = server.db.write().await?;
    if !tx.use_once(&["client assertion", &claims.iss, &claims.jti], claims.exp).await? {
        return Err(bad_assertion("has been used before; sign a new one for each request"));
    }
    Ok(tx.commit().await?)
}

/// Any other server in `aud` could present the assertion here (draft-ietf-oauth-rfc7523bis). Older
/// clients name an endpoint, which is taken unless the type says that the client knows better.
pub fn check_assertion(
    server: &Server,
    jwt: &Jwt<'_>,
    claims: &Assertion,
    endpoint: &str,
) -> Result<(), String> {
    let (issuer, now) = (&server.issuer, server.now());
    let is_ours = |audience: &String| {
        issuer.is(audience)
            || [paths::TOKEN, endpoint].iter().any(|it| issuer.join(it) == *audience)
    };
    let is_for_us_alone = match claims.aud.values() {
        [only] if issuer.is(only) => true,
        all => !all.is_empty() && all.iter().all(is_ours) && !jwt.has_type(CLIENT_ASSERTION_JWT),
    };
    if !is_for_us_alone {
        Err(format!("must have {issuer} as its `aud`, and nothing else"))
    } else if claims.exp <= now {
        Err("has expired".to_owned())
    } else if claims.exp > now + MAX_ASSERTION_LIFETIME {
        Err("must expire within an hour".to_owned())
    } else if claims.nbf.is_some_and(|start| start > now + CLOCK_SKEW) {
        Err("is not valid yet".to_owned())
    } else {
        Ok(())
    }
}

pub fn bad_assertion(problem: impl Display) -> Error {
    Error::Unauthenticated(format!("the client assertion {problem}"))
}

fn bad_proof(problem: impl std::fmt::Display) -> Error {
    Error::Refused(ErrorCode::InvalidDpopProof, format!("the DPoP proof {problem}"))
}
