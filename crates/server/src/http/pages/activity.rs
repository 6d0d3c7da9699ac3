//! What a person's agents did, newest first: as a page, and as a file for a spreadsheet.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use futures_util::stream;
use http::{HeaderMap, Uri, header};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use sayso_bounds::Money;
use sayso_db::Sql;
use sayso_protocol::text;

use crate::flows::server::Server;
use crate::flows::spending::{self, Gauge};
use crate::http::Shared;
use crate::http::pages::error::PageError;
use crate::http::pages::{self, Frame, Page, history, work};
use crate::model::activity::{Deed, DeedFilter, DeedKind, DeedState};
use crate::model::approval::ApprovalState;
use crate::model::error::{Error, Result, invalid_request};
use crate::model::params::Params;
use crate::model::paths;
use crate::model::session::Session;
use crate::store::{activity, approvals, clients, connections};

const PAGE: usize = 30;
const EXPORT_PAGE: usize = 500;
const FILTERS: [&str; 7] = ["q", "agent", "api", "work", "from", "to", "only"];
const MAX_SEARCH_BYTES: usize = 200;

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage {
    frame: Frame,
    zone: TimeZone,
    /// The filters, as they were given.
    query: Params,
    /// Empty when the list is filtered or not at its start.
    gauges: Vec<Gauge>,
    /// Each by its id, with its name.
    agents: Vec<(String, String)>,
    apis: Vec<(String, String)>,
    days: Vec<(String, Vec<Line>)>,
    /// The `before` of the next page.
    older: Option<String>,
    is_latest: bool,
}

/// A deed in words.
pub struct Line {
    pub deed: Deed,
    pub agent: String,
    /// The agents that handed its work on.
    pub delegators: Vec<String>,
    pub place: String,
    pub outcome: &'static str,
    /// The class of the outcome's badge. `None` for a purchase that simply went through.
    pub tone: Option<&'static str>,
    pub amount: Option<Money>,
    pub note: Option<String>,
    pub page: Option<String>,
}

/// Words deeds, and asks for each agent's name once.
pub struct Wording<'a> {
    server: &'a Server,
    sql: Sql,
    names: HashMap<String, String>,
}

impl<'a> Wording<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, sql: server.db.read(), names: HashMap::new() }
    }

    async fn name(&mut self, id: &str) -> Result<String> {
        if !self.names.contains_key(id) {
            let client = clients::recorded(&mut self.sql, id).await?;
            self.names
                .insert(id.to_owned(), client.map_or_else(|| text::plain(id, 60), |it| it.label()));
        }
        Ok(self.names.get(id).cloned().unwrap_or_default())
    }

    pub async fn line(&mut self, deed: Deed) -> Result<Line> {
        let amount = deed.money(deed.amount);
        let (outcome, tone) = match (deed.kind, deed.state) {
            (DeedKind::Refund, _) if deed.amount == 0 => ("Cancelled", Some("")),
            (DeedKind::Refund, _) => ("Refund", Some("active")),
            (DeedKind::Block, _) => ("Refused", Some("medium")),
            (DeedKind::Work, _) => ("Work ran out", Some("")),
            (_, DeedState::Kept) if amount.is_some() => ("Paid", None),
            (_, DeedState::Kept) => ("Done", Some("active")),
            (_, DeedState::Released) => ("Not done", Some("")),
            (_, DeedState::Unknown) => ("Uncertain", Some("medium")),
            (_, DeedState::Denied) => ("Denied", Some("")),
            (_, DeedState::Expired) => ("Expired unanswered", Some("")),
            (_, DeedState::Approved) => {
                match approvals::by_id(&mut self.sql, &deed.id).await?.map(|it| it.state) {
                    Some(ApprovalState::Expired | ApprovalState::Withdrawn) => {
                        ("Approved, never used", Some(""))
                    }
                    _ => ("Approved", Some("")),
                }
            }
        };
        let refunded = deed.money(deed.amount - deed.spent).filter(|it| it.millionths() > 0);
        let note = match (deed.kind, deed.state, &deed.detail.overrun, refunded) {
            (_, _, Some((billed, reserved)), _) => {
                Some(format!("Billed {billed}, though only {reserved} was allowed."))
            }
            (_, DeedState::Unknown, ..) if amount.is_some() => {
                Some("The service did not say what came of it, so it counts as spent.".to_owned())
            }
            (_, DeedState::Unknown, ..) => {
                Some("The service did not say what came of it.".to_owned())
            }
            (DeedKind::Charge, DeedState::Kept, _, Some(refunded)) => {
                Some(format!("{refunded} of it was refunded."))
            }
            _ => None,
        };
        let approval = deed.detail.approval.as_ref().or(matches!(
            deed.kind,
            DeedKind::Step | DeedKind::Request
        )
        .then_some(&deed.id));
        let page = approval
            .map(|id| format!("{}/{id}", paths::APPROVALS))
            .or(deed.work_id.as_deref().map(work::path));
        let mut delegators = Vec::new();
        for id in deed.tags.iter().flat_map(|it| &it.agents).filter(|it| **it != deed.client_id) {
            delegators.push(self.name(id).await?);
        }
        let (agent, place) =
            (self.name(&deed.client_id).await?, self.server.resources.label_of(&deed.resource));
        Ok(Line { deed, agent, delegators, place, outcome, tone, amount, note, page })
    }
}

/// The filter, and the time before which it starts.
async fn filter(
    server: &Server,
    session: &Session,
    query: &Params,
) -> Result<(DeedFilter, Timestamp), PageError> {
    let zone = session.person.zone();
    let midnight = |name: &str, days: i64| {
        let read = |text: &str| {
            zone.to_timestamp(
                text.trim().parse::<Date>()?.saturating_add(jiff::Span::new().days(days)).into(),
            )
        };
        query
            .get(name)
            .map(read)
            .transpose()
            .map_err(|_| invalid_request("Write a date like 2027-01-31."))
    };
    let work = match query.get("work") {
        Some(id) => Some(work::visible(server, session, id).await?.id),
        None => None,
    };
    let words = query.get("q").map(|it| text::plain(it, usize::MAX)).filter(|it| !it.is_empty());
    if words.as_ref().is_some_and(|it| it.len() > MAX_SEARCH_BYTES) {
        return Err(invalid_request("Search for fewer words.").into());
    }
    let filter = DeedFilter {
        principal: session.person.sub.clone(),
        client_id: query.get("agent").map(str::to_owned),
        resource: query
            .get("api")
            .map(str::parse)
            .transpose()
            .map_err(|_| invalid_request("Choose a service from the list."))?,
        work_id: work,
        since: midnight("from", 0)?,
        words,
        is_uncertain: query.get("only") == Some("uncertain"),
    };
    Ok((filter, midnight("to", 1)?.unwrap_or(Timestamp::MAX)))
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let (session, all) =
        (pages::session_at(&server, &headers, &uri).await?, Params::from_query(&uri)?);
    let (query, person, mut sql) = (all.only(&FILTERS), &session.person, server.db.read());
    let ((filter, until), before) =
        (filter(&server, &session, &query).await?, history::position(&all)?);
    let mut deeds =
        activity::page(&mut sql, &filter, before.unwrap_or((until, "")), PAGE + 1).await?;
    let has_more = deeds.len() > PAGE;
    deeds.truncate(PAGE);
    let older = deeds
        .last()
        .filter(|_| has_more)
        .map(|it| format!("{}.{}", it.time.as_millisecond(), it.id));
    let mut ids = Vec::from_iter(
        connections::of_person(&mut sql, &person.sub).await?.into_iter().map(|it| it.client_id),
    );
    ids.extend(clients::owned_by(&mut sql, &person.sub).await?.into_iter().map(|it| it.id));
    ids.extend(deeds.iter().map(|it| it.client_id.clone()));
    ids.extend(deeds.iter().filter_map(|it| it.tags.as_ref()).flat_map(|it| it.agents.clone()));
    let (mut wording, mut agents, mut days) = (Wording::new(&server), Vec::new(), Vec::new());
    for id in std::collections::BTreeSet::from_iter(ids) {
        agents.push((wording.name(&id).await?, id));
    }
    agents.sort();
    for deed in deeds {
        history::add_to_day(&mut days, deed.time, &person.zone(), wording.line(deed).await?);
    }
    let is_plain = query.is_empty() && before.is_none();
    pages::render(&ActivityPage {
        frame: Frame::of(&server.site, &session, paths::ACTIVITY),
        zone: person.zone(),
        gauges: if is_plain {
            spending::gauges(&server, &mut sql, person).await?
        } else {
            Vec::new()
        },
        agents: agents.into_iter().map(|(name, id)| (id, name)).collect(),
        apis: server.resources.iter().map(|it| (it.id().to_string(), it.known_label())).collect(),
        query,
        days,
        older,
        is_latest: before.is_none(),
    })
}

impl ActivityPage {
    fn clock(&self, deed: &Deed) -> String {
        deed.time.to_zoned_datetime(self.zone.clone()).strftime("%H:%M").to_string()
    }

    fn value(&self, name: &str) -> &str {
        self.query.get(name).unwrap_or_default()
    }
}

pub async fn export(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let session = pages::session_at(&server, &headers, &uri).await?;
    let (filter, until) = filter(&server, &session, &Params::from_query(&uri)?).await?;
    let job = Arc::new((server, filter, session.person.zone()));
    let pages = stream::try_unfold(Some((until, String::new())), move |before| {
        let job = Arc::clone(&job);
        async move {
            let Some((time, id)) = before else { return Ok::<_, Error>(None) };
            rows(&job.0, &job.1, &job.2, (time, &id)).await.map(Some)
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"activity.csv\""),
    ];
    Ok((headers, Body::from_stream(pages)).into_response())
}

/// One page of the file, and where the next starts. `counted` adds up to what was spent.
async fn rows(
    server: &Server,
    filter: &DeedFilter,
    zone: &TimeZone,
    before: (Timestamp, &str),
) -> Result<(Vec<u8>, Option<(Timestamp, String)>)> {
    let deeds = activity::page(&mut server.db.read(), filter, before, EXPORT_PAGE).await?;
    let next = deeds.get(EXPORT_PAGE - 1).map(|it| (it.time, it.id.clone()));
    let (mut file, mut wording) = (csv::Writer::from_writer(Vec::new()), Wording::new(server));
    if before.1.is_empty() {
        // Excel takes a file for UTF-8 only by this mark.
        let headings = [
            "\u{feff}time",
            "what",
            "outcome",
            "amount",
            "counted",
            "currency",
            "agent",
            "delegated by",
            "service",
        ];
        file.write_record(headings).map_err(Error::internal)?;
    }
    for deed in deeds {
        let Line { deed, agent, delegators, place, outcome, amount, .. } =
            wording.line(deed).await?;
        let sign = if deed.kind == DeedKind::Refund && deed.amount > 0 { "-" } else { "" };
        let is_void = deed.state == DeedState::Released || deed.kind == DeedKind::Block;
        let counted = deed.money(if is_void { 0 } else { deed.amount });
        let [amount, counted] = [amount, counted]
            .map(|it| it.map(|it| format!("{sign}{}", it.value())).unwrap_or_default());
        let time =
            deed.time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
        let [what, agent, delegators, place] =
            [&deed.description, &agent, &delegators.join(", "), &place].map(|it| text::cell(it));
        file.write_record([
            time,
            what,
            outcome.to_owned(),
            amount,
            counted,
            deed.currency.unwrap_or_default(),
            agent,
            delegators,
            place,
        ])
        .map_err(Error::internal)?;
    }
    Ok((file.into_inner().map_err(Error::internal)?, next))
}
