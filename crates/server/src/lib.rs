//! Sayso's OAuth 2.1 authorization server, and the pages on which a person decides.
//!
//! This crate is internal. Its items can change in any release.

mod admission;
mod approvals;
mod attempts;
mod audit;
mod boundary_form;
mod budgets;
mod client_connections;
mod clients;
mod connections;
mod consent;
mod discovery;
mod endings;
mod error;
mod guardrails;
mod last_issuer;
mod locks;
mod notifications;
mod pages;
mod params;
mod party;
mod people;
mod policy;
mod resources;
mod restore;
mod retry;
mod reviews;
mod routes;
mod schema_types;
mod settings;
mod steps;
mod storage;
mod tokens;
mod works;

use std::sync::Arc;

pub use admission::{Allow, AllowList, Recheck};
pub use clients::SelfRegistration;
use jiff::Timestamp;
pub use last_issuer::note_issuer;
pub use people::{CompanyAllow, CompanyAllowList, CompanySettings, LoginSettings};
pub use policy::{Policy, PolicyError};
use sayso_bounds::Types;
use sayso_db::{Db, Keyring, MasterKey};
use sayso_net::{Handler, Outbound, Shutdown, Turns};
use sayso_protocol::Identifier;
pub use schema_types::pin_meanings;
pub use settings::{GuardrailSettings, Lifetimes, Limits, ResourceSettings, Seconds, Settings};
pub use storage::{SCHEMA, census};

/// What an operator does, straight on the database.
pub mod admin {
    pub use crate::audit::{
        Entry, EntryKind, EvidenceKeys, Filter, audit_events, audited_client, record_change,
        search_audit,
    };
    pub use crate::clients::{
        Client, Credential, NewClient, Registration, add_client, list_clients, remove_client,
        set_delegate,
    };
    pub use crate::error::AdminError;
    pub use crate::guardrails::{
        Reach, Standing, add_guardrail, list_guardrails, remove_guardrail,
    };
    pub use crate::party::Party;
    pub use crate::people::{
        Account, Credentials, Invitation, Inviter, Person, Profile, add_invited, add_person,
        disable_person, enable_person, invite_person, list_accounts, list_people, rename_person,
        reset_person, set_password, set_profile,
    };
    pub use crate::policy::{Outcome, Sample, Verdict, explain, policy_schema};
    pub use crate::restore::end_restored;
    pub use crate::works::{Overview, Spending, find_works, list_works, terminate};
}

/// How people and programs hear of a request.
pub mod notify {
    pub use crate::notifications::{
        Audience, Channel, Format, Login, Mailer, Medium, Notifications, Push, PushService, Relay,
        Security, Trial, Vapid, Webhook, WebhookKey, try_channel,
    };
    pub use crate::reviews::Approver;
}

const TOKEN_KEYS: &str = "access tokens";

struct Server {
    issuer: Identifier,
    lifetimes: Lifetimes,
    limits: Limits,
    logins: people::Logins,
    registrar: clients::Registrar,
    types: Types,
    guardrails: GuardrailSettings,
    policy: Policy,
    policy_resources: Vec<Identifier>,
    db: Db,
    keys: Arc<Keyring>,
    evidence_keys: Keyring,
    resources: resources::Resources,
    courier: notifications::Courier,
    pacing: steps::Pacing,
    verified: tokens::Verified,
    clients: Turns<String>,
    shutdown: Shutdown,
}

impl Server {
    fn now(&self) -> Timestamp {
        self.db.clock().now()
    }
}

type Shared = axum::extract::State<Arc<Server>>;

pub struct Keys {
    pub tokens: Arc<Keyring>,
    evidence: Keyring,
    push: Option<Keyring>,
}

/// Loads the server's signing keys, making the first ones if there are none.
pub async fn open_keys(
    db: &Db,
    master: &MasterKey,
    notifications: &notify::Notifications,
) -> sayso_db::Result<Keys> {
    Ok(Keys {
        tokens: Arc::new(Keyring::open(db, master, TOKEN_KEYS).await?),
        evidence: Keyring::open(db, master, audit::KEY_PURPOSE).await?,
        push: notifications.open_push_keys(db, master).await?,
    })
}

/// The whole server, ready to be put on a listener. Each client has `share` requests served at once.
pub fn handler(
    settings: Settings,
    db: Db,
    keys: Keys,
    outbound: &Outbound,
    shutdown: Shutdown,
    share: usize,
) -> (Handler, Recheck) {
    let policy_resources = settings.policy_resources();
    let Settings {
        notifications,
        issuer,
        login,
        registration,
        discovery_aliases,
        resources,
        lifetimes,
        limits,
        types,
        guardrails,
        policy,
    } = settings;
    let resources = resources::Resources::new(resources, outbound, db.clock());
    let logins = people::Logins::new(login, &issuer, outbound);
    let pacing = steps::Pacing::default();
    let courier = notifications::Courier {
        settings: notifications,
        db: db.clone(),
        outbound: outbound.clone(),
        push_keys: keys.push,
    };
    let server = Arc::new(Server {
        issuer,
        lifetimes,
        limits,
        logins,
        registrar: clients::Registrar::new(registration, outbound),
        types,
        guardrails,
        policy,
        policy_resources,
        db,
        keys: keys.tokens,
        evidence_keys: keys.evidence,
        resources,
        courier,
        pacing,
        verified: tokens::Verified::default(),
        clients: Turns::new(share),
        shutdown,
    });
    let tasks = (notifications::start(&server), admission::watch(&server));
    let routes = routes::all(Arc::clone(&server), discovery_aliases);
    let handler = Handler::new(move |request| {
        // The handler owns the tasks, so a reload stops them by replacing it.
        let _running = &tasks;
        routes.answer(request)
    });
    (handler, Recheck(server))
}
