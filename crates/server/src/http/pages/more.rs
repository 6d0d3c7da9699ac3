//! *Allow more like this*: the form on a step's page by which a person makes a plan.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode};
use sayso_bounds::{MAX_TIMES, Money, is_under};
use sayso_protocol::plan::{More, PLAN_TYPE};
use sayso_protocol::text;
use serde_json::{Map, Value, json};

use super::approval::{self, Visit};
use super::approval_page::ApprovalPage;
use super::{Page, plan_form};
use crate::flows::decide::Decider;
use crate::flows::plans::more;
use crate::flows::server::Server;
use crate::http::{Shared, pages};
use crate::model::approval::{ApprovalState, Role};
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::typed;
use crate::store::locks::on_conflict;

/// For an hour or a day. A runaway agent must still come to an end.
const MANY: u64 = 1000;
const DAY: u64 = 24 * 60;

#[derive(Template)]
#[template(path = "approval/more.html")]
pub struct MoreForm {
    action: String,
    csrf: String,
    line: Map<String, Value>,
    fixed: Vec<Fixed>,
    /// Each other call, and whether it is ticked.
    also: Vec<(String, bool)>,
    /// `None` if any other argument can be anything.
    open: Option<Vec<String>>,
    cost: Option<Money>,
    lasting: String,
    calls: String,
    problem: Option<String>,
}

struct Fixed {
    name: String,
    bound: Value,
    words: String,
    /// As it was typed, if the bound is a folder.
    folder: Option<String>,
    is_kept: bool,
}

impl MoreForm {
    /// Only for the person in whose name the step is, and only if it is theirs alone to decide.
    pub fn of(server: &Server, Visit { session, approval, role, .. }: &Visit) -> Option<Self> {
        let is_theirs = *role == Role::Approver
            && approval.principal == session.person.sub
            && approval.next_assignee.is_none();
        let is_offered = is_theirs
            && approval.state == ApprovalState::Pending
            && !approval.needs_confirming(session, server.now());
        let More { line, also } = approval.step().filter(|_| is_offered)?.placing.more.as_ref()?;
        server.types.instance(&json!({"type": PLAN_TYPE, "boundary": {"calls": [line]}})).ok()?;
        let fixed = |(name, bound): (&String, &Value)| {
            let listed = bound.get("one_of").and_then(Value::as_array).into_iter().flatten();
            Fixed {
                name: name.clone(),
                bound: bound.clone(),
                words: Vec::from_iter(listed.map(plan_form::shown)).join(" or "),
                folder: bound.get("prefix").and_then(Value::as_str).map(str::to_owned),
                is_kept: true,
            }
        };
        let cost = line.get("cost").and_then(|it| it.as_str()?.parse().ok());
        Some(Self {
            action: format!("{}{}/more", server.site.path(), approval.page()),
            csrf: session.csrf_token(),
            fixed: line
                .get("where")
                .and_then(Value::as_object)
                .into_iter()
                .flatten()
                .map(fixed)
                .collect(),
            also: also.iter().map(|it| (it.clone(), false)).collect(),
            open: line.get("open").and_then(|it| serde_json::from_value(it.clone()).ok()),
            lasting: if cost.is_some() { "calls" } else { "hour" }.to_owned(),
            calls: if cost.is_some() { "1" } else { "10" }.to_owned(),
            cost,
            line: line.as_object()?.clone(),
            problem: None,
        })
    }

    fn submit(&mut self, form: &Params) -> Result<Value, String> {
        let typed = |name: &str| form.get(name).unwrap_or_default().trim().to_owned();
        (self.lasting, self.calls) = (typed("lasting"), typed("calls"));
        self.also
            .iter_mut()
            .enumerate()
            .for_each(|(at, it)| it.1 = form.get(&format!("also.{at}")).is_some());
        for (at, it) in self.fixed.iter_mut().enumerate() {
            it.is_kept = form.get(&format!("fixed.{at}")).is_some();
            it.folder = it.folder.as_ref().map(|_| typed(&format!("folder.{at}")));
        }
        let (mut line, mut bounds, mut open) = (self.line.clone(), Map::new(), self.open.clone());
        for Fixed { name, bound, folder, is_kept, .. } in &self.fixed {
            match folder {
                _ if !is_kept => open.iter_mut().for_each(|it| it.push(name.clone())),
                Some(folder) if !is_under(folder, folder) => {
                    return Err(format!(
                        "Give a folder for {}, with no . or .. in it.",
                        text::plain(name, 60)
                    ));
                }
                Some(folder) => drop(bounds.insert(name.clone(), json!({"prefix": folder}))),
                None => drop(bounds.insert(name.clone(), bound.clone())),
            }
        }
        let (minutes, times) = match self.lasting.as_str() {
            "hour" if self.cost.is_none() => (60, MANY),
            "day" if self.cost.is_none() => (DAY, MANY),
            "calls" => {
                let count = typed::number(&self.calls)
                    .ok()
                    .filter(|it| it.is_integer())
                    .and_then(|it| u64::try_from(it).ok());
                (
                    DAY,
                    count
                        .filter(|it| (1..=MAX_TIMES).contains(it))
                        .ok_or("Give the number of calls as a whole number, such as 10.")?,
                )
            }
            _ => return Err("Choose for how long.".to_owned()),
        };
        line.extend([("where".to_owned(), bounds.into()), ("times".to_owned(), times.into())]);
        line.extend(open.map(|it| ("open".to_owned(), it.into())));
        let mut calls = vec![line.clone()];
        for (call, _) in self.also.iter().filter(|(_, is_ticked)| *is_ticked) {
            line.insert("call".to_owned(), call.as_str().into());
            calls.push(line.clone());
        }
        Ok(json!({"type": PLAN_TYPE, "boundary": {"calls": calls, "minutes": minutes}}))
    }
}

pub async fn allow(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let (form, visit) = (form?, approval::open(&server, &id, &headers).await?);
    let Visit { session, approval, .. } = &visit;
    session.check_form(&server, &headers, &form)?;
    if let Some(mut offer) = MoreForm::of(&server, &visit) {
        let party = session.party();
        let decider = Decider::at_page(
            &party,
            session,
            session.proof(&approval.page(), server.now()),
            visit.languages.clone(),
        );
        let problem = match offer.submit(&form) {
            Err(problem) => problem,
            Ok(plan) => {
                match on_conflict(|| more::allow(&server, session, approval, &decider, &plan)).await
                {
                    Err(Error::Refused(_, why)) => {
                        format!("More cannot be allowed: {}.", why.replace('`', ""))
                    }
                    Err(error @ Error::SlowDown(..)) => format!("More cannot be allowed: {error}."),
                    Err(error) => return Err(error.into()),
                    Ok(()) => {
                        return Ok(Redirect::to(
                            &approval::after_decision(&server, &visit, true).await?,
                        )
                        .into_response());
                    }
                }
            }
        };
        offer.problem = Some(format!("Nothing was approved. {problem}"));
        let mut page = ApprovalPage::new(&server, &visit, None).await?;
        page.more = Some(offer);
        return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
    }
    Ok(Redirect::to(&format!("{}?done=yes", approval.url(&server.site))).into_response())
}
