//! The page of one work, where its principal and its approver see its spending and can withdraw it.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::HeaderMap;
use sayso_protocol::ending::EndReason;

use super::{Line, Overview, Record};
use crate::clients::{self, Unverified};
use crate::error::{Error, Result, invalid_request};
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::party::Party;
use crate::people::Session;
use crate::{Server, Shared, locks, retry, routes};

const SHOWN_TASKS: usize = 20;

#[derive(Template)]
#[template(path = "work.html")]
struct WorkPage {
    frame: Frame,
    csrf: String,
    work: Overview,
    unverified: Option<Unverified>,
    ends: String,
    is_own: bool,
}

pub async fn show(State(server): Shared, Path(id): Path<String>, headers: HeaderMap) -> Page {
    let (session, work) = open(&server, &id, &headers).await?;
    let zone = session.person.zone();
    let ends = pages::moment(work.expires_at, &zone);
    let mut sql = server.db.read();
    let work = Overview::of_work(&mut sql, &server.types, work, &zone, SHOWN_TASKS).await?;
    let unverified = clients::on_record(&mut sql, &work.client_id).await?.unverified();
    let frame = Frame::of(&server, &session, &path(&id));
    let is_own = work.principal == session.person.sub;
    pages::render(&WorkPage { frame, csrf: session.csrf_token(), work, unverified, ends, is_own })
}

pub async fn withdraw(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let (session, work) = open(&server, &id, &headers).await?;
    session.check_form(&server, &headers, &form)?;
    if form.get("decision") != Some("withdraw") {
        return Err(invalid_request("`decision` must be withdraw").into());
    }
    let by = Party::Person(session.person.sub);
    retry::on_conflict(|| async {
        let mut tx = server.db.write().await?;
        locks::person(&mut tx, &work.principal).await?;
        super::end(&mut tx, &work.outline(), EndReason::Withdrawn, &by).await?;
        Ok::<_, Error>(tx.commit().await?)
    })
    .await?;
    Ok(Redirect::to(&server.issuer.join(&path(&id))).into_response())
}

fn path(id: &str) -> String {
    format!("{}/{id}", routes::WORKS)
}

/// Somebody else's work looks the same as one that does not exist.
async fn open(
    server: &Server,
    id: &str,
    headers: &HeaderMap,
) -> Result<(Session, Record), PageError> {
    let session = pages::session_for(server, headers, routes::WORKS, id).await?;
    let sub = &session.person.sub;
    let may_see = |work: &Record| work.principal == *sub || work.approver.is_person(sub);
    match Line::find(&mut server.db.read(), id).await? {
        Some(line) if line.depth() == 0 && may_see(&line.own) => Ok((session, line.own)),
        _ => Err(PageError::NotYours(Frame::of(server, &session, &path(id)))),
    }
}
