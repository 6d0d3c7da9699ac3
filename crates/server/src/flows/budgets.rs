//! Default works: the budget of an agent that cannot ask for one.
//!
//! It hangs on the connection and not on a token, so it can end and be renewed with no new login.

use sayso_bounds::Instance;
use sayso_protocol::Scope;
use serde_json::{Map, Value, json};

use super::decide::Decider;
use super::issue::Authority;
use super::resources::Resource;
use super::server::Server;
use super::works::{Applicant, Subject};
use super::{admit, answer, approve, decide, guardrails, resources, tokens};
use crate::flows::review;
use crate::model::approval::{Approval, Kind, Request};
use crate::model::client::Client;
use crate::model::error::{Error, Result};
use crate::model::policy::Ruling;
use crate::model::session::Session;
use crate::store::{approvals, connections};

pub struct Reviewer<'a> {
    pub server: &'a Server,
    pub client: &'a Client,
    pub resource: &'a Resource,
    pub sub: &'a str,
}

impl Reviewer<'_> {
    /// `published` with the boundary of `source`, and a guardrail's value wherever that exceeds one.
    pub async fn suggest(&self, published: &Value, source: &Value) -> Result<Instance> {
        let types = &self.server.types;
        let mut boundary = boundary_of(source);
        let instance = types.instance(&with_boundary(published, boundary.clone()))?;
        let alone = |name: &str, value: &Value| {
            types
                .guardrail(&json!({"type": instance.schema_type().id(), "boundary": {name: value}}))
        };
        for ceiling in self.ceilings(&instance).await? {
            for (name, outer) in boundary_of(&ceiling.to_json()) {
                if let Some(own) = boundary.get_mut(&name)
                    && alone(&name, own)?.within(&alone(&name, &outer)?).is_err()
                {
                    *own = outer;
                }
            }
        }
        Ok(types.instance(&self.review(&with_boundary(published, boundary)).await?)?)
    }

    pub async fn ceilings(&self, instance: &Instance) -> Result<Vec<sayso_bounds::Guardrail>> {
        let (server, client_id) = (self.server, &self.client.id);
        guardrails::over(&server.types, &mut server.db.read(), instance, client_id, Some(self.sub))
            .await
    }

    pub async fn review(&self, work: &Value) -> Result<Value> {
        let Self { server, client, resource, sub } = *self;
        let (subject, scope) = (Subject::Person(sub), &Scope::minimal());
        let applicant = Applicant { client, subject, resource, scope };
        applicant.review_offer(server, &mut server.db.read(), work).await
    }

    async fn approval(&self, work: &Value) -> Result<Approval> {
        let Self { server, client, resource, sub } = *self;
        let request =
            resources::request_at(client, resource, &Scope::minimal(), Kind::Budget).await?;
        let (request, expires_at) = (
            Request { instances: vec![work.clone()], ..request },
            server.now() + server.lifetimes.approval.get(),
        );
        Ok(Approval::new(
            client,
            Some(sub.into()),
            (sub.into(), None),
            resource.id(),
            request,
            expires_at,
        ))
    }

    /// Whom policy would ask after the person.
    pub async fn other_approver(&self, work: &Value) -> Result<Option<String>> {
        let verdict = review::ask_policy(
            self.server,
            &mut self.server.db.read(),
            &self.approval(work).await?,
        )
        .await?;
        Ok(match verdict.outcome {
            Ruling::AskGroup(name) => Some(format!("the group {name}")),
            Ruling::AskPerson(name) => Some(name),
            _ => None,
        })
    }

    /// It is an approval like any other, which the person asks for and decides with one button. The
    /// inner error is policy's refusal.
    pub async fn give(
        &self,
        session: &Session,
        decider: &Decider<'_>,
        work: &Value,
        connect: Connect,
    ) -> Result<Result<Approval, String>> {
        let (&Self { server, client, resource, sub }, approval) =
            (self, self.approval(work).await?);
        let (mut tx, id) = (answer::lock(&server.db, session, &approval).await?, resource.id());
        // It takes the place of any that still waits for a manager.
        for earlier in approvals::open_between(&mut tx, &client.id, sub).await? {
            if matches!(earlier.request.kind, Kind::Budget) && earlier.resource == *id {
                // As after a second tap.
                if earlier.request.instances == approval.request.instances {
                    return Ok(Ok(earlier));
                }
                approvals::close_one(&mut tx, &earlier.id).await?;
            }
        }
        let (mut tx, approval) = match approve::submit(server, tx, approval, None).await {
            Err(Error::Refused(_, why)) => return Ok(Err(why)),
            submitted => submitted?,
        };
        // After the review, since a refusal is committed and must leave no connection behind.
        let connection_id = match connect {
            Connect::Now => admit::connect(server, &mut tx, sub, &client.id, resource).await?,
            Connect::Already => connections::require(&mut tx, sub, &client.id, id).await?,
        };
        approvals::attach_connection(&mut tx, &approval.id, &connection_id).await?;
        decide::decide(server, &mut tx, &approval, decider, true).await?;
        tx.commit().await?;
        Ok(Ok(approval))
    }
}

pub fn boundary_of(json: &Value) -> Map<String, Value> {
    json.get("boundary").and_then(Value::as_object).cloned().unwrap_or_default()
}

pub fn with_boundary(work: &Value, boundary: Map<String, Value>) -> Value {
    let mut work = work.as_object().cloned().unwrap_or_default();
    work.insert("boundary".to_owned(), boundary.into());
    work.into()
}

/// Whether the same button also connects the agent.
#[derive(Clone, Copy)]
pub enum Connect {
    Now,
    Already,
}

/// A copy of the token that also holds the work, and ends when either does; or how the work ended.
pub async fn token(server: &Server, resource: &Resource, token: &str) -> Result<Value> {
    let (claims, client) = tokens::shown_at(server, resource.id(), token).await?;
    let is_plain = claims.lineages.is_empty() && claims.step.is_none();
    let Some(sub) = claims.person().filter(|_| is_plain) else { return Ok(no_token()) };
    let mut sql = server.db.read();
    let connection_id = connections::require(&mut sql, sub, &client.id, resource.id()).await?;
    let Some(work) = connections::default_work(&mut sql, &connection_id).await? else {
        return Ok(no_token());
    };
    if let Some(reason) = work.ending(server.now()) {
        return Ok(json!({"access_token": null, "sayso_ended": reason}));
    }
    let issued = Authority::new(&client, resource.id(), claims.scope)
        .bounded_by(vec![work])
        .ending_with(claims.descends_from.into_iter().chain([claims.jti]))
        .not_after(claims.exp)
        .issue(server, &mut sql);
    Ok(json!({"access_token": issued.await?.access_token}))
}

pub fn no_token() -> Value {
    json!({"access_token": null})
}
