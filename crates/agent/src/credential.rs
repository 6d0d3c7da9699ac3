//! How the agent proves to the authorization server which client it is.

use std::fmt;

use jiff::Timestamp;
use sayso_protocol::Identifier;
use sayso_protocol::jose::{Assertion, SigningKey};

use crate::Error;

const ASSERTION_JWT_TYPE: &str = "client-authentication+jwt";
const GRANT_JWT_TYPE: &str = "JWT";

/// The client's registered means of authentication.
pub struct Credential(Kind);

enum Kind {
    Secret(String),
    PrivateKey(Box<SigningKey>),
}

/// What goes with one request.
pub(crate) enum Proof<'a> {
    Secret(&'a str),
    Assertion(String),
}

impl Credential {
    /// A client secret, sent by HTTP Basic.
    pub fn secret(secret: impl Into<String>) -> Self {
        Self(Kind::Secret(secret.into()))
    }

    /// A key that signs a fresh assertion for each request (`private_key_jwt`).
    pub fn private_key(key: SigningKey) -> Self {
        Self(Kind::PrivateKey(Box::new(key)))
    }

    pub(crate) fn prove(&self, client_id: &str, issuer: &Identifier) -> Result<Proof<'_>, Error> {
        match &self.0 {
            Kind::Secret(secret) => Ok(Proof::Secret(secret)),
            Kind::PrivateKey(key) => {
                sign(key, ASSERTION_JWT_TYPE, client_id, client_id, issuer).map(Proof::Assertion)
            }
        }
    }

    pub(crate) fn assertion_about(
        &self,
        sub: &str,
        client_id: &str,
        issuer: &Identifier,
    ) -> Result<String, Error> {
        let Kind::PrivateKey(key) = &self.0 else {
            let problem = "only an agent with a private key can name a person; ask with `login`";
            return Err(Error::InvalidInput(problem.into()));
        };
        sign(key, GRANT_JWT_TYPE, sub, client_id, issuer)
    }
}

fn sign(
    key: &SigningKey,
    jwt_type: &str,
    sub: &str,
    client_id: &str,
    issuer: &Identifier,
) -> Result<String, Error> {
    #[expect(clippy::disallowed_methods, reason = "the server checks real time")]
    let mut claims = Assertion::new(client_id, issuer, Timestamp::now());
    claims.sub = sub.to_owned();
    key.sign(jwt_type, &claims)
        .map_err(|error| Error::InvalidInput(format!("the assertion {error}")))
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").finish_non_exhaustive()
    }
}
