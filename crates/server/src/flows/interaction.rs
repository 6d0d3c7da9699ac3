//! Waiting on an approval by sending the same request again (the interaction response draft).
//!
//! A request's fingerprint is the handle of its approval until the client has heard the outcome.
//! After that, the same request asks anew.

use std::time::Duration;

use sayso_db::Tx;
use sayso_protocol::{ErrorCode, secret};

use super::server::Server;
use super::{approve, poll};
use crate::model::approval::{Approval, ApprovalState, Handle};
use crate::model::client::Client;
use crate::model::error::{Error, Result, Waiting, invalid_grant};
use crate::model::grant::GrantAssertion;
use crate::store::locks::Locked;
use crate::store::{approvals, requests};

/// A request that comes later than this after its approval ran out is a new one, not a poll.
const LAST_POLL: Duration = Duration::from_secs(60);

pub struct Interaction<'a> {
    client: &'a Client,
    fingerprint: String,
    assertion: Option<GrantAssertion>,
    /// The `interaction_uri` of the only approval that the client wants to hear of.
    only: Option<&'a str>,
}

impl<'a> Interaction<'a> {
    /// `request` is all that makes two requests the same.
    pub fn new<'p>(client: &'a Client, request: impl IntoIterator<Item = &'p str>) -> Self {
        Self { client, fingerprint: secret::hash_parts(request), assertion: None, only: None }
    }

    pub fn asserted(self, assertion: Option<GrantAssertion>) -> Self {
        Self { assertion, ..self }
    }

    pub fn only(self, only: Option<&'a str>) -> Self {
        Self { only, ..self }
    }

    /// The request's approval, consumed in the transaction. `None` if it has none and must
    /// [`begin`](Self::begin); any other state is an error to send to the client.
    pub async fn resume(&self, server: &Server) -> Result<Option<(Locked, Approval)>> {
        let mut sql = server.db.read();
        let waiting_on = self.assertion.as_ref().and_then(|it| it.waiting_on.as_ref());
        let found = match waiting_on {
            Some((id, fingerprint)) if *fingerprint == self.fingerprint => {
                Some(approvals::by_id(&mut sql, id).await?.ok_or_else(delivered)?)
            }
            Some(_) => return Err(invalid_grant("the assertion was used for another request")),
            None => approvals::by_handle(&mut sql, &self.fingerprint, &self.client.id).await?,
        };
        if let Some(uri) = self.only
            && found.as_ref().is_none_or(|it| interaction_uri(server, it) != uri)
        {
            return Err(delivered());
        }
        let Some(approval) = found else { return Ok(None) };
        if approval.state == ApprovalState::Pending {
            return self.keep_waiting(server, &approval).await.map(|()| None);
        }

        let (mut tx, lost) = poll::consume(&server.db, &approval).await?;
        approvals::release_handle(&mut tx, &approval.id).await?;
        let is_poll = waiting_on.is_some()
            || self.only.is_some()
            || server.now() < approval.expires_at + LAST_POLL;
        if lost.is_none() || is_poll {
            self.tie(&mut tx, &approval).await?;
        }
        let Some(current) = lost else { return Ok(Some((tx, approval))) };
        tx.commit().await?;
        if is_poll {
            current.require_open().map_err(as_bad_request).map(|()| None)
        } else {
            Ok(None)
        }
    }

    async fn keep_waiting(&self, server: &Server, approval: &Approval) -> Result<()> {
        if poll::pace(server, approval).is_err() {
            let advice = "wait `interval` seconds between polls, and add 5 from now on";
            return Err(Error::Refused(ErrorCode::SlowDown, advice.to_owned()));
        }
        if self.assertion.as_ref().is_some_and(|it| it.waiting_on.is_none()) {
            let mut tx = server.db.write().await?;
            self.tie(&mut tx, approval).await?;
            tx.commit().await?;
        }
        Err(waiting(server, approval, ErrorCode::InteractionPending))
    }

    /// As [`resume`](Self::resume), if policy approves the request at once. Otherwise it commits,
    /// and the error tells the client to wait or that it was refused.
    pub async fn begin(
        &self,
        server: &Server,
        tx: Locked,
        approval: Approval,
    ) -> Result<(Locked, Approval)> {
        self.submit(server, tx, approval).await.map_err(as_bad_request)
    }

    async fn submit(
        &self,
        server: &Server,
        mut tx: Locked,
        new: Approval,
    ) -> Result<(Locked, Approval)> {
        // The same request may have got here first.
        let twin = approvals::by_handle(&mut tx, &self.fingerprint, &self.client.id).await?;
        let is_new = twin.is_none();
        let handle = Handle { secret: &self.fingerprint, fingerprint: &self.fingerprint };
        let (mut tx, approval) = match twin {
            Some(twin) => (tx, twin),
            None => approve::submit(server, tx, new, Some(handle)).await?,
        };
        self.tie(&mut tx, &approval).await?;
        if is_new && approvals::consume(&mut tx, &approval.id).await? {
            approvals::release_handle(&mut tx, &approval.id).await?;
            return Ok((tx, approval));
        }
        tx.commit().await?;
        Err(waiting(server, &approval, ErrorCode::InteractionRequired))
    }

    async fn tie(&self, tx: &mut Tx, approval: &Approval) -> Result<()> {
        let Some(assertion) = self.assertion.as_ref().filter(|it| it.waiting_on.is_none()) else {
            return Ok(());
        };
        requests::use_assertion(tx, assertion, &self.client.id).await?;
        let keep_until = approval.expires_at + LAST_POLL;
        requests::tie_assertion(tx, &assertion.jti, approval, &self.fingerprint, keep_until).await
    }
}

fn interaction_uri(server: &Server, approval: &Approval) -> String {
    // The draft requires a URL. The home page lists the request, and by the tag a client can tell
    // one interaction from the next.
    let home = || server.issuer.join(&format!("/?waiting={:.12}", secret::hash(&approval.id)));
    server.url_for_agent(approval).unwrap_or_else(home)
}

fn waiting(server: &Server, approval: &Approval, code: ErrorCode) -> Error {
    let waiting = Waiting {
        interaction_uri: interaction_uri(server, approval),
        interval: server.lifetimes.poll_interval.get().as_secs(),
        expires_in: server.db.clock().until(approval.expires_at).as_secs(),
    };
    Error::Waiting(code, waiting)
}

fn delivered() -> Error {
    as_bad_request(Error::Consumed)
}

/// Unlike the agent authorization grant, this draft answers every outcome with 400.
fn as_bad_request(error: Error) -> Error {
    match error {
        Error::Noted(denial, note) => as_bad_request(*denial).noted(Some(&note)),
        Error::Denied(_) | Error::Expired | Error::Consumed => {
            Error::Refused(error.to_wire().1.error, error.to_string())
        }
        other => other,
    }
}
