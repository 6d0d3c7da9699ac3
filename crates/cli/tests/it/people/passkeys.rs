use super::authenticator::{Authenticator, options};
use super::*;
use crate::world::{PASSWORD, Scene};

const APPROVE: [(&str, &str); 1] = [("decision", "approve")];
const REQUIRED: &str = "[server.login]\nrequire_passkeys = true\n";

async fn enrolled(world: &World, person: &Person) -> Authenticator {
    let mut key = Authenticator::new(world);
    key.enrol(person, &person.open(&world.url("/account")).await).await.shows("is added");
    key
}

async fn scene() -> (Scene, Authenticator) {
    let scene = World::setup().named().scene().await;
    let key = enrolled(&scene.world, &scene.alice).await;
    (scene, key)
}

#[tokio::test]
async fn a_login_names_nobody_and_is_finished_once_by_any_process_in_the_same_browser() {
    let (Scene { mut world, alice, .. }, mut key) = scene().await;
    let [phone, other] = [(); 2].map(|()| world.browser_for("alice", &alice.sub));
    let (page, elsewhere) =
        (phone.visit(&world.url("/")).await, other.visit(&world.url("/")).await);
    let answer = key.assert(&world, &phone, form(&page, "credential")).await;
    answer.send(&other, form(&elsewhere, "credential"), &[]).await.shows("has expired");
    world.restart().await;
    answer.send(&phone, form(&page, "credential"), &[]).await;
    phone.visit(&world.url("/account")).await.shows("alice").shows("last used");
    assert!(!is_logged_in(&world, &other).await);
}

#[tokio::test]
async fn an_assertion_approves_only_the_request_that_it_was_made_for() {
    let (Scene { world, alice, client }, mut key) = scene().await;
    let (first, second) = (high_risk(&world, &client).await, high_risk(&world, &client).await);
    let pages = [alice.open(&first.page).await, alice.open(&second.page).await];
    let [for_first, for_second] = pages.each_ref().map(|page| form(page, "credential"));
    assert_eq!(alice.submit(for_first, &APPROVE).await.status, 400);
    let answer = key.assert(&world, &alice, for_first).await;
    let next = for_first.values.iter().find(|(name, _)| name == "next").unwrap();
    let moved = answer.send(&alice, for_second, &[APPROVE[0], ("next", &next.1)]).await;
    assert_eq!(moved.shows("not for this page").status, 403);
    answer.send(&alice, for_first, &APPROVE).await.shows("Approved");
    let proof = &world.evidence("step.approved").await["authentication"];
    assert_eq!((&proof["method"], &proof["fresh"]), (&json!("passkey"), &json!(true)));
    assert!(alice.open(&second.page).await.form_with("credential").is_some());
}

#[tokio::test]
async fn a_challenge_is_used_up_by_a_refusal_and_by_time() {
    let (Scene { world, alice, .. }, mut key) = scene().await;
    let page = alice.visit(&world.url("/login")).await;
    let form = form(&page, "credential");
    let late = key.assert(&world, &alice, form).await;
    key.verifies_user = false;
    let unverified = key.assert(&world, &alice, form).await;
    unverified.send(&alice, form, &[]).await.shows("not accepted");
    unverified.send(&alice, form, &[]).await.shows("has expired");
    world.advance(600);
    late.send(&alice, form, &[]).await.shows("has expired");
}

#[tokio::test]
async fn another_origin_an_old_counter_and_no_verification_are_refused() {
    let (Scene { world, alice, .. }, mut key) = scene().await;
    assert_eq!(key.log_in(&world, &alice).await.status, 200);
    key.counter -= 1;
    key.log_in(&world, &alice).await.shows("not accepted");
    key.origin = "https://other.example".to_owned();
    key.log_in(&world, &alice).await.shows("not accepted");

    let (bob, mut careless) = (world.person("bob").await, Authenticator::new(&world));
    careless.verifies_user = false;
    careless.enrol(&bob, &bob.open(&world.url("/account")).await).await.shows("cannot be used");
}

#[tokio::test]
async fn one_persons_passkey_neither_confirms_for_another_nor_can_be_changed_by_them() {
    let (Scene { world, alice, client }, _) = scene().await;
    let bob = world.person("bob").await;
    let mut bobs = enrolled(&world, &bob).await;
    let page = alice.open(&high_risk(&world, &client).await.page).await;
    let answer = bobs.assert(&world, &alice, form(&page, "credential")).await;
    answer.send(&alice, form(&page, "credential"), &APPROVE).await.shows("another account");

    let account = world.url("/account");
    let (hers, his) = (alice.open(&account).await, bob.open(&account).await);
    let id = form(&hers, "passkey").values.iter().find(|(name, _)| name == "passkey").unwrap();
    for change in ["rename_passkey", "remove_passkey"] {
        let answers = [("change", change), ("passkey", &*id.1)];
        bob.submit(form(&his, "passkey"), &answers).await.shows("no such passkey");
    }
    bobs.enrol(&alice, &hers).await.shows("already in use");
}

#[tokio::test]
async fn passkeys_are_renamed_and_removed_but_never_the_last_way_in() {
    let (Scene { world, alice, .. }, mut key) = scene().await;
    let page = alice.open(&world.url("/account")).await;
    let change = async |change, name| {
        alice.submit(form(&page, "passkey"), &[("change", change), ("name", name)]).await
    };
    change("rename_passkey", "<b>Phone</b>").await.shows("<b>Phone</b>");
    let long = "n".repeat(61);
    change("rename_passkey", &long).await.shows("at most 60");
    change("remove_password", "").await.shows("is removed");
    change("remove_passkey", "").await.shows("last way to log in");

    let laptop = world.browser_for("alice", &alice.sub);
    key.log_in(&world, &laptop).await;
    assert!(is_logged_in(&world, &laptop).await);
    Authenticator::new(&world).enrol(&alice, &page).await.shows("is added");
    change("remove_passkey", "").await.shows("is removed");
    assert!(!is_logged_in(&world, &laptop).await);
    key.log_in(&world, &laptop).await.shows("not accepted");
    let expected = "user.added passkey.added passkey.renamed user.password_removed passkey.added passkey.removed";
    assert_eq!(changes(&world).await.join(" "), expected);
}

#[tokio::test]
async fn adding_a_passkey_needs_a_fresh_login_and_room() {
    let (Scene { world, alice, .. }, mut key) = scene().await;
    let (account, url) = (world.url("/account"), world.url("/account/passkey"));
    let page = alice.open(&account).await;
    world.advance(300);
    options(&alice, &url, form(&page, "credential")).await.refused(403, "access_denied");
    let stale = alice.open(&account).await;
    let answer = key.assert(&world, &alice, form(&stale, "confirming")).await;
    let page = answer.send(&alice, form(&stale, "confirming"), &[("change", "confirm")]).await;
    for _ in 1..20 {
        Authenticator::new(&world).enrol(&alice, &page).await.shows("is added");
    }
    let full = options(&alice, &url, form(&page, "credential")).await;
    assert!(full.refused(400, "invalid_request").contains("Remove one first"));
}

#[tokio::test]
async fn where_passkeys_are_required_a_password_only_enrols_the_first() {
    let Scene { mut world, alice, client } = World::setup().named().scene().await;
    let asked = high_risk(&world, &client).await;
    let before = alice.open(&asked.page).await;
    reconfigure(&mut world, REQUIRED).await;
    let answers = [APPROVE[0], ("password", PASSWORD)];
    assert_eq!(alice.submit(form(&before, "decision"), &answers).await.url.path(), "/login");

    let other = world.browser_for("alice", &alice.sub);
    let (enrolling, also) = (alice.open(&asked.page).await, other.open(&asked.page).await);
    enrolling.shows("Add a passkey to go on");
    assert!(!is_logged_in(&world, &alice).await);
    let set = [("change", "set_password"), CHOSEN[0], CHOSEN[1]];
    alice.submit(form(&enrolling, "change"), &set).await.shows("Add a passkey first");
    let mut key = Authenticator::new(&world);
    let page = key.enrol(&alice, &enrolling).await;
    assert_eq!(page.url.as_str(), asked.page);
    let late = options(&other, &world.url("/account/passkey"), form(&also, "credential")).await;
    late.refused(403, "access_denied");
    log_in(&world, &other, PASSWORD).await.shows("Use your passkey");

    assert!(page.form_with("password").is_none());
    let form = form(&page, "credential");
    let by_password = [APPROVE[0], ("way", ""), ("password", PASSWORD)];
    alice.submit(form, &by_password).await.shows("A password cannot");
    key.assert(&world, &alice, form).await.send(&alice, form, &APPROVE).await.shows("Approved");
}

#[tokio::test]
async fn where_passkeys_are_required_an_invitation_sets_no_password() {
    let world = World::setup().named().toml(REQUIRED).start().await;
    let (link, bob) = (link(&world, "add bob").await, world.browser_for("bob", ""));
    let page = bob.visit(&link).await;
    let set = [("way", ""), CHOSEN[0], CHOSEN[1]];
    bob.submit(form(&page, "credential"), &set).await.shows("cannot be set");
    Authenticator::new(&world).enrol(&bob, &page).await;
    assert!(is_logged_in(&world, &bob).await);
    assert_eq!(bob.visit(&link).await.status, 404);
}

#[tokio::test]
async fn a_passkey_stops_working_when_its_owner_is_disabled_or_reset() {
    let (Scene { world, alice, .. }, mut key) = scene().await;
    for (command, status) in [("disable alice", 403), ("enable alice", 200), ("reset alice", 403)] {
        user(&world, command).await;
        assert_eq!(key.log_in(&world, &alice).await.status, status, "{command}");
    }
}

#[tokio::test]
async fn challenges_from_one_address_are_limited() {
    let limit = "[server.limits]\nlogins_begun_per_address = 1";
    let Scene { world, alice, .. } = World::setup().named().toml(limit).scene().await;
    let (page, url) = (alice.visit(&world.url("/login")).await, world.url("/login/passkey"));
    options(&alice, &url, form(&page, "credential")).await.ok();
    options(&alice, &url, form(&page, "credential")).await.refused(429, "slow_down");
}

#[tokio::test]
async fn an_issuer_on_an_ip_address_says_that_passkeys_are_off() {
    let Scene { world, alice, .. } = Scene::start().await;
    alice.open(&world.url("/account")).await.shows("Passkeys are off");
    assert!(world.sayso(&["check"]).await.stdout.contains("passkeys are off"));
    let config = fs::read_to_string(world.config()).unwrap();
    for setting in [REQUIRED, "[server.login]\npasswords = false\n"] {
        fs::write(world.config(), format!("{config}{setting}")).unwrap();
        let checked = world.sayso(&["check"]).await;
        assert!(checked.code == Some(1) && checked.stderr.contains("no way in"), "{checked:?}");
    }
}

#[tokio::test]
async fn an_answer_with_no_user_handle_confirms_but_logs_nobody_in() {
    let (Scene { world, alice, client }, mut key) = scene().await;
    key.user_handle = Value::Null;
    key.log_in(&world, &world.browser_for("alice", &alice.sub)).await.shows("not accepted");
    let page = alice.open(&high_risk(&world, &client).await.page).await;
    let form = form(&page, "credential");
    key.assert(&world, &alice, form).await.send(&alice, form, &APPROVE).await.shows("Approved");
}
