//! The agents on a home page, and the buttons that stop them.

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::HeaderMap;
use jiff::Timestamp;
use sayso_db::Sql;
use sayso_protocol::{Identifier, held};

use crate::clients::{self, Owned};
use crate::error::{Error, Result, invalid_request};
use crate::pages::{self, Page};
use crate::params::Params;
use crate::party::Party;
use crate::people::{self, Session};
use crate::{Server, Shared, connections, retry};

/// The query of the home page straight after everything was stopped.
pub const STOPPED: &str = "stopped";

pub struct Agents {
    pub connected: Vec<Connected>,
    pub owned: Vec<Owned>,
}

pub struct Connected {
    pub id: String,
    pub name: String,
    pub address: String,
    pub since: Timestamp,
    pub had_budget: bool,
    /// Where to give or renew its budget, if it can have one.
    pub budget_page: Option<String>,
}

impl Agents {
    pub async fn of(server: &Server, sql: &mut Sql, sub: &str) -> Result<Self> {
        let query = "SELECT id, client_id, resource, created_at, default_work FROM connections
                     WHERE sub = $1 AND ended_at IS NULL ORDER BY created_at, id";
        let rows: Vec<(String, String, Identifier, _, Option<String>)> =
            sql.all(query, &[&sub]).await?;
        let mut connected = Vec::new();
        for (id, client_id, resource, since, default_work) in rows {
            let client = clients::on_record(sql, &client_id).await?;
            let is_offered = || {
                let resource = server.resources.find(resource.as_str());
                let offered = resource.and_then(|it| it.offered_type(&server.shutdown));
                offered.is_some_and(|type_id| client.may_use_type(&type_id))
            };
            let had_budget = default_work.is_some();
            let budget_page =
                (had_budget || is_offered()).then(|| held::budget_page(&client_id, &resource));
            let (name, address) = (client.label(), pages::address(&resource));
            connected.push(Connected { id, name, address, since, had_budget, budget_page });
        }
        Ok(Self { connected, owned: clients::owned_by(sql, sub).await? })
    }
}

/// An agent that is somebody else's is treated like one that is gone already.
pub async fn change(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let session = pages::sender_of(&server, &headers, &form).await?;
    retry::on_conflict(|| apply(&server, &session, &id, form.get("change"))).await
}

async fn apply(server: &Server, session: &Session, id: &str, change: Option<&str>) -> Page {
    let (mut tx, sub) = (session.write(server).await?, &session.person.sub);
    let by = Party::Person(sub.clone());
    let is_connected = connections::of_person(&mut tx, sub).await?.iter().any(|(it, ..)| it == id);
    let is_owned = clients::owned_by(&mut tx, sub).await?.iter().any(|it| it.id == id);
    match change {
        Some("disconnect") if is_connected => connections::end(&mut tx, id, &by).await?,
        Some("stop") if is_owned => clients::stop(&mut tx, id, sub, &by).await?,
        Some("resume") if is_owned => clients::resume(&mut tx, id, sub).await?,
        Some("disconnect" | "stop" | "resume") => {}
        _ => return Err(invalid_request("`change` must be disconnect, stop or resume").into()),
    }
    tx.commit().await?;
    Ok(Redirect::to(&server.issuer.join("/#agents")).into_response())
}

pub async fn stop_all(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let sub = pages::sender_of(&server, &headers, &form?).await?.person.sub;
    retry::on_conflict(|| async {
        let mut tx = server.db.write().await?;
        people::stop_agents(&mut tx, &sub, &Party::Person(sub.clone())).await?;
        Ok::<_, Error>(tx.commit().await?)
    })
    .await?;
    Ok(Redirect::to(&format!("{}?{STOPPED}", server.issuer.join("/"))).into_response())
}
