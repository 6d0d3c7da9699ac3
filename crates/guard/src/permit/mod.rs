//! Acting on a decision. [`Enforcer::permit`] reserves what an operation costs and gives a
//! [`Permit`], whose charge is settled once the outcome is known.

pub mod endings;
pub mod hold;
pub mod instances;
pub mod issuer;
pub mod person;
pub mod receipt;
pub mod report;
pub mod tokens;

use std::sync::Arc;

use hold::Stop;
use http::StatusCode;
use issuer::Issuer;
use jiff::Timestamp;
use sayso_db::{Db, Keyring, MasterKey, Memory};
use sayso_net::{Outbound, Shutdown};
use sayso_protocol::Identifier;
use sayso_protocol::challenge::CHALLENGE_TYPE;
use tokens::Tokens;
use tracing::Instrument;

use crate::decide::bill::{Bill, Shortfall};
use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;
use crate::decide::rule::{Need, Rule};
use crate::decide::settings::Settings;
use crate::decide::step::Operation;
use crate::decide::{self, Ask, Case, Decision};
use crate::ledger::{Outcome, accounts, charges};

/// What the guards of one process share.
#[derive(Clone)]
pub struct Parts {
    pub issuer: Identifier,
    pub db: Db,
    pub master: MasterKey,
    pub outbound: Outbound,
    pub shutdown: Shutdown,
}

/// Why a guard could not start.
#[derive(Debug, thiserror::Error)]
#[error("the guard cannot start: {0}")]
pub struct StartError(String);

pub fn cannot_start(cause: impl ToString) -> StartError {
    StartError(cause.to_string())
}

/// Enforces the rules of one resource, whatever protocol its operations come by.
pub struct Enforcer {
    pub(crate) settings: Settings,
    pub(crate) keys: Arc<Keyring>,
    db: Db,
    issuer: Issuer,
    tokens: Tokens,
    /// The instances whose reported totals have been fetched since the start.
    recovered: Memory<()>,
    pub(crate) shutdown: Shutdown,
}

/// Proof that an operation may be forwarded, and that what it costs is durably recorded.
#[must_use]
pub struct Permit {
    charge: Option<String>,
}

impl Permit {
    /// The id of its charge. `None` if it costs nothing.
    pub fn charge(&self) -> Option<&str> {
        self.charge.as_deref()
    }
}

impl Enforcer {
    pub(crate) async fn new(settings: Settings, parts: &Parts) -> Result<Self, StartError> {
        settings.check().map_err(StartError)?;
        let purpose = format!("challenges of {}", settings.resource.canonical());
        let keys = Keyring::open(&parts.db, &parts.master, &purpose).await.map_err(cannot_start)?;
        let (keys, begun) = (Arc::new(keys), parts.shutdown.begun.child_token());
        Ok(Self {
            issuer: Issuer::new(settings.resource.clone(), Arc::clone(&keys), parts),
            settings,
            keys,
            db: parts.db.clone(),
            tokens: Tokens::default(),
            recovered: Memory::new(report::REMEMBERED_INSTANCES),
            shutdown: Shutdown { begun, ..parts.shutdown.clone() },
        })
    }

    /// Starts following endings and reporting totals. The server will ask for this guard's keys.
    pub fn connect(self: &Arc<Self>) {
        let Shutdown { begun, tasks, .. } = &self.shutdown;
        tasks.spawn(begun.clone().run_until_cancelled_owned(endings::follow(Arc::clone(self))));
        tasks.spawn(begun.clone().run_until_cancelled_owned(report::report(Arc::clone(self))));
    }

    pub fn can_sign(&self) -> bool {
        self.keys.can_sign()
    }

    pub fn is_following_endings(&self) -> bool {
        self.tokens.endings.is_current()
    }

    /// Decides a harmless operation, which the guard then need not see.
    pub fn permit_safe(&self, caller: &Caller) -> Result<(), Refusal> {
        decide::require_minimal(caller).map_err(|refusal| refusal.by(&self.settings.resource))
    }

    pub async fn require_still_live(&self, caller: &Caller) -> Result<(), Refusal> {
        self.require_live(caller).await.map_err(|refusal| refusal.by(&self.settings.resource))
    }

    /// Call this, forward and settle inside [`run_detached`](Self::run_detached).
    pub async fn permit(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: &Rule,
    ) -> Result<Permit, Stop> {
        self.decide_and_reserve(caller, operation, rule).await.map_err(|stop| match stop {
            Stop::Refused(refusal) => refusal.by(&self.settings.resource).into(),
            other => other,
        })
    }

    async fn decide_and_reserve(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: &Rule,
    ) -> Result<Permit, Stop> {
        // The agent chooses when its body arrives, so its token may have ended since the headers did.
        if !matches!(rule.0, Need::Nothing) {
            self.require_live(caller).await?;
        }
        let (holder, mut case);
        case = Case::new(&self.settings, operation, rule, caller, self.now());
        if !rule.behaviours().is_empty() {
            (holder, case.default_work) = self.with_default_work(caller).await?;
            (case.caller, case.lineages) = (&holder, self.lineages(&holder).await?);
        }
        // Each round rules out one payer.
        loop {
            let shortfall = match decide::decide(&case) {
                Decision::Deny(refusal) => return Err(refusal.into()),
                Decision::Allow(bill) => match self.reserve(&case, &bill).await? {
                    Ok(charge) => return Ok(Permit { charge }),
                    Err(shortfall) => shortfall,
                },
                Decision::Ask(ask, bill) => match self.shortfall(&bill).await? {
                    None => return Err(self.challenge(caller, *ask).await?),
                    Some(shortfall) => shortfall,
                },
            };
            case.shortfalls.push(shortfall);
        }
    }

    /// Spends a one-use token in the same transaction.
    async fn reserve(
        &self,
        &Case { caller, operation, .. }: &Case<'_>,
        bill: &Bill<'_>,
    ) -> Result<Result<Option<String>, Shortfall>, Refusal> {
        if bill.is_free() && caller.one_use_id().is_none() {
            return Ok(Ok(None));
        }
        self.recover(bill).await?;
        let mut tx = self.db.write().await.map_err(Refusal::unavailable)?;
        if let Some(id) = caller.one_use_id()
            && !tx.use_once(&id, caller.claims().exp).await.map_err(Refusal::unavailable)?
        {
            return Err(Refusal::invalid_token(tokens::SPENT));
        }
        let reserved = charges::reserve(tx, &self.settings, bill, caller, operation).await;
        reserved.map_err(Refusal::unavailable)
    }

    async fn shortfall(&self, bill: &Bill<'_>) -> Result<Option<Shortfall>, Refusal> {
        let Bill::Work(charges) = bill else { return Ok(None) };
        self.recover(bill).await?;
        accounts::shortfall(&mut self.db.read(), charges, 0).await.map_err(Refusal::unavailable)
    }

    /// Signs the challenge, once the server has its detail.
    async fn challenge(&self, caller: &Caller, ask: Ask<'_>) -> Result<Stop, Refusal> {
        if let Some(detail) = ask.detail {
            self.issuer.send_detail(caller, detail).await.map_err(Refusal::unavailable)?;
        }
        let signed = self.keys.signer().sign(CHALLENGE_TYPE, &ask.challenge);
        let signed = signed.map_err(Refusal::unavailable)?;
        let description = match caller.one_use_id() {
            Some(_) => {
                "this token was approved for another request; a person must approve this one"
            }
            None => "a person must approve this request",
        };
        let refusal = Refusal::insufficient_scope(&ask.step.scope, description);
        let refusal = refusal.param("scope_challenge", &signed).by(&self.settings.resource);
        Ok(Stop::Challenged { signed, refusal })
    }

    /// Settles a permit's charge. Keeping it changes no total, so that is not waited for.
    pub async fn finish(self: &Arc<Self>, permit: Permit, outcome: Outcome) {
        let (Some(id), own) = (permit.charge, Arc::clone(self)) else { return };
        let settling = async move { own.settle(&id, outcome).await };
        match outcome {
            Outcome::Done => drop(self.shutdown.duties.spawn(settling.in_current_span())),
            _ => settling.await,
        }
    }

    /// If this fails the charge stays open, and so still counts against the budget.
    pub async fn settle(&self, charge: &str, outcome: Outcome) {
        if let Err(error) = charges::settle(&self.db, charge, outcome, Timestamp::MAX).await {
            tracing::error!(charge, %error, "a charge could not be settled");
        }
    }

    /// Runs `duty` even if the agent hangs up, and makes a shutdown wait for it.
    pub async fn run_detached<T: Send + 'static>(
        &self,
        duty: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let done = self.shutdown.duties.spawn(duty.in_current_span()).await;
        done.map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the API failed"))
    }

    fn now(&self) -> Timestamp {
        self.db.clock().now()
    }
}
