//! Telling an application with proxy authentication who its user is.

use super::visit::call;
use super::{API, ROUTES, notebook, start_on};
use crate::world::claims;

const IDENTITY: &str = "identity = { name = 'X-WebAuth-User', email = 'Mail', groups = 'Teams' }";

#[tokio::test]
async fn the_upstream_gets_the_persons_name_email_and_groups_and_never_the_agents_copies() {
    let visit = start_on(&format!("{API}{IDENTITY}{ROUTES}"), notebook()).await;
    let forged = call("GET /notes")
        .header("x-webauth-user", "root")
        .header("mail", "root@example.com")
        .header("teams", "admins");
    let told = || {
        let headers = visit.last_received().headers;
        ["x-webauth-user", "mail", "teams"].map(|name| {
            Vec::from_iter(headers.get_all(name).iter().map(|it| it.to_str().unwrap())).join("+")
        })
    };
    visit.send(&forged).await.ok();
    assert_eq!(told(), ["alice", "", ""]);

    let change = [
        "user",
        "set",
        "alice",
        "--email",
        "alice@example.com",
        "--group",
        "staff",
        "--group",
        "ops",
    ];
    assert_eq!(visit.world.sayso(&change).await.code, Some(0));
    visit.world.advance(5);
    visit.challenge(&call("DELETE /notes/1")).await;
    assert_eq!(told(), ["alice", "alice@example.com", "ops,staff"]);

    let introspected = visit
        .client
        .post("/introspect", &[("token", &visit.token), ("sayso_person", "true")])
        .await
        .ok();
    assert!(!format!("{}{}", claims(&visit.token), introspected.body).contains("alice"));

    let own = visit.client.client_credentials(&[]).await.ok();
    visit.send_with(own.text("access_token"), &forged).await.ok();
    assert_eq!(told(), ["", "", ""]);
}
