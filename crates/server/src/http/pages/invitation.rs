//! The page of an invitation, which works once. Opening it uses nothing up, because mail scanners
//! and chat previews open links too.

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::{HeaderMap, StatusCode, Uri};
use sayso_net::Peer;
use serde_json::Value;

use super::cookie::{entered, out_of_date};
use super::{Frame, Page};
use crate::flows::credentials;
use crate::flows::logins::Logins;
use crate::flows::passkeys::Enrolment;
use crate::flows::server::Server;
use crate::http::pages::error::PageError;
use crate::http::{Shared, pages};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::paths::INVITATION;
use crate::model::person::Person;
use crate::model::session::Session;
use crate::model::session::{Arrival, BrowserKey, LoginRefusal};
use crate::store;

#[derive(Template)]
#[template(path = "login/invitation.html")]
struct InvitationPage<'a> {
    frame: Frame,
    csrf: String,
    logins: &'a Logins,
    token: &'a str,
    /// `None` when the link is no good.
    person: Option<&'a Person>,
    problem: Option<String>,
}

fn token(params: &Params) -> &str {
    params.get("token").unwrap_or_default()
}

fn page(
    server: &Server,
    key: &BrowserKey,
    params: &Params,
    person: Option<&Person>,
    refusal: Option<LoginRefusal>,
) -> Page {
    let usual = if person.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let status = refusal.as_ref().map_or(usual, |it| it.status);
    let page = InvitationPage {
        frame: Frame::anonymous(&server.site),
        csrf: key.csrf_token(),
        logins: &server.logins,
        token: token(params),
        person,
        problem: refusal.map(|it| it.message),
    };
    Ok((status, key.set_cookie(server), pages::render(&page)?).into_response())
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let key = BrowserKey::read_or_generate(&server, &headers);
    let query = Params::from_query(&uri)?;
    page(
        &server,
        &key,
        &query,
        store::credentials::invited(&mut server.db.read(), token(&query)).await?.as_ref(),
        None,
    )
}

pub async fn passkey_options(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Params,
) -> Result<Json<Value>> {
    let browser = &BrowserKey::of_form(&server, &headers, &form).map_err(out_of_date)?;
    let person = &store::credentials::invited(&mut server.db.read(), token(&form))
        .await?
        .ok_or_else(|| out_of_date(()))?;
    Enrolment { server: &server, browser, person, page: INVITATION }
        .begin(peer, &form)
        .await
        .map(Json)
}

pub async fn accept(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let (form, server) = (&form?, &server);
    let browser = &match BrowserKey::of_form(server, &headers, form) {
        // A first tap has logged this browser in.
        Err(PageError::Forged)
            if Session::find(server, &headers).await?.is_some()
                && store::credentials::invited(&mut server.db.read(), token(form))
                    .await?
                    .is_none() =>
        {
            return Ok(axum::response::Redirect::to(&server.site.join("/")).into_response());
        }
        key => key?,
    };
    let arrival = Arrival::at("/", &headers, form);
    let gone =
        async || match credentials::accept_again(server, browser, token(form), &arrival).await? {
            Some(session) => Ok(entered(server, session)),
            None => page(server, browser, form, None, None),
        };
    let Some(person) = &store::credentials::invited(&mut server.db.read(), token(form)).await?
    else {
        return gone().await;
    };
    let invited = Enrolment { server, browser, person, page: INVITATION };
    match credentials::accept_invitation(invited, token(form), form, &arrival).await? {
        Ok(Some(session)) => Ok(entered(server, session)),
        Ok(None) => gone().await,
        Err(refusal) => page(server, browser, form, Some(person), Some(refusal)),
    }
}
