//! Linking and unlinking, on the person's pages.

use super::service::MARK;
use super::*;
use crate::gateway::visit::add_note;
use crate::world::{CALLBACK, eventually};

async fn by_token(keys: &str) -> Stage {
    let (setup, service) = setup(&format!("{API}kind = 'token'\n{keys}"));
    Stage::on(setup.start().await, service).await
}

#[tokio::test]
async fn connecting_an_agent_leads_through_linking_and_each_agent_acts_as_its_person() {
    for stage in [Stage::by_oauth("").await, by_token(LOOKUP).await] {
        let (world, bob) = (&stage.world, stage.world.person("bob").await);
        let page = bob.open(&stage.client.authorize_url(&[])).await;
        page.shows("Link your account at Forge");
        let consent = link_from(&page, world, &stage.service, &bob, "bob-dev").await;
        let back = bob.approve(consent.shows("as bob-dev").url.as_str()).await;
        assert!(back.url.as_str().starts_with(CALLBACK));
        let bobs = stage.client.redeem(&back.param("code").unwrap(), &[]).await.ok();

        let forged = call("GET /user").header("sayso-subject", &stage.person.sub);
        assert_eq!(
            stage.send_with(bobs.text("access_token"), &forged).await.text("login"),
            "bob-dev"
        );
        assert_eq!(stage.acts_as().await, "alice-dev");
    }
}

#[tokio::test]
async fn nobody_falls_back_to_the_account_of_another() {
    let stage = Stage::by_oauth("").await;
    stage.acts_as().await;
    let (bob, before) = (stage.world.person("bob").await, stage.received().len());
    let bobs = stage.client.connect(&bob, &[("sayso_unlinked", "1")]).await;
    for request in [call("GET /user"), add_note("Tea"), call("DELETE /notes")] {
        assert_sends_to_link(
            &stage.world,
            &stage.send_with(bobs.text("access_token"), &request).await,
        );
    }
    let own = stage.client.client_credentials(&[]).await.ok();
    let refusal = stage.send_with(own.text("access_token"), &call("GET /user")).await;
    assert!(refusal.refused(403, "access_denied").contains("acts for no person"));
    assert_eq!(stage.received().len(), before);
}

#[tokio::test]
async fn a_link_is_finished_only_by_the_person_and_browser_that_began_it() {
    let stage = Stage::by_oauth("").await;
    let (world, bob) = (&stage.world, stage.world.person("bob").await);
    let login = bob.submit(&bob.open(&connect_url(world)).await.forms[0], &[]).await;
    assert_eq!(login.param("scope").unwrap(), "read write");
    let back = log_in_there(world, &login, "bob-dev").await;

    let elsewhere = world.browser_for("bob", &bob.sub);
    elsewhere.open(&world.url("/")).await;
    for other in [&stage.person, &elsewhere] {
        assert_eq!(other.visit(&back).await.shows("begun by somebody else").status, 403);
    }
    assert_eq!(stage.acts_as().await, "alice-dev");
    bob.visit(&back).await.shows("as bob-dev");
    assert_eq!(bob.visit(&back).await.status, 403);
}

#[tokio::test]
async fn a_refusal_at_the_service_keeps_the_old_account() {
    let stage = Stage::by_oauth("").await;
    let page = stage.person.open(&connect_url(&stage.world)).await;
    page.shows("This replaces the account that is linked now, alice-dev")
        .shows("One agent is connected");
    let login = stage.person.submit(&page.forms[0], &[]).await;
    let [back, state] = ["redirect_uri", "state"].map(|it| login.param(it).unwrap());
    let page = stage.person.visit(&format!("{back}?error=access_denied&state={state}")).await;
    page.shows("Access was not given at Forge. Nothing was changed.");
    assert_eq!(stage.acts_as().await, "alice-dev");
}

#[tokio::test]
async fn a_token_is_read_as_people_paste_it_and_is_never_shown_again() {
    let stage = by_token(&format!("{LOOKUP}hint = 'Make one under <Settings>.'")).await;
    let page = stage.person.open(&connect_url(&stage.world)).await;
    let paste = async |text: &str| stage.person.submit(&page.forms[0], &[("token", text)]).await;
    page.shows("Make one under <Settings>.");
    for shape in [" @\r\n", "\u{feff}“@”", "Bearer @", "Authorization: token @"] {
        paste(&shape.replace('@', &stage.service.personal_token("other"))).await.shows("as other");
    }
    let cases = [
        (String::new(), "Paste the token first"),
        (format!("{MARK}\nrest"), "line break"),
        (format!("{MARK}…"), "no token has"),
        (MARK.repeat(2000), "longer than"),
        (format!("{MARK}unknown"), "was refused by Forge"),
    ];
    for (text, words) in cases {
        let answer = paste(&text).await;
        assert_eq!(answer.shows(words).status, 400);
        assert!(!answer.html.contains(MARK));
    }
    eventually(async || stage.send(&call("GET /user")).await.json["login"] == "other").await;
}

#[tokio::test]
async fn an_approval_names_the_account_and_holds_for_no_other() {
    let stage = Stage::by_oauth("").await;
    stage.page(&add_note("Coffee")).await.shows("as alice-dev");
    let approved = stage.approval(&add_note("Tea")).await;
    stage.link(&stage.person, "alice-admin").await;
    eventually(async || stage.send(&call("GET /user")).await.json["login"] == "alice-admin").await;

    stage.send_with(&approved, &add_note("Tea")).await.refused(403, "insufficient_scope");
    assert!(!stage.received().contains(&"POST /api/notes".to_owned()));
    eventually(async || stage.service.live_grants() == ["alice-admin"]).await;
}

#[tokio::test]
async fn linking_the_same_account_again_revokes_nothing() {
    let stage = Stage::by_oauth("").await;
    stage.link(&stage.person, "alice-dev").await;
    assert_eq!(stage.world.rows("accounts").await, 1);
    assert!(stage.service.books().revoked.is_empty());
}

#[tokio::test]
async fn unlinking_stops_the_gateway_and_revokes_once_the_service_is_back() {
    let stage = Stage::by_oauth("").await;
    stage.acts_as().await;
    stage.service.books().failure = Some((503, Value::Null));
    stage.change("unlink").await.shows("Not linked");
    stage.until_sent_to_link().await;

    eventually(async || stage.listed().await[0]["failures"] != 0).await;
    assert_eq!(stage.service.live_grants(), ["alice-dev"]);
    stage.service.books().failure = None;
    stage.world.advance(60);
    eventually(async || stage.world.rows("accounts").await == 0).await;
    assert!(stage.service.live_grants().is_empty());
    stage.person.open(&stage.world.url("/history")).await.shows("You unlinked an account");
}

#[tokio::test]
async fn nobody_changes_the_account_of_another_or_links_where_they_are_not_allowed() {
    let stage = Stage::by_oauth("").await;
    let (world, bob) = (&stage.world, stage.world.person("bob").await);
    let (page, alices) = (stage.link(&bob, "bob-dev").await, stage.listed().await);
    let theft = [("change", "unlink"), ("account", alices[0]["account_id"].as_str().unwrap())];
    bob.submit(page.form_with("account").unwrap(), &theft).await;
    assert_eq!(stage.listed().await, alices);

    world.edit("name = \"Forge\"", "name = \"Forge\"\nallow.users = ['alice']");
    world.reload().await.unwrap();
    assert_eq!(bob.open(&connect_url(world)).await.status, 403);
}

#[tokio::test]
async fn a_pasted_token_lapses_on_401_unless_its_lookup_still_takes_it() {
    let stage = by_token(LOOKUP).await;
    assert!(
        stage
            .send(&call("GET /closed"))
            .await
            .refused(502, "server_error")
            .contains("may lack a permission")
    );
    assert_eq!(stage.acts_as().await, "alice-dev");
    stage.service.set_grants_over(true);
    stage.until_sent_to_link().await;

    let stage = by_token("").await;
    assert_sends_to_link(&stage.world, &stage.send(&call("GET /closed")).await);
    stage.change("resume").await.shows("Linked");
    assert_eq!(stage.acts_as().await, "alice-dev");
}
