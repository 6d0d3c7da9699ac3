//! A person's agents: as a list, on a page of their own, and stopping them.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, Uri};
use jiff::Timestamp;
use sayso_db::Sql;
use sayso_protocol::held;

use crate::flows::server::Server;
use crate::flows::{accounts, end};
use crate::http::Shared;
use crate::http::pages::error::PageError;
use crate::http::pages::work::Works;
use crate::http::pages::{self, Frame, Page, unfinished};
use crate::model::approval::Kind;
use crate::model::client::Client;
use crate::model::error::Result;
use crate::model::grant::Connection;
use crate::model::params::Params;
use crate::model::paths;
use crate::model::session::Session;
use crate::store::locks::on_conflict;
use crate::store::{approvals, clients, connections, people};

const PAGE: usize = 10;

#[derive(Template)]
#[template(path = "home/agents.html")]
pub struct Agents {
    root: String,
    csrf: String,
    listed: Vec<Agent>,
    /// The `agents` of the next page.
    more: Option<usize>,
    is_first: bool,
    /// It is on one agent's own page.
    is_alone: bool,
    pub is_any_running: bool,
}

struct Agent {
    id: String,
    /// Fit for an element's id.
    tag: String,
    name: String,
    connections: Vec<Connected>,
    /// If the person owns it: since when it is stopped, if it is.
    owned: Option<Option<String>>,
}

struct Connected {
    id: String,
    place: String,
    account: Option<String>,
    /// With the time, which tells two connections of one name apart.
    since: String,
    /// The page that gives or renews its budget, the words of that link, and what else there is to say of it.
    budget: Option<(String, &'static str, String)>,
}

impl Agents {
    /// Those that the person owns come first, and then the latest. `only` is one client's id.
    pub async fn of(
        server: &Server,
        sql: &mut Sql,
        session: &Session,
        only: Option<&str>,
        query: &Params,
    ) -> Result<Self> {
        let (sub, zone) = (&session.person.sub, session.person.zone());
        let moment = |time: Timestamp| {
            time.to_zoned_datetime(zone.clone()).strftime("%-d %b %Y, %H:%M").to_string()
        };
        let mut all = BTreeMap::<String, (Option<Option<Timestamp>>, Vec<Connection>)>::new();
        for it in clients::owned_by(sql, sub).await? {
            all.entry(it.id).or_default().0 = Some(it.stopped_at);
        }
        for it in connections::of_person(sql, sub).await? {
            all.entry(it.client_id.clone()).or_default().1.push(it);
        }
        let is_any_running =
            all.values().any(|(owned, connected)| *owned == Some(None) || !connected.is_empty());
        let mut all =
            Vec::from_iter(all.into_iter().filter(|(id, _)| only.is_none_or(|it| it == id)));
        all.sort_by_key(|(_, (owned, connected))| {
            std::cmp::Reverse(
                connected
                    .first()
                    .filter(|_| owned.is_none())
                    .map_or(Timestamp::MAX, |it| it.created_at),
            )
        });
        let skipped =
            query.get("agents").and_then(|it| it.parse().ok()).unwrap_or(0).min(all.len());
        let (more, mut listed) = (Some(skipped + PAGE).filter(|it| *it < all.len()), Vec::new());
        for (id, (owned, connected)) in all.into_iter().skip(skipped).take(PAGE) {
            let (client, mut connections) = (clients::on_record(sql, &id).await?, Vec::new());
            for it in connected {
                let account = match server.resources.find(it.resource.as_str()) {
                    Some(resource) => {
                        accounts::usable(sql, sub, &resource).await?.and_then(|it| it.name)
                    }
                    None => None,
                };
                let (place, budget) = (
                    server.resources.label_of(&it.resource),
                    budget(server, sql, &client, &it).await?,
                );
                connections.push(Connected {
                    id: it.id,
                    place,
                    account,
                    since: moment(it.created_at),
                    budget,
                });
            }
            let tag = format!("{:.16}", sayso_protocol::secret::hash(&id));
            listed.push(Agent {
                id,
                tag,
                name: client.label(),
                connections,
                owned: owned.map(|it| it.map(moment)),
            });
        }
        let (root, csrf) = (server.site.path().to_owned(), session.csrf_token());
        Ok(Self {
            root,
            csrf,
            listed,
            more,
            is_first: skipped == 0,
            is_alone: only.is_some(),
            is_any_running,
        })
    }
}

async fn budget(
    server: &Server,
    sql: &mut Sql,
    client: &Client,
    connection: &Connection,
) -> Result<Option<(String, &'static str, String)>> {
    let Connection { id, sub, resource, .. } = connection;
    for waiting in approvals::open_between(sql, &client.id, sub).await? {
        if matches!(waiting.request.kind, Kind::Budget) && waiting.places().contains(resource) {
            let words =
                format!("A budget waits for {}.", people::name_of(sql, &waiting.assignee).await?);
            return Ok(Some((waiting.page(), "See it", words)));
        }
    }
    let page = held::budget_page(&client.id, resource);
    let offered =
        server.resources.find(resource.as_str()).and_then(|it| it.offered_type(&server.shutdown));
    Ok(match connections::default_work(sql, id).await? {
        Some(work) if work.ending(server.now()).is_some() => {
            Some((page, "Renew its budget", "Its budget has ended.".to_owned()))
        }
        Some(_) => Some((page, "Renew its budget", String::new())),
        None => offered
            .filter(|it| client.may_use_type(it))
            .map(|_| (page, "Give it a budget", String::new())),
    })
}

#[derive(Template)]
#[template(path = "agent.html")]
struct AgentPage<'a> {
    frame: Frame,
    id: &'a str,
    agents: Agents,
    works: Works,
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let (session, query, mut sql) = (
        pages::session_at(&server, &headers, &uri).await?,
        Params::from_query(&uri)?,
        server.db.read(),
    );
    let (id, frame) = (query.require("id")?, Frame::of(&server.site, &session, "/"));
    let agents = Agents::of(&server, &mut sql, &session, Some(id), &query).await?;
    if agents.listed.is_empty() {
        return Err(PageError::NotYours(frame));
    }
    pages::render(&AgentPage {
        frame,
        id,
        agents,
        works: Works::of(&server, &mut sql, &session, Some(id), &query).await?,
    })
}

pub async fn change(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let words = match form.get("change") {
        Some("disconnect") => "Disconnect the agent",
        Some("resume") => "Resume the agent",
        _ => "Stop the agent",
    };
    let session = unfinished::sender_of(
        &server,
        &headers,
        &form,
        (&format!("{}/{}", paths::AGENTS, pages::encoded(&id)), words),
    )
    .await?;
    on_conflict(|| end::change_agent(&server.db, &session, &id, form.get("change"))).await?;
    Ok(Redirect::to(&server.site.join("/?done=yes#agents")).into_response())
}

pub async fn stop_all(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let session =
        unfinished::sender_of(&server, &headers, &form?, (paths::STOP, "Stop all my agents"))
            .await?;
    end::stop_all(&server.db, &session.party(), &session.person.sub).await?;
    Ok(Redirect::to(&server.site.join("/?done=stop")).into_response())
}
