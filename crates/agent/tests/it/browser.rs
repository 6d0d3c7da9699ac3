//! Getting the approval page to the person. A script stands in for the browser.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::scripted::until;
use crate::world::{World, has_environment};

/// In a process whose browser is a script called `name`: the file where it notes its URLs.
fn with_browser(name: &str) -> Option<PathBuf> {
    let directory = tempfile::tempdir().unwrap();
    let script = directory.path().join(name);
    fs::write(&script, "#!/bin/sh\necho \"$1\" >> \"$0.log\"\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700)).unwrap();
    has_environment(&[("BROWSER", script.as_os_str())])
        .then(|| PathBuf::from(std::env::var("BROWSER").unwrap() + ".log"))
}

async fn expect_url_handed_over(world: &World, open_browser: bool, url: Option<&str>) {
    world.expect_booked(world.builder().open_browser(open_browser)).await;
    assert!(!world.waits()[0].browser_opened());
    assert_eq!(world.waits()[0].url(), url);
    assert_eq!(world.server.count("/approve") + world.shop.count("/approve"), 0);
}

#[tokio::test]
async fn the_approval_url_is_opened_in_a_browser_and_never_fetched() {
    let Some(log) = with_browser("graphical") else { return };
    let world = World::start().await;
    let url = world.server.url("/approve");
    world.expect_booked(world.builder().open_browser(true)).await;
    until(|| fs::read_to_string(&log).is_ok_and(|opened| opened.trim() == url)).await;
    assert!(world.waits()[0].browser_opened());
    assert_eq!(world.waits()[0].url(), Some(&*url));
    assert_eq!(world.server.count("/approve"), 0);
}

#[tokio::test]
async fn with_no_browser_at_hand_the_caller_gets_the_url() {
    if has_environment(&[]) {
        let world = World::start().await;
        expect_url_handed_over(&world, true, Some(&world.server.url("/approve"))).await;
    }
}

#[tokio::test]
async fn a_text_browser_is_not_started() {
    let Some(log) = with_browser("lynx") else { return };
    let world = World::start().await;
    expect_url_handed_over(&world, true, Some(&world.server.url("/approve"))).await;
    assert!(!log.exists());
}

#[tokio::test]
async fn the_browser_can_be_turned_off() {
    let Some(_) = with_browser("graphical") else { return };
    let world = World::start().await;
    expect_url_handed_over(&world, false, Some(&world.server.url("/approve"))).await;
}

#[tokio::test]
async fn only_a_web_page_on_the_issuers_origin_is_opened() {
    let Some(_) = with_browser("graphical") else { return };
    let world = World::start().await;
    let elsewhere = world.shop.url("/approve");
    world.server.on("/ask", [world.pending(json!({"user_approval_endpoint": elsewhere}))]);
    expect_url_handed_over(&world, true, Some(&elsewhere)).await;

    let world = World::start().await;
    world.server.on("/ask", [world.pending(json!({"user_approval_endpoint": "javascript:0"}))]);
    expect_url_handed_over(&world, true, None).await;
}
