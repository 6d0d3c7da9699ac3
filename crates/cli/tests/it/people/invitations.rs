use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_link_can_be_opened_often_but_used_once_and_is_neither_stored_nor_logged() {
    let mut world = World::start().await;
    let served = world.serve_from_binary().await;
    let added = world.sayso(&["user", "add", "Bob", "--group", "staff", "--json"]).await.json();
    let (link, bob) = (added["invitation"].as_str().unwrap(), world.browser_for("bob", ""));
    assert_eq!(accounts(&world).await[0]["state"], "invited");
    world.get(link).await.ok();
    let page = bob.visit(link).await;
    let form = form(page.shows("Welcome, bob"), "new_password");
    bob.submit(form, &[CHOSEN[0], ("repeated_password", "other")]).await.shows("differ");
    bob.submit(form, &CHOSEN).await;
    assert!(is_logged_in(&world, &bob).await);
    assert_eq!(bob.visit(link).await.shows("does not work").status, 404);
    assert_eq!(log_in(&world, &bob, NEW_PASSWORD).await.status, 200);
    let listed = user(&world, "list").await;
    assert!(listed.contains("bob   active  password  staff"), "{listed}");

    let (_, token) = link.split_once("token=").unwrap();
    assert!(served.log().contains("/invitation"));
    for file in fs::read_dir(&world.folder).unwrap() {
        let path = file.unwrap().path();
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(token), "{path:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_several_who_use_a_link_together_one_gets_in() {
    let world = World::start().await;
    let link = link(&world, "add bob").await;
    let browsers = [(); 4].map(|()| world.browser_for("bob", ""));
    let pages = join_all(browsers.iter().map(|it| it.visit(&link))).await;
    let tries =
        browsers.iter().zip(&pages).map(|(it, page)| it.submit(form(page, "token"), &CHOSEN));
    let mut statuses: Vec<_> = join_all(tries).await.iter().map(|page| page.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 404, 404, 404]);
}

#[tokio::test]
async fn a_link_ends_by_a_newer_one_by_disabling_and_by_time() {
    let world = World::setup().toml("[server.lifetimes]\ninvitation = 600").start().await;
    let (first, second) = (link(&world, "add bob").await, link(&world, "invite bob").await);
    assert_eq!((world.get(&first).await.status, world.get(&second).await.status), (404, 200));
    user(&world, "disable bob").await;
    user(&world, "enable bob").await;
    assert_eq!(world.get(&second).await.status, 404);

    let bob = world.browser_for("bob", "");
    let page = bob.visit(&link(&world, "invite bob").await).await;
    world.advance(600);
    assert_eq!(bob.submit(form(&page, "token"), &CHOSEN).await.status, 404);
}
