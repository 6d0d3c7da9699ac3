//! The page at the issuer's own address: what needs this person, their spending, and what they have allowed.

use std::time::Duration;

use askama::Template;
use axum::extract::State;
use http::{HeaderMap, Uri};
use jiff::tz::TimeZone;
use sayso_bounds::{Description, SchemaType};
use sayso_db::Sql;
use sayso_protocol::descriptions::Risk;
use sayso_protocol::tools::TOOLS_PATH;
use sayso_protocol::usage::Blocker;

use crate::flows::server::Server;
use crate::flows::spending::{self, Gauge};
use crate::flows::{allowances, overview};
use crate::http::Shared;
use crate::http::pages::accounts::Place;
use crate::http::pages::agents::Agents;
use crate::http::pages::limit::Ended;
use crate::http::pages::work::{self, Works};
use crate::http::pages::{self, Frame, Page};
use crate::model::activity::{Deed, DeedState};
use crate::model::approval::{Kind, Role};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::paths;
use crate::model::person::Person;
use crate::store::{self, activity, approvals, clients, guardrails, instances, people};

/// Of each list of things that need the person.
const SHOWN: usize = 20;
const MAX_TROUBLES: usize = 5;
/// An agent that has not tried for this long no longer waits for money.
const BLOCKED_FOR: Duration = Duration::from_secs(3 * 24 * 3600);

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    frame: Frame,
    csrf: String,
    zone: TimeZone,
    has_just_stopped: bool,
    requests: Requests,
    troubles: Vec<Trouble>,
    /// How many charges are uncertain.
    uncertain: usize,
    gauges: Vec<Gauge>,
    works: Works,
    agents: Agents,
    /// Each guardrail on this person by its id, in words unless its type has changed or gone.
    limits: Vec<(String, Option<Description>)>,
    /// By the limit that has just been saved.
    ended: Option<Ended>,
    types: Vec<&'a SchemaType>,
}

/// Something that keeps an agent from working until the person acts.
struct Trouble {
    /// The words before a name, the name, and the words after it.
    words: (&'static str, String, &'static str),
    page: String,
    action: &'static str,
}

pub async fn home(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let (session, query) =
        (pages::session_at(&server, &headers, &uri).await?, Params::from_query(&uri)?);
    let (person, mut sql) = (&session.person, server.db.read());
    let (zone, own) = (person.zone(), guardrails::of_person(&mut sql, &person.sub).await?);
    let ended = match own.iter().find(|it| Some(it.id.as_str()) == query.get("limit")) {
        Some(saved) => guardrails::ended_by(&mut sql, &saved.id).await?,
        None => Vec::new(),
    };
    let limits = own.into_iter().map(|standing| {
        let guardrail = server.types.guardrail(&standing.guardrail).ok();
        (standing.id, guardrail.map(|it| it.describe(server.now(), &zone)))
    });
    let open = activity::open(&mut sql, &person.sub).await?;
    let (works, agents) = (
        Works::of(&server, &mut sql, &session, None, &query).await?,
        Agents::of(&server, &mut sql, &session, None, &query).await?,
    );
    pages::render(&HomePage {
        frame: Frame::of(&server.site, &session, "/").after(&query),
        csrf: session.csrf_token(),
        // Anyone can write that link, so the page says it only while it is true.
        has_just_stopped: query.get("done") == Some("stop")
            && !works.has_own()
            && !agents.is_any_running,
        limits: limits.collect(),
        ended: Ended::of(&server, &mut sql, ended, person, true).await?,
        requests: Requests::of(&server, &mut sql, person).await?,
        troubles: troubles(&server, &mut sql, person, &open).await?,
        uncertain: open.iter().filter(|it| it.state == DeedState::Unknown).count(),
        gauges: spending::gauges(&server, &mut sql, person).await?,
        works,
        agents,
        types: server.types.iter().filter(|it| !it.is_plain()).collect(),
        zone: person.zone(),
    })
}

async fn troubles(
    server: &Server,
    sql: &mut Sql,
    person: &Person,
    open: &[Deed],
) -> Result<Vec<Trouble>> {
    let broken =
        Place::all(server, sql, &person.sub).await?.into_iter().filter(Place::needs_linking_again);
    let mut all = Vec::from_iter(broken.map(|it| Trouble {
        words: ("Your account at ", it.name, " no longer works."),
        page: it.connect_page.unwrap_or_default(),
        action: "Link it again",
    }));
    let tools = store::tools::unreviewed(sql, &person.sub).await?;
    let changed = tools.iter().filter(|(_, has_changed)| *has_changed).count();
    let about_tools = match (changed, tools.len()) {
        (0, 0) => None,
        (0, 1) => Some((1, " new tool asks you about every call.")),
        (0, new) => Some((new, " new tools ask you about every call.")),
        (1, _) => Some((1, " tool has changed, so it asks you about every call.")),
        _ => Some((changed, " tools have changed, so they ask you about every call.")),
    };
    all.extend(about_tools.map(|(count, words)| Trouble {
        words: ("", count.to_string(), words),
        page: TOOLS_PATH.to_owned(),
        action: "Review the tools",
    }));
    let owned = clients::owned_by(sql, &person.sub).await?;
    let mut running =
        Vec::from_iter(owned.into_iter().filter(|it| it.stopped_at.is_none()).map(|it| it.id));
    running.extend(
        store::connections::of_person(sql, &person.sub).await?.into_iter().map(|it| it.client_id),
    );
    let is_recent = |it: &Deed| it.detail.blocker.is_some() && server.now() < it.time + BLOCKED_FOR;
    for deed in open.iter().filter(|it| it.is_pausing() || is_recent(it)).take(SHOWN) {
        if deed.detail.blocker.is_some()
            && !running.contains(&deed.client_id)
            && deed.work_id.is_none()
        {
            continue;
        }
        let Some((after, page, action)) = trouble_of(server, sql, deed).await? else { continue };
        let name = clients::recorded(sql, &deed.client_id)
            .await?
            .map_or("An agent".to_owned(), |it| it.label());
        let trouble = Trouble { words: ("", name, after), page, action };
        if all.len() < MAX_TROUBLES
            && all.iter().all(|it| (&it.words, &it.page) != (&trouble.words, &trouble.page))
        {
            all.push(trouble);
        }
    }
    Ok(all)
}

/// `None` once it is over, as after a refund, a renewal or a higher allowance.
async fn trouble_of(
    server: &Server,
    sql: &mut Sql,
    deed: &Deed,
) -> Result<Option<(&'static str, String, &'static str)>> {
    if let Some(Blocker::Allowance(id)) = &deed.detail.blocker {
        let Some(allowance) = store::allowances::find(sql, id).await? else { return Ok(None) };
        let used = allowances::used(sql, &allowance, &deed.principal).await?.1;
        let is_short = allowance.limit.millionths() - used < deed.amount.max(1);
        return Ok(is_short.then(|| {
            (
                " was refused, as too little is left of an allowance.",
                paths::ALLOWANCES.to_owned(),
                "See allowances",
            )
        }));
    }
    let work = instances::find(sql, deed.work_id.as_deref().unwrap_or_default()).await?;
    let Some(work) = work.filter(|it| it.ending(server.now()).is_none()).map(|it| it.own) else {
        return Ok(None);
    };
    if deed.is_pausing() {
        return Ok(Some((
            " is paused, because a service billed more than was allowed.",
            work::path(&work.id),
            "Look at it",
        )));
    }
    let is_short =
        overview::sum(&overview::spending(sql, &server.types, &work).await?) >= deed.spent;
    let next = match work::budget_page(sql, &work).await? {
        Some(page) => (page, "Renew it"),
        None => (work::path(&work.id), "See the work"),
    };
    Ok(is_short.then_some((" was refused, as too little is left of its budget.", next.0, next.1)))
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
    pub is_outside: bool,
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
                is_outside: approval.request.outside.is_some(),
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
