//! Turning proposals into active instances.

use sayso_protocol::ending::EndReason;
use sayso_protocol::{MINIMAL_SCOPE, Scope, secret};
use serde_json::Value;

use super::{Applicant, Proposal};
use crate::flows::activity;
use crate::flows::admit::Candidate;
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::flows::{admit, end};
use crate::model::approval::{Approval, Kind};
use crate::model::audit::EntryDetail;
use crate::model::client::Client;
use crate::model::error::{DISCONNECTED, Error, Result, invalid_request};
use crate::model::instance::{Lineage, Place, StoredInstance};
use crate::model::party::Party;
use crate::model::settings::Limits;
use crate::model::wording;
use crate::store::locks::Locked;
use crate::store::people;
use crate::store::{approvals, clients, connections, instances};

/// What lets instances be made.
#[derive(Clone, Copy)]
pub enum Basis<'a> {
    /// A person's consent, just consumed.
    Consented(&'a Approval),
    /// None is needed, because each instance is within one that has it.
    Inherited,
}

/// Reviews `details` once more, inside the transaction, and records each as active. Under
/// `locks::client_for`, a new guardrail or an ending comes wholly before or after this.
pub async fn create(
    server: &Server,
    tx: &mut Locked,
    applicant: &Applicant<'_>,
    details: &[Value],
    decision: Basis<'_>,
) -> Result<Vec<Lineage>> {
    if !details.is_empty() {
        clients::require_present(tx, &applicant.client.id).await?;
    }
    let mut lineages = Vec::new();
    for proposal in applicant.review(server, tx, details).await? {
        let mut record = match (&proposal.parent, decision) {
            (Some(parent), _) => below(&server.limits, tx, parent).await?,
            (None, Basis::Consented(approval)) => work(server, approval, &proposal),
            (None, Basis::Inherited) => return Err(Error::internal("a work lacks consent")),
        };
        record.client_id.clone_from(&applicant.client.id);
        for resource in &proposal.locations {
            let parent = proposal.parent.as_ref();
            let place = place(server, tx, &record, parent, resource, applicant).await?;
            record.places.push(place);
        }
        let Proposal { mut instance, parent, .. } = proposal;
        record.expires_at = record.expires_at.min(instance.ends_at().unwrap_or(record.expires_at));
        if let Some(lifetime) = instance.lifetime() {
            record.expires_at = record.expires_at.min(record.created_at + lifetime);
        }
        instance.set_work_id(Some(&record.work_id));
        instance.set_evidence_ref(Some(&record.evidence_ref));
        record.content = instance.to_json();
        instances::insert(tx, &record, instance.schema_type().id()).await?;
        if let (None, Basis::Consented(approval)) = (&parent, decision)
            && approval.step().is_none()
            && !matches!(record.approver, Party::Client(_))
        {
            let zone = people::get(tx, &record.principal).await?.zone();
            activity::expect_end(
                tx,
                &record,
                approval,
                wording::describe(&instance, &approval.request.glossary, server.now(), &zone)
                    .headline,
            )?;
        }
        lineages.push(Lineage::new(parent, record));
    }
    Ok(lineages)
}

/// The works of an approval that no request of the client's comes to collect.
pub async fn create_approved(
    server: &Server,
    tx: &mut Locked,
    client: &Client,
    approval: &Approval,
) -> Result<Vec<Lineage>> {
    let resource = server.resources.choose(client, Some(approval.resource.as_str()))?;
    let (subject, scope) = (approval.sub.as_deref().into(), &approval.request.scope);
    let applicant = Applicant { client, subject, resource: &resource, scope };
    create(server, tx, &applicant, &approval.request.instances, Basis::Consented(approval)).await
}

fn work(server: &Server, approval: &Approval, proposal: &Proposal) -> StoredInstance {
    let (id, now) = (secret::id(), server.now());
    let expires_at = match approval.request.kind {
        Kind::Step(_) => now + server.lifetimes.approved_token.get(),
        _ => proposal
            .instance
            .ends_at()
            .unwrap_or(now + proposal.instance.lifetime().unwrap_or(server.lifetimes.work.get())),
    };
    StoredInstance {
        work_id: id.clone(),
        id,
        parent_id: None,
        client_id: approval.client_id.clone(),
        sub: approval.sub.clone(),
        principal: approval.principal.clone(),
        approver: approval.approver.clone().unwrap_or_else(|| approval.assignee.clone()),
        evidence_ref: approval.id.clone(),
        content: Value::Null,
        places: Vec::new(),
        created_at: now,
        expires_at,
        end_reason: None,
    }
}

async fn below(limits: &Limits, tx: &mut Locked, parent: &Lineage) -> Result<StoredInstance> {
    let limit = limits.instances_per_work;
    if !instances::count_derived(tx, &parent.own.work_id, limit).await? {
        return Err(invalid_request(format!("a work can have at most {limit} tasks and copies")));
    }
    Ok(StoredInstance {
        id: secret::id(),
        parent_id: Some(parent.own.id.clone()),
        places: Vec::new(),
        created_at: tx.now(),
        ..parent.own.clone()
    })
}

async fn place(
    server: &Server,
    tx: &mut Locked,
    record: &StoredInstance,
    parent: Option<&Lineage>,
    resource: &Resource,
    applicant: &Applicant<'_>,
) -> Result<Place> {
    let outer = parent.and_then(|parent| parent.own.place(resource.id()));
    let connection_id = match (outer, &record.sub) {
        (Some(outer), _) => outer.connection_id.clone(),
        (None, Some(sub)) => {
            Some(admit::connect(server, tx, sub, &record.client_id, resource).await?)
        }
        (None, None) => {
            let candidate = Candidate::acting_for(&record.client_id, &record.principal);
            admit::admit(server, tx, candidate, resource).await.map(|()| None)?
        }
    };
    // A scope means something at one resource only, and the person saw it for that one.
    let scope = match outer {
        _ if resource.id() == applicant.resource.id() => applicant.scope.clone(),
        Some(_) if !applicant.scope.contains(MINIMAL_SCOPE) => Scope::default(),
        Some(outer) if !outer.scope.contains(MINIMAL_SCOPE) => Scope::default(),
        _ => Scope::minimal(),
    };
    let ledger = outer.map_or(resource.ledger(), |outer| &outer.ledger).to_owned();
    let same_ledger = record.places.iter().find(|place| place.ledger == ledger);
    let reference = same_ledger.map_or_else(secret::id, |place| place.reference.clone());
    Ok(Place { resource: resource.id().clone(), ledger, reference, connection_id, scope })
}

/// Makes the works that a person has given unasked, once they are approved.
pub async fn adopt(server: &Server, tx: &mut Locked, approval_id: &str) -> Result<Vec<Lineage>> {
    let approval = approvals::by_id(tx, approval_id).await?.ok_or(Error::Expired)?;
    if let Some(sub) = &approval.sub {
        connections::require(tx, sub, &approval.client_id, &approval.resource).await?;
    }
    let client =
        clients::find(tx, &approval.client_id).await?.ok_or(Error::Denied(DISCONNECTED))?;
    if !approvals::consume(tx, approval_id).await? {
        return Err(Error::Expired);
    }
    create_approved(server, tx, &client, &approval).await
}

/// The same, in place of the last budget at each of its connections.
pub async fn adopt_budget(
    server: &Server,
    tx: &mut Locked,
    approval_id: &str,
    by: &Party,
) -> Result<()> {
    // The person is locked, so of two renewals at once, the later ends the earlier.
    let made = adopt(server, tx, approval_id).await?;
    for work in &made {
        for connection_id in work.own.places.iter().filter_map(|it| it.connection_id.as_ref()) {
            if let Some(earlier) = connections::default_work(tx, connection_id).await? {
                let (reasons, detail) =
                    ((EndReason::Withdrawn, EndReason::Withdrawn), EntryDetail::Renewal);
                end::instance_as(tx, &earlier.own.outline(), reasons, by, Some(detail)).await?;
            }
            connections::set_default_work(tx, connection_id, &work.own.id).await?;
        }
    }
    Ok(())
}
