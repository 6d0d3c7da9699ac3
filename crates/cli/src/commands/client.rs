//! `sayso client`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use sayso_db::Db;
use sayso_protocol::{Identifier, Scope};
use sayso_server::admin::{self, Credential, NewClient, Registration};
use serde_json::{Value, json};

use super::ConfigFile;
use crate::config::{Rules, union};
use crate::{Config, output};

#[derive(Args)]
pub struct Client {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Register an agent. Its secret is shown this once
    Add(Box<Add>),
    /// List the agents
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let an agent hand narrowed copies of its works to another
    Delegate {
        client_id: String,
        delegate_id: String,
        /// Take the delegate off the list instead. What it holds goes on until that ends
        #[arg(long)]
        remove: bool,
    },
    /// Remove an agent, and end all that it holds
    Remove { client_id: String },
}

#[derive(Args)]
struct Add {
    /// The name that people see when it asks
    name: String,
    /// The person who approves when it acts as itself
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// Where a browser may return with a code (repeatable)
    #[arg(long = "redirect-uri", value_name = "URI")]
    redirect_uris: Vec<String>,
    /// Give it no credential, as for an app that cannot keep one
    #[arg(long, conflicts_with = "jwks")]
    public: bool,
    /// Its public keys, for private_key_jwt in place of a secret
    #[arg(long, value_name = "FILE")]
    jwks: Option<PathBuf>,
    /// Give it only tokens that are bound to a key, by DPoP
    #[arg(long)]
    require_dpop: bool,
    /// A scope that it gets without approval, beside ai-agent-minimal (repeatable)
    #[arg(long = "direct-scope", value_name = "SCOPE")]
    direct_scopes: Vec<Scope>,
    /// A scope that it may seek approval for (repeatable) [default: all]
    #[arg(long = "approvable-scope", value_name = "SCOPE")]
    approvable_scopes: Option<Vec<Scope>>,
    /// A resource that it may use (repeatable) [default: all]
    #[arg(long = "resource", value_name = "URL")]
    resources: Option<Vec<Identifier>>,
    /// A type of work that it may ask for (repeatable) [default: all]
    #[arg(long = "type", value_name = "TYPE")]
    types: Option<Vec<String>>,
    /// An action that its works may have (repeatable) [default: all]
    #[arg(long = "action", value_name = "ACTION")]
    actions: Option<Vec<String>>,
    /// A client that it may hand narrowed copies of its works to (repeatable)
    #[arg(long = "delegate", value_name = "CLIENT_ID")]
    delegates: Vec<String>,
    /// Print {"client_id": …, "client_secret": …}
    #[arg(long)]
    json: bool,
}

impl Client {
    pub async fn run(self) -> Result<()> {
        let db = self.config.database().await?;
        match self.action {
            Action::Add(add) => add.run(&db, &self.config.path).await,
            Action::List { json: true } => {
                output::json(&Vec::from_iter(admin::list_clients(&db).await?.iter().map(to_json)))
            }
            Action::List { json: false } => list(&db).await,
            Action::Delegate { client_id, delegate_id, remove } => {
                admin::set_delegate(
                    &db,
                    &admin::Party::Operator,
                    &client_id,
                    &delegate_id,
                    !remove,
                )
                .await?;
                let may = if remove { "may no longer" } else { "may now" };
                output::line(format!("{client_id} {may} hand work to {delegate_id}."))
            }
            Action::Remove { client_id } => {
                admin::remove_client(&db, &admin::Party::Operator, &client_id).await?;
                sayso_db::let_others_notice().await;
                output::line(format!("Removed {client_id}. Its tokens no longer work."))
            }
        }
    }
}

impl Add {
    async fn run(self, db: &Db, config: &Path) -> Result<()> {
        if let Some(resources) = &self.resources {
            require_configured(resources, config)?;
        }
        if let Some(named) = &self.types {
            let types = Rules::named_in(config)?.types;
            let unknown = named.iter().find(|id| types.get(id).is_none());
            if let Some(id) = unknown {
                bail!("`{id}` is not a configured type; `sayso check` lists those that are");
            }
        }
        let credential = match &self.jwks {
            Some(path) => Credential::Keys(
                fs::read_to_string(path)
                    .with_context(|| format!("cannot read the JWK Set {}", path.display()))?,
            ),
            None if self.public => Credential::None,
            None => Credential::Secret,
        };
        let registration = Registration {
            name: self.name,
            redirect_uris: self.redirect_uris,
            direct_scopes: union(self.direct_scopes.iter().chain([&Scope::minimal()]))?,
            approvable_scopes: self.approvable_scopes.as_ref().map(union).transpose()?,
            resources: self.resources,
            types: self.types,
            actions: self.actions,
            delegates: self.delegates,
            self_registered: false,
            requires_dpop: self.require_dpop,
        };
        let new = NewClient { owner: self.owner, credential, registration };
        let (id, secret) = admin::add_client(db, &admin::Party::Operator, new).await?;
        if self.json {
            return output::json(&json!({"client_id": id, "client_secret": secret}));
        }
        output::line(format!("client_id      {id}"))?;
        secret.map_or(Ok(()), |secret| {
            output::line(format!(
                "client_secret  {secret}\nSave the secret: it is not shown again."
            ))
        })
    }
}

fn require_configured(resources: &[Identifier], config: &Path) -> Result<()> {
    let configured = Config::load(config)?.settings.resources;
    for resource in resources {
        ensure!(
            configured.iter().any(|known| known.id == *resource),
            "{resource} is not a resource in {}; `sayso check` lists those that are",
            config.display()
        );
    }
    Ok(())
}

fn to_json(client: &admin::Client) -> Value {
    let registration = &client.registration;
    let names = |scope: &Scope| Value::from_iter(scope.iter());
    json!({
        "client_id": client.id,
        "name": registration.name,
        "owner": client.owner,
        "public": client.is_public(),
        "self_registered": registration.self_registered,
        "require_dpop": registration.requires_dpop,
        "redirect_uris": registration.redirect_uris,
        "direct_scopes": names(&registration.direct_scopes),
        "approvable_scopes": registration.approvable_scopes.as_ref().map(names),
        "resources": registration.resources,
        "types": registration.types,
        "actions": registration.actions,
        "delegates": registration.delegates,
    })
}

async fn list(db: &Db) -> Result<()> {
    let people = admin::list_people(db).await?;
    let rows = admin::list_clients(db).await?.into_iter().map(|client| {
        let owner = people.iter().find(|person| Some(&person.sub) == client.owner.as_ref());
        let owner = owner.map_or("-", |person| &person.username).to_owned();
        let kind = if client.is_public() { "public" } else { "confidential" };
        let name = client.label();
        [client.id, kind.to_owned(), owner, name]
    });
    output::table(["CLIENT ID", "KIND", "OWNER", "NAME"], rows)
}
