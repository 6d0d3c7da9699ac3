//! Changing a password on the account page.

use super::*;
use crate::world::{PASSWORD, Scene};

const SET: [(&str, &str); 3] = [("change", "set_password"), CHOSEN[0], CHOSEN[1]];

#[tokio::test]
async fn a_new_password_needs_the_old_one_again_and_logs_other_browsers_out() {
    let Scene { world, alice, .. } = Scene::start().await;
    let other = world.browser_for("alice", &alice.sub);
    other.open(&world.url("/")).await;
    alice.open(&world.url("/")).await;
    let page = alice.visit(&world.url("/account")).await;
    alice.submit(form(&page, "change"), &SET).await.shows("Confirm who you are first");
    let confirm = async |password| {
        alice
            .submit(form(&page, "password"), &[("change", "confirm"), ("password", password)])
            .await
    };
    confirm("a wrong guess").await.shows("not right");
    let page = confirm(PASSWORD).await;
    alice.submit(form(&page, "new_password"), &SET).await.shows("Your password is set");

    assert!(is_logged_in(&world, &alice).await && !is_logged_in(&world, &other).await);
    assert_eq!(log_in(&world, &other, PASSWORD).await.status, 403);
    assert_eq!(log_in(&world, &other, NEW_PASSWORD).await.status, 200);
    let entries = world.audit(&["--event", "user.password_set"]).await;
    assert_eq!(entries[0]["actor"], format!("person:{}", alice.sub));
}

#[tokio::test]
async fn a_refused_change_leaves_the_password_as_it_was() {
    let Scene { world, alice, .. } = Scene::start().await;
    let page = alice.open(&world.url("/account")).await;
    let form = form(&page, "new_password");
    for (answers, words) in [
        (&[SET[0], SET[1], ("repeated_password", "something else")][..], "differ"),
        (&[SET[0], ("new_password", "short"), ("repeated_password", "short")], "8 to 1024"),
        (&[("change", "remove_password")], "last way to log in"),
        (&[SET[0], SET[1], SET[2], ("csrf", "guess")], "out of date"),
    ] {
        alice.submit(form, answers).await.shows(words);
    }
    world.advance(300);
    alice.submit(form, &SET).await.shows("Confirm who you are first");
    assert_eq!(log_in(&world, &alice, PASSWORD).await.status, 200);
}

#[tokio::test]
async fn turning_passwords_off_ends_their_sessions_and_refuses_them() {
    let Scene { mut world, alice, .. } = World::setup().named().scene().await;
    alice.open(&world.url("/")).await;
    let before = alice.visit(&world.url("/login")).await;
    reconfigure(&mut world, "[server.login]\npasswords = false\n").await;
    let page = alice.visit(&world.url("/")).await;
    assert!(page.url.path() == "/login" && page.form_with("password").is_none());
    let answers = [("username", "alice"), ("password", PASSWORD)];
    alice.submit(form(&before, "username"), &answers).await.shows("turned off");
}
