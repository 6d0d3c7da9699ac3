//! Sayso's OAuth 2.1 authorization server, and the pages on which a person decides.
//!
//! This crate is internal. Its items can change in any release.

mod approvals;
mod attempts;
mod clients;
mod connections;
mod consent;
mod discovery;
mod endings;
mod error;
mod guardrails;
mod pages;
mod params;
mod people;
mod resources;
mod routes;
mod schema_types;
mod settings;
mod steps;
mod storage;
mod tokens;
mod works;

use std::sync::Arc;

use axum::Router;
use jiff::Timestamp;
use sayso_bounds::Types;
use sayso_db::{Db, Keyring, MasterKey};
use sayso_net::{Outbound, Shutdown, Turns};
use sayso_protocol::Identifier;
pub use schema_types::pin_meanings;
pub use settings::{GuardrailSettings, Lifetimes, Limits, ResourceSettings, Seconds, Settings};
pub use storage::{SCHEMA, census};

/// What an operator does, straight on the database.
pub mod admin {
    pub use crate::clients::{
        Client, Credential, NewClient, Registration, add_client, list_clients, remove_client,
        set_delegate,
    };
    pub use crate::error::AdminError;
    pub use crate::guardrails::{
        Reach, Standing, add_guardrail, list_guardrails, remove_guardrail,
    };
    pub use crate::people::{Person, add_person, list_people, set_password};
    pub use crate::works::{Overview, Spending, find_works, list_works, terminate};
}

struct Server {
    issuer: Identifier,
    lifetimes: Lifetimes,
    limits: Limits,
    types: Types,
    guardrails: GuardrailSettings,
    db: Db,
    keys: Arc<Keyring>,
    resources: resources::Resources,
    pacing: steps::Pacing,
    clients: Turns<String>,
    shutdown: Shutdown,
}

impl Server {
    fn now(&self) -> Timestamp {
        self.db.clock().now()
    }
}

type Shared = axum::extract::State<Arc<Server>>;

/// Loads the keys that sign access tokens, making the first if there is none.
pub async fn open_keys(db: &Db, master: &MasterKey) -> sayso_db::Result<Keyring> {
    Keyring::open(db, master, "access tokens").await
}

/// The whole server, ready to be put on a listener. Each client has `share` requests served at once.
pub fn router(
    settings: Settings,
    db: Db,
    keys: Arc<Keyring>,
    outbound: &Outbound,
    shutdown: Shutdown,
    share: usize,
) -> Router {
    let Settings { issuer, resources, lifetimes, limits, types, guardrails } = settings;
    let resources = resources::Resources::new(resources, outbound, db.clock());
    let pacing = steps::Pacing::default();
    routes::all(Arc::new(Server {
        issuer,
        lifetimes,
        limits,
        types,
        guardrails,
        db,
        keys,
        resources,
        pacing,
        clients: Turns::new(share),
        shutdown,
    }))
}
