//! Asking each server of a group for its tools, to learn whether it works.

use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::FuturesUnordered;
use sayso_db::Db;
use sayso_gateway::{Api, Visitor};
use sayso_protocol::tools::Survey;
use sayso_server::admin::{self, Person};
use serde::Serialize;

use crate::Config;

#[derive(Serialize)]
pub struct Health {
    pub server: String,
    pub tools: Option<usize>,
    /// With what to do about it.
    pub problem: Option<String>,
}

impl Health {
    pub fn line(&self) -> String {
        match (&self.problem, self.tools.unwrap_or_default()) {
            (Some(problem), _) => format!("✗ {}: {problem}", self.server),
            (None, count) => {
                format!("✓ {}: {count} {}", self.server, if count == 1 { "tool" } else { "tools" })
            }
        }
    }
}

pub fn names(config: &Config) -> Vec<String> {
    config.apis.iter().flat_map(Api::members).map(|it| it.name().to_owned()).collect()
}

/// As each answers. With `is_noted`, what it offers is put up for review, in place of what clients were offered.
pub fn check<'a>(
    config: &'a Config,
    db: &'a Db,
    person: &'a Person,
    patience: Duration,
    is_noted: bool,
) -> impl Stream<Item = Health> + Unpin + 'a {
    let groups = config.apis.iter().filter_map(Api::group);
    let unusable = groups.clone().flat_map(|it| &it.unusable).map(|(name, why)| Health {
        server: name.clone(),
        tools: None,
        problem: Some(why.clone()),
    });
    let of_member = move |(api, is_reviewed): (&'a Api, bool)| async move {
        let asked =
            tokio::time::timeout(patience, survey(config, db, person, api, is_reviewed)).await;
        let found = asked.unwrap_or_else(|_| {
            Err(format!("it has not answered in {} seconds; {}", patience.as_secs(), advice(api)))
        });
        Health {
            server: api.name().to_owned(),
            tools: found.as_ref().ok().copied(),
            problem: found.err(),
        }
    };
    let members = groups.flat_map(move |group| {
        group.members.iter().map(move |it| (it, group.is_reviewed && is_noted))
    });
    futures_util::stream::select(
        futures_util::stream::iter(unusable),
        FuturesUnordered::from_iter(members.map(of_member)),
    )
}

fn advice(api: &Api) -> &'static str {
    match api.upstream() {
        Some(_) => "check its address and your network",
        None => "try its command in a shell, and correct that in sayso.toml",
    }
}

async fn survey(
    config: &Config,
    db: &Db,
    person: &Person,
    api: &Api,
    is_reviewed: bool,
) -> Result<usize, String> {
    let mut visitor =
        Visitor { subject: person.sub.clone(), client_id: "sayso".to_owned(), token: None };
    if api.has_accounts() {
        let parts = (db.clone(), &config.master, &config.outbound);
        let loan =
            admin::borrow_token(parts, config.settings.clone(), &api.own_id(), &person.username)
                .await;
        visitor.token = Some(loan.map_err(|why| why.to_string())?.1);
    }
    let tools = sayso_gateway::survey(api, &config.outbound, &visitor).await;
    let tools = tools.map_err(|why| {
        format!("{}; {}", why.trim_end_matches("; nothing was done"), advice(api))
    })?;
    let (count, survey) = (
        tools.len(),
        Survey { sub: person.sub.clone(), server: api.name().to_owned(), tools: Some(tools) },
    );
    if is_reviewed {
        admin::note_tools(db, api.resource(), survey).await.map_err(|why| why.to_string())?;
    }
    Ok(count)
}
