//! `sayso check` and `sayso notify test`.

use std::fs;

use super::{Receiver, setup};

#[tokio::test]
async fn notify_test_reports_success_or_the_real_cause() {
    let mut hook = Receiver::answering(200).await;
    let toml = hook.webhook("room", "format = \"slack\"\neveryone = true")
        + &hook.webhook("texts", "format = \"sms\"\nfrom = \"Sayso\"");
    let scene = setup(&toml).scene().await;
    let fails = async |args: &[&str], words: &str| {
        let tried = scene.world.sayso(&[&["notify", "test"], args].concat()).await;
        assert!(tried.code == Some(1) && tried.stderr.contains(words), "{tried:?}");
    };
    assert_eq!(scene.world.sayso(&["notify", "test", "room"]).await.stdout, "Sent to room.\n");
    assert_eq!(hook.count(), 1);

    fails(&["rom"], "configured: room, texts").await;
    fails(&["texts"], "--user").await;
    fails(&["texts", "--user", "alice"], "alice has no phone number").await;
    hook.answer(403);
    fails(&["room"], "403 Forbidden: says the receiver").await;
    hook.server.stop().await;
    fails(&["room"], "Connection refused").await;
}

#[tokio::test]
async fn check_names_the_line_of_a_rule_that_asks_an_unknown_program() {
    let world = setup("").policy("").start().await;
    let rule = "\n\n@id(\"a\") @ask_program(\"reviewer\") permit (principal, action, resource);";
    fs::write(world.folder.path().join("policy.cedar"), rule).unwrap();
    let checked = world.sayso(&["check"]).await;
    assert_eq!(checked.code, Some(1));
    assert!(
        checked.stderr.contains("policy.cedar:3: there is no program `reviewer`"),
        "{checked:?}"
    );
}

#[tokio::test]
async fn check_refuses_a_channel_that_could_not_work_or_that_would_show_everyones_requests_unasked()
{
    let world = setup("").file("short", "c2hvcnQ=").start().await;
    let base = fs::read_to_string(world.config()).unwrap();
    let check = async |toml: &str| {
        fs::write(world.config(), format!("{base}{toml}")).unwrap();
        world.sayso(&["check"]).await
    };
    let hook = |more: &str| format!("[[server.notify.webhook]]\nname = \"a\"\n{more}\n");
    let at = |more: &str| hook(&format!("url = \"{}\"\n{more}", world.upstream.url));
    let mail = |more: &str| format!("[server.notify.email]\nhost = \"mail.example\"\n{more}");
    let (room, url) = (at("format = \"slack\"\nusers = []"), &world.upstream.url);
    let approver = format!(
        "[[server.approver]]\nname = \"a\"\nurl = \"{url}\"\n\
         secret = {{ file = \"hook.key\" }}\ncredential = {{ file = \"short\" }}"
    );
    for (toml, words) in [
        (at(""), "add a `secret`"),
        (at(r#"secret = { file = "short" }"#), "24 to 64 random bytes"),
        (at(r#"format = "sms""#), "add `from`"),
        (at(r#"format = "ntfy""#), "ntfy topic"),
        (hook(r#"url = "http://hooks.example/private""#), "must be https"),
        (at(r#"format = "slack""#), "`everyone = true`"),
        (format!("{room}everyone = true"), "give `everyone`, or"),
        (room.repeat(2), "a name of its own"),
        (mail(r#"from = "nobody""#), "`from` looks like"),
        (mail("from = \"a@example.com\"\nsecurity = \"none\""), "only to loopback"),
        (mail("from = \"a@example.com\"\nport = 465"), "465 starts with TLS"),
        (mail("from = \"a@example.com\"\nusername = \"a\""), "both `username` and `password`"),
        ("[server.notify.push]\nservices = [\"http://push.example\"]".to_owned(), "an https URL"),
        (approver, "at least 32"),
    ] {
        let refused = check(&toml).await.stderr;
        assert!(refused.contains("sayso.toml:") && refused.contains(words), "{toml}\n{refused}");
        assert!(!refused.contains("private"));
    }
    assert_eq!(check(&room).await.code, Some(0));
}
