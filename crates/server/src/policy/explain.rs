//! Trying the policy on a sample request.

use sayso_db::Db;
use sayso_protocol::descriptions::Risk;
use sayso_protocol::{Identifier, Scope};
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Question, Requester, Verdict};
use crate::error::AdminError;
use crate::{Settings, clients, people};

/// The client and the user need not exist. If they do, their own id and groups are filled in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    action: Action,
    /// A client's id or name.
    #[serde(default)]
    client: String,
    self_registered: Option<bool>,
    #[serde(default)]
    user: String,
    groups: Option<Vec<String>>,
    resource: Option<Identifier>,
    #[serde(default)]
    scope: Scope,
    risk: Option<Risk>,
    /// Instances, or a guardrail.
    #[serde(default)]
    bounds: Vec<Value>,
}

pub async fn explain(db: &Db, settings: &Settings, sample: Sample) -> Result<Verdict, AdminError> {
    let refused = |problem: &str| AdminError::Refused(problem.to_owned());
    let resources = settings.policy_resources();
    let resource = match (sample.action, &sample.resource, settings.resources.as_slice()) {
        (Action::Guardrail, ..) => Some(&settings.issuer),
        (_, Some(named), _) => resources.iter().find(|it| *it == named),
        (_, None, [only]) => Some(&only.id),
        (_, None, _) => None,
    };
    let resource = resource.ok_or_else(|| refused("`resource` must be a configured resource"))?;
    if sample.bounds.is_empty() && !matches!(sample.action, Action::Connect | Action::Step) {
        return Err(refused("`bounds` must list the work's instances, or the guardrail"));
    }
    let now = db.clock().now();
    let question = match sample.action {
        Action::Connect if sample.scope.is_empty() => Question::connection(resource, now),
        action => Question::new(action, resource, now).for_scope(&sample.scope, sample.risk),
    };
    let questions = question.about(&settings.types, &resources, &sample.bounds);
    let questions = questions.map_err(|why| refused(&format!("in `bounds`, {why}")))?;

    let mut sql = db.read();
    let client = clients::list_clients(db).await?.into_iter();
    let mut client = client.map(|it| (it.id.clone(), it.label()));
    let client = client.find(|(id, name)| [id, name].contains(&&sample.client));
    let (id, name) = client.unwrap_or((sample.client.clone(), sample.client));
    let sub = people::named(&mut sql, &sample.user).await?.map(|person| person.sub);
    let mut requester = Requester::find(&mut sql, &id, &name, sub.as_deref()).await?;
    if sub.is_none() {
        requester.username = sample.user;
    }
    requester.is_self_registered = sample.self_registered.unwrap_or(requester.is_self_registered);
    requester.groups = sample.groups.unwrap_or(requester.groups);
    Ok(settings.policy.review(&requester, &questions))
}
