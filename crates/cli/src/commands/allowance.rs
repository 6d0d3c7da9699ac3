//! `sayso allowance`

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand};
use sayso_bounds::Money;
use sayso_db::Db;
use sayso_protocol::calendar::Period;
use sayso_protocol::secret;
use sayso_server::admin::{self, Party, StoredAllowance};
use sayso_server::{GATEWAY_LEDGER, ResourceSettings};
use serde_json::json;

use super::ConfigFile;
use crate::config::Config;
use crate::output;

#[derive(Args)]
pub struct Allowance {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Set an allowance, in place of an operator's for the same currency, period and purchases
    Set(Set),
    /// List allowances, with what each has used in this period
    List {
        /// Only those on this person, also through their groups
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove one
    Remove { id: String },
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("holder").required(true))]
struct Set {
    /// For all of this person's agents together
    #[arg(long, value_name = "NAME", group = "holder")]
    user: Option<String>,
    /// For each member of this group
    #[arg(long, value_name = "NAME", group = "holder")]
    group: Option<String>,
    /// For the agent with this id or name, whomever it acts for
    #[arg(long, value_name = "CLIENT", group = "holder")]
    client: Option<String>,
    /// Like "200 USD"
    #[arg(long, value_parser = admin::money)]
    amount: Money,
    /// day, week or month
    #[arg(long)]
    period: Period,
    /// Count only purchases in this category. Can be repeated
    #[arg(long, value_name = "NAME")]
    category: Vec<String>,
    /// Count only purchases at the API with this name or resource. Can be repeated
    #[arg(long, value_name = "API")]
    api: Vec<String>,
    /// The ledger at whose APIs it counts, if that is not the gateway's or the only one
    #[arg(long, value_name = "NAME")]
    ledger: Option<String>,
}

impl Allowance {
    pub async fn run(self) -> Result<()> {
        let db = self.config.database().await?;
        match self.action {
            Action::Set(set) => {
                set.run(&db, &Config::load(&self.config.path)?.settings.resources).await
            }
            Action::List { user, json } => {
                let sub = match user {
                    Some(name) => Some(admin::sub_of(&db, &name).await?),
                    None => None,
                };
                let all = admin::list_allowances(&db, sub.as_deref()).await?.into_iter().map(
                    |(it, name, used)| {
                        let spent = used.and_then(|(_, spent)| {
                            Money::from_millionths(spent, it.limit.currency()).ok()
                        });
                        (it, name, spent, used.map(|(window, _)| window.end))
                    },
                );
                if json {
                    return output::json(&Vec::from_iter(all.map(
                        |(it, name, spent, renews_at)| {
                            json!({
                            "allowance_id": it.id,
                            "holder": it.holder,
                            "holder_name": name,
                            "set_by": if it.is_own { "person" } else { "operator" },
                            "amount": it.limit.value().to_string(),
                            "currency": it.limit.currency(),
                            "period": it.period,
                            "ledger": it.ledger,
                            "apis": it.cover.apis,
                            "categories": it.cover.categories,
                            "spent": spent.map(|it| it.value().to_string()),
                            "renews_at": renews_at.map(output::time),
                            })
                        },
                    )));
                }
                let rows = all.map(|(it, name, spent, _)| {
                    let at = if it.cover.apis.is_empty() {
                        it.ledger.clone()
                    } else {
                        it.cover.apis.join(", ")
                    };
                    let by = if it.is_own { "the person" } else { "an operator" };
                    [
                        it.id.clone(),
                        name,
                        it.words(),
                        spent.map_or("-".to_owned(), |it| it.to_string()),
                        at,
                        by.to_owned(),
                    ]
                });
                output::table(["ALLOWANCE ID", "FOR", "ALLOWANCE", "SPENT", "AT", "SET BY"], rows)
            }
            Action::Remove { id } => {
                admin::remove_allowance(&db, &Party::Operator, &id).await?;
                output::line(format!("Removed {id}."))
            }
        }
    }
}

impl Set {
    async fn run(self, db: &Db, resources: &[ResourceSettings]) -> Result<()> {
        let holder = match (&self.user, &self.client, self.group.clone()) {
            (Some(name), ..) => Party::Person(admin::sub_of(db, name).await?),
            (_, Some(client), _) => Party::Client(admin::audited_client(db, client).await?),
            (.., group) => Party::Group(group.unwrap_or_default()),
        };
        if let Party::Group(name) = &holder
            && admin::members_of(db, name).await? == 0
        {
            output::note(format!("Nobody is in the group `{name}` yet."));
        }
        let find = |given: &String| {
            let is_it = |it: &&ResourceSettings| {
                it.id.is(given) || it.name.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(given))
            };
            match Vec::from_iter(resources.iter().filter(is_it)).as_slice() {
                [only] => Ok(*only),
                _ => Err(anyhow!(
                    "`{given}` is not the name or resource of one API; see `sayso check`"
                )),
            }
        };
        let apis = self.api.iter().map(find).collect::<Result<Vec<_>>>()?;
        let ledgers =
            std::collections::BTreeSet::from_iter(resources.iter().map(|it| it.ledger.as_str()));
        let usual =
            ledgers.get(GATEWAY_LEDGER).or(ledgers.first().filter(|_| ledgers.len() == 1)).copied();
        let ledger = self
            .ledger
            .as_deref()
            .or(apis.first().map(|it| it.ledger.as_str()))
            .or(usual)
            .and_then(|given| {
                ledgers
                    .iter()
                    .copied()
                    .find(|it| it.trim_end_matches('/') == given.trim_end_matches('/'))
            });
        let ledger = ledger.with_context(|| {
            format!("give --ledger, as one of [{}]", Vec::from_iter(ledgers).join(", "))
        })?;
        if let Some(other) = apis.iter().find(|it| it.ledger != ledger) {
            bail!(
                "{} has another ledger than `{ledger}`; give it an allowance of its own",
                other.id
            );
        }
        let ids = apis.iter().map(|it| it.id.canonical().to_owned()).collect();
        let cover = admin::cover(ids, &self.category).map_err(|why| anyhow!(why))?;
        let new = StoredAllowance {
            id: secret::id(),
            holder,
            is_own: false,
            limit: self.amount,
            period: self.period,
            ledger: ledger.to_owned(),
            cover,
        };
        let id = admin::set_allowance(db, &Party::Operator, &new).await?;
        let is_covered = |it: &&ResourceSettings| {
            it.ledger == ledger && (apis.is_empty() || apis.iter().any(|api| api.id == it.id))
        };
        let (inside, outside): (Vec<_>, Vec<_>) = resources.iter().partition(is_covered);
        let names = |all: Vec<&ResourceSettings>| {
            Vec::from_iter(
                all.iter().map(|it| it.name.clone().unwrap_or_else(|| it.id.to_string())),
            )
            .join(", ")
        };
        let but = if outside.is_empty() {
            String::new()
        } else {
            format!(", and not at {}", names(outside))
        };
        output::line(format!("Set {id}: {}, at {}{but}.", new.words(), names(inside)))
    }
}
