//! The page on which an approver gives a work less than was asked for.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode};
use sayso_bounds::Instance;
use sayso_protocol::plan::PLAN_TYPE;
use serde_json::{Value, json};

use crate::flows::server::Server;
use crate::flows::{answer, budgets};
use crate::http::Shared;
use crate::http::pages::approval::{self, Visit};
use crate::http::pages::boundary_form::BoundaryForm;
use crate::http::pages::plan_form::PlanForm;
use crate::http::pages::{self, Frame, Page};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::wording;
use crate::store::locks::on_conflict;

#[derive(Template)]
#[template(path = "approval/narrow.html")]
struct NarrowPage<'a> {
    frame: Frame,
    visit: &'a Visit,
    works: Vec<Work>,
    problem: Option<String>,
}

struct Work {
    widest: Instance,
    headline: String,
    fields: BoundaryForm,
    lines: Option<PlanForm>,
}

pub async fn form(State(server): Shared, Path(id): Path<String>, headers: HeaderMap) -> Page {
    let visit = approval::open(&server, &id, &headers).await?;
    if !visit.may_narrow() {
        return Ok(Redirect::to(&visit.approval.url(&server.site)).into_response());
    }
    pages::render(&NarrowPage::new(&server, &visit)?)
}

pub async fn save(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let (form, visit) = (form?, approval::open(&server, &id, &headers).await?);
    visit.session.check_form(&server, &headers, &form)?;
    if visit.may_narrow() {
        let mut page = NarrowPage::new(&server, &visit)?;
        // Each is read, so that all mistakes are shown at once.
        let read = Vec::from_iter(page.works.iter_mut().map(|it| it.read(&server, &form)));
        match read.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(instances) => {
                on_conflict(|| answer::narrow(&server, &visit.session, &visit.approval, &instances))
                    .await?
            }
            Err(problem) => {
                page.problem = Some(problem);
                return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
            }
        }
    }
    Ok(Redirect::to(&format!("{}?done=yes", visit.approval.url(&server.site))).into_response())
}

impl<'a> NarrowPage<'a> {
    fn new(server: &Server, visit: &'a Visit) -> Result<Self> {
        let (approval, zone, mut works) =
            (&visit.approval, visit.session.person.zone(), Vec::new());
        for (number, (widest, present)) in
            answer::widest(approval).iter().zip(&approval.request.instances).enumerate()
        {
            let widest = server.types.instance(widest)?;
            let mut fields = BoundaryForm::blank(widest.schema_type(), zone.clone())
                .numbered(number)
                .showing(&budgets::boundary_of(present).into());
            fields.require(budgets::boundary_of(&widest.to_json()).keys());
            let description =
                wording::describe(&widest, &approval.request.glossary, server.now(), &zone);
            let alone = |line: &Value| {
                server.types.instance(&json!({"type": PLAN_TYPE, "boundary": {"calls": [line]}}))
            };
            let is_within = |line: &Value, outer: &Value| {
                alone(line).and_then(|it| it.within(&alone(outer)?)).is_ok()
            };
            let headline = description.headline.clone();
            let lines = widest
                .schema_type()
                .is_plan()
                .then(|| PlanForm::new(&widest.to_json(), description).showing(present, is_within));
            works.push(Work { headline, widest, fields, lines });
        }
        Ok(Self {
            frame: Frame::of(&server.site, &visit.session, &approval.page()),
            visit,
            works,
            problem: None,
        })
    }
}

impl Work {
    fn read(&mut self, server: &Server, form: &Params) -> Result<Value, String> {
        let marked = || "Nothing was changed. See the marked fields.".to_owned();
        if self.widest.schema_type().is_plain() {
            return Ok(self.widest.to_json());
        }
        self.fields.submit(form);
        let calls = self.lines.as_mut().map(|it| it.submit(form));
        let mut boundary = self.fields.read(&server.types, server.now()).ok_or_else(marked)?;
        let calls = calls.transpose().map_err(|why| format!("Nothing was changed. {why}"))?;
        boundary.extend(calls.map(|it| ("calls".to_owned(), it.into())));
        let narrowed =
            server.types.instance(&budgets::with_boundary(&self.widest.to_json(), boundary));
        match narrowed.and_then(|it| it.within(&self.widest).map(|()| it)) {
            Ok(instance) => Ok(instance.to_json()),
            Err(invalid) if invalid.path().starts_with("boundary.calls") => {
                let index = invalid.path().split(['[', ']']).nth(1).and_then(|it| it.parse().ok());
                let title =
                    index.and_then(|it| self.lines.as_ref()?.title(it)).unwrap_or("the plan");
                Err(match invalid.problem().contains("this must fit") {
                    true => {
                        format!("Nothing was changed. In {title}, give no more than was asked for.")
                    }
                    false => format!(
                        "Nothing was changed. In {title}, a value {}.",
                        invalid.problem().replace('`', "")
                    ),
                })
            }
            Err(invalid) if self.fields.blame(&invalid, ", which is what was asked for") => {
                Err(marked())
            }
            Err(invalid) => {
                Err(format!("Nothing was changed: {}.", invalid.to_string().replace('`', "")))
            }
        }
    }
}
