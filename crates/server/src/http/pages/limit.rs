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
use crate::flows::guardrails::{self, MAX_OWN};
use crate::flows::server::Server;
use crate::http::{Shared, pages};
use crate::model::error::Result;
use crate::model::guardrail::StoredGuardrail;
use crate::model::params::Params;
use crate::model::paths;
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
}

pub async fn limit_form(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let here = format!("{}?{}", paths::LIMITS, uri.query().unwrap_or_default());
    let session = Session::find(&server, &headers).await?.ok_or(PageError::LoginNeeded(here))?;
    let mut page = LimitPage::new(&server, &session, &Params::from_query(&uri)?).await?;
    if let Some(boundary) = page.replaces.as_ref().and_then(|old| old.guardrail.get("boundary")) {
        page.fields = page.fields.showing(boundary);
    }
    pages::render(&page)
}

pub async fn set_limit(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let form = form?;
    let session = pages::sender_of(&server, &headers, &form).await?;
    let mut page = LimitPage::new(&server, &session, &form).await?;
    page.fields.submit(&form);
    if let Some(guardrail) = page.judge(&server.types, &mut server.db.read()).await? {
        let replaces = page.replaces.as_ref().map(|old| old.id.as_str());
        if on_conflict(|| guardrails::set_own(&server, &session, &guardrail, replaces)).await? {
            return Ok(Redirect::to(&server.issuer.join("/#limits")).into_response());
        }
        page.problem = Some(format!("You have {MAX_OWN} limits already. Remove one first."));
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
    let session = pages::sender_of(&server, &headers, &form?).await?;
    guardrails::remove_own(&server.db, &session, &id).await?;
    Ok(Redirect::to(&server.issuer.join("/#limits")).into_response())
}

impl<'a> LimitPage<'a> {
    /// For the limit that `replaces` names, or else for a new one of `type`.
    async fn new(
        server: &'a Server,
        session: &Session,
        params: &Params,
    ) -> Result<Self, PageError> {
        let frame = Frame::of(&server.issuer, session, "/");
        let mut replaces = None;
        if let Some(id) = params.get("replaces") {
            let own =
                store::guardrails::of_person(&mut server.db.read(), &session.person.sub).await?;
            let found = own.into_iter().find(|it| it.id == id);
            replaces = Some(found.ok_or_else(|| PageError::NotYours(frame.clone()))?);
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
        })
    }

    /// The guardrail, or `None` with the page saying what is wrong.
    async fn judge(&mut self, types: &Types, sql: &mut Sql) -> Result<Option<Guardrail>> {
        let Some(boundary) = self.fields.read(types, sql.now()) else { return Ok(None) };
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
