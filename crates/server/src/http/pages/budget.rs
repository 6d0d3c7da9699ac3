//! A resource's default work as a form, and the page on which a person gives or renews it.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode, Uri};
use jiff::tz::TimeZone;
use sayso_bounds::{Description, Instance};
use sayso_protocol::held::budget_page;
use sayso_protocol::{Identifier, secret};
use serde_json::Value;

use super::boundary_form::BoundaryForm;
use super::error::PageError;
use super::{Frame, Page};
use crate::flows::budgets::{Connect, Reviewer};
use crate::flows::decide::Decider;
use crate::flows::overview::Overview;
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::flows::{budgets, overview};
use crate::http::pages::work;
use crate::http::{Shared, pages};
use crate::model::approval::{Approval, ApprovalState, Kind};
use crate::model::client::Client;
use crate::model::error::invalid_target;
use crate::model::error::{Error, Result};
use crate::model::instance::StoredInstance;
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::person::Person;
use crate::model::session::Session;
use crate::store::locks::on_conflict;
use crate::store::{approvals, instances, people};
use crate::store::{clients, connections};

const GIVEN_MEANWHILE: &str = "Nothing was changed, because it has been given a budget since this page was opened. Check it again.";
const REPEAT_WITHIN: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Template)]
#[template(path = "budget/page.html")]
struct BudgetPage {
    frame: Frame,
    csrf: String,
    path: String,
    place: Option<String>,
    latest: Option<Overview>,
    offer: Offer,
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    pages::render(&open(&server, &headers, &uri).await?.1)
}

pub async fn renew(
    State(server): Shared,
    headers: HeaderMap,
    uri: Uri,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let (session, mut page) = open(&server, &headers, &uri).await?;
    session.check_form(&server, &headers, &form)?;
    let party = Party::Person(session.person.sub.clone());
    let proof = session.proof(&page.path, server.now());
    let decider = Decider::at_page(&party, &session, proof, pages::languages(&headers));
    let given = page.offer.give(&server, &session, &decider, &form, Connect::Already).await?;
    let Some(next) = given else {
        return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
    };
    Ok(Redirect::to(&format!("{}?done=yes", server.site.join(&next))).into_response())
}

/// Each person sees only their own connection to the agent and resource that the link names.
async fn open(
    server: &Server,
    headers: &HeaderMap,
    uri: &Uri,
) -> Result<(Session, BudgetPage), PageError> {
    let query = Params::from_query(uri)?;
    let client_id = query.require("client_id")?;
    let resource: Identifier = query.require("resource")?.parse().or(Err(PageError::NotFound))?;
    let path = budget_page(client_id, &resource);
    let session = Session::find(server, headers).await?;
    let session = session.ok_or_else(|| PageError::LoginNeeded(path.clone()))?;
    let (frame, person) = (Frame::of(&server.site, &session, &path), &session.person);

    let mut sql = server.db.read();
    let connection_id =
        match connections::require(&mut sql, &person.sub, client_id, &resource).await {
            Err(Error::Refused(..)) => return Err(PageError::NotYours(frame)),
            found => found?,
        };
    // Otherwise an outage would look like a resource that offers nothing.
    if let Some(resource) = server.resources.find(resource.as_str()) {
        resource.metadata().await.map_err(|error| resource.unreadable(&error, invalid_target))?;
    }
    let latest =
        connections::default_work(&mut sql, &connection_id).await?.map(|lineage| lineage.own);
    let offer = Offer::find(server, client_id, &resource, person, latest.clone()).await?;
    let offer = offer.ok_or(PageError::NotFound)?;
    let latest = match latest {
        Some(work) => {
            Some(Overview::of_work(&mut sql, &server.types, work, &person.zone(), 0).await?)
        }
        None => None,
    };
    let (csrf, place) = (session.csrf_token(), offer.resource.name().await);
    Ok((session, BudgetPage { frame, csrf, path, place, latest, offer }))
}

/// What a consent page offers. An agent that asks for a work has no need of one.
pub async fn offer_with(
    server: &Server,
    consent: &Approval,
    person: &Person,
) -> Result<Option<Offer>> {
    let Approval { client_id, resource, request, state, .. } = consent;
    let is_bare = matches!(request.kind, Kind::Consent(_)) && request.instances.is_empty();
    if !is_bare || *state != ApprovalState::Pending {
        return Ok(None);
    }
    let mut sql = server.db.read();
    let earlier = match connections::require(&mut sql, &person.sub, client_id, resource).await {
        Err(Error::Refused(..)) => None,
        found => connections::default_work(&mut sql, &found?).await?,
    };
    Offer::find(server, client_id, resource, person, earlier.map(|it| it.own)).await
}

#[derive(Template)]
#[template(path = "budget/offer.html")]
pub struct Offer {
    pub client: Client,
    pub resource: Arc<Resource>,
    pub sub: String,
    /// As the resource publishes it.
    published: Value,
    /// The budget that a new one would replace.
    pub running: Option<Overview>,
    /// Who has yet to decide on an earlier one, and its page.
    waits_for: Option<(String, String)>,
    /// Who else would have to approve the suggestion.
    approver: Option<String>,
    suggestion: Description,
    /// The names of its APIs, if it has several.
    places: Vec<String>,
    fields: BoundaryForm,
    root: String,
    pub problem: Option<String>,
}

impl Offer {
    /// Suggests the boundary of `earlier` if that could still be approved, and else the resource's.
    /// `None` if the resource offers nothing that this agent could be given.
    pub async fn find(
        server: &Server,
        client_id: &str,
        resource: &Identifier,
        person: &Person,
        earlier: Option<StoredInstance>,
    ) -> Result<Option<Self>> {
        let client = clients::find(&mut server.db.read(), client_id).await?;
        let (Some(client), Some(resource)) = (client, server.resources.find(resource.as_str()))
        else {
            return Ok(None);
        };
        let metadata = resource.metadata().await.ok();
        let Some(published) = metadata.and_then(|it| it.default_work.clone()) else {
            return Ok(None);
        };
        let reviewer = Reviewer { server, client: &client, resource: &resource, sub: &person.sub };
        for source in earlier.iter().map(|it| &it.content).chain([&published]) {
            let instance = match reviewer.suggest(&published, source).await {
                Err(Error::Refused(..)) => continue,
                reviewed => reviewed?,
            };
            let (zone, mut sql) = (person.zone(), server.db.read());
            let running = match earlier.clone().filter(|it| it.ending(server.now()).is_none()) {
                Some(work) => {
                    Some(Overview::of_work(&mut sql, &server.types, work, &zone, 0).await?)
                }
                None => None,
            };
            let is_budget = |it: &Approval| {
                matches!(it.request.kind, Kind::Budget) && it.places().contains(resource.id())
            };
            let waits_for = match approvals::open_between(&mut sql, client_id, &person.sub)
                .await?
                .into_iter()
                .find(is_budget)
            {
                Some(it) => Some((people::name_of(&mut sql, &it.assignee).await?, it.page())),
                None => None,
            };
            return Ok(Some(Self {
                running,
                waits_for,
                approver: reviewer.other_approver(&instance.to_json()).await?,
                suggestion: overview::describe_new(server, &instance, &Default::default(), &zone),
                places: instance
                    .locations()
                    .filter(|it| it.len() > 1)
                    .into_iter()
                    .flatten()
                    .map(|it| server.resources.label_of(it))
                    .collect(),
                fields: form_showing(&instance, zone),
                sub: person.sub.clone(),
                root: server.site.path().to_owned(),
                problem: None,
                client,
                resource,
                published: published.clone(),
            }));
        }
        Ok(None)
    }

    /// Ties a submitted form to what its page showed beside the fields.
    fn terms(&self) -> String {
        secret::hash(self.published.to_string())
    }

    fn running_id(&self) -> &str {
        self.running.as_ref().map_or("none", |it| &it.id)
    }

    /// Whether the page that sent `form` showed the budget that is running now.
    fn knew_running(&self, form: &Params) -> bool {
        form.get("running").is_none_or(|it| it == self.running_id())
    }

    /// False if the consent must be shown again, with the offer saying why.
    pub async fn answer_with_consent(
        &mut self,
        server: &Server,
        session: &Session,
        decider: &Decider<'_>,
        form: &Params,
    ) -> Result<bool, PageError> {
        if form.get("budget") == Some("give") {
            return Ok(self.give(server, session, decider, form, Connect::Now).await?.is_some());
        }
        if !self.knew_running(form) && self.running.is_some() {
            self.problem = Some(GIVEN_MEANWHILE.to_owned());
        }
        Ok(self.problem.is_none())
    }

    /// The instance that `form` describes, or `None` with the offer saying what is wrong.
    pub async fn read(&mut self, server: &Server, form: &Params) -> Result<Option<Value>> {
        if form.get("terms") != Some(&self.terms()) {
            self.problem = Some("The service has changed its offer. Check it again.".to_owned());
            return Ok(None);
        }
        self.fields.submit(form);
        self.problem = Some("No budget was given. See the marked fields.".to_owned());
        // A blank is no limit at all, which is seldom what was meant.
        self.fields.require(budgets::boundary_of(&self.published).keys());
        let Some(boundary) = self.fields.read(&server.types, server.now()) else { return Ok(None) };
        let Self { client, resource, sub, .. } = &*self;
        let reviewer = Reviewer { server, client, resource, sub };
        let work = budgets::with_boundary(&self.published, boundary);
        let reviewed = async {
            let mut instance = server.types.instance(&work)?;
            let ceilings = reviewer.ceilings(&instance).await?;
            instance.fill_from(&ceilings)?;
            match ceilings.iter().find_map(|it| instance.within_guardrail(it).err()) {
                Some(excess) => Ok(Err(excess)),
                None => reviewer.review(&work).await.map(Ok),
            }
        };
        match reviewed.await {
            Ok(Ok(work)) => {
                self.problem = None;
                return Ok(Some(work));
            }
            Ok(Err(excess))
                if self.fields.blame(&excess, ", under a limit that applies to you") => {}
            Ok(Err(excess)) => self.refuse(&excess),
            Err(Error::Refused(_, why)) => self.refuse(&why),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    pub fn refuse(&mut self, why: &impl ToString) {
        self.problem = Some(format!("No budget was given: {}.", why.to_string().replace('`', "")));
    }

    /// Gives the page of the work, or of its approval if that has gone on to somebody else. With `None`, the
    /// offer says what is wrong.
    pub async fn give(
        &mut self,
        server: &Server,
        session: &Session,
        decider: &Decider<'_>,
        form: &Params,
        connect: Connect,
    ) -> Result<Option<String>, PageError> {
        let Some(work) = self.read(server, form).await? else { return Ok(None) };
        if let Some(running) = self.running.as_ref().filter(|_| !self.knew_running(form)) {
            // A second tap asks for the very budget that the first has given.
            if budgets::boundary_of(&running.instance) == budgets::boundary_of(&work)
                && server.now() < running.created_at + REPEAT_WITHIN
            {
                return Ok(Some(work::path(&running.id)));
            }
            self.problem = Some(GIVEN_MEANWHILE.to_owned());
            return Ok(None);
        }
        let (Self { client, resource, sub, .. }, work) = (&*self, &work);
        let reviewer = &Reviewer { server, client, resource, sub };
        match on_conflict(|| reviewer.give(session, decider, work, connect)).await? {
            Ok(approval) => {
                let made = instances::works_named(&mut server.db.read(), &approval.id).await?;
                Ok(Some(made.first().map_or_else(|| approval.page(), |it| work::path(&it.id))))
            }
            Err(why) => {
                self.refuse(&why);
                Ok(None)
            }
        }
    }
}

fn form_showing(instance: &Instance, zone: TimeZone) -> BoundaryForm {
    let boundary = budgets::boundary_of(&instance.to_json()).into();
    BoundaryForm::blank(instance.schema_type(), zone).showing(&boundary)
}
