//! Clients: the agents that the server knows, and what each may ask for.

mod assertion;
mod authenticate;
mod dpop;
mod keys;
mod manage;
mod name;
mod owned;
mod redirect;
mod self_registration;

pub use assertion::check_assertion;
pub use authenticate::{AuthenticatedClient, Caller, Presented};
pub use manage::{NewClient, add_client, list_clients, remove_client, set_delegate};
pub use name::{Unverified, destination, name_of, on_record};
pub use owned::{Owned, current_run, owned_by, resume, stop};
use sayso_db::{FromRow, Json, Row, Sql};
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope, secret};
pub use self_registration::{
    Registrar, SelfRegistration, keep, read_document, register, seeking_consent,
};
use serde::{Deserialize, Serialize};

use crate::approvals::DISCONNECTED;
use crate::error::{Error, Result, invalid_scope};
use crate::resources::Resource;

pub struct Client {
    pub id: String,
    /// The person who approves for it when it acts as itself.
    pub owner: Option<String>,
    credential: StoredCredential,
    pub registration: Registration,
}

#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub redirect_uris: Vec<String>,
    /// What ordinary grants may give it.
    pub direct_scopes: Scope,
    /// What it may seek through a challenge. `None` is every scope.
    pub approvable_scopes: Option<Scope>,
    /// `None` is every resource.
    pub resources: Option<Vec<Identifier>>,
    /// The types of `authorization_details` that it may ask for. `None` is every type.
    pub types: Option<Vec<String>>,
    /// What its instances may have in `actions`. `None` is every action.
    pub actions: Option<Vec<String>>,
    /// The clients that may exchange its tokens for narrower ones of their own.
    pub delegates: Vec<String>,
    /// No operator added it, so its name is its own claim.
    pub self_registered: bool,
    /// It gets no token that is not bound to a key.
    pub requires_dpop: bool,
}

impl Registration {
    /// The defaults: the minimal scope up front, and anything else on approval.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            redirect_uris: Vec::new(),
            direct_scopes: Scope::minimal(),
            approvable_scopes: None,
            resources: None,
            types: None,
            actions: None,
            delegates: Vec::new(),
            self_registered: false,
            requires_dpop: false,
        }
    }
}

/// How a new client will authenticate.
pub enum Credential {
    None,
    Secret,
    /// The text of a JWK Set.
    Keys(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredCredential {
    None,
    SecretHash(String),
    Keys(serde_json::Value),
    KeysAt(url::Url),
}

impl StoredCredential {
    /// With the secret itself, which is not kept.
    fn new_secret() -> (Self, Option<String>) {
        let client_secret = secret::generate();
        (Self::SecretHash(secret::hash(&client_secret)), Some(client_secret))
    }
}

impl FromRow for Client {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, owner, Json(credential), Json(registration)) = row.take()?;
        Ok(Self { id, owner, credential, registration })
    }
}

pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<Client>> {
    let query = "SELECT id, owner, credential, registration FROM clients
                 WHERE id = $1 AND removed_at IS NULL";
    Ok(sql.optional(query, &[&id]).await?)
}

/// For a caller that holds the client's lock, and authenticated it before taking that.
pub async fn require_present(sql: &mut Sql, id: &str) -> Result<()> {
    let query = "SELECT id FROM clients WHERE id = $1 AND removed_at IS NULL";
    sql.optional::<String>(query, &[&id]).await?.map(drop).ok_or(Error::Denied(DISCONNECTED))
}

/// Also for a client that has been removed.
pub async fn is_self_registered(sql: &mut Sql, id: &str) -> Result<bool> {
    let query = "SELECT registration FROM clients WHERE id = $1";
    let found: Option<Json<Registration>> = sql.optional(query, &[&id]).await?;
    Ok(found.is_some_and(|Json(registration)| registration.self_registered))
}

impl Client {
    pub fn is_public(&self) -> bool {
        matches!(self.credential, StoredCredential::None)
    }

    pub fn may_use(&self, resource: &Identifier) -> bool {
        self.registration.resources.as_ref().is_none_or(|allowed| allowed.contains(resource))
    }

    pub fn may_use_type(&self, type_id: &str) -> bool {
        let allowed = self.registration.types.as_ref();
        allowed.is_none_or(|allowed| allowed.iter().any(|it| it == type_id))
    }

    pub fn may_seek(&self, scope: &str, resource: &Resource) -> bool {
        let allowed = self.registration.approvable_scopes.as_ref();
        self.may_use(resource.id())
            && scope != MINIMAL_SCOPE
            && resource.offers(scope)
            && allowed.is_none_or(|allowed| allowed.contains(scope))
    }

    /// The scope for an ordinary grant, so that nobody goes round approval by asking up front.
    pub fn direct_scope(&self, asked: Option<Scope>, resource: &Resource) -> Result<Scope> {
        let scope = asked.unwrap_or_else(Scope::minimal);
        let direct = &self.registration.direct_scopes;
        if let Some(name) =
            scope.iter().find(|name| !direct.contains(name) || !resource.offers(name))
        {
            return Err(invalid_scope(format!(
                "`{name}` cannot be granted up front; ask for `{MINIMAL_SCOPE}` and let the \
                 resource challenge for the rest"
            )));
        }
        Ok(scope)
    }
}
