//! Setting a guard up.

use std::sync::Arc;
use std::time::Duration;

use sayso_bounds::{Guardrail, Profile, Types};
use sayso_db::{Clock, Db};
use sayso_net::{Outbound, Shutdown};
use sayso_protocol::Identifier;
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::plan::{CallWords, Listing, Unplannable};

use super::Guard;
use crate::decide::settings::Settings;
use crate::ledger;
use crate::permit::{Parts, StartError, cannot_start};

/// Made by [`Guard::builder`].
pub struct GuardBuilder {
    settings: Settings,
    extra_ca: Option<Vec<u8>>,
}

impl Guard {
    /// A guard for `resource` that trusts tokens from `issuer` and no other.
    pub fn builder(resource: Identifier, issuer: Identifier) -> GuardBuilder {
        GuardBuilder { settings: Settings::new(resource, issuer), extra_ca: None }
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

    /// Lets plans name a call, whose steps have [`Step::as_call`](crate::Step::as_call). `title` is what the
    /// person reads for it, like `Delete a note`, and `scope` is that of its steps.
    pub fn call(mut self, name: impl Into<String>, scope: &str, title: impl Into<String>) -> Self {
        let (name, earlier) = (name.into(), self.settings.calls.take());
        let words = CallWords {
            title: title.into(),
            scope: scope.parse().unwrap_or_default(),
            ..CallWords::default()
        };
        self.settings.calls = Some(Arc::new(move |asked| match &earlier {
            _ if asked == name => Listing::Call(words.clone()),
            Some(earlier) => earlier(asked),
            None => Listing::Unplannable(Unplannable::Unknown),
        }));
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
            issuer: self.settings.issuer.clone(),
            master: master_key.parse().map_err(cannot_start)?,
            outbound: Outbound::new(&self.settings.issuer, self.extra_ca.as_deref())
                .map_err(cannot_start)?,
            db: Db::open(database, &[&ledger::SCHEMA], Clock::default())
                .await
                .map_err(cannot_start)?,
            shutdown: Shutdown::default(),
        };
        let guard = super::assemble(self.settings, &parts).await?;
        guard.enforcer.connect();
        let stop = guard.enforcer.shutdown.begun.clone();
        tokio::spawn(stop.run_until_cancelled_owned(ledger::prune(parts.db)));
        Ok(guard)
    }
}
