//! The settings and the running state that flows work with.

use std::sync::{Arc, Weak};

use jiff::Timestamp;
use quick_cache::sync::Cache;
use sayso_bounds::Types;
use sayso_db::Sealer;
use sayso_db::{Db, Keyring, MasterKey, Memory};
use sayso_net::{KeyedLimiter, Outbound, Shutdown};
use sayso_protocol::Identifier;
use sayso_protocol::jose::KeySet;
use sayso_protocol::token::AccessClaims;

use super::channels::{Courier, Notifications};
use super::evidence;
use super::logins::{LoginSettings, Logins};
use super::pacing::Pacing;
use super::resources::Resources;
use crate::model::approval::Approval;
use crate::model::policy::Policy;
use crate::model::registration::SelfRegistration;
use crate::model::settings::{GuardrailSettings, Lifetimes, Limits, ResourceSettings};

pub const TOKEN_KEYS: &str = "access tokens";
pub const MAX_METADATA_BYTES: usize = 16 * 1024;
const CACHED_KEY_SETS: usize = 256;
const REMEMBERED_TOKENS: usize = 10_000;

#[derive(Clone)]
pub struct Settings {
    pub issuer: Identifier,
    /// A second address for the pages alone, which a phone can reach.
    pub public_url: Option<Identifier>,
    pub resources: Vec<ResourceSettings>,
    pub lifetimes: Lifetimes,
    pub limits: Limits,
    pub login: LoginSettings,
    pub registration: SelfRegistration,
    /// Whether metadata is also served where clients look that do not follow RFC 8414.
    pub discovery_aliases: bool,
    pub types: Types,
    pub guardrails: GuardrailSettings,
    pub policy: Policy,
    pub notifications: Notifications,
}

impl Settings {
    /// What a rule can name as its resource. For a guardrail that is the issuer.
    pub fn policy_resources(&self) -> Vec<Identifier> {
        let configured = self.resources.iter().map(|it| &it.id).filter(|id| **id != self.issuer);
        configured.chain([&self.issuer]).cloned().collect()
    }
}

pub struct Server {
    pub issuer: Identifier,
    /// Where its pages are: the issuer, or the public address.
    pub site: Identifier,
    pub public_url: Option<Identifier>,
    pub lifetimes: Lifetimes,
    pub limits: Limits,
    pub logins: Logins,
    pub registrar: Registrar,
    pub types: Types,
    pub guardrails: GuardrailSettings,
    pub policy: Policy,
    pub policy_resources: Vec<Identifier>,
    pub db: Db,
    pub keys: Arc<Keyring>,
    pub evidence_keys: Keyring,
    /// For people's accounts.
    pub sealer: Sealer,
    pub resources: Resources,
    pub courier: Courier,
    pub pacing: Pacing,
    /// Each token's claims, and the keys under which its signature held.
    pub verified: Memory<(Arc<AccessClaims>, Weak<KeySet>)>,
    pub clients: KeyedLimiter<String>,
    pub shutdown: Shutdown,
}

impl Server {
    pub fn now(&self) -> Timestamp {
        self.db.clock().now()
    }

    /// Each client has `share` requests served at once.
    pub fn new(
        settings: Settings,
        db: Db,
        keys: Keys,
        outbound: &Outbound,
        shutdown: Shutdown,
        share: usize,
    ) -> Self {
        let policy_resources = settings.policy_resources();
        let Settings { issuer, lifetimes, limits, types, guardrails, policy, .. } = settings;
        let courier = Courier {
            settings: settings.notifications,
            db: db.clone(),
            outbound: outbound.clone(),
            push_keys: keys.push,
        };
        Self {
            logins: Logins::new(settings.login, &issuer, outbound),
            registrar: Registrar::new(settings.registration, outbound),
            resources: Resources::new(settings.resources, outbound, db.clock()),
            keys: keys.tokens,
            evidence_keys: keys.evidence,
            sealer: keys.accounts,
            site: issuer.clone(),
            public_url: settings.public_url,
            pacing: Pacing::default(),
            verified: Memory::new(REMEMBERED_TOKENS),
            clients: KeyedLimiter::new(share),
            issuer,
            lifetimes,
            limits,
            types,
            guardrails,
            policy,
            policy_resources,
            db,
            courier,
            shutdown,
        }
    }

    /// For the pages at the public address. Anyone can reach that, so only a passkey logs in there.
    pub fn in_public(self, site: Identifier, outbound: &Outbound) -> Self {
        let login = LoginSettings { passwords: false, require_passkeys: false, company: None };
        Self { logins: Logins::new(login, &site, outbound), site, ..self }
    }

    pub fn is_public(&self) -> bool {
        self.site != self.issuer
    }

    /// The address of an approval's page. `None` if the operator keeps it from agents.
    pub fn url_for_agent(&self, approval: &Approval) -> Option<String> {
        (!self.courier.settings.hide_approval_url).then(|| approval.url(&self.issuer))
    }
}

pub struct Keys {
    pub tokens: Arc<Keyring>,
    evidence: Keyring,
    push: Option<Keyring>,
    accounts: Sealer,
}

/// Loads the server's signing keys, making the first ones if there are none.
pub async fn open_keys(
    db: &Db,
    master: &MasterKey,
    notifications: &Notifications,
) -> sayso_db::Result<Keys> {
    Ok(Keys {
        tokens: Arc::new(Keyring::open(db, master, TOKEN_KEYS).await?),
        evidence: Keyring::open(db, master, evidence::KEY_PURPOSE).await?,
        push: notifications.open_push_keys(db, master).await?,
        accounts: Sealer::open(db, master, super::accounts::KEY_PURPOSE).await?,
    })
}

pub struct Registrar {
    pub settings: SelfRegistration,
    /// For URLs that a client chose.
    pub outbound: Outbound,
    pub key_sets: Cache<String, Arc<sayso_net::Keys>>,
}

impl Registrar {
    pub fn new(settings: SelfRegistration, outbound: &Outbound) -> Self {
        let outbound =
            outbound.for_strangers(MAX_METADATA_BYTES, settings.dangerously_fetch_from_loopback);
        Self { settings, outbound, key_sets: Cache::new(CACHED_KEY_SETS) }
    }
}
