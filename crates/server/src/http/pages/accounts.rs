//! A person's accounts at the services that their agents use.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, StatusCode};
use sayso_db::Sql;
use sayso_net::public_document;
use sayso_protocol::account::connect_page;

use super::error::PageError;
use super::{Frame, Page};
use crate::flows::accounts::{discover, link, unlink};
use crate::flows::admit::{self, Candidate};
use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::account::{Account, AccountState};
use crate::model::error::{Result, invalid_request};
use crate::model::params::Params;
use crate::model::session::Session;
use crate::model::{paths, service, wording};
use crate::store::accounts;

#[derive(Template)]
#[template(path = "accounts/list.html")]
struct AccountsPage<'a> {
    frame: Frame,
    session: &'a Session,
    places: Vec<Place>,
}

/// A service at which the person has an account, or could.
pub struct Place {
    pub name: String,
    /// `None` if it is no longer served.
    pub connect_page: Option<String>,
    pub account: Option<Account>,
    /// The operator has changed the service since the account was linked.
    pub has_moved: bool,
    /// Unlinking ends the access at the service too.
    pub is_revoked_there: bool,
}

impl Place {
    pub async fn all(server: &Server, sql: &mut Sql, sub: &str) -> Result<Vec<Self>> {
        let (mut places, mut linked) = (Vec::new(), accounts::of_person(sql, sub).await?);
        for resource in server.resources.with_accounts() {
            let Some(settings) = &resource.account else { continue };
            let account = linked.extract_if(.., |it| it.resource == *resource.id()).next();
            let candidate = Candidate::acting_for("", sub);
            let is_allowed =
                admit::require_allowed(&server.logins, sql, candidate, resource).await.is_ok();
            if is_allowed || account.is_some() {
                places.push(Self {
                    name: resource.label().await,
                    connect_page: is_allowed.then(|| connect_page(resource.id())),
                    has_moved: account
                        .as_ref()
                        .is_some_and(|it| it.service != settings.fingerprint()),
                    is_revoked_there: account
                        .as_ref()
                        .is_some_and(|it| unlink::can_revoke(server, settings, it)),
                    account,
                });
            }
        }
        places.extend(linked.into_iter().map(|account| Self {
            name: wording::address(&account.resource),
            connect_page: None,
            account: Some(account),
            has_moved: false,
            is_revoked_there: false,
        }));
        Ok(places)
    }

    pub fn needs_linking_again(&self) -> bool {
        let has_lapsed = self.account.as_ref().is_some_and(|it| it.state == AccountState::Lapsed);
        self.connect_page.is_some() && (self.has_moved || has_lapsed)
    }
}

pub async fn list(State(server): Shared, headers: HeaderMap, uri: http::Uri) -> Page {
    let session = Session::find(&server, &headers).await?;
    let session = &session.ok_or_else(|| PageError::LoginNeeded(paths::ACCOUNTS.to_owned()))?;
    let places = Place::all(&server, &mut server.db.read(), &session.person.sub).await?;
    let frame = Frame::of(&server.site, session, paths::ACCOUNTS).after(&Params::from_query(&uri)?);
    super::render(&AccountsPage { frame, session, places })
}

pub async fn change(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let form = form?;
    let (session, id) = (
        super::unfinished::sender_of(
            &server,
            &headers,
            &form,
            (
                paths::ACCOUNTS,
                if form.get("change") == Some("unlink") {
                    "Unlink the account"
                } else {
                    "Try the account"
                },
            ),
        )
        .await?,
        form.require("account")?,
    );
    match form.get("change") {
        Some("unlink") => unlink::own(&server, &session, id).await?,
        Some("resume") => link::resume(&server, &session, id).await?,
        _ => return Err(invalid_request("`change` must be unlink or resume").into()),
    }
    Ok(Redirect::to(&format!("{}?done=yes", server.site.join(paths::ACCOUNTS))).into_response())
}

/// Sayso's client metadata document, which a service fetches.
pub async fn client_document(State(server): Shared, Path(tag): Path<String>) -> Response {
    match server.resources.with_accounts().find(|it| service::tag(it.id()) == tag) {
        Some(resource) => public_document(discover::client_metadata(&server.issuer, resource.id())),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
