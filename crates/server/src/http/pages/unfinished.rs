//! A form that was sent after its session had ended. It is kept, and offered again after the login.

use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, Uri};
use sayso_protocol::secret;
use serde::{Deserialize, Serialize};

use crate::flows::server::Server;
use crate::http::Shared;
use crate::http::pages::error::PageError;
use crate::http::pages::{self, Frame, Page};
use crate::model::params::Params;
use crate::model::paths;
use crate::model::session::{BrowserKey, Session};
use crate::store::sessions;

const KEPT_FOR: Duration = Duration::from_secs(900);

#[derive(Serialize, Deserialize)]
struct Unfinished {
    path: String,
    /// Of its button.
    words: String,
    form: Params,
}

#[derive(Template)]
#[template(path = "unfinished.html")]
struct UnfinishedPage {
    frame: Frame,
    it: Unfinished,
}

fn handle(browser_id: &str) -> String {
    secret::hash_parts(["unfinished", browser_id])
}

/// The session that sent a form with no secret in it. `action` is its path, and the words of its button.
pub async fn sender_of(
    server: &Server,
    headers: &HeaderMap,
    form: &Params,
    action: (&str, &str),
) -> Result<Session, PageError> {
    if let Some(session) = Session::find(server, headers).await? {
        return session.check_form(server, headers, form).map(|()| session);
    }
    let key = BrowserKey::read_or_generate(server, headers);
    let Some(id) = key.id_in_form(server, headers, form).await? else {
        return Err(PageError::LoginNeeded("/".to_owned()));
    };
    let (mut tx, it) = (
        server.db.write().await?,
        Unfinished { path: action.0.to_owned(), words: action.1.to_owned(), form: form.clone() },
    );
    sessions::begin_ceremony(&mut tx, &handle(&id), it, server.now() + KEPT_FOR).await?;
    tx.commit().await?;
    Err(PageError::LoginNeeded(paths::UNFINISHED.to_owned()))
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let (session, mut tx) =
        (pages::session_at(&server, &headers, &uri).await?, server.db.write().await?);
    let kept = sessions::take_ceremony(&mut tx, &handle(&session.browser_id)).await?;
    tx.commit().await?;
    let frame = Frame { follows_tap: true, ..Frame::of(&server.site, &session, "/") };
    kept.map_or_else(
        || Ok(Redirect::to(&server.site.join("/")).into_response()),
        |it| pages::render(&UnfinishedPage { frame, it }),
    )
}
