//! What tokens descend from. A connection is a person's consent to one agent at one resource. A
//! grant is a series of refresh tokens: for one login of an agent, or for one request's instances.

use jiff::Timestamp;
use sayso_protocol::{ErrorCode, Identifier, Scope};

use super::error::Result;
use super::instance::Lineage;

pub struct Connection {
    pub id: String,
    pub sub: String,
    pub client_id: String,
    pub resource: Identifier,
    pub created_at: Timestamp,
    /// Its latest, which may have ended.
    pub default_work: Option<String>,
}

pub struct Grant {
    pub id: String,
    pub client_id: String,
    /// Only a login has one. Instances carry their own.
    pub connection: Option<Connection>,
    /// What its tokens are for, unless a request names another of the instances' locations.
    pub resource: Identifier,
    pub scope: Scope,
    pub lineages: Vec<Lineage>,
}

impl Grant {
    pub fn subject(&self) -> &str {
        let person = self.connection.as_ref().map(|connection| connection.sub.as_str());
        person.or(self.lineages.first().map(Lineage::subject)).unwrap_or(&self.client_id)
    }

    /// The person whose authority it uses.
    pub fn principal(&self) -> Option<&str> {
        let person = self.connection.as_ref().map(|connection| connection.sub.as_str());
        person.or(self.lineages.first().map(|lineage| lineage.own.principal.as_str()))
    }

    /// A grant with instances is good while any one of them is.
    pub fn require_active(&self, now: Timestamp) -> Result<()> {
        match self.lineages.first() {
            Some(first) if self.lineages.iter().all(|lineage| lineage.ending(now).is_some()) => {
                first.require_active(now, ErrorCode::InvalidGrant)
            }
            _ => Ok(()),
        }
    }

    pub fn is_at(&self, resource: &Identifier) -> bool {
        self.lineages.iter().any(|lineage| lineage.is_at(resource))
    }
}

pub struct RefreshToken {
    pub hash: String,
    /// What its successors start with.
    pub family: String,
    pub grant: Grant,
    pub expires_at: Timestamp,
    /// The thumbprint of the key that must come with it.
    pub bound_to: Option<String>,
    pub is_used: bool,
}

/// The assertion of a JWT bearer grant. It is good for one request, however often that is sent.
#[derive(Clone)]
pub struct GrantAssertion {
    pub jti: String,
    pub expires_at: Timestamp,
    /// The approval that it is waiting on, and the fingerprint of its request.
    pub waiting_on: Option<(String, String)>,
}
