//! The page on which a person sets, changes or removes a limit of their own.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode, Uri};
use sayso_bounds::Types;
use sayso_bounds::{Guardrail, SchemaType};
use sayso_db::Sql;
use serde_json::{Map, Value, json};

use super::boundary_form::BoundaryForm;
use super::error::PageError;
use super::{Frame, Page};
use crate::flows::guardrails::Saving;
use crate::flows::guardrails::{self, MAX_OWN};
use crate::flows::overview::Overview;
use crate::flows::server::Server;
use crate::http::pages::unfinished;
use crate::http::{Shared, pages};
use crate::model::approval::{Approval, ApprovalState, Kind};
use crate::model::error::Result;
use crate::model::guardrail::StoredGuardrail;
use crate::model::params::Params;
use crate::model::paths;
use crate::model::person::Person;
use crate::model::session::Session;
use crate::store;
use crate::store::locks::on_conflict;

#[derive(Template)]
#[template(path = "limit.html")]
struct LimitPage<'a> {
    frame: Frame,
    csrf: String,
    schema: &'a SchemaType,
    replaces: Option<StoredGuardrail>,
    fields: BoundaryForm,
    problem: Option<String>,
    ends_exceeding_works: bool,
    /// What saving it would end, once it has been tried.
    ended: Option<Ended>,
}

const SHOWN_WORKS: usize = 20;

/// The works that a limit would end, or has ended.
#[derive(Template)]
#[template(path = "ended.html")]
pub struct Ended {
    root: String,
    ids: Vec<String>,
    /// The first of those that are the reader's.
    works: Vec<Overview>,
    is_done: bool,
}

impl Ended {
    /// `None` if there are none.
    pub async fn of(
        server: &Server,
        sql: &mut Sql,
        ids: Vec<String>,
        reader: &Person,
        is_done: bool,
    ) -> Result<Option<Self>> {
        let mut works = Vec::new();
        for id in ids.iter().take(SHOWN_WORKS) {
            if let Some(it) =
                store::instances::find(sql, id).await?.filter(|it| it.own.principal == reader.sub)
            {
                works.push(Overview::new(sql, &server.types, it.own, None, &reader.zone()).await?);
            }
        }
        Ok((!ids.is_empty()).then(|| Self {
            root: server.site.path().to_owned(),
            ids,
            works,
            is_done,
        }))
    }

    pub async fn by_proposal(
        server: &Server,
        sql: &mut Sql,
        approval: &Approval,
        reader: &Person,
    ) -> Result<Option<Self>> {
        let Kind::Guardrail(proposed) = &approval.request.kind else { return Ok(None) };
        let is_pending = approval.state == ApprovalState::Pending;
        let ids = if is_pending && server.guardrails.end_exceeding_works {
            let guardrail = server.types.guardrail(&proposed.guardrail)?;
            guardrails::beyond(sql, &server.types, &guardrail, &proposed.reach)
                .await?
                .into_iter()
                .map(|it| it.id)
                .collect()
        } else {
            store::guardrails::ended_by(sql, &approval.id).await?
        };
        Self::of(server, sql, ids, reader, !is_pending).await
    }

    pub fn digest(&self) -> String {
        guardrails::digest(&self.ids)
    }
}

pub async fn limit_form(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let (session, query) =
        (pages::session_at(&server, &headers, &uri).await?, Params::from_query(&uri)?);
    let mut page = LimitPage::new(&server, &session, &query).await?;
    if let Some(boundary) = page.replaces.as_ref().and_then(|old| old.guardrail.get("boundary")) {
        page.fields = page.fields.showing(boundary);
    }
    pages::render(&page)
}

pub async fn set_limit(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let form = form?;
    let session =
        unfinished::sender_of(&server, &headers, &form, (paths::LIMITS, "Save the limit")).await?;
    let mut page = LimitPage::new(&server, &session, &form).await?;
    page.fields.submit(&form);
    if let Some(guardrail) = page.judge(&server.types, &mut server.db.read()).await? {
        match on_conflict(|| {
            guardrails::set_own(
                &server,
                &session,
                &guardrail,
                form.get("replaces"),
                form.get("ends"),
            )
        })
        .await?
        {
            Saving::Saved(id) => {
                return Ok(Redirect::to(
                    &server.site.join(&format!("/?done=limit&limit={id}#limits")),
                )
                .into_response());
            }
            Saving::Changed => {
                let words = "Nothing was saved, as that limit has been changed or removed meanwhile. Saving again adds this one beside any others.";
                page.problem = Some(words.to_owned());
            }
            Saving::TooMany => {
                page.problem = Some(format!("You have {MAX_OWN} limits already. Remove one first."))
            }
            Saving::Ends(ids) => {
                page.ended =
                    Ended::of(&server, &mut server.db.read(), ids, &session.person, false).await?;
                return Ok((StatusCode::CONFLICT, pages::render(&page)?).into_response());
            }
        }
    }
    page.problem.get_or_insert_with(|| "Nothing was saved. See the marked fields.".to_owned());
    Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response())
}

pub async fn remove(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let action =
        (&*format!("{}/{}/remove", paths::GUARDRAILS, pages::encoded(&id)), "Remove the limit");
    let session = unfinished::sender_of(&server, &headers, &form?, action).await?;
    guardrails::remove_own(&server.db, &session, &id).await?;
    Ok(Redirect::to(&server.site.join("/?done=yes#limits")).into_response())
}

impl<'a> LimitPage<'a> {
    /// For the limit that `replaces` names, or else for a new one of `type`.
    async fn new(
        server: &'a Server,
        session: &Session,
        params: &Params,
    ) -> Result<Self, PageError> {
        let frame = Frame::of(&server.site, session, "/");
        let mut replaces = None;
        if let Some(id) = params.get("replaces") {
            let own =
                store::guardrails::of_person(&mut server.db.read(), &session.person.sub).await?;
            let found = own.into_iter().find(|it| it.id == id);
            // A form that is sent twice names one that the first has replaced.
            replaces = found;
            if replaces.is_none() && params.get("type").is_none() {
                return Err(PageError::NotYours(frame));
            }
        }
        let old_type = replaces.as_ref().and_then(|old| old.guardrail.get("type")?.as_str());
        let schema = old_type.or(params.get("type")).and_then(|id| server.types.get(id));
        let schema = schema.filter(|it| !it.is_plain()).ok_or(PageError::NotFound)?;
        Ok(Self {
            frame,
            csrf: session.csrf_token(),
            schema,
            replaces,
            fields: BoundaryForm::blank(schema, session.person.zone()),
            problem: None,
            ends_exceeding_works: server.guardrails.end_exceeding_works,
            ended: None,
        })
    }

    /// The guardrail, or `None` with the page saying what is wrong.
    async fn judge(&mut self, types: &Types, sql: &mut Sql) -> Result<Option<Guardrail>> {
        let Some(mut boundary) = self.fields.read(types, sql.now()) else { return Ok(None) };
        // The form does not have them, and must not drop them.
        let calls = self
            .replaces
            .as_ref()
            .filter(|_| self.schema.is_plan())
            .and_then(|it| it.guardrail.pointer("/boundary/calls"));
        boundary.extend(calls.map(|it| ("calls".to_owned(), it.clone())));
        let type_id = self.schema.id();
        let read = |boundary: &Map<String, Value>| {
            types.guardrail(&json!({"type": type_id, "boundary": boundary}))
        };

        self.problem = Some(match read(&boundary) {
            _ if boundary.is_empty() => "Fill in at least one field.".to_owned(),
            Err(invalid) => format!("This limit {}.", invalid.problem()),
            Ok(guardrail) => {
                // A field that is left blank is still held to the administrator's ceiling.
                for ceiling in store::guardrails::in_effect(sql, type_id, None, None).await? {
                    let outer = ceiling.guardrail.get("boundary").and_then(Value::as_object);
                    let mut joined = outer.cloned().unwrap_or_default();
                    joined.extend(boundary.clone());
                    let ceiling = ceiling.read(types)?;
                    if let Err(invalid) = read(&joined).and_then(|it| it.within(&ceiling))
                        && self.fields.blame(&invalid, ", under your administrator’s limit")
                    {
                        return Ok(None);
                    }
                }
                return Ok(Some(guardrail));
            }
        });
        Ok(None)
    }
}
