//! The page on which a person sees their allowances, and sets their own.

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode, Uri};
use jiff::tz::TimeZone;
use sayso_bounds::Money;
use sayso_protocol::calendar::Period;
use sayso_protocol::secret;

use crate::flows::admit::{self, Candidate};
use crate::flows::allowances;
use crate::flows::server::Server;
use crate::flows::spending::{self, Gauge};
use crate::http::Shared;
use crate::http::pages::{self, Frame, Page};
use crate::model::allowance::{self, StoredAllowance};
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::session::Session;
use crate::model::{paths, typed};

#[derive(Template)]
#[template(path = "allowances.html")]
struct AllowancesPage {
    frame: Frame,
    csrf: String,
    zone: TimeZone,
    gauges: Vec<Gauge>,
    /// Each ledger with the ids and names of those of its APIs that the person may use.
    ledgers: Vec<(String, Vec<(String, String)>)>,
    /// As it was typed.
    form: Params,
    /// The input that is wrong, if it is one, and why.
    problem: Option<(&'static str, String)>,
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let session = pages::session_at(&server, &headers, &uri).await?;
    let mut page =
        AllowancesPage::new(&server, &session, Params::from_query(&uri)?.only(&["replaces"]))
            .await?;
    page.frame = page.frame.after(&Params::from_query(&uri)?);
    let mut own = page
        .gauges
        .iter()
        .filter_map(|it| Some(&it.allowance.as_ref()?.stored))
        .filter(|it| it.is_own);
    let old = own.find(|it| Some(it.id.as_str()) == page.form.get("replaces")).cloned();
    let usual = page.gauges.first().map(|it| it.spent.currency().to_owned());
    page.form = page.form.only(if old.is_some() { &["replaces"] } else { &[] });
    page.form.set("currency", usual.as_deref().unwrap_or_default());
    if let Some(StoredAllowance { limit, period, ledger, cover, .. }) = old {
        let values = [
            ("amount", typed::written(limit.value())),
            ("currency", limit.currency().to_owned()),
            ("period", period.to_string()),
            ("ledger", ledger),
            ("categories", cover.categories.join(", ")),
        ];
        values.iter().for_each(|(name, value)| page.form.set(name, value));
        cover.apis.iter().for_each(|id| page.form.set(&format!("api.{id}"), "yes"));
    }
    pages::render(&page)
}

pub async fn change(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let form = form?;
    let session = pages::unfinished::sender_of(
        &server,
        &headers,
        &form,
        (
            paths::ALLOWANCES,
            if form.get("remove").is_some() {
                "Remove the allowance"
            } else {
                "Save the allowance"
            },
        ),
    )
    .await?;
    let done =
        Ok(Redirect::to(&format!("{}?done=yes", server.site.join(paths::ALLOWANCES)))
            .into_response());
    if let Some(id) = form.get("remove") {
        return allowances::remove_own(&server.db, &session, id).await.map(|()| done)?;
    }
    let mut page = AllowancesPage::new(&server, &session, form).await?;
    page.problem = Some(match page.read(&session) {
        Ok(new) => {
            match allowances::set_own(&server.db, &session, &new, page.form.get("replaces")).await {
                Err(Error::Refused(_, why)) => ("", why),
                saved => return saved.map(|()| done)?,
            }
        }
        Err(problem) => problem,
    });
    Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response())
}

impl AllowancesPage {
    async fn new(server: &Server, session: &Session, form: Params) -> Result<Self> {
        let (person, mut sql, mut ledgers) =
            (&session.person, server.db.read(), Vec::<(String, Vec<_>)>::new());
        for resource in server.resources.iter() {
            if admit::require_allowed(
                &server.logins,
                &mut sql,
                Candidate::acting_for("", &person.sub),
                resource,
            )
            .await
            .is_ok()
            {
                let api = (resource.id().canonical().to_owned(), resource.known_label());
                match ledgers.iter_mut().find(|(name, _)| name == resource.ledger()) {
                    Some((_, apis)) => apis.push(api),
                    None => ledgers.push((resource.ledger().to_owned(), vec![api])),
                }
            }
        }
        ledgers.sort_by_key(|(name, _)| name != crate::model::settings::GATEWAY_LEDGER);
        let (frame, gauges) = (
            Frame::of(&server.site, session, paths::ALLOWANCES),
            spending::gauges(server, &mut sql, person).await?,
        );
        Ok(Self {
            frame,
            csrf: session.csrf_token(),
            zone: person.zone(),
            gauges,
            ledgers,
            form,
            problem: None,
        })
    }

    fn value(&self, name: &str) -> &str {
        self.form.get(name).unwrap_or_default()
    }

    fn is_ticked(&self, api: &str) -> bool {
        self.form.get(&format!("api.{api}")).is_some()
    }

    fn is_wrong(&self, name: &str) -> bool {
        self.problem.as_ref().is_some_and(|(input, _)| *input == name)
    }

    fn read(&self, session: &Session) -> Result<StoredAllowance, (&'static str, String)> {
        let value = typed::number(self.value("amount")).map_err(|why| ("amount", why))?;
        let spent_in = self
            .gauges
            .iter()
            .map(|it| it.spent.currency())
            .find(|it| it.eq_ignore_ascii_case(self.value("currency").trim()));
        let currency =
            typed::currency(self.value("currency"), spent_in).map_err(|why| ("currency", why))?;
        let limit =
            Money::new(value, &currency).map_err(|why| ("amount", format!("The amount {why}.")))?;
        let period = self
            .value("period")
            .parse::<Period>()
            .map_err(|_| ("", "Choose a day, a week or a month.".to_owned()))?;
        let chosen = self
            .ledgers
            .iter()
            .find(|(name, _)| self.form.get("ledger").is_none_or(|it| it == name));
        let (ledger, own) =
            chosen.ok_or(("", "There is no service at which you could spend.".to_owned()))?;
        let ticked = Vec::from_iter(
            self.ledgers.iter().flat_map(|(_, apis)| apis).filter(|(id, _)| self.is_ticked(id)),
        );
        if let Some((_, name)) = ticked.iter().find(|it| !own.contains(it)) {
            return Err((
                "",
                format!(
                    "{name} is counted apart from what you chose under “At”. Give it an allowance of its own."
                ),
            ));
        }
        let apis = ticked.into_iter().map(|(id, _)| id.clone()).collect();
        let cover = allowance::cover(apis, &[self.value("categories").to_owned()])
            .map_err(|why| ("categories", why))?;
        Ok(StoredAllowance {
            id: secret::id(),
            holder: session.party(),
            is_own: true,
            limit,
            period,
            ledger: ledger.clone(),
            cover,
        })
    }
}
