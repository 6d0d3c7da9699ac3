//! Subscribing to Web Push, and what becomes of a subscription.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sayso_db::Clock;
use sayso_protocol::jose::SigningKey;
use serde_json::{Value, json};

use super::{Receiver, setup};
use crate::world::{Params, Person, Reply, Scene, World, eventually, with};

async fn scene_for(service: &Receiver) -> Scene {
    setup(&format!("[server.notify.push]\nservices = [\"{}\"]", service.server.url)).scene().await
}

impl World {
    async fn devices(&self, person: &Person) -> Value {
        Reply::to(person.browser.get(self.url("/devices"))).await.ok().json
    }

    async fn post_device(&self, person: &Person, path: &str, fields: Params<'_>) -> Reply {
        let home = person.open(&self.url("/")).await;
        let csrf = home.form_with("csrf").unwrap().values.iter().find(|it| it.0 == "csrf").unwrap();
        let own = [("csrf", csrf.1.as_str())];
        let form = with(&own, fields);
        Reply::to(person.browser.post(self.url(path)).form(&form)).await
    }

    async fn subscribe(&self, person: &Person, endpoint: &str, changes: Params<'_>) -> Reply {
        person.open(&self.url("/")).await;
        let offer = self.devices(person).await;
        let p256dh = URL_SAFE_NO_PAD.encode(SigningKey::generate().unwrap().public_point());
        let usual = [
            ("endpoint", endpoint),
            ("p256dh", &p256dh),
            ("auth", "AAECAwQFBgcICQoLDA0ODw"),
            ("key_id", offer["key_id"].as_str().unwrap()),
        ];
        self.post_device(person, "/devices", &with(&usual, changes)).await
    }

    async fn device_count(&self, person: &Person) -> usize {
        self.devices(person).await["devices"].as_array().unwrap().len()
    }
}

#[tokio::test]
async fn an_endpoint_must_be_at_a_listed_service() {
    let (listed, other) = (Receiver::answering(201).await, Receiver::answering(201).await);
    let Scene { world, alice, .. } = &scene_for(&listed).await;
    let (listed, other) = (&listed.server.url, &other.server.url);
    let disguised = other.replace("http://", &format!("{listed}@"));
    let with_login = listed.replace("http://", "http://name@");
    for endpoint in [other, &disguised, &with_login, &listed.replace("http", "https"), "nonsense"] {
        let reply = world.subscribe(alice, endpoint, &[]).await;
        assert!(reply.refused(400, "invalid_request").contains("operator allows"), "{endpoint}");
    }

    let Scene { world, alice, .. } = &setup("[server.notify.push]").scene().await;
    world.subscribe(alice, listed, &[]).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn subscribing_needs_the_pages_own_form_and_usable_keys() {
    let service = Receiver::answering(201).await;
    let (Scene { world, alice, .. }, url) = (&scene_for(&service).await, &service.server.url);
    world.subscribe(alice, url, &[("csrf", "guessed")]).await.refused(403, "access_denied");
    let anonymous = world.http.post(world.url("/devices")).form(&[("endpoint", url)]);
    Reply::to(anonymous).await.refused(403, "access_denied");
    for field in ["p256dh", "auth", "key_id"] {
        world.subscribe(alice, url, &[(field, "AAAA")]).await.refused(400, "invalid_request");
    }
    let long = format!("{url}/{}", "a".repeat(2048));
    world.subscribe(alice, &long, &[]).await.refused(400, "invalid_request");
    assert_eq!(world.device_count(alice).await, 0);
}

#[tokio::test]
async fn devices_are_capped_and_only_their_owner_removes_them() {
    let service = Receiver::answering(201).await;
    let Scene { world, alice, .. } = &scene_for(&service).await;
    let add = async |number| {
        world.subscribe(alice, &format!("{}/{number}", service.server.url), &[]).await
    };
    for number in (0..10).chain([0]) {
        assert_eq!(add(number).await.status, 204);
    }
    assert!(add(10).await.refused(400, "invalid_request").contains("10 devices"));

    let (bob, list) = (world.person("bob").await, world.devices(alice).await);
    let first = list["devices"][0].as_str().unwrap();
    for (person, id, left) in
        [(&bob, first, 10), (&bob, "all", 10), (alice, first, 9), (alice, "all", 0)]
    {
        assert_eq!(world.post_device(person, "/devices/remove", &[("id", id)]).await.status, 204);
        assert_eq!(world.device_count(alice).await, left);
    }
}

#[tokio::test]
async fn a_subscription_that_its_service_no_longer_has_is_removed() {
    for (status, left) in [(404, 0), (410, 0), (400, 1)] {
        let service = Receiver::answering(status).await;
        let scene = scene_for(&service).await;
        scene.world.subscribe(&scene.alice, &service.server.url, &[]).await;
        scene.ask().await;
        scene.world.until_outbox_is_empty().await;
        assert_eq!((service.count(), scene.world.device_count(&scene.alice).await), (1, left));
    }
}

#[tokio::test]
async fn a_subscription_outlasts_a_rotation_but_not_a_leak() {
    let service = Receiver::answering(201).await;
    let mut scene = scene_for(&service).await;
    scene.world.subscribe(&scene.alice, &service.server.url, &[]).await;
    let first = scene.world.devices(&scene.alice).await["key"].as_str().unwrap().to_owned();
    assert_eq!(scene.world.sayso(&["key", "rotate"]).await.code, Some(0));
    scene.world.advance(3 * 3600);
    scene.world.restart().await;
    let world = &scene.world;
    eventually(async || world.devices(&scene.alice).await["key"] != first).await;
    scene.ask().await;
    let message = service.message(0).await;
    assert!(message.headers["authorization"].to_str().unwrap().ends_with(&format!("k={first}")));

    world.sayso(&["key", "rotate", "--leaked", "--purpose", "web push"]).await;
    let tried = world.sayso(&["notify", "test", "push", "--user", "alice"]).await;
    assert!(tried.stderr.contains("has leaked"), "{tried:?}");
    assert_eq!(service.count(), 1);
}

#[tokio::test]
async fn a_reset_account_tells_none_of_its_old_devices() {
    let service = Receiver::answering(201).await;
    let Scene { world, alice, .. } = &scene_for(&service).await;
    assert_eq!(world.subscribe(alice, &service.server.url, &[]).await.status, 204);
    assert_eq!(world.sayso(&["user", "reset", "alice"]).await.code, Some(0));
    let tried = world.sayso(&["notify", "test", "push", "--user", "alice"]).await;
    assert!(tried.stderr.contains("on any device"), "{tried:?}");
    assert_eq!(service.count(), 0);
}

#[tokio::test]
async fn a_service_gets_the_same_token_for_hours_and_one_record_with_room_to_spare() {
    let service = Receiver::answering(201).await;
    let scene = scene_for(&service).await;
    scene.world.subscribe(&scene.alice, &service.server.url, &[]).await;
    let mut tokens = Vec::new();
    for (index, hours) in [0, 1, 6].into_iter().enumerate() {
        scene.world.advance(hours * 3600);
        scene.ask_with(json!({"reason": format!("Step {index}")})).await;
        let message = service.message(index).await;
        scene.world.until_outbox_is_empty().await;
        let record_size = u32::from_be_bytes(message.body[16..20].try_into().unwrap());
        assert!(record_size as usize > message.body.len());
        tokens.push(message.headers["authorization"].clone());
    }
    assert!(tokens[0] == tokens[1] && tokens[1] != tokens[2], "{tokens:?}");
}

#[tokio::test]
async fn a_service_that_throttles_with_406_is_tried_again() {
    let service = Receiver::answering(406).await;
    let scene = scene_for(&service).await;
    scene.world.subscribe(&scene.alice, &service.server.url, &[]).await;
    scene.ask().await;
    let wait = scene.world.until_put_back(1).await;
    service.answer(201);
    scene.world.advance(wait.unsigned_abs() + 1);
    scene.world.until_outbox_is_empty().await;
    assert!(service.count() > 1);
}

#[tokio::test]
async fn a_message_in_the_last_second_of_its_request_has_a_positive_ttl() {
    let service = Receiver::answering(503).await;
    let mut scene = scene_for(&service).await;
    scene.world.clock = Clock::stopped_at(scene.world.clock.now());
    scene.world.restart().await;
    scene.world.subscribe(&scene.alice, &service.server.url, &[]).await;
    scene.ask().await;
    scene.world.until_put_back(1).await;
    scene.world.clock.advance(Duration::from_millis(299_500));
    assert_eq!(service.message(1).await.headers["ttl"], "1");
}

#[tokio::test]
async fn push_webhooks_and_fetches_of_metadata_and_keys_have_a_user_agent() {
    let (service, hook) = (Receiver::answering(201).await, Receiver::answering(200).await);
    let push = format!("[server.notify.push]\nservices = [\"{}\"]", service.server.url);
    let scene = setup(&(hook.webhook("hook", "") + &push)).scene().await;
    scene.world.subscribe(&scene.alice, &service.server.url, &[]).await;
    scene.ask().await;
    tokio::join!(service.message(0), hook.message(0));
    for server in [&service.server, &hook.server, &scene.world.foreign.server] {
        server.assert_all_name_sayso();
    }
}
