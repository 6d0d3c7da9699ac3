//! Company login: a trip to an OpenID Connect provider and back.

mod account;
mod allow;
mod claims;
mod provider;
mod transport;

use std::time::Duration;

pub use allow::{CompanyAllow, CompanyAllowList};
use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use claims::Claims;
use http::{HeaderMap, StatusCode, Uri};
use jiff::Timestamp;
pub(super) use provider::Provider;
use sayso_net::{FetchError, Peer};
use sayso_protocol::{Identifier, Scope, secret, text};
use serde::{Deserialize, Serialize};

use super::Profile;
use super::browser::BrowserKey;
use super::ceremony::Ceremony;
use super::login::Arrival;
use super::ways::{Login, Method, Refusal};
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::{Server, Shared};

const PURPOSE: &[&str] = &["company login"];

/// How far the provider's clock may be behind. A login this old can pass for a fresh one.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct CompanySettings {
    /// What people know the provider as.
    pub name: String,
    pub issuer: Identifier,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Scope,
    pub name_claim: String,
    pub groups_claim: String,
    pub allow: CompanyAllow,
}

#[derive(Serialize, Deserialize)]
struct Trip {
    arrival: Arrival,
    nonce: String,
    verifier: String,
    began_at: Timestamp,
    /// The person who must log in again, for fresh authentication.
    confirming: Option<String>,
}

#[derive(Template)]
#[template(path = "login/failed.html")]
struct FailedPage<'a> {
    frame: Frame,
    message: &'a str,
    /// A whole URL, since a path that starts with two slashes would name another site.
    back: String,
}

fn failed(server: &Server, page: &str, Refusal { status, message }: Refusal) -> Page {
    let page = FailedPage {
        frame: Frame::anonymous(server),
        message: &message,
        back: server.issuer.join(page),
    };
    Ok((status, pages::render(&page)?).into_response())
}

/// The cause is for the operator, who alone can mend it.
fn warn(CompanySettings { issuer, .. }: &CompanySettings, cause: &str) {
    tracing::warn!(%issuer, cause = text::plain(cause, 500), "company login failed");
}

fn trouble(provider: &Provider, error: &FetchError) -> Refusal {
    warn(&provider.settings, &error.to_string());
    let (status, problem) = match error.is_transient() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "cannot be reached. Try again in a moment."),
        false => {
            (StatusCode::BAD_GATEWAY, "gave an answer that cannot be used. Tell the operator.")
        }
    };
    Refusal { status, message: format!("{} {problem}", provider.settings.name) }
}

pub(super) async fn begin(
    server: &Server,
    browser: &BrowserKey,
    peer: Peer,
    arrival: Arrival,
    confirming: Option<&str>,
) -> Page {
    let provider = server.logins.company.as_ref().ok_or(PageError::NotFound)?;
    let metadata = match provider.discover(server.now()).await {
        Ok((metadata, _)) => metadata,
        Err(error) => return failed(server, &arrival.page, trouble(provider, &error)),
    };
    let trip = Trip {
        arrival,
        nonce: secret::generate(),
        verifier: secret::generate(),
        began_at: server.now(),
        confirming: confirming.map(str::to_owned),
    };
    let state = Ceremony { server, browser, purpose: PURPOSE }.begin(peer, &trip).await?;
    match provider.login_url(metadata, &trip, state) {
        Ok(url) => Ok(Redirect::to(url.as_str()).into_response()),
        Err(error) => failed(server, &trip.arrival.page, trouble(provider, &error)),
    }
}

pub(super) async fn come_back(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let provider = server.logins.company.as_ref().ok_or(PageError::NotFound)?;
    let query = Params::from_query(&uri)?;
    let browser = &BrowserKey::read_or_generate(&server, &headers);
    let ceremony = Ceremony { server: &server, browser, purpose: PURPOSE };
    let Some(trip) = ceremony.finish::<Trip>(query.get("state")).await? else {
        let stale = "This login has expired, was used, or began in another browser.";
        return failed(&server, "/", Refusal::forbidden(stale));
    };
    let refuse = |refusal| failed(&server, &trip.arrival.page, refusal);
    let (claims, profile) = match identify(&server, provider, &trip, &query).await {
        Ok(identity) => identity,
        Err(refusal) => return refuse(refusal),
    };
    // The browser could have taken `prompt` and `max_age` out of the URL, so only this counts.
    let is_fresh = claims.auth_time.is_some_and(|time| time >= trip.began_at - CLOCK_SKEW);

    let mut tx = server.db.write().await?;
    let (sub, epoch, is_new) = account::find_or_make(&mut tx, &claims, &provider.settings).await?;
    let person = super::get(&mut tx, &sub).await?;
    let groups = profile.groups.as_deref().unwrap_or_default();
    if !provider.settings.allow.admits(profile.email.as_deref(), groups) {
        warn(&provider.settings, &format!("`allow` does not cover the subject {}", claims.subject));
        // A stranger leaves no account behind. One who was allowed before loses what they had.
        if !is_new {
            account::refresh(&mut tx, &person, profile).await?;
            tx.commit().await?;
        }
        return refuse(Refusal::forbidden(format!(
            "Your {} account has no access here. Ask whoever runs this server to allow it.",
            provider.settings.name
        )));
    }
    let problem = match &trip.confirming {
        Some(expected) if *expected != sub => Some("You logged in there as somebody else."),
        Some(_) if !is_fresh => {
            let said = claims.auth_time.map_or("missing".to_owned(), |time| time.to_string());
            let asked = trip.began_at;
            warn(
                &provider.settings,
                &format!("`auth_time` is {said}, for a login asked for at {asked}"),
            );
            Some("The provider did not say that you have just logged in.")
        }
        _ => person.disabled_at.map(|_| "Your account here is disabled."),
    };
    if let Some(problem) = problem {
        return refuse(Refusal::forbidden(problem));
    }
    account::refresh(&mut tx, &person, profile).await?;
    let time = claims.auth_time.map_or(server.now(), |time| time.min(server.now()));
    let login = Login { sub, epoch, method: Method::Company, time };
    trip.arrival.enter(&server, tx, browser, &login, is_fresh).await
}

async fn identify(
    server: &Server,
    provider: &Provider,
    trip: &Trip,
    query: &Params,
) -> Result<(Claims, Profile), Refusal> {
    let (settings, trouble) = (&provider.settings, |error| trouble(provider, &error));
    let (metadata, names_itself) = provider.discover(server.now()).await.map_err(trouble)?;
    if query.get("iss").map_or(names_itself, |named| named != settings.issuer.as_str()) {
        return Err(Refusal::forbidden(format!("That answer is not from {}.", settings.name)));
    }
    let (Some(code), None) = (query.get("code"), query.get("error")) else {
        let error = text::quoted(query.get("error").unwrap_or("no code"), 40);
        let why = query.get("error_description").unwrap_or("no description");
        warn(settings, &format!("it answered {error}: {why}"));
        return Err(Refusal::forbidden(format!("{} did not log you in: {error}.", settings.name)));
    };
    let claims = provider.redeem(metadata, trip, code, server.now()).await.map_err(trouble)?;
    let profile = claims.profile(settings).map_err(trouble)?;
    Ok((claims, profile))
}
