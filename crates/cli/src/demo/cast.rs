//! The demo's people and their agents.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sayso_db::Db;
use sayso_protocol::secret;
use sayso_server::admin::{self, Credential, NewClient, Registration};
use serde::{Deserialize, Serialize};

use crate::files;

/// On loopback, a client may use any port with this.
const REDIRECT_URI: &str = "http://127.0.0.1/callback";

const PASSWORD_CHARS: usize = 12;

/// Each agent is owned by the user in the same place.
#[derive(Serialize, Deserialize)]
pub struct Cast {
    pub users: [User; 2],
    pub agents: [Agent; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub username: String,
    pub password: String,
    sub: String,
}

#[derive(Serialize, Deserialize)]
pub struct Agent {
    pub client_id: String,
    pub client_secret: String,
    redirect_uri: String,
}

impl Cast {
    /// The database holds only hashes, so the cast is remembered in the file at `path`.
    pub async fn recall_or_create(db: &Db, path: &Path) -> Result<Self> {
        if path.exists() {
            let cast: Self = serde_json::from_slice(&fs::read(path)?)
                .with_context(|| format!("{} is damaged", path.display()))?;
            let people = admin::list_people(db).await?;
            if people.iter().any(|person| cast.users.iter().any(|user| user.sub == person.sub)) {
                return Ok(cast);
            }
        }
        let (alice, concierge) = add_pair(db, "alice", "Concierge").await?;
        let (bob, shopper) = add_pair(db, "bob", "Shopper").await?;
        let cast = Self { users: [alice, bob], agents: [concierge, shopper] };
        files::replace(path, &serde_json::to_string_pretty(&cast)?)?;
        Ok(cast)
    }

    /// A delegate of the first agent, for the story alone.
    pub async fn add_courier(&self, db: &Db) -> Result<Agent> {
        let Self { users: [owner, _], agents: [first, _] } = self;
        let courier = add_agent(db, &owner.username, "Courier").await?;
        admin::set_delegate(
            db,
            &admin::Party::Operator,
            &first.client_id,
            &courier.client_id,
            true,
        )
        .await?;
        Ok(courier)
    }
}

async fn add_pair(db: &Db, username: &str, agent_name: &str) -> Result<(User, Agent)> {
    let password: String = secret::id().chars().take(PASSWORD_CHARS).collect();
    let sub = admin::add_person(db, &admin::Party::Operator, username, &password)
        .await
        .context("the demo needs a database of its own")?;
    let agent = add_agent(db, username, agent_name).await?;
    Ok((User { username: username.to_owned(), password, sub }, agent))
}

async fn add_agent(db: &Db, owner: &str, name: &str) -> Result<Agent> {
    let registration =
        Registration { redirect_uris: vec![REDIRECT_URI.to_owned()], ..Registration::named(name) };
    let owner = Some(owner.to_owned());
    let new = NewClient { owner, credential: Credential::Secret, registration };
    let (client_id, client_secret) = admin::add_client(db, &admin::Party::Operator, new).await?;
    let client_secret = client_secret.context("the agent was given no secret")?;
    Ok(Agent { client_id, client_secret, redirect_uri: REDIRECT_URI.to_owned() })
}
