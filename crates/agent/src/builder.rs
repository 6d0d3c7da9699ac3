//! An agent's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sayso_bounds::Instance;
use sayso_protocol::Identifier;
use sayso_protocol::jose::SigningKey;

use crate::agent::{RefreshHook, Shared};
use crate::dpop::Prover;
use crate::remedy::Remedies;
use crate::server::Server;
use crate::session::Sessions;
use crate::transport::Transport;
use crate::{Agent, Approved, Channel, Credential, Error, Waiting, approval};

/// Settings for an [`Agent`], from [`Agent::builder`].
#[must_use]
pub struct AgentBuilder {
    issuer: String,
    client_id: String,
    credential: Credential,
    prover: Option<Prover>,
    extra_cas: Vec<Vec<u8>>,
    approval: approval::Settings,
    ceilings: Vec<Instance>,
    on_refresh: RefreshHook,
}

impl AgentBuilder {
    pub(crate) fn new(issuer: String, client_id: String, credential: Credential) -> Self {
        Self {
            issuer,
            client_id,
            credential,
            prover: None,
            extra_cas: Vec::new(),
            approval: approval::Settings::default(),
            ceilings: Vec::new(),
            on_refresh: Box::new(|_, _| {}),
        }
    }

    /// Trusts the certificates in this PEM text, beside the system's roots if it has any.
    pub fn extra_ca(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.extra_cas.push(pem.as_ref().to_vec());
        self
    }

    /// Binds every token to `key` (DPoP, RFC 9449), so that a copy of one is of no use without it.
    ///
    /// The key needs no registering, and can be a new one at each start.
    pub fn dpop(mut self, key: SigningKey) -> Self {
        self.prover = Some(Prover::new(key));
        self
    }

    /// The longest to wait for one approval, in whole seconds. By default the server decides.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.approval.timeout = Some(timeout);
        self
    }

    /// Calls `hook` once for each approval, as the wait begins. It must not block.
    pub fn on_waiting(mut self, hook: impl Fn(&Waiting) + Send + Sync + 'static) -> Self {
        self.approval.on_waiting = Box::new(hook);
        self
    }

    /// Calls `hook` with what the person wrote for the agent, just before [`Error::Denied`]. It must not block.
    pub fn on_note(mut self, hook: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.approval.on_note = Box::new(hook);
        self
    }

    /// Calls `hook` as each step's token arrives, before the request is repeated. It must not block.
    pub fn on_approved(mut self, hook: impl Fn(&Approved) + Send + Sync + 'static) -> Self {
        self.approval.on_approved = Box::new(hook);
        self
    }

    /// Whether to open the approval page in this machine's browser. On by default.
    pub fn open_browser(mut self, open: bool) -> Self {
        self.approval.open_browser = open;
        self
    }

    /// The ways to wait, best first: by default SSE, WebSocket, polling.
    ///
    /// Polling is always the last resort, so nothing listed after it is used.
    pub fn channels(mut self, channels: impl IntoIterator<Item = Channel>) -> Self {
        self.approval.channels = channels.into_iter().collect();
        self
    }

    /// Calls `hook` with the resource and each of a person's refresh tokens, the login's included.
    ///
    /// Save the token for [`Agent::restore_login`]: the one before it no longer works.
    pub fn on_refresh(mut self, hook: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.on_refresh = Box::new(hook);
        self
    }

    /// Lets the agent answer a denial by asking for one more work, if that fits within `ceiling`.
    ///
    /// It bounds each such work, not their sum. A later ceiling of the same type replaces it.
    /// With none, every denial is an [`Error::OutOfBounds`].
    pub fn ceiling(mut self, ceiling: Instance) -> Self {
        self.ceilings.retain(|other| other.schema_type().id() != ceiling.schema_type().id());
        self.ceilings.push(ceiling);
        self
    }

    /// Checks the settings. Nothing is sent until the first request.
    pub fn build(self) -> Result<Agent, Error> {
        let issuer = Identifier::try_from(self.issuer)
            .map_err(|error| Error::InvalidInput(format!("the issuer {error}")))?;
        if self.approval.timeout.is_some_and(|timeout| timeout.as_secs() == 0) {
            return Err(Error::InvalidInput("the approval timeout is under a second".into()));
        }
        let transport = Transport::new(&issuer, &self.extra_cas)?;
        Ok(Agent(Arc::new(Shared {
            server: Server::new(issuer, self.client_id, self.credential, transport, self.prover),
            sessions: Sessions::default(),
            approval: self.approval,
            remedies: Remedies::new(self.ceilings),
            on_refresh: self.on_refresh,
        })))
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("AgentBuilder")
            .field("issuer", &self.issuer)
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}
