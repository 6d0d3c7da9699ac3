//! `sayso login`, `sayso call` and completions.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use futures_util::future::join_all;
use tempfile::TempDir;

use super::{Folder, assert_fails, printed};
use crate::works::shop::{Shop, budget};
use crate::works::upstream::setup;
use crate::world::{Finished, Upstream, eventually};

const KEYS: &str = r#"default_work = { type = "transaction_authority", domain = "ecommerce", boundary.total_amount_limit = { value = 50, currency = "USD" } }
[[api.route]]
match = "POST /letters"
ask = { scope = "orders.write", reason = "Write to {body.to}" }
"#;

/// A command that may be waiting for a person.
struct Started(Child, TempDir);

impl Started {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.1.path().join(name)).unwrap()
    }

    async fn link(&self) -> String {
        eventually(async || self.read("stderr").contains(" at http")).await;
        self.read("stderr").split(" at ").last().unwrap().trim().to_owned()
    }

    async fn finished(mut self) -> Finished {
        eventually(async || self.0.try_wait().unwrap().is_some()).await;
        let code = self.0.wait().unwrap().code();
        Finished { code, stdout: self.read("stdout"), stderr: self.read("stderr") }
    }
}

impl Shop {
    /// `line` is split at its spaces, and `$` is the API's address.
    fn shell(&self, line: &str) -> Started {
        let logs = TempDir::new().unwrap();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_sayso"));
        command.args(line.replace('$', &self.world.gateway).split(' '));
        command.current_dir(&self.world.folder).env("HOME", self.world.folder.path());
        command
            .env("SAYSO_NO_BROWSER", "1")
            .envs(self.client.secret.iter().map(|it| ("SAYSO_CLIENT_SECRET", it)));
        Started(command.stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap(), logs)
    }

    async fn run(&self, line: &str) -> Finished {
        self.shell(line).finished().await
    }

    async fn log_in_from_shell(&self) {
        let login = self.shell("login $");
        let back = self.person.approve(&login.link().await).await;
        let page = self.world.get(back.url.as_str()).await;
        assert!(
            page.header("content-type").starts_with("text/html") && page.body.contains("viewport")
        );
        assert!(printed(login.finished().await).contains("Saved"));
    }
}

#[tokio::test]
async fn one_login_serves_calls_whose_exit_status_tells_the_outcome() {
    let shop = Shop::on(setup(&format!("require_dpop = true\n{KEYS}"))).await;
    let early = shop.run("call GET $/products/mouse").await;
    assert_eq!(early.code, Some(6));
    assert!(early.stderr.contains(&format!("sayso login {}", shop.world.gateway)), "{early:?}");
    shop.log_in_from_shell().await;
    let file = shop.world.folder.path().join(".sayso/credentials.json");
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);

    let read = printed(shop.run("call get $/products/mouse").await);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&read).unwrap()["price"], 25);
    let missing = shop.run("call GET $/products/none -i").await;
    assert!(missing.code == Some(22) && missing.stdout.starts_with("HTTP/1.1 404"), "{missing:?}");
    assert_eq!(shop.run(r#"call POST $/tips -d {"amount":50}"#).await.code, Some(0));
    let over = shop.run(r#"call POST $/tips -d {"amount":1}"#).await;
    assert!(over.code == Some(5) && over.stderr.contains(&shop.world.url("/budget?")), "{over:?}");

    let letter = |to: &str| shop.shell(&format!(r#"call POST $/letters -d {{"to":"{to}"}}"#));
    let (approved, denied, expired) = (letter("bob"), letter("eve"), letter("nobody"));
    let pages = [approved.link().await, denied.link().await, expired.link().await];
    assert!(approved.read("stderr").starts_with("Write to “bob”\nDecide within "));
    shop.person.approve(&pages[0]).await;
    shop.person.deny(&pages[1]).await;
    assert_eq!(approved.finished().await.code, Some(0));
    assert_eq!(denied.finished().await.code, Some(3));
    shop.world.advance(3600);
    assert_eq!(expired.finished().await.code, Some(4));
    assert_eq!(shop.acts().len(), 2);
}

#[tokio::test]
async fn a_plan_from_a_file_covers_this_call_and_later_ones() {
    let shop = Shop::on(setup(KEYS)).await;
    shop.log_in_from_shell().await;
    let line =
        r#"{"call": "POST /letters", "times": 2, "where": {"body.to": {"one_of": ["bob"]}}}"#;
    shop.world.write("plan.json", &format!(r#"{{"calls": [{line}]}}"#));
    let letter = r#"call POST $/letters -d {"to":"bob"}"#;
    let first = shop.shell(&format!("{letter} --plan plan.json"));
    let back = shop.person.approve(&first.link().await).await;
    shop.world.get(back.url.as_str()).await;
    printed(first.finished().await);
    printed(shop.run(letter).await);
    let third = shop.shell(letter);
    shop.person.open(&third.link().await).await.shows("Outside the plan");
    shop.person.deny(&third.link().await).await;
    assert_eq!((third.finished().await.code, shop.acts().len()), (Some(3), 2));
}

#[tokio::test]
async fn a_login_from_before_keys_were_required_must_be_repeated() {
    let mut shop = Shop::on(setup(KEYS)).await;
    shop.log_in_from_shell().await;
    let before = fs::read_to_string(shop.world.config()).unwrap();
    let after = before.replace("default_work =", "require_dpop = true\ndefault_work =");
    fs::write(shop.world.config(), after).unwrap();
    shop.world.restart().await;
    assert_eq!(shop.run("call GET $/products/mouse").await.code, Some(6));
    shop.log_in_from_shell().await;
    assert_eq!(shop.run("call GET $/products/mouse").await.code, Some(0));
}

#[tokio::test]
async fn calls_at_once_share_a_login_until_the_person_ends_it() {
    let shop = Shop::on(setup(KEYS)).await;
    shop.log_in_from_shell().await;
    for _ in 0..2 {
        let calls = join_all((0..5).map(|_| shop.run("call GET $/products/mouse"))).await;
        assert!(calls.iter().all(|it| it.code == Some(0)), "{calls:?}");
        // Past the time in which an old refresh token is forgiven.
        shop.world.advance(30);
    }
    let home = shop.person.open(&shop.world.url("/")).await;
    shop.person.submit(home.form_with("stop").unwrap(), &[("stop", "all")]).await;
    assert_eq!(shop.run("call GET $/products/mouse").await.code, Some(6));
}

#[tokio::test]
async fn an_operators_client_acts_as_itself_and_asks_for_a_work_within_a_ceiling() {
    let shop = Shop::on(setup("").toml("[server.lifetimes]\npoll_interval = 1")).await;
    let login = format!("login $ --as-itself --client {} --issuer", shop.client.id);
    assert_fails(
        &shop.run(&format!("{login} https://other.example")).await,
        "does not take tokens",
    );
    assert_fails(&shop.run("login $/products").await, "publishes no metadata");
    printed(shop.run(&format!("{login} {}", shop.world.issuer)).await);

    shop.world.write("ceiling.json", &budget(20).to_string());
    shop.world.write("tip.json", "\u{feff}{\"amount\": 5}");
    let call = shop.shell("call POST $/tips -d @tip.json --ceiling ceiling.json");
    shop.person.approve(&call.link().await).await;
    printed(call.finished().await);
    assert_eq!(shop.acts(), [serde_json::json!({"amount": 5})]);
}

#[tokio::test]
async fn a_login_that_cannot_work_says_so_at_once_and_saves_nothing() {
    let mut shop = Shop::on(setup("")).await;
    let added = shop.sayso("client add Tidier --owner alice --require-dpop --json").await.json();
    let (id, issuer) = (added["client_id"].as_str().unwrap(), &shop.world.issuer);
    let login = format!("login $ --dpop --client {id} --issuer {issuer}");
    assert_fails(&shop.run(&format!("{login} --as-itself")).await, "invalid_client");
    shop.client.secret = added["client_secret"].as_str().map(str::to_owned);
    assert_fails(&shop.run(&login).await, "add --as-itself");
    let call = shop.run("call GET $/products/mouse").await;
    assert!(call.code == Some(6) && call.stderr.contains("--as-itself"), "{call:?}");
    printed(shop.run(&format!("{login} --as-itself")).await);
    printed(shop.run("call GET $/products/mouse").await);
}

#[tokio::test]
async fn an_operators_client_with_the_loopback_redirect_logs_in_by_browser() {
    let mut shop = Shop::on(setup("")).await;
    let add = "client add Tidier --redirect-uri http://127.0.0.1/callback --json";
    let added = shop.sayso(add).await.json();
    shop.client.secret = added["client_secret"].as_str().map(str::to_owned);
    let (id, issuer) = (added["client_id"].as_str().unwrap(), &shop.world.issuer);
    let login = shop.shell(&format!("login $ --client {id} --issuer {issuer}"));
    shop.world.get(shop.person.approve(&login.link().await).await.url.as_str()).await;
    printed(login.finished().await);
}

#[tokio::test]
async fn a_login_at_the_wrong_address_is_pointed_to_the_right_one() {
    let shop = Shop::on(setup("")).await;
    let missing = async || (http::StatusCode::NOT_FOUND, r#"{"error": "not found"}"#);
    let api = Upstream::start(axum::Router::new().fallback(missing)).await;
    for address in [&shop.world.issuer, &api.url] {
        let refused = shop.run(&format!("login {address}")).await;
        assert_fails(&refused, "not the issuer's or the upstream's");
        assert!(!refused.stderr.contains("unknown"), "{refused:?}");
    }
    let gateway = &shop.world.gateway;
    let alias = shop.run(&format!("login {}", gateway.replace("127.0.0.1", "localhost"))).await;
    assert_fails(&alias, &format!("run `sayso login {gateway}`"));
}

#[tokio::test]
async fn a_refusal_is_reported_on_a_line_of_its_own_and_not_blamed_on_the_api() {
    let mut shop = Shop::on(setup(KEYS)).await;
    shop.log_in_from_shell().await;
    shop.world.upstream.stop().await;
    let failed = shop.run("call GET $/products/mouse").await;
    assert!(failed.stdout.ends_with('}'), "{failed:?}");
    assert_eq!((failed.code, &*failed.stderr), (Some(22), "\nthe answer was 502 Bad Gateway\n"));
}

#[test]
fn bash_completes_a_command() {
    let script = printed(Folder::new().sayso("completions bash"));
    let ask = "COMP_WORDS=(sayso gua) COMP_CWORD=1; _sayso sayso gua sayso; echo $COMPREPLY";
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("try"), script + "\n" + ask).unwrap();
    let answer = Command::new("bash").arg(folder.path().join("try")).output().unwrap();
    assert_eq!(answer.stdout, b"guardrail\n");
}
