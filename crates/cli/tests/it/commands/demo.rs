//! `sayso demo`

use reqwest::{Certificate, Client};
use serde_json::{Value, json};

use super::{Background, Folder, printed};
use crate::world::{Port, Reply};

struct Demo {
    folder: Folder,
    ports: [Port; 3],
}

impl Demo {
    fn new() -> Self {
        Self { folder: Folder::new(), ports: Port::in_a_row() }
    }

    /// Gives `demo.json` too.
    async fn serve(&self, options: &str) -> (Background, Value) {
        let line = format!("demo --serve --dir state --port {}{options}", self.ports[0].number);
        let running = self.folder.start(&line, "state/demo.json", "issuer").await;
        (running, serde_json::from_str(&self.folder.read("state/demo.json")).unwrap())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn http(demo: &Value) -> Client {
    let ca = demo["ca"].as_str().map(|path| std::fs::read(path).unwrap());
    let roots = ca.map(|pem| Certificate::from_pem(&pem).unwrap());
    Client::builder().no_proxy().tls_certs_only(roots).build().unwrap()
}

async fn token(demo: &Value) -> String {
    let agent = &demo["agents"][1];
    let request = http(demo)
        .post(format!("{}/token", text(&demo["issuer"])))
        .basic_auth(text(&agent["client_id"]), agent["client_secret"].as_str())
        .form(&[("grant_type", "client_credentials"), ("resource", text(&demo["resource"]))]);
    Reply::to(request).await.text("access_token").to_owned()
}

async fn get(demo: &Value, token: &str, path: &str) -> Value {
    let request = http(demo).get(format!("{}{path}", text(&demo["resource"]))).bearer_auth(token);
    Reply::to(request).await.ok().json
}

#[test]
fn the_demo_plays_its_story_through_with_auto_or_without_a_terminal() {
    for line in ["demo --auto", "demo"] {
        let story = printed(Folder::new().sayso(line));
        for step in [
            "lists the products",
            "challenges it",
            "201 Created",
            "Sayso refuses",
            "76.00 USD is left",
            "She withdraws it",
        ] {
            assert!(story.contains(step), "no {step:?} in {story}");
        }
    }
}

#[tokio::test]
async fn demo_json_describes_a_running_shop() {
    let place = Demo::new();
    let (_running, demo) = place.serve("").await;
    assert_eq!(demo["issuer"], format!("http://127.0.0.1:{}", place.ports[0].number));
    assert_eq!(demo["resource"], format!("http://127.0.0.1:{}", place.ports[0].number + 1));
    assert_eq!(demo.get("ca"), Some(&Value::Null));
    let list = |what| {
        place.folder.sayso(&format!("{what} list --json --config {}", text(&demo["config"])))
    };
    let (people, clients) = (list("user").json(), list("client").json());
    for index in 0..2 {
        let (user, agent) = (&demo["users"][index], &demo["agents"][index]);
        assert_eq!(people[index]["username"], user["username"]);
        assert!(user["password"].is_string() && agent["redirect_uri"].is_string());
        let mut listed = clients.as_array().unwrap().iter();
        let client = listed.find(|it| it.to_string().contains(text(&agent["client_id"]))).unwrap();
        assert_eq!(client["owner"], text(&user["sub"]));
        assert!(!client.to_string().contains(text(&demo["agents"][1 - index]["client_id"])));
    }

    let token = token(&demo).await;
    assert_eq!(get(&demo, &token, "/products/laptop").await["price"], 899.0);
    assert_eq!(get(&demo, &token, "/products").await.as_array().unwrap().len(), 4);
    for path in ["/orders", "/reservations"] {
        assert_eq!(get(&demo, &token, path).await, json!([]));
    }
}

#[tokio::test]
async fn a_token_that_names_no_resource_is_for_the_shop_and_not_its_mcp_endpoint() {
    let place = Demo::new();
    let (_running, demo) = place.serve("").await;
    let agent = &demo["agents"][0];
    let request = http(&demo)
        .post(format!("{}/token", text(&demo["issuer"])))
        .basic_auth(text(&agent["client_id"]), agent["client_secret"].as_str())
        .form(&[("grant_type", "client_credentials")]);
    let token = Reply::to(request).await.text("access_token").to_owned();
    assert_eq!(get(&demo, &token, "/orders").await, json!([]));
    let refused = Reply::to(http(&demo).post(text(&demo["mcp"])).bearer_auth(token)).await;
    assert!(refused.refused(401, "invalid_token").contains("another resource"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_second_run_keeps_the_people_the_agents_and_the_keys() {
    let place = Demo::new();
    let (running, first) = place.serve("").await;
    let token = token(&first).await;
    running.terminate();
    assert_eq!(place.folder.read("state/demo.json"), "");

    let (_running, second) = place.serve("").await;
    assert_eq!(second, first);
    assert_eq!(get(&second, &token, "/orders").await, json!([]));
}

#[tokio::test]
async fn with_tls_the_demo_is_reached_through_its_own_ca() {
    let place = Demo::new();
    let (_running, demo) = place.serve(" --tls").await;
    assert!(["issuer", "resource"].iter().all(|it| text(&demo[it]).starts_with("https://")));
    assert_eq!(get(&demo, &token(&demo).await, "/products/mouse").await["price"], 25.0);
    assert!(http(&json!({})).get(text(&demo["issuer"])).send().await.is_err());
}
