//! What has become of a request, in words that claim no more than has happened.

use sayso_db::Sql;
use sayso_protocol::ending::EndReason;

use crate::flows::server::Server;
use crate::flows::{allowances, answer};
use crate::http::pages::approval::Visit;
use crate::model::approval::{Approval, ApprovalState, Kind, Role};
use crate::model::error::Result;
use crate::model::{paths, wording};
use crate::store::{approvals, connections, guardrails, instances, people};

pub struct Outcome {
    /// `approved`, `denied`, `waiting` or `lapsed`.
    pub tone: &'static str,
    pub title: String,
    /// Who decided or is to, if that is not the reader.
    pub by: Option<String>,
    pub words: String,
    /// A path, with its words.
    pub link: Option<(String, &'static str)>,
}

fn outcome(tone: &'static str, title: &str, words: impl Into<String>) -> Outcome {
    Outcome { tone, title: title.to_owned(), by: None, words: words.into(), link: None }
}

impl Outcome {
    /// `None` while it is for the reader to decide.
    pub async fn of(server: &Server, visit: &Visit) -> Result<Option<Self>> {
        let (Visit { session, approval, role, .. }, mut sql) = (visit, server.db.read());
        let mut outcome = match approval.state {
            ApprovalState::Pending if *role == Role::Approver => return Ok(None),
            ApprovalState::Pending => {
                let by = Some(people::name_of(&mut sql, &approval.assignee).await?);
                return Ok(Some(Self {
                    by,
                    ..outcome(
                        "waiting",
                        "Waiting for",
                        "They decide this one. You can still say no.",
                    )
                }));
            }
            ApprovalState::Approved => uncollected(server, &mut sql, visit).await?,
            ApprovalState::Consumed => collected(&mut sql, visit).await?,
            ApprovalState::Denied if has_ended_plan(&mut sql, approval).await? => outcome(
                "denied",
                "Denied",
                "The agent may not do this, and its plan has been withdrawn.",
            ),
            ApprovalState::Denied if approval.note.is_some() => {
                outcome("denied", "Denied", "The agent may not do this, and gets the note.")
            }
            ApprovalState::Denied => outcome("denied", "Denied", "The agent may not do this."),
            // A limit takes effect at the decision, whether or not the agent comes back.
            ApprovalState::Expired | ApprovalState::Withdrawn
                if matches!(approval.request.kind, Kind::Guardrail(_))
                    && approval.approver.is_some() =>
            {
                collected(&mut sql, visit).await?
            }
            ApprovalState::Withdrawn => outcome(
                "lapsed",
                "Withdrawn",
                "This was taken back, or something that it rested on has ended, so it was not done.",
            ),
            ApprovalState::Expired if approval.approver.is_some() => outcome(
                "lapsed",
                "Expired",
                "It was approved, but the agent did not come back in time, so it was not done.",
            ),
            ApprovalState::Expired => outcome(
                "lapsed",
                "Expired",
                "Time ran out, so this was not done. The agent can ask again.",
            ),
        };
        if let Some(given) = plan_from(&mut sql, approval).await?.filter(|_| visit.is_own()) {
            outcome.words += match given.state {
                ApprovalState::Pending => " More like it waits for another approver.",
                _ => " You also allowed more like it.",
            };
            outcome.link = Some((given.page(), "See that"));
        }
        if let Some(other) = approval
            .approver
            .as_ref()
            .filter(|it| !it.is_person(&session.person.sub) && outcome.tone != "lapsed")
        {
            (outcome.title, outcome.by) =
                (format!("{} by", outcome.title), Some(people::name_of(&mut sql, other).await?));
        }
        Ok(Some(outcome))
    }

    /// For someone who pressed Deny once it had been approved and used.
    pub fn too_late(self) -> Self {
        let by = self.by.as_ref().map(|it| format!(" by {it}")).unwrap_or_default();
        let words = format!("It had been approved{by} already. {}", self.words);
        if self.tone == "approved" {
            Self { link: self.link, ..outcome("denied", "Too late to deny", words) }
        } else {
            self
        }
    }
}

async fn uncollected(server: &Server, sql: &mut Sql, visit: &Visit) -> Result<Outcome> {
    let (approval, zone) = (&visit.approval, visit.session.person.zone());
    let until = wording::soon(approval.expires_at, server.now(), &zone);
    let approved = |words: String| outcome("approved", "Approved", words);
    if let Some(it) = allowances::headroom(server, sql, approval).await?.filter(|it| !it.is_enough)
    {
        let words = format!(
            "It was approved, but only {} is left of the allowance of {}.",
            it.left, it.allowance
        );
        return Ok(outcome("lapsed", "Cannot go ahead", words));
    }
    Ok(match &approval.request.kind {
        Kind::Guardrail(_) => collected(sql, visit).await?,
        Kind::Step(step) if step.is_held => approved(format!(
            "Nothing has been done yet. If the agent is no longer waiting, it must be told to try again, by {until}."
        )),
        Kind::Plan { is_given: false } if answer::obstacle(server, approval).await?.is_none() => {
            approved(format!(
                "The plan has not begun. If the agent is no longer waiting, it must be told to try again, by {until}."
            ))
        }
        Kind::Step(_) => approved(format!("The agent can go ahead, if it comes back by {until}.")),
        _ => match answer::obstacle(server, approval).await? {
            Some(why) => outcome(
                "lapsed",
                "Cannot start",
                format!("It was approved, but the agent will be refused. {why}"),
            ),
            None if visit.can_continue() => {
                approved("Return to the agent to let it start.".to_owned())
            }
            None => approved(format!("The agent can start, if it comes back by {until}.")),
        },
    })
}

async fn collected(sql: &mut Sql, visit: &Visit) -> Result<Outcome> {
    let Approval { id, request, connection_id, .. } = &visit.approval;
    let approved = |words: &str| outcome("approved", "Approved", words);
    if let Kind::Guardrail(_) = request.kind {
        return Ok(match guardrails::find(sql, id).await? {
            Some(_) => approved("The limit is in effect."),
            None => outcome(
                "lapsed",
                "No longer in effect",
                "The limit was approved, and has since been changed or removed, or has run out.",
            ),
        });
    }
    if let Kind::Step(_) = request.kind {
        let link = visit.is_own().then(|| (paths::ACTIVITY.to_owned(), "See what came of it"));
        return Ok(Outcome { link, ..approved("The agent has been told that it can go ahead.") });
    }
    if let Some(ending) = instances::ending_of_all_from(sql, id).await? {
        let words = "The agent had started, and can do nothing more under this approval. What it did before stays done.";
        return Ok(outcome("lapsed", &wording::capitalized(&ending.to_string()), words));
    }
    let works = instances::works_named(sql, id).await?;
    if let Some(work) = works.iter().find(|it| it.ending(sql.now()).is_none()) {
        let may_see = visit.is_own() || work.approver == visit.session.party();
        let (words, label) = if request.plan().is_some() {
            ("The plan has begun.", "See the plan")
        } else {
            ("The agent has this work now.", "See the work")
        };
        let link = may_see.then(|| (format!("{}/{}", paths::WORKS, work.id), label));
        return Ok(Outcome { link, ..approved(words) });
    }
    Ok(match connections::live(sql, connection_id.as_deref().unwrap_or_default()).await? {
        Some(_) if visit.approval.new_works() == 0 => approved("The agent is connected."),
        _ => outcome(
            "lapsed",
            "Ended",
            "It was approved, and the agent can do nothing more under it.",
        ),
    })
}

async fn has_ended_plan(sql: &mut Sql, approval: &Approval) -> Result<bool> {
    let mut reasons = Vec::new();
    for id in approval.request.outside.iter().flat_map(|it| &it.plans) {
        reasons.extend(instances::find(sql, id).await?.map(|it| it.own.end_reason));
    }
    Ok(!reasons.is_empty() && reasons.iter().all(|it| *it == Some(EndReason::Withdrawn)))
}

/// The approval of the plan that the person made from this step.
async fn plan_from(sql: &mut Sql, step: &Approval) -> Result<Option<Approval>> {
    match step.step().and_then(|it| it.given_plan.as_ref()) {
        Some(id) => approvals::by_id(sql, id).await,
        None => Ok(None),
    }
}
