//! The page at which a person links an account, and the way back from the service's login.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, Uri};
use sayso_net::Peer;
use sayso_protocol::account::connect_page;

use super::error::PageError;
use super::{Frame, Page};
use crate::flows::accounts::{self, link::Linking};
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::account::{Account, AccountState};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::service::{self, AccountKind};
use crate::model::session::{self, LoginRefusal, Session};
use crate::model::{paths, wording};
use crate::store::connections;

/// In an authorization request, says that the person has chosen to go on without linking.
pub const SKIPPED: &str = "sayso_unlinked";

#[derive(Template)]
#[template(path = "accounts/connect.html")]
struct ConnectPage<'a> {
    frame: Frame,
    session: &'a Session,
    resource: &'a Resource,
    kind: &'a AccountKind,
    place: String,
    /// The host that the token is for, which unlike a name cannot be made up.
    host: Option<String>,
    next: &'a str,
    present: Option<Account>,
    /// How many agents would start to act as the account.
    agents: usize,
    problem: Option<String>,
}

impl ConnectPage<'_> {
    /// Where to go on with connecting an agent, if that is what led here.
    fn without(&self) -> Option<String> {
        let is_connecting = self.next.starts_with(&format!("{}?", paths::AUTHORIZE));
        is_connecting.then(|| format!("{}{}&{SKIPPED}=1", self.frame.root, self.next))
    }
}

/// Sends a person who has no working account to link one, and from there to `next`.
pub async fn if_needed(
    server: &Server,
    session: &Session,
    resource: &Resource,
    next: &str,
) -> Result<Option<Response>> {
    let next = String::from_iter(form_urlencoded::byte_serialize(next.as_bytes()));
    for place in resource.with_members().filter(|it| it.account.is_some()) {
        let account = accounts::usable(&mut server.db.read(), &session.person.sub, place).await?;
        if account.is_none_or(|it| it.state != AccountState::Linked) {
            let page = format!("{}&next={next}", connect_page(place.id()));
            return Ok(Some(Redirect::to(&server.site.join(&page)).into_response()));
        }
    }
    Ok(None)
}

pub async fn form(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let query = Params::from_query(&uri)?;
    let (session, resource) = open(&server, &headers, &query).await?;
    Linking::new(&server, &session, &resource).await?;
    page(&server, &session, &resource, next(&query), None).await
}

pub async fn link(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let (session, resource) = open(&server, &headers, &form).await?;
    session.check_form(&server, &headers, &form)?;
    let linking = Linking::new(&server, &session, &resource).await?.ok_or(PageError::NotFound)?;
    let next = next(&form);
    let outcome = match resource.account.as_ref().and_then(|it| it.oauth()) {
        Some(_) if server.is_public() => Err(LoginRefusal::forbidden(
            "That login comes back to the computer that runs Sayso. Link this account there.",
        )),
        Some(oauth) => linking.begin(oauth, peer, next).await?.map(String::from),
        None => {
            let pasted = linking.paste(form.get("token").unwrap_or_default()).await?;
            pasted.map(|()| server.site.join(next))
        }
    };
    match outcome {
        Ok(url) => Ok(Redirect::to(&url).into_response()),
        Err(refusal) => page(&server, &session, &resource, next, Some(refusal)).await,
    }
}

pub async fn come_back(
    State(server): Shared,
    Path(tag): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let resource = server.resources.with_accounts().find(|it| service::tag(it.id()) == tag);
    let (resource, query) = (resource.ok_or(PageError::NotFound)?, Params::from_query(&uri)?);
    // Not back here after the login, which would put the code in another address.
    let session = Session::find(&server, &headers).await?;
    let session = session.ok_or_else(|| PageError::LoginNeeded(connect_page(resource.id())))?;
    let linking = Linking::new(&server, &session, resource).await?.ok_or(PageError::NotFound)?;
    let Some(trip) = linking.trip(query.get("state")).await? else {
        let stale = "That login has expired, was used, or was begun by somebody else or in another browser.";
        let refusal = Some(LoginRefusal::forbidden(stale));
        return page(&server, &session, resource, paths::ACCOUNTS, refusal).await;
    };
    match linking.come_back(&trip, &query).await? {
        Ok(()) => Ok(Redirect::to(&server.site.join(&trip.next)).into_response()),
        Err(refusal) => page(&server, &session, resource, &trip.next, Some(refusal)).await,
    }
}

fn next(params: &Params) -> &str {
    params.get("next").map_or(paths::ACCOUNTS, |_| session::next_page(params))
}

async fn open(
    server: &Server,
    headers: &HeaderMap,
    params: &Params,
) -> Result<(Session, Arc<Resource>), PageError> {
    let resource =
        server.resources.with_account_at(params.require("resource")?).ok_or(PageError::NotFound)?;
    let next = String::from_iter(form_urlencoded::byte_serialize(next(params).as_bytes()));
    let here = || PageError::LoginNeeded(format!("{}&next={next}", connect_page(resource.id())));
    Ok((Session::find(server, headers).await?.ok_or_else(here)?, resource))
}

async fn page(
    server: &Server,
    session: &Session,
    resource: &Resource,
    next: &str,
    refusal: Option<LoginRefusal>,
) -> Page {
    let (settings, mut sql) =
        (resource.account.as_ref().ok_or(PageError::NotFound)?, server.db.read());
    let connected = connections::of_person(&mut sql, &session.person.sub).await?;
    let (status, problem) = refusal.map(|it| (it.status, it.message)).unzip();
    let page = ConnectPage {
        frame: Frame::anonymous(&server.site),
        session,
        resource,
        kind: &settings.kind,
        place: resource.label().await,
        host: settings
            .upstream
            .as_ref()
            .and_then(|it| Some(wording::address(&it.url.origin().parse().ok()?))),
        next,
        present: accounts::usable(&mut sql, &session.person.sub, resource).await?,
        agents: connected
            .iter()
            .filter_map(|it| server.resources.find(it.resource.as_str()))
            .filter(|it| it.with_members().any(|it| it.id() == resource.id()))
            .count(),
        problem,
    };
    Ok((status.unwrap_or_default(), super::render(&page)?).into_response())
}
