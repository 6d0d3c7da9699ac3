//! The example in `examples/stripe`: Stripe's own Python SDK, through the gateway, to `localstripe`.

use tokio::process::Command;

use super::*;
use crate::world::Port;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/stripe");
/// Its own command listens on every address, and keeps its data in a file that all runs share.
const SERVE: &str = "import sys; from aiohttp import web; from localstripe import server, resources
resources.Store.dump_to_disk = lambda self: None
web.run_app(server.app, host='127.0.0.1', port=int(sys.argv[1]), print=None)";

fn python() -> Command {
    let mut command = Command::new(std::env::var("SAYSO_TEST_PYTHON").unwrap());
    command.kill_on_drop(true).env("NO_PROXY", "127.0.0.1");
    command
}

/// What it printed, on either stream.
async fn pay(shop: &Shop, arguments: &[&str]) -> String {
    let mut command = python();
    let ran = command
        .arg(format!("{EXAMPLE}/pay.py"))
        .args([&shop.world.gateway, &shop.token])
        .args(arguments)
        .output()
        .await
        .unwrap();
    String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap()
}

async fn pay_approved(shop: &Shop, arguments: &[&str], heading: &str) -> String {
    let approving = async {
        let url = crate::held::first_waiting(&shop.world, &shop.person).await;
        shop.person.open(&url).await.shows(heading);
        shop.person.approve(&url).await;
    };
    tokio::join!(pay(shop, arguments), approving).0
}

#[tokio::test]
#[ignore = "needs SAYSO_TEST_PYTHON, a Python with interop/requirements.txt"]
async fn stripes_sdk_pays_under_a_monthly_allowance() {
    let port = Port::free();
    let upstream = format!("http://127.0.0.1:{}", port.number);
    let _stripe = python().args(["-c", SERVE, &port.number.to_string()]).spawn().unwrap();
    let [config, program] = ["stripe.toml", "pay.py"]
        .map(|it| std::fs::read_to_string(format!("{EXAMPLE}/{it}")).unwrap());
    assert!(config.lines().count() + program.lines().count() < 50);
    let config = config
        .replace("http://127.0.0.1:8401", "$gateway")
        .replace("https://api.stripe.com", &upstream);
    let setup = World::setup()
        .toml("include = ['stripe.toml']")
        .file("stripe.toml", &config)
        .file("stripe.key", "sk_test_12345");
    let mut shop = Shop::on(setup.upstream(Router::new())).await;
    eventually(async || shop.world.http.get(&upstream).send().await.is_ok()).await;
    shop.allow("200 USD", "--user alice").await;
    shop.go_to("2091-01-31T22:00:00").await;

    let first = pay(&shop, &["tea", "1999"]).await;
    assert!(first.contains(" 1999 ") && first.contains("180.01"), "{first}");
    let again = pay_approved(&shop, &["tea", "1999", "500"], "Refund the charge").await;
    assert!(
        again.starts_with(first.split(' ').next().unwrap()) && again.contains("succeeded"),
        "{again}"
    );
    let large = pay_approved(&shop, &["chair", "15000"], "Pay 150.00 USD for “chair”").await;
    assert!(large.contains("35.01"), "{large}");
    let refused = pay(&shop, &["lamp", "3502"]).await;
    assert!(
        refused.starts_with("Refused: this needs 35.02 USD, and 35.01 USD is left"),
        "{refused}"
    );

    shop.go_to("2091-02-01T00:00:01").await;
    assert!(pay(&shop, &["lamp", "3502"]).await.contains("164.98"));
    let listed = Reply::to(
        shop.world.http.get(format!("{upstream}/v1/charges")).bearer_auth("sk_test_12345"),
    )
    .await;
    assert_eq!(listed.json["data"].as_array().unwrap().len(), 3);
}
