//! Giving a default work. It is an approval like any other, which the person asks for and decides
//! with one button.

use sayso_db::Tx;
use sayso_protocol::Scope;
use serde_json::Value;

use super::Offer;
use crate::approvals::{self, Approval, Decider, Kind, Request};
use crate::error::{Error, Result};
use crate::pages::PageError;
use crate::params::Params;
use crate::party::Party;
use crate::people::Session;
use crate::{Server, clients, connections, retry, works};

impl Offer {
    /// Returns the approval, which policy may have passed on to somebody else. With `None`, the
    /// offer says what is wrong.
    pub async fn give(
        &mut self,
        server: &Server,
        session: &Session,
        decider: &Decider<'_>,
        form: &Params,
        connect: Connect,
    ) -> Result<Option<Approval>, PageError> {
        let Some(work) = self.read(server, form).await? else { return Ok(None) };
        let (offer, work) = (&*self, &work);
        match retry::on_conflict(|| offer.submit(server, session, decider, work, connect)).await? {
            Ok(approval) => Ok(Some(approval)),
            Err(why) => {
                self.refuse(&why);
                Ok(None)
            }
        }
    }

    /// The inner error is policy's refusal.
    async fn submit(
        &self,
        server: &Server,
        session: &Session,
        decider: &Decider<'_>,
        work: &Value,
        connect: Connect,
    ) -> Result<Result<Approval, String>, PageError> {
        let Self { client, resource, sub, .. } = self;
        let request =
            Request::describing(client, resource, &Scope::minimal(), Kind::Budget).await?;
        let request = Request { instances: vec![work.clone()], ..request };
        let (id, expires_at) = (resource.id(), server.now() + server.lifetimes.approval.get());
        let approval =
            Approval::new(client, Some(sub.clone()), (sub.clone(), None), id, request, expires_at);
        let mut tx = server.db.write().await?;
        approval.lock(&mut tx, None).await?;
        session.lock(&mut tx).await?;
        let (mut tx, approval) = match approvals::submit(server, tx, approval, None).await {
            Err(Error::Refused(_, why)) => return Ok(Err(why)),
            submitted => submitted?,
        };
        // After the review, since a refusal is committed and must leave no connection behind.
        let connection_id = match connect {
            Connect::Now => connections::open(server, &mut tx, sub, &client.id, resource).await?,
            Connect::Already => connections::require(&mut tx, sub, &client.id, id).await?,
        };
        approvals::attach_connection(&mut tx, &approval.id, &connection_id).await?;
        approvals::decide(server, &mut tx, &approval, decider, true).await?;
        tx.commit().await?;
        Ok(Ok(approval))
    }
}

/// Whether the same button also connects the agent.
#[derive(Clone, Copy)]
pub enum Connect {
    Now,
    Already,
}

/// Makes the work that has just been approved, in place of the connection's last.
pub async fn adopt(server: &Server, tx: &mut Tx, approval_id: &str, by: &Party) -> Result<()> {
    let approval = approvals::by_id(tx, approval_id).await?.ok_or(Error::Expired)?;
    let Approval { principal, client_id, resource, .. } = &approval;
    let connection_id = connections::require(tx, principal, client_id, resource).await?;
    let client =
        clients::find(tx, client_id).await?.ok_or(Error::Denied(approvals::DISCONNECTED))?;
    if !approvals::consume(tx, approval_id).await? {
        return Err(Error::Expired);
    }
    // The person is locked, so of two renewals at once, the later ends the earlier.
    let made = works::create_approved(server, tx, &client, &approval).await?;
    if let Some(earlier) = super::latest(tx, &connection_id).await? {
        earlier.own.outline().replace(tx, by).await?;
    }
    for work in made {
        let attach = "UPDATE connections SET default_work = $2 WHERE id = $1";
        tx.execute(attach, &[&connection_id, &work.own.id]).await?;
    }
    Ok(())
}
