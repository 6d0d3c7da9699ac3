//! The page on which a person sets, changes or removes a limit of their own.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode, Uri};
use sayso_bounds::{Guardrail, SchemaType};
use sayso_db::Sql;
use sayso_protocol::secret;
use serde_json::{Map, Value, json};

use super::{New, Reach, Standing, store};
use crate::boundary_form::BoundaryForm;
use crate::error::Result;
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::party::Party;
use crate::people::Session;
use crate::{Server, Shared, retry, routes};

/// Every review reads them all.
const MAX_OWN: usize = 50;

#[derive(Template)]
#[template(path = "limit.html")]
struct LimitPage<'a> {
    frame: Frame,
    csrf: String,
    schema: &'a SchemaType,
    replaces: Option<Standing>,
    fields: BoundaryForm,
    problem: Option<String>,
    ends_exceeding_works: bool,
}

pub async fn limit_form(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let here = format!("{}?{}", routes::LIMITS, uri.query().unwrap_or_default());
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
    retry::on_conflict(|| save(&server, &session, &form)).await
}

async fn save(server: &Server, session: &Session, form: &Params) -> Page {
    let mut page = LimitPage::new(server, session, form).await?;
    page.fields.submit(form);
    let (mut tx, sub) = (session.write(server).await?, &session.person.sub);
    let Some(guardrail) = page.judge(server, &mut tx, sub).await? else {
        page.problem.get_or_insert_with(|| "Nothing was saved. See the marked fields.".to_owned());
        return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
    };
    let new = New {
        id: secret::id(),
        guardrail: &guardrail,
        reach: &Reach::Person(sub.clone()),
        proposer: None,
        approver: &Party::Person(sub.clone()),
        replaces: page.replaces.as_ref().map(|old| old.id.as_str()),
    };
    new.take_effect(&mut tx, &server.types, &server.guardrails).await?;
    tx.commit().await?;
    Ok(Redirect::to(&server.issuer.join("/#limits")).into_response())
}

pub async fn remove(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let session = pages::sender_of(&server, &headers, &form?).await?;
    let mut tx = session.write(&server).await?;
    let own = store::of_person(&mut tx, &session.person.sub).await?;
    if let Some(standing) = own.iter().find(|it| it.id == id) {
        standing.remove(&mut tx, &Party::Person(session.person.sub)).await?;
    }
    tx.commit().await?;
    Ok(Redirect::to(&server.issuer.join("/#limits")).into_response())
}

impl<'a> LimitPage<'a> {
    /// For the limit that `replaces` names, or else for a new one of `type`.
    async fn new(
        server: &'a Server,
        session: &Session,
        params: &Params,
    ) -> Result<Self, PageError> {
        let frame = Frame::of(server, session, "/");
        let mut replaces = None;
        if let Some(id) = params.get("replaces") {
            let own = store::of_person(&mut server.db.read(), &session.person.sub).await?;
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
    async fn judge(
        &mut self,
        server: &Server,
        sql: &mut Sql,
        sub: &str,
    ) -> Result<Option<Guardrail>> {
        let Some(boundary) = self.fields.read(&server.types, server.now()) else { return Ok(None) };
        let type_id = self.schema.id();
        let read = |boundary: &Map<String, Value>| {
            server.types.guardrail(&json!({"type": type_id, "boundary": boundary}))
        };
        let is_full = self.replaces.is_none() && store::of_person(sql, sub).await?.len() >= MAX_OWN;
        self.problem = Some(match read(&boundary) {
            _ if is_full => format!("You have {MAX_OWN} limits already. Remove one first."),
            _ if boundary.is_empty() => "Fill in at least one field.".to_owned(),
            Err(invalid) => format!("This limit {}.", invalid.problem()),
            Ok(guardrail) => {
                // A field that is left blank is still held to the administrator's ceiling.
                for ceiling in store::in_effect(sql, type_id, None, None).await? {
                    let outer = ceiling.guardrail.get("boundary").and_then(Value::as_object);
                    let mut joined = outer.cloned().unwrap_or_default();
                    joined.extend(boundary.clone());
                    let ceiling = ceiling.read(&server.types)?;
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
