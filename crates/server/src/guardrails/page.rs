//! A person removing a limit of their own.

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::HeaderMap;

use super::store;
use crate::Shared;
use crate::error::Result;
use crate::pages::{self, Page};
use crate::params::Params;
use crate::party::Party;

pub async fn remove(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let session = pages::sender_of(&server, &headers, &form?).await?;
    let mut tx = session.write(&server).await?;
    let own = store::of_person(&mut tx, &session.person.sub).await?;
    if let Some(standing) = own.iter().find(|it| it.id == id) {
        standing.remove(&mut tx, &Party::Person(session.person.sub)).await?;
    }
    tx.commit().await?;
    Ok(Redirect::to(&server.issuer.join("/#limits")).into_response())
}
