//! The page of one work, where its principal and its approver see its spending and can withdraw it.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::HeaderMap;
use sayso_protocol::ending::EndReason;

use super::error::PageError;
use super::{Frame, Page};
use crate::flows::charges;
use crate::flows::end;
use crate::flows::overview::Overview;
use crate::flows::server::Server;
use crate::http::{Shared, pages};
use crate::model::activity::Deed;
use crate::model::client::Unverified;
use crate::model::error::{Result, invalid_request};
use crate::model::instance::{Lineage, StoredInstance};
use crate::model::params::Params;
use crate::model::session::Session;
use crate::model::{paths, wording};
use crate::store::{clients, instances};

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
    let ends = wording::moment(work.expires_at, &zone);
    let mut sql = server.db.read();
    let work = Overview::of_work(&mut sql, &server.types, work, &zone, SHOWN_TASKS).await?;
    let unverified = clients::on_record(&mut sql, &work.client_id).await?.unverified();
    let frame = Frame::of(&server.issuer, &session, &path(&id));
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
    match form.get("decision") {
        Some("withdraw") => {
            end::lineages(
                &server.db,
                &session.party(),
                &[Lineage::new(None, work)],
                EndReason::Withdrawn,
            )
            .await?
        }
        Some("resume") => {
            // A charge that came after the page was shown pauses it anew.
            let seen = form
                .require("seen")?
                .parse()
                .map_err(|_| invalid_request("`seen` must be a time"))?;
            charges::resume(&server.db, &session.party(), &work, seen).await?;
        }
        _ => return Err(invalid_request("`decision` must be withdraw or resume").into()),
    }
    Ok(Redirect::to(&server.issuer.join(&path(&id))).into_response())
}

pub fn path(id: &str) -> String {
    format!("{}/{id}", paths::WORKS)
}

async fn open(
    server: &Server,
    id: &str,
    headers: &HeaderMap,
) -> Result<(Session, StoredInstance), PageError> {
    let session = pages::session_for(server, headers, paths::WORKS, id).await?;
    visible(server, &session, id).await.map(|work| (session, work))
}

/// Somebody else's work looks the same as one that does not exist.
pub async fn visible(
    server: &Server,
    session: &Session,
    id: &str,
) -> Result<StoredInstance, PageError> {
    let sub = &session.person.sub;
    let may_see = |work: &StoredInstance| work.principal == *sub || work.approver.is_person(sub);
    match instances::find(&mut server.db.read(), id).await? {
        Some(lineage) if lineage.depth() == 0 && may_see(&lineage.own) => Ok(lineage.own),
        _ => Err(PageError::NotYours(Frame::of(&server.issuer, session, &path(id)))),
    }
}
