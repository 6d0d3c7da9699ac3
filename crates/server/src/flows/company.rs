//! Company login: a trip to an OpenID Connect provider and back.

use std::time::Duration;

use http::StatusCode;
use sayso_db::Db;
use sayso_net::{FetchError, Peer};
use sayso_protocol::{secret, text};
use url::Url;

use super::login::Entered;
use super::passkeys::Ceremony;
use super::provider::Provider;
use super::server::Server;
use super::{login, users};
use crate::model::audit::{Entry, EntryDetail, Verb};
use crate::model::company::{Claims, CompanySettings, Trip};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::person::{Person, Profile, normalized};
use crate::model::session::{Arrival, BrowserKey, Checked, Login, LoginRefusal, Method};
use crate::store::locks::Locked;
use crate::store::{audit, locks, people};

const PURPOSE: &[&str] = &["company login"];
/// How far the provider's clock may be behind. A login this old can pass for a fresh one.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
const MAX_NAME_CHARS: usize = 80;

/// The cause is for the operator, who alone can mend it.
fn warn(CompanySettings { issuer, .. }: &CompanySettings, cause: &str) {
    tracing::warn!(%issuer, cause = text::plain(cause, 500), "company login failed");
}

fn trouble(provider: &Provider, error: &FetchError) -> LoginRefusal {
    warn(&provider.settings, &error.to_string());
    let (status, problem) = match error.is_transient() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "cannot be reached. Try again in a moment."),
        false => {
            (StatusCode::BAD_GATEWAY, "gave an answer that cannot be used. Tell the operator.")
        }
    };
    LoginRefusal { status, message: format!("{} {problem}", provider.settings.name) }
}

/// Gives the address of the provider's login.
pub async fn begin(
    server: &Server,
    provider: &Provider,
    browser: &BrowserKey,
    peer: Peer,
    arrival: Arrival,
    confirming: Option<&str>,
) -> Checked<Url> {
    let metadata = match provider.discover(server.now()).await {
        Ok((metadata, _)) => metadata,
        Err(error) => return Ok(Err(trouble(provider, &error))),
    };
    let trip = Trip {
        arrival,
        nonce: secret::generate(),
        verifier: secret::generate(),
        began_at: server.now(),
        confirming: confirming.map(str::to_owned),
    };
    let state = Ceremony { server, browser, purpose: PURPOSE }.begin(peer, &trip).await?;
    Ok(provider.login_url(metadata, &trip, state).map_err(|error| trouble(provider, &error)))
}

/// The trip that `state` names, which is used up.
pub async fn trip(
    server: &Server,
    browser: &BrowserKey,
    state: Option<&str>,
) -> Result<Option<Trip>> {
    Ceremony { server, browser, purpose: PURPOSE }.finish(state).await
}

pub async fn come_back(
    server: &Server,
    provider: &Provider,
    browser: &BrowserKey,
    trip: &Trip,
    query: &Params,
) -> Checked<Entered> {
    let refuse = |refusal| Ok(Err(refusal));
    let (claims, profile) = match identify(&server.db, provider, trip, query).await {
        Ok(identity) => identity,
        Err(refusal) => return refuse(refusal),
    };
    // The browser could have taken `prompt` and `max_age` out of the URL, so only this counts.
    let is_fresh = claims.auth_time.is_some_and(|time| time >= trip.began_at - CLOCK_SKEW);

    // The upsert takes the row lock of an account that exists.
    let mut tx = locks::person(&server.db, None).await?;
    let (sub, epoch, is_new) = find_or_make(&mut tx, &claims, &provider.settings).await?;
    let person = people::get(&mut tx, &sub).await?;
    let groups = profile.groups.as_deref().unwrap_or_default();
    if !provider.settings.allow.admits(profile.email.as_deref(), groups) {
        warn(&provider.settings, &format!("`allow` does not cover the subject {}", claims.subject));
        // A stranger leaves no account behind. One who was allowed before loses what they had.
        if !is_new {
            refresh(&mut tx, &person, profile).await?;
            tx.commit().await?;
        }
        return refuse(LoginRefusal::forbidden(format!(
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
        return refuse(LoginRefusal::forbidden(problem));
    }
    refresh(&mut tx, &person, profile).await?;
    let time = claims.auth_time.map_or(server.now(), |time| time.min(server.now()));
    let login = Login { sub, epoch, method: Method::Company, time };
    login::enter(server, &trip.arrival, tx, browser, &login, is_fresh).await.map(Ok)
}

async fn identify(
    db: &Db,
    provider: &Provider,
    trip: &Trip,
    query: &Params,
) -> Result<(Claims, Profile), LoginRefusal> {
    let (settings, trouble) = (&provider.settings, |error| trouble(provider, &error));
    let (metadata, names_itself) = provider.discover(db.clock().now()).await.map_err(trouble)?;
    if query.get("iss").map_or(names_itself, |named| named != settings.issuer.as_str()) {
        return Err(LoginRefusal::forbidden(format!("That answer is not from {}.", settings.name)));
    }
    let (Some(code), None) = (query.get("code"), query.get("error")) else {
        let error = text::quoted(query.get("error").unwrap_or("no code"), 40);
        let why = query.get("error_description").unwrap_or("no description");
        warn(settings, &format!("it answered {error}: {why}"));
        return Err(LoginRefusal::forbidden(format!(
            "{} did not log you in: {error}.",
            settings.name
        )));
    };
    let claims = provider.redeem(metadata, trip, code, db.clock().now()).await.map_err(trouble)?;
    let profile = claims.profile(settings).map_err(trouble)?;
    Ok((claims, profile))
}

/// People can often choose their name at the provider. The random tag keeps them from taking
/// one that an account, a policy or an operator already means somebody else by.
fn username(claimed: &str, sub: &str) -> String {
    let name = normalized(&text::plain(claimed, usize::MAX));
    let name: String = name.chars().take(MAX_NAME_CHARS).collect();
    format!("{}#{sub:.8}", if name.is_empty() { "person" } else { &name })
}

/// The `sub` and epoch of this person's account, and whether it had to be made.
pub async fn find_or_make(
    tx: &mut Locked,
    claims: &Claims,
    settings: &CompanySettings,
) -> Result<(String, i64, bool)> {
    let new = secret::id();
    let username = username(claims.name(settings), &new);
    let at_provider = (settings.issuer.as_str(), claims.subject.as_str());
    let (sub, epoch) = people::find_or_insert(tx, (&new, &username), at_provider).await?;
    let is_new = sub == new;
    if is_new {
        let entry = Entry::of_user(Verb::Added, &Party::Server, &sub, &username);
        let detail = EntryDetail::FromProvider { name: username, issuer: settings.issuer.clone() };
        audit::record(tx, entry.with(detail))?;
    }
    Ok((sub, epoch, is_new))
}

/// Stores what differs from the last login. Without a verified address, mail goes to the old one.
pub async fn refresh(tx: &mut Locked, person: &Person, profile: Profile) -> Result<()> {
    people::set_company_email(tx, &person.sub, profile.email.as_deref()).await?;
    let mut held = people::groups(tx, &person.sub).await?;
    held.sort();
    let changes = Profile {
        email: profile.email.filter(|it| person.email.as_ref() != Some(it)),
        phone: None,
        groups: profile.groups.filter(|it| *it != held),
    };
    if changes.email.is_some() || changes.groups.is_some() {
        users::change_profile(tx, person, changes, &Party::Server).await?;
    }
    Ok(())
}
