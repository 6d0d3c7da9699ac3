//! Works as a list, and the page of one, where its principal and its approver see its spending and can withdraw it.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::HeaderMap;
use jiff::Timestamp;
use sayso_db::Sql;
use sayso_protocol::ending::EndReason;

use super::error::PageError;
use super::{Frame, Page};
use crate::flows::charges;
use crate::flows::end;
use crate::flows::overview::Overview;
use crate::flows::server::Server;
use crate::http::pages::history;
use crate::http::{Shared, pages};
use crate::model::activity::Deed;
use crate::model::client::Unverified;
use crate::model::error::{Result, invalid_request};
use crate::model::instance::{Lineage, StoredInstance};
use crate::model::params::Params;
use crate::model::session::Session;
use crate::model::{paths, wording};
use crate::store::connections;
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
    places: String,
    budget_page: Option<String>,
}

const PAGE: usize = 10;
const LISTED_TASKS: usize = 3;

/// The active works that use a person's authority or that they approved, the newest first.
#[derive(Template)]
#[template(path = "home/works.html")]
pub struct Works {
    root: String,
    csrf: String,
    sub: String,
    now: Timestamp,
    /// Each with the names of its APIs.
    listed: Vec<(Overview, String)>,
    /// The start of a link to another page of this list.
    here: String,
    /// The `before` of the next page.
    older: Option<String>,
    is_latest: bool,
}

impl Works {
    /// `only` is one client's id.
    pub async fn of(
        server: &Server,
        sql: &mut Sql,
        session: &Session,
        only: Option<&str>,
        query: &Params,
    ) -> Result<Self> {
        let (person, before, mut listed) = (&session.person, history::position(query)?, Vec::new());
        let mut works = instances::open_works_for(
            sql,
            &person.sub,
            only,
            before.unwrap_or((Timestamp::MAX, "")),
            PAGE + 1,
        )
        .await?;
        let has_more = works.len() > PAGE;
        works.truncate(PAGE);
        let older = works
            .last()
            .filter(|_| has_more)
            .map(|it| format!("{}.{}", it.created_at.as_millisecond(), it.id));
        for work in works {
            let work =
                Overview::of_work(sql, &server.types, work, &person.zone(), LISTED_TASKS).await?;
            let places = places(server, &work);
            listed.push((work, places));
        }
        let here = only
            .map_or("/?".to_owned(), |id| format!("{}?id={}&", paths::AGENTS, pages::encoded(id)));
        let (root, csrf, sub) =
            (server.site.path().to_owned(), session.csrf_token(), person.sub.clone());
        Ok(Self {
            root,
            csrf,
            sub,
            now: server.now(),
            listed,
            here,
            older,
            is_latest: before.is_none(),
        })
    }

    pub fn has_own(&self) -> bool {
        self.listed.iter().any(|(it, _)| it.principal == self.sub)
    }

    pub fn has_others(&self) -> bool {
        self.listed.iter().any(|(it, _)| it.principal != self.sub)
    }

    /// Like `3 days left`, rounded down.
    fn time_left(&self, work: &Overview) -> String {
        match self.now.duration_until(work.expires_at).as_mins() {
            ..1 => "Under a minute left".to_owned(),
            1 => "1 minute left".to_owned(),
            minutes @ 2..120 => format!("{minutes} minutes left"),
            minutes @ 120..2880 => format!("{} hours left", minutes / 60),
            minutes => format!("{} days left", minutes / 1440),
        }
    }
}

fn places(server: &Server, work: &Overview) -> String {
    Vec::from_iter(work.locations.iter().map(|it| server.resources.label_of(it))).join(", ")
}

/// Where it is renewed, if it is a connection's budget.
pub async fn budget_page(sql: &mut Sql, work: &StoredInstance) -> Result<Option<String>> {
    let Some(place) = work.places.first() else { return Ok(None) };
    let connection =
        connections::live(sql, place.connection_id.as_deref().unwrap_or_default()).await?;
    let is_budget = connection.is_some_and(|it| it.default_work.as_ref() == Some(&work.id));
    Ok(is_budget.then(|| sayso_protocol::held::budget_page(&work.client_id, &place.resource)))
}

pub async fn show(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    uri: http::Uri,
) -> Page {
    let (session, work) = open(&server, &id, &headers).await?;
    let zone = session.person.zone();
    let ends = wording::moment(work.expires_at, &zone);
    let mut sql = server.db.read();
    let budget_page =
        budget_page(&mut sql, &work).await?.filter(|_| work.principal == session.person.sub);
    let work = Overview::of_work(&mut sql, &server.types, work, &zone, SHOWN_TASKS).await?;
    let unverified = clients::on_record(&mut sql, &work.client_id).await?.unverified();
    let frame = Frame::of(&server.site, &session, &path(&id)).after(&Params::from_query(&uri)?);
    let is_own = work.principal == session.person.sub;
    pages::render(&WorkPage {
        frame,
        csrf: session.csrf_token(),
        places: places(&server, &work),
        budget_page,
        work,
        unverified,
        ends,
        is_own,
    })
}

pub async fn withdraw(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let words = if form.get("decision") == Some("resume") {
        "Let the work go on"
    } else {
        "Withdraw the work"
    };
    let session = pages::unfinished::sender_of(
        &server,
        &headers,
        &form,
        (&path(&pages::encoded(&id)), words),
    )
    .await?;
    let work = visible(&server, &session, &id).await?;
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
    Ok(Redirect::to(&format!("{}?done=yes", server.site.join(&path(&id)))).into_response())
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
        _ => Err(PageError::NotYours(Frame::of(&server.site, session, &path(id)))),
    }
}
