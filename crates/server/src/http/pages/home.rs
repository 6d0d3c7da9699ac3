//! The page at the issuer's own address: what waits for this person, and what they have allowed.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, Uri};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_bounds::{Description, SchemaType};
use sayso_db::Sql;
use sayso_protocol::descriptions::Risk;
use sayso_protocol::held;

use super::accounts::Place;
use super::error::PageError;
use super::{Frame, Page};
use crate::flows::overview::Overview;
use crate::flows::server::Server;
use crate::flows::{end, overview};
use crate::http::{Shared, pages};
use crate::model::approval::{Kind, Role};
use crate::model::client::Owned;
use crate::model::error::Result;
use crate::model::grant::Connection;
use crate::model::params::Params;
use crate::model::paths;
use crate::model::person::Person;
use crate::model::session::Session;
use crate::model::wording;
use crate::store::locks::on_conflict;
use crate::store::{approvals, clients, connections, guardrails, people};

const SHOWN_TASKS: usize = 3;
/// The query of the home page straight after everything was stopped.
pub const STOPPED: &str = "stopped";

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    frame: Frame,
    csrf: String,
    sub: &'a str,
    now: Timestamp,
    zone: TimeZone,
    has_just_stopped: bool,
    requests: Requests,
    works: Vec<Overview>,
    agents: Agents,
    places: Vec<Place>,
    /// Each guardrail on this person by its id, in words unless its type has changed or gone.
    limits: Vec<(String, Option<Description>)>,
    types: Vec<&'a SchemaType>,
}

pub async fn home(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let session = Session::find(&server, &headers).await?;
    let session = session.ok_or_else(|| PageError::LoginNeeded("/".to_owned()))?;
    let (sub, zone, now) = (&session.person.sub, session.person.zone(), server.now());
    let mut sql = server.db.read();
    let limits = guardrails::of_person(&mut sql, sub).await?.into_iter().map(|standing| {
        let guardrail = server.types.guardrail(&standing.guardrail).ok();
        (standing.id, guardrail.map(|it| it.describe(now, &zone)))
    });
    let mut page = HomePage {
        frame: Frame::of(&server.issuer, &session, "/"),
        csrf: session.csrf_token(),
        sub,
        has_just_stopped: false,
        limits: limits.collect(),
        requests: Requests::of(&server, &mut sql, &session.person).await?,
        works: overview::open_works(&mut sql, &server.types, sub, &zone, SHOWN_TASKS).await?,
        agents: Agents::of(&server, &mut sql, sub).await?,
        places: Place::all(&server, &mut sql, sub).await?,
        types: server.types.iter().filter(|it| !it.is_plain()).collect(),
        now,
        zone,
    };
    // Anyone can write that link, so the page says it only while it is true.
    page.has_just_stopped = uri.query() == Some(STOPPED) && !page.has_running_agents();
    pages::render(&page)
}

impl HomePage<'_> {
    fn broken(&self) -> Vec<&Place> {
        self.places.iter().filter(|it| it.needs_linking_again()).collect()
    }

    fn is_own(&self, work: &Overview) -> bool {
        work.principal == self.sub
    }

    fn has_running_agents(&self) -> bool {
        self.works.iter().any(|work| self.is_own(work))
            || !self.agents.connected.is_empty()
            || self.agents.owned.iter().any(|it| it.stopped_at.is_none())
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

    fn encoded(&self, value: &str) -> String {
        form_urlencoded::byte_serialize(value.as_bytes()).collect()
    }

    /// With the time, which tells two connections of one name apart.
    fn moment(&self, time: &Timestamp) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime("%-d %b %Y, %H:%M").to_string()
    }
}

#[derive(Default)]
pub struct Requests {
    pub to_decide: Vec<Listed>,
    /// The person's own, which somebody else decides.
    pub with_others: Vec<Listed>,
}

pub struct Listed {
    pub id: String,
    pub page: String,
    pub client_name: String,
    /// `None` for a proposed limit, which is for no one resource.
    pub place: Option<String>,
    pub summary: String,
    pub is_high_risk: bool,
    pub seconds_left: u64,
    /// Whose agent asks, if not this person's.
    pub acts_for: Option<String>,
    /// Who decides, if not this person.
    pub waits_for: Option<String>,
}

impl Requests {
    pub async fn of(server: &Server, sql: &mut Sql, person: &Person) -> Result<Self> {
        let mut requests = Self::default();
        for approval in approvals::pending_for(sql, &person.sub).await? {
            let Some(role) = people::role_of(sql, &approval, &person.sub).await? else { continue };
            let Ok(bounds) = overview::bounds(server, &approval, &person.zone()) else { continue };
            let (list, waits_for) = match role {
                Role::Approver => (&mut requests.to_decide, None),
                Role::Principal => (
                    &mut requests.with_others,
                    Some(people::name_of(sql, &approval.assignee).await?),
                ),
            };
            let is_limit = matches!(approval.request.kind, Kind::Guardrail(_));
            list.push(Listed {
                page: approval.page(),
                place: (!is_limit).then(|| approval.place()),
                summary: approval.summary(&bounds),
                is_high_risk: approval.risk() == Some(Risk::High),
                seconds_left: server.db.clock().until(approval.expires_at).as_secs(),
                acts_for: match approval.principal == person.sub {
                    true => None,
                    false => Some(people::get(sql, &approval.principal).await?.username),
                },
                waits_for,
                client_name: approval.request.client_name,
                id: approval.id,
            });
        }
        Ok(requests)
    }
}

pub async fn change_agent(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let session = pages::sender_of(&server, &headers, &form).await?;
    on_conflict(|| end::change_agent(&server.db, &session, &id, form.get("change"))).await?;
    Ok(Redirect::to(&server.issuer.join("/#agents")).into_response())
}

pub struct Agents {
    pub connected: Vec<Connected>,
    pub owned: Vec<Owned>,
}

pub struct Connected {
    pub id: String,
    pub name: String,
    pub address: String,
    pub since: Timestamp,
    pub had_budget: bool,
    /// Where to give or renew its budget, if it can have one.
    pub budget_page: Option<String>,
}

impl Agents {
    pub async fn of(server: &Server, sql: &mut Sql, sub: &str) -> Result<Self> {
        let mut connected = Vec::new();
        for Connection { id, client_id, resource, created_at: since, default_work, .. } in
            connections::of_person(sql, sub).await?
        {
            let client = clients::on_record(sql, &client_id).await?;
            let is_offered = || {
                let resource = server.resources.find(resource.as_str());
                let offered = resource.and_then(|it| it.offered_type(&server.shutdown));
                offered.is_some_and(|type_id| client.may_use_type(&type_id))
            };
            let had_budget = default_work.is_some();
            let budget_page =
                (had_budget || is_offered()).then(|| held::budget_page(&client_id, &resource));
            let (name, address) = (client.label(), wording::address(&resource));
            connected.push(Connected { id, name, address, since, had_budget, budget_page });
        }
        Ok(Self { connected, owned: clients::owned_by(sql, sub).await? })
    }
}

pub async fn stop_all(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let session = pages::sender_of(&server, &headers, &form?).await?;
    end::stop_all(&server.db, &session.party(), &session.person.sub).await?;
    Ok(Redirect::to(&format!("{}?{STOPPED}", server.issuer.join("/"))).into_response())
}
