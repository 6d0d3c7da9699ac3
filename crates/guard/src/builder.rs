//! Setting a guard up.

use std::sync::Arc;
use std::time::Duration;

use sayso_bounds::{Guardrail, Instance, Profile, Types};
use sayso_db::{Clock, Db, Keyring, MasterKey};
use sayso_net::{Outbound, Shutdown};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{Identifier, Scope, is_loopback};

use crate::issuer::Issuer;
use crate::{Core, Guard, Settings, ledger, tokens};

/// Why a guard could not start.
#[derive(Debug, thiserror::Error)]
#[error("the guard cannot start: {0}")]
pub struct StartError(String);

fn cannot_start(cause: impl ToString) -> StartError {
    StartError(cause.to_string())
}

/// Made by [`Guard::builder`].
pub struct GuardBuilder {
    pub(crate) settings: Settings,
    pub(crate) issuer: Identifier,
    extra_ca: Option<Vec<u8>>,
}

/// What the guards of one process share.
#[derive(Clone)]
pub struct Parts {
    pub issuer: Identifier,
    pub db: Db,
    pub master: MasterKey,
    pub outbound: Outbound,
    pub shutdown: Shutdown,
}

impl Guard {
    /// A guard for `resource` that trusts tokens from `issuer` and no other.
    pub fn builder(resource: Identifier, issuer: Identifier) -> GuardBuilder {
        let settings = Settings {
            resource,
            name: None,
            scopes: [].into(),
            types: Types::builtin(),
            profiles: [].into(),
            guardrails: Vec::new(),
            denied_actions: Vec::new(),
            default_work: None,
            requires_dpop: false,
            has_shared_account: false,
            answer_timeout: Duration::from_secs(30),
        };
        GuardBuilder { settings, issuer, extra_ca: None }
    }

    #[doc(hidden)]
    pub fn can_sign(&self) -> bool {
        self.core.keys.can_sign()
    }

    #[doc(hidden)]
    pub fn is_following_endings(&self) -> bool {
        self.core.tokens.is_following_endings()
    }

    /// Starts following endings and reporting totals. The server will ask for this guard's keys.
    #[doc(hidden)]
    pub fn connect(&self) {
        let shutdown = &self.core.shutdown;
        let stop = || shutdown.begun.clone();
        shutdown
            .tasks
            .spawn(stop().run_until_cancelled_owned(tokens::follow(Arc::clone(&self.core))));
        shutdown
            .tasks
            .spawn(stop().run_until_cancelled_owned(ledger::report(Arc::clone(&self.core))));
    }
}

impl GuardBuilder {
    /// What people know this API as.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = Some(name.into());
        self
    }

    /// Describes a scope. A server refuses to ask anyone for a scope that has no description.
    pub fn scope(mut self, name: impl Into<String>, description: ScopeDescription) -> Self {
        self.settings.scopes.insert(name.into(), description);
        self
    }

    /// The schema types that bounded rules use, in place of the built-in ones alone.
    pub fn types(mut self, types: Types) -> Self {
        self.settings.types = types;
        self
    }

    /// Publishes what a kind of request needs, for [`Bounded`](crate::Bounded) to name.
    pub fn profile(mut self, name: impl Into<String>, profile: Profile) -> Self {
        self.settings.profiles.insert(name.into(), profile);
        self
    }

    /// A bound of this API's own, which holds whatever a token says.
    pub fn guardrail(mut self, guardrail: Guardrail) -> Self {
        self.settings.guardrails.push(guardrail);
        self
    }

    /// An action that no instance can permit here.
    pub fn deny_action(mut self, action: impl Into<String>) -> Self {
        self.settings.denied_actions.push(action.into());
        self
    }

    /// The work that a person is offered when they connect an agent that asks for none.
    #[doc(hidden)]
    pub fn default_work(mut self, work: &Instance) -> Self {
        self.settings.default_work = Some(work.to_json());
        self
    }

    /// Tells the server that every agent acts here as one account, so not everyone may connect.
    #[doc(hidden)]
    pub fn shared_account(mut self, is_shared: bool) -> Self {
        self.settings.has_shared_account = is_shared;
        self
    }

    /// Whether to refuse tokens that are not bound to a key (RFC 9449). Off by default.
    pub fn require_dpop(mut self, is_required: bool) -> Self {
        self.settings.requires_dpop = is_required;
        self
    }

    /// After this long without an answer, a charge is listed as unknown. 30 seconds by default.
    pub fn answer_timeout(mut self, timeout: Duration) -> Self {
        self.settings.answer_timeout = timeout;
        self
    }

    /// Trusts these PEM certificates beside the system's when calling the issuer.
    pub fn extra_ca(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.extra_ca = Some(pem.as_ref().to_vec());
        self
    }

    /// Opens the guard's own database, a SQLite path or a PostgreSQL URL, and starts.
    ///
    /// The database holds the ledger, spent tokens, and the key that signs challenges, sealed under
    /// `master_key` (32 random bytes in base64). Every copy of the API must share it.
    ///
    /// A SQLite file must exist, so that a wrong path cannot reset every budget. An empty one will do.
    pub async fn start(self, database: &str, master_key: &str) -> Result<Guard, StartError> {
        Db::check_path(database).map_err(cannot_start)?;
        let parts = Parts {
            issuer: self.issuer.clone(),
            master: master_key.parse().map_err(cannot_start)?,
            outbound: Outbound::new(&self.issuer, self.extra_ca.as_deref())
                .map_err(cannot_start)?,
            db: Db::open(database, &[&ledger::SCHEMA], Clock::default())
                .await
                .map_err(cannot_start)?,
            shutdown: Shutdown::default(),
        };
        let guard = self.assemble(&parts).await?;
        guard.connect();
        let stop = guard.core.shutdown.begun.clone();
        tokio::spawn(stop.run_until_cancelled_owned(ledger::prune(parts.db)));
        Ok(guard)
    }

    #[doc(hidden)]
    pub async fn assemble(self, parts: &Parts) -> Result<Guard, StartError> {
        self.check().map_err(StartError)?;
        let Self { settings, issuer, .. } = self;
        let purpose = format!("challenges of {}", settings.resource.canonical());
        let keys = Keyring::open(&parts.db, &parts.master, &purpose).await.map_err(cannot_start)?;
        let keys = Arc::new(keys);
        let shutdown =
            Shutdown { begun: parts.shutdown.begun.child_token(), ..parts.shutdown.clone() };
        let running = Arc::new(shutdown.begun.clone().drop_guard());
        let core = Core {
            issuer: Issuer::new(issuer, settings.resource.clone(), Arc::clone(&keys), parts),
            settings,
            db: parts.db.clone(),
            keys,
            tokens: tokens::Tokens::default(),
            recovered: ledger::Recovered::default(),
            shutdown,
        };
        Ok(Guard { core: Arc::new(core), _running: running })
    }

    fn check(&self) -> Result<(), String> {
        for id in [&self.issuer, &self.settings.resource] {
            let is_local = is_loopback(id.url()) && is_loopback(self.issuer.url());
            if !(id.is_https() || is_local) {
                return Err(format!(
                    "{id} must be https, unless it and the issuer are on loopback"
                ));
            }
        }
        for (name, description) in &self.settings.scopes {
            if !name.parse().is_ok_and(|scope: Scope| scope.contains(name)) {
                return Err(format!("`{name}` is not the name of one scope"));
            }
            description.check().map_err(|error| format!("in the scope `{name}`, {error}"))?;
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        match self.settings.profiles.keys().find(|name| !name.bytes().all(is_plain)) {
            Some(name) => Err(format!("the profile name `{name}` cannot be part of a URL")),
            None => Ok(()),
        }
    }
}
