//! The decision as a table: what is asked for, by whom, and what comes of it. No socket, no ledger.
#![allow(clippy::unwrap_used, reason = "tests")]

use jiff::Timestamp;
use sayso_guard::bounds::{Behaviour, Fact, Profile, Types};
use sayso_guard::internal::{
    Bill, Case, Decision, DefaultWork, Lineage, Operation, Settings, Shortfall, Threshold, decide,
    unchecked_caller,
};
use sayso_guard::{Bounded, Caller, Rule, ScopeDescription, Step};
use sayso_protocol::MINIMAL_SCOPE;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::{AccessClaims, ApprovedStep};
use serde_json::json;

const TYPE: &str = "transaction_authority";
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn settings() -> Settings {
    let issuer: sayso_guard::Identifier = "https://login.example".parse().unwrap();
    let mut settings = Settings::new("https://shop.example".parse().unwrap(), issuer.clone());
    settings.scopes.insert("order".into(), ScopeDescription::new("Order", "Place an order."));
    settings.profiles.insert("buy".into(), Profile::new(TYPE, issuer));
    settings.denied_actions.push("gamble".into());
    settings
}

fn operation(target: &str) -> Operation {
    let (method, target) = (http::Method::POST, target.to_owned());
    Operation { method, target, content_type: Vec::new(), body: Default::default() }
}

fn caller(scope: &str, step: Option<ApprovedStep>) -> Caller {
    let Settings { issuer, resource, .. } = settings();
    let mut claims = AccessClaims::new(&issuer, &resource, "bot", scope.parse().unwrap(), NOW, NOW);
    claims.step = step;
    unchecked_caller(claims)
}

/// With the token that approving `POST target` gives.
fn approved(target: &str) -> Caller {
    let (settings, operation, plain) = (settings(), operation(target), caller(MINIMAL_SCOPE, None));
    let rule = Rule::ask(step());
    let digest = match decide(&Case::new(&settings, &operation, &rule, &plain, NOW)) {
        Decision::Ask(ask, _) => ask.challenge.digest,
        _ => None,
    };
    caller("order", Some(ApprovedStep::new(Some(digest.unwrap()))))
}

fn step() -> Step {
    Step::new("order", "Order tea")
}

fn costing(action: &str, dollars: u32) -> Bounded {
    let amount = Fact::Money(format!("{dollars} USD").parse().unwrap());
    let domain = Fact::Text(vec!["ecommerce".into()]);
    Bounded::new("buy", Behaviour::new(TYPE, action).fact("amount", amount).fact("domain", domain))
}

fn work(name: &str, dollars: u32) -> Lineage {
    let limit = json!({"total_amount_limit": {"value": dollars, "currency": "USD"}});
    let work = json!({"type": TYPE, "domain": "ecommerce", "boundary": limit});
    let links = Ok(vec![(name.to_owned(), Types::builtin().instance(&work).unwrap())]);
    Lineage { type_id: Some(TYPE.into()), links, is_confirmed: true, work_ends_at: None }
}

fn small() -> Rule {
    let (amount, per_day) = ("5 USD".parse().unwrap(), "25 USD".parse().unwrap());
    Rule::below(Threshold { rule: "r".into(), amount, per_day }, step())
}

/// In words, against a ledger in which nothing has been spent unless `change` says so.
fn verdict(rule: &Rule, caller: &Caller, works: &[Lineage], change: fn(&mut Case)) -> String {
    let (settings, operation) = (settings(), operation("/orders"));
    let mut case = Case { lineages: works, ..Case::new(&settings, &operation, rule, caller, NOW) };
    change(&mut case);
    loop {
        let (word, bill) = match decide(&case) {
            Decision::Deny(it) => return format!("{} {}", it.status().as_u16(), it.description()),
            Decision::Allow(bill) => ("allow", bill),
            Decision::Ask(ask, bill) if ask.challenge.one_use.is_some() => ("ask for one", bill),
            Decision::Ask(_, bill) => ("ask", bill),
        };
        match bill {
            Bill::Free => return format!("{word}, free"),
            Bill::Threshold(it) => return format!("{word}, {} of the day's sum", it.amount),
            Bill::Work(it) => match it.shortfall(std::iter::repeat(0)) {
                Some(shortfall) => case.shortfalls.push(shortfall),
                None => {
                    return format!(
                        "{word}, {} from {}",
                        it.summary(),
                        String::from_iter(it.references())
                    );
                }
            },
        }
    }
}

#[test]
fn steps() {
    let (plain, upfront) = (caller(MINIMAL_SCOPE, None), caller("order", None));
    let reusable = caller("order", Some(ApprovedStep::new(None)));
    let (this, other) = (approved("/orders"), approved("/orders?tip=9"));
    let table = [
        (Rule::safe(), &plain, "allow, free"),
        (Rule::safe(), &upfront, "403 the token lacks the minimal scope"),
        (Rule::safe(), &this, "403 this token was approved for another request"),
        (Rule::ask(step()), &plain, "ask, free"),
        (Rule::ask(step()), &upfront, "allow, free"),
        (Rule::ask(step()), &this, "allow, free"),
        (Rule::ask(step()), &other, "ask, free"),
        (Rule::ask(step().depends_on("a new price")), &this, "ask, free"),
        (Rule::ask(step()), &reusable, "ask, free"),
        (Rule::ask(step().allow_reuse()), &reusable, "allow, free"),
        (Rule::ask(step().allow_reuse()).held(), &reusable, "allow, free"),
        (
            Rule::ask(Step::new("other", "Do")),
            &plain,
            "503 the request cannot be checked right now",
        ),
        (small(), &plain, "allow, 5.00 USD of the day's sum"),
        (small(), &this, "allow, free"),
        (small(), &other, "ask, free"),
    ];
    for (row, (rule, caller, expected)) in table.iter().enumerate() {
        assert_eq!(verdict(rule, caller, &[], |_| ()), *expected, "row {row}");
    }
    let past_the_sum = |case: &mut Case| case.shortfalls.push(Shortfall::Threshold);
    assert_eq!(verdict(&small(), &plain, &[], past_the_sum), "ask, free");
}

#[test]
fn works() {
    let (plain, this) = (caller(MINIMAL_SCOPE, None), approved("/orders"));
    let buy = |dollars| costing("purchase", dollars);
    let (one, two) = (&[work("a", 50)][..], &[work("a", 50), work("b", 90)][..]);
    let unreadable = &[Lineage { links: Err("it is new".into()), ..work("a", 50) }][..];
    let short = "403 `boundary.total_amount_limit`: this needs 60.00 USD, and 50.00 USD is left";
    let table = [
        (Rule::bounded(buy(50)), &plain, one, "allow, 50.00 USD from a"),
        (Rule::bounded(buy(60)), &plain, one, short),
        (Rule::bounded(buy(60)), &plain, two, "allow, 60.00 USD from b"),
        (Rule::bounded(buy(20)).already_paid(), &plain, one, "allow, free"),
        (Rule::bounded(buy(20)), &this, one, "403 this token was approved for another request"),
        (
            Rule::bounded(buy(20)),
            &plain,
            unreadable,
            "403 the token's instance cannot be read: it is new",
        ),
        (
            Rule::bounded(buy(20)),
            &plain,
            &[],
            "403 this needs an approved work of the type `transaction_authority`",
        ),
        (Rule::bounded(buy(20).and_ask(step())), &plain, one, "ask, 20.00 USD from a"),
        (Rule::bounded(buy(20).and_ask(step())), &this, one, "allow, 20.00 USD from a"),
        // Nobody is asked about what could not be paid.
        (Rule::bounded(buy(60).and_ask(step())), &plain, one, short),
        (Rule::bounded(buy(60).or_ask(step())), &plain, one, short),
        (Rule::bounded(buy(60).or_ask(step())).held(), &plain, one, "ask for one, free"),
        (
            Rule::bounded(costing("gamble", 1).or_ask(step())).held(),
            &plain,
            one,
            "403 this API never allows it: the action `gamble` is denied",
        ),
    ];
    for (row, (rule, caller, works, expected)) in table.iter().enumerate() {
        assert_eq!(verdict(rule, caller, works, |_| ()), *expected, "row {row}");
    }
    let expired = |case: &mut Case| case.default_work = DefaultWork::Ended(EndReason::Expired);
    assert_eq!(
        verdict(&Rule::bounded(buy(1)), &plain, &[], expired),
        "403 your budget has expired"
    );
}
