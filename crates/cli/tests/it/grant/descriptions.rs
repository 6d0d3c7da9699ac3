//! The words that explain a scope.

use serde_json::{Value, json};

use crate::world::{DESCRIPTIONS, METADATA, Scene, World};

pub fn describe_writing(scene: &Scene, changes: Value) {
    scene
        .world
        .foreign
        .publish(DESCRIPTIONS, json!({"scope_descriptions": {"notes.write": changes}}));
}

#[tokio::test]
async fn nobody_is_asked_about_a_scope_with_no_description() {
    let scene = Scene::start().await;
    let reply = scene.submit(json!({"scope": "notes.write notes.undescribed"})).await;
    assert!(reply.refused(400, "invalid_scope").contains("notes.undescribed"));
    scene.world.foreign.answer_with(DESCRIPTIONS, 404);
    scene.world.advance(300);
    scene.submit(json!({})).await.refused(400, "invalid_scope");
    scene.alice.open(&scene.world.url("/")).await.shows("Nothing needs your say-so");
}

#[tokio::test]
async fn configuration_can_describe_a_scope_that_the_resource_does_not() {
    let words = r#"scope."notes.write" = { title = "Jot", description = "Scribble a line." }"#;
    let scene = World::setup().foreign_toml(words).scene().await;
    scene.world.foreign.publish(METADATA, json!({"scope_descriptions_uri": null}));
    scene.alice.open(&scene.ask().await.page).await.shows("Jot").shows("Scribble a line.");
    scene.submit(json!({"scope": "notes.read"})).await.refused(400, "invalid_scope");
}

#[tokio::test]
async fn a_localization_is_chosen_by_lookup_and_falls_back_to_the_top_level() {
    let mut scene = Scene::start().await;
    let wording = |title| json!({"title": title, "description": "…"});
    describe_writing(&scene, json!({"localizations": {"pt-BR": wording("Escrever notas")}}));
    let asked = scene.ask().await;
    scene.alice.open(&asked.page).await;
    for (languages, title) in [
        ("de-CH-1996", "Notizen schreiben"),
        ("PT-br", "Escrever notas"),
        ("pt", "Write notes"),
        ("fr, de;q=0.5", "Notizen schreiben"),
        ("de;q=0.5, en-GB", "Write notes"),
        ("fr, de;q=0", "Write notes"),
    ] {
        scene.alice.headers.insert("accept-language", languages.parse().unwrap());
        scene.alice.open(&asked.page).await.shows(title);
    }
}

#[tokio::test]
async fn the_highest_risk_sets_the_prominence() {
    let scene = Scene::start().await;
    for (scope, label, is_prominent) in [
        ("notes.read", "Low risk", false),
        ("notes.write", "Medium risk", false),
        ("notes.read notes.delete", "High risk", true),
    ] {
        let page = scene.alice.open(&scene.ask_with(json!({"scope": scope})).await.page).await;
        assert_eq!(page.shows(label).html.contains("high-risk"), is_prominent);
    }
}

#[tokio::test]
async fn a_description_may_have_unknown_members_but_must_keep_to_its_lengths() {
    let scene = Scene::start().await;
    scene.world.foreign.cache_control(DESCRIPTIONS, "no-store");
    scene.world.foreign.publish(DESCRIPTIONS, json!({"vendor": 1}));
    let of_lengths = |title, description| {
        let (title, description) = ("é".repeat(title), "é".repeat(description));
        describe_writing(&scene, json!({"title": title, "description": description, "icon": {}}));
    };
    for (title, description) in [(101, 500), (100, 501), (0, 1), (1, 0)] {
        of_lengths(title, description);
        scene.submit(json!({})).await.refused(400, "invalid_scope");
    }
    of_lengths(100, 500);
    scene.alice.open(&scene.ask().await.page).await.shows(&"é".repeat(500));
}
