//! The page at the issuer's own address: what is waiting for this person.

use askama::Template;
use axum::extract::State;
use http::HeaderMap;
use sayso_db::Clock;

use super::{Frame, Page, PageError};
use crate::Shared;
use crate::approvals::{self, Approval};
use crate::people::Session;

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage {
    frame: Frame,
    pending: Vec<Approval>,
    clock: Clock,
}

pub async fn home(State(server): Shared, headers: HeaderMap) -> Page {
    let session = Session::find(&server, &headers).await?;
    let session = session.ok_or_else(|| PageError::LoginNeeded("/".to_owned()))?;
    let pending = approvals::pending_for(&mut server.db.read(), &session.person.sub).await?;
    let clock = server.db.clock().clone();
    super::render(&HomePage { frame: Frame::of(&server, &session, "/"), pending, clock })
}
