//! `sayso charge`

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use jiff::Timestamp;
use sayso_bounds::Money;
use sayso_db::Db;
use sayso_gateway::{
    Billing, ChargeFilter, ChargeRecord, Outcome, Refund, find_charge, list_charges, refund, settle,
};
use sayso_protocol::{Identifier, text};
use sayso_server::admin::{self, Event, Noun, Verb};
use serde_json::json;

use super::{ConfigFile, audit};
use crate::config::Database;
use crate::output::{self, JsonArray, Table};

#[derive(Args)]
pub struct Charge {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the charges whose outcome is unknown, the oldest first. Each still counts against its budget
    List(List),
    /// Settle one, after looking in the API's own records
    Settle {
        id: String,
        verdict: Verdict,
        /// What the API billed, if that is not what was reserved, like "19.99 USD"
        #[arg(long, value_parser = admin::money)]
        amount: Option<Money>,
    },
    /// Give back a charge that the API refunded without an agent's asking
    Refund {
        id: String,
        /// Only this much, like "5 USD"
        #[arg(long, value_parser = admin::money)]
        amount: Option<Money>,
    },
}

#[derive(Args)]
struct List {
    /// List all charges, whatever came of them
    #[arg(long)]
    all: bool,
    /// Only those in this person's name. At a separate gateway, give their `sub`
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only those of this agent and its delegates. At a separate gateway, give its id
    #[arg(long, value_name = "CLIENT")]
    client: Option<String>,
    /// Only those at the API with this resource
    #[arg(long, value_name = "URL")]
    resource: Option<Identifier>,
    /// From this time, like 2027-01-31 (in UTC) or 2027-01-31T09:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = audit::time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = audit::time)]
    until: Option<Timestamp>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Verdict {
    /// The API did it, so the amount stays spent
    Keep,
    /// The API did not do it, so the amount goes back to the budget
    Release,
}

impl Charge {
    pub async fn run(self) -> Result<()> {
        let db = self.config.ledger().await?;
        let (id, verb, done) = match self.action {
            Action::List(list) => {
                return list.run(&db, Database::named_in(&self.config.path)?.1.has_server()).await;
            }
            Action::Settle { id, verdict, amount } => {
                let (outcome, done) = match verdict {
                    Verdict::Keep => (Outcome::Done, "Kept"),
                    Verdict::Release => (Outcome::Refused, "Released"),
                };
                ensure!(amount.is_none() || outcome == Outcome::Done, "--amount goes with `keep`");
                require_currency(find_charge(&db, &id).await?.as_ref(), amount.as_ref())?;
                let billing = amount.into_iter().fold(Billing::default(), Billing::billed);
                ensure!(
                    settle(&db, &id, (outcome, &billing), db.clock().now()).await?.is_some(),
                    "no charge with an unknown outcome has the id `{id}`; see `sayso charge list`"
                );
                (id, Verb::Settled, done.to_owned())
            }
            Action::Refund { id, amount } => {
                let found = find_charge(&db, &id).await?;
                let charge = found.with_context(|| {
                    format!("no charge has the id `{id}`; see `sayso charge list --all`")
                })?;
                require_currency(Some(&charge), amount.as_ref())?;
                if let Some((amount, left)) = amount.as_ref().zip(charge.spent.as_ref()) {
                    ensure!(!amount.exceeds(left), "only {left} is left of that charge");
                }
                let done = amount
                    .as_ref()
                    .or(charge.spent.as_ref())
                    .map_or("Cancelled".to_owned(), |it| format!("Refunded {it} of"));
                let given = amount.into_iter().fold(Refund::of(""), Refund::amount);
                ensure!(
                    refund(&db, &id, &given).await?,
                    "nothing is left of that charge to give back"
                );
                (id, Verb::Refunded, done)
            }
        };
        self.config.audit(&db, Event(Noun::Charge, verb), &id, &done).await?;
        output::line(format!("{done} {id}."))
    }
}

fn require_currency(charge: Option<&ChargeRecord>, amount: Option<&Money>) -> Result<()> {
    let Some((charge, amount)) = charge.zip(amount) else { return Ok(()) };
    let is_same = charge.amount.as_ref().is_some_and(|it| it.currency() == amount.currency());
    ensure!(is_same, "that charge is of {}, and not in {}", charge.summary, amount.currency());
    Ok(())
}

impl List {
    async fn run(self, db: &Db, has_server: bool) -> Result<()> {
        let mut filter = ChargeFilter::default();
        (filter.is_unknown, filter.resource, filter.since, filter.until) =
            (!self.all, self.resource, self.since, self.until);
        filter.person = match self.user {
            Some(name) if has_server => Some(admin::sub_of(db, &name).await?),
            given => given,
        };
        filter.client_id = match self.client {
            Some(name) if has_server => Some(admin::audited_client(db, &name).await?),
            given => given,
        };
        let mut array = JsonArray::default();
        let mut table = Table::new([
            "CHARGE ID",
            "TIME",
            "AMOUNT",
            "STATE",
            "API",
            "REQUEST",
            "SUBJECT",
            "FOR",
        ]);
        loop {
            let page = list_charges(db, &filter).await?;
            let is_first =
                std::mem::replace(&mut filter.after, page.last().map(|it| it.id.clone())).is_none();
            match (self.json, self.csv) {
                (true, _) => page.iter().try_for_each(|it| array.push(&to_json(it)))?,
                (_, true) => output::bytes(&to_csv(&page, is_first)?)?,
                _ => table.print(page.into_iter().map(|it| {
                    let (time, api) = (format!("{:.0}", it.created_at), it.resource.to_string());
                    [
                        it.id,
                        time,
                        it.summary,
                        it.state.to_string(),
                        api,
                        it.request,
                        it.subject,
                        it.description,
                    ]
                }))?,
            }
            if filter.after.is_none() {
                return if self.json { array.end() } else { Ok(()) };
            }
        }
    }
}

fn digits(amount: Option<&Money>) -> Option<String> {
    amount.map(|it| it.value().to_string())
}

fn to_json(it: &ChargeRecord) -> serde_json::Value {
    json!({
    "charge_id": it.id,
    "resource": it.resource,
    "client_id": it.client_id,
    "delegated_by": it.delegated_by,
    "subject": it.subject,
    "request": it.request,
    "description": it.description,
    "state": it.state,
    "amount": it.summary,
    "billed": digits(it.amount.as_ref()),
    "spent": digits(it.spent.as_ref()),
    "currency": it.amount.as_ref().map(Money::currency),
    "reference": it.reference,
    "created_at": output::time(it.created_at),
    })
}

fn to_csv(page: &[ChargeRecord], is_first: bool) -> Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::new());
    if is_first {
        // Excel takes a file for UTF-8 only by this mark.
        file.write_record([
            "\u{feff}created_at",
            "state",
            "billed",
            "spent",
            "currency",
            "description",
            "charge_id",
            "resource",
            "client_id",
            "delegated_by",
            "subject",
            "request",
            "reference",
        ])?;
    }
    for it in page {
        let currency = it.amount.as_ref().map(|it| it.currency().to_owned());
        let [billed, spent, currency] =
            [digits(it.amount.as_ref()), digits(it.spent.as_ref()), currency]
                .map(Option::unwrap_or_default);
        let texts = [
            &it.description,
            &it.id,
            it.resource.as_str(),
            &it.client_id,
            &it.delegated_by.join(" "),
            &it.subject,
            &it.request,
            it.reference.as_deref().unwrap_or_default(),
        ]
        .map(|it| text::cell(&output::on_one_line(it)));
        file.write_record(
            [output::time(it.created_at), it.state.to_string(), billed, spent, currency]
                .into_iter()
                .chain(texts),
        )?;
    }
    Ok(file.into_inner()?)
}
