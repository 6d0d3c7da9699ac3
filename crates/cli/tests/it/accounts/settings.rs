//! `[api.account]`: the presets, and the mistakes.

use super::*;

const HEAD: &str = "[[api]]\nresource = '$gateway'\nname = 'Forge'\nupstream = 'https://forge.example/code/api/v1'\n";

#[tokio::test]
async fn each_preset_sends_the_person_to_its_services_login() {
    let cases = [
        (
            "github",
            "https://github.com/login/oauth/authorize",
            "scope=own",
            "prompt=select_account",
        ),
        (
            "gitlab",
            "https://forge.example/code/oauth/authorize",
            "scope=own",
            "code_challenge_method=S256",
        ),
        (
            "gitea",
            "https://forge.example/code/login/oauth/authorize",
            "scope=own+read%3Auser",
            "code_challenge_method=S256",
        ),
        (
            "google",
            "https://accounts.google.com/o/oauth2/v2/auth",
            "scope=own+openid+email",
            "access_type=offline",
        ),
        (
            "microsoft",
            "https://login.microsoftonline.com/common/oauth2/v2.0/authorize",
            "scope=own+offline_access",
            "prompt=select_account",
        ),
        ("slack", "https://slack.com/oauth/v2/authorize", "user_scope=own", "client_id=app"),
    ];
    let keys =
        "[api.account]\nkind = 'oauth'\npreset = 'slack'\nclient_id = 'app'\nscopes = ['own']\n";
    let world = setup(&format!("{HEAD}{keys}")).0.start().await;
    let (alice, mut last) = (world.person("alice").await, "slack");
    for (preset, endpoint, scope, more) in cases {
        world.edit(last, preset);
        world.reload().await.unwrap();
        last = preset;
        // The browser stops at the edge of the issuer, so nothing is fetched.
        let login = alice.submit(&alice.open(&connect_url(&world)).await.forms[0], &[]).await.url;
        let (found, query) = login.as_str().split_once('?').unwrap();
        assert_eq!(found, endpoint);
        assert!([scope, more].iter().all(|it| query.split('&').any(|own| own == *it)), "{query}");
    }
    let printed = world.sayso(&["check"]).await.stdout;
    assert!(
        printed.contains(&format!("redirect URI {}", world.url("/accounts/callback/"))),
        "{printed}"
    );
}

#[tokio::test]
async fn a_mistake_is_named_with_its_fix() {
    let cases = [
        ("kind = 'token', client_id = 'a'", "`client_id` is for kind = \"oauth\""),
        ("kind = 'token', env = 'TOKEN'", "`env` is for a `command`"),
        ("kind = 'token', header = 'X-App'", "`x-app` has another use"),
        ("kind = 'token', header = 'Host'", "`host` has another use"),
        ("kind = 'token', prefix = 'token'", "a space follows"),
        ("kind = 'token', hint_url = 'javascript:void(0)'", "must be https"),
        ("kind = 'oauth', preset = 'gitlub'", "choose one of gitea, github"),
        ("kind = 'oauth', preset = 'gitea', client_id = 'a'", "add `scopes`"),
        ("kind = 'oauth', preset = 'github'", "add `client_id`"),
        ("kind = 'oauth', token_endpoint = 'https://a.example'", "give both"),
        ("kind = 'oauth', issuer = 'http://a.example'", "must be https"),
        ("kind = 'oauth', parameters.state = 'a'", "sets itself"),
        ("kind = 'oauth', client_id = 'a', client_secret = 'in place'", "say where the secret is"),
    ];
    let usual = "kind = 'token'";
    let keys = format!("credential = {{ header = 'X-App', value = '1' }}\naccount = {{ {usual} }}");
    let world = setup(&format!("{HEAD}{keys}")).0.start().await;
    for (keys, words) in cases {
        world.edit(usual, keys);
        let error = world.reload().await.unwrap_err();
        assert!(
            error.contains(words) && error.contains("sayso.toml:9:") && !error.contains("in place"),
            "{error}"
        );
        world.edit(keys, usual);
    }
}
