//! Reading this server's own access tokens. A signature is checked once for each set of keys.

use std::sync::{Arc, Weak};

use sayso_db::Memory;
use sayso_protocol::jose::{Jwt, KeySet};
use sayso_protocol::token::{ACCESS_TOKEN_TYPE, AccessClaims};

use crate::Server;

const REMEMBERED_TOKENS: usize = 10_000;

/// Each token's claims, and the keys under which its signature held.
pub struct Verified(Memory<(Arc<AccessClaims>, Weak<KeySet>)>);

impl Default for Verified {
    fn default() -> Self {
        Self(Memory::new(REMEMBERED_TOKENS))
    }
}

/// The claims of an unexpired token that this server signed. It may still have been ended.
pub(super) fn read(server: &Server, token: &str) -> Option<Arc<AccessClaims>> {
    let (Verified(memory), keys) = (&server.verified, server.keys.key_set());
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
