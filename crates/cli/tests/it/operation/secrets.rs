//! Secrets from the environment and from files.

use super::{assert_fails, browse};
use crate::works::shop::Shop;
use crate::works::upstream::setup;

async fn shop() -> Shop {
    let credential = r#"credential = { header = "X-Key", secret = { file = "api.key" } }"#;
    Shop::on(setup(credential).file("api.key", "first")).await
}

async fn credential_sent(shop: &Shop) -> String {
    shop.send(&browse()).await.ok();
    shop.last_received().headers["x-key"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn every_secret_can_come_from_the_environment() {
    let mut shop = shop().await;
    let world = &mut shop.world;
    let (database, master) = (world.database(), world.read("master.key"));
    world.edit(r#"file = "api.key""#, r#"env = "TEST_API""#);
    assert_fails(&world.sayso(&["serve"]).await, "TEST_API: it is not set");
    world.edit(&format!("{database:?}"), r#"{ env = "TEST_DATABASE" }"#);
    world.edit(r#"file = "master.key""#, r#"env = "TEST_MASTER""#);
    let environment = [("TEST_DATABASE", &*database), ("TEST_MASTER", &master), ("TEST_API", "2")];
    let _running = world.serve_from_binary_with(&environment).await;
    assert_eq!(credential_sent(&shop).await, "2");
}

#[tokio::test]
async fn a_file_is_read_as_editors_save_it_and_again_on_a_reload() {
    let shop = shop().await;
    let (world, database) = (&shop.world, shop.world.database());
    world.write("database.txt", &format!("{database}\n"));
    world.edit(&format!("{database:?}"), r#"{ file = "database.txt" }"#);
    world.write("api.key", "");
    assert!(world.reload().await.unwrap_err().contains("api.key is empty"));
    assert_eq!(credential_sent(&shop).await, "first");
    world.write("api.key", "\u{feff}second\r\n");
    world.reload().await.unwrap();
    assert_eq!(credential_sent(&shop).await, "second");
}
