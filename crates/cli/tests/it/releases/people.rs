//! Accounts, their ways in, their sessions, and logins that have only begun.

use rcgen::KeyPair;
use serde_json::{Value, json};
use url::Url;

use super::site::Site;
use crate::people::authenticator::{Answer, Authenticator};
use crate::people::provider::set_out;
use crate::world::{PASSWORD, Page, Person};

pub async fn write(site: &Site) {
    let invited = site.sayso("user add ivan --json").await.json();
    site.keep("invitation", invited["invitation"].clone());

    site.add_person("dora", "").await.open(&site.world.url("/")).await;
    site.run("user disable dora").await;

    site.add_person("erik", "").await.open(&site.world.url("/")).await;
    let reset =
        site.world.sayso_with_input(&["user", "password", "erik", "--password-stdin"], PASSWORD);
    assert_eq!(reset.await.code, Some(0));
    site.browser("erik/since").open(&site.world.url("/")).await;

    let lena = site.add_person("lena", "").await;
    for _ in 0..2 {
        log_in(site, &lena, "not her password").await;
    }

    write_passkeys(site).await;
    site.provider.log_in(&site.world, &site.browser("carol"), json!({})).await;
    let at_provider = set_out(&site.world, &site.browser("carol/away")).await;
    site.keep("company login begun", at_provider.url.as_str());
}

pub async fn read(site: &Site) {
    let password = site.kept("password");
    for person in ["alice", "erik/since", "pia/phone", "carol"].map(|name| site.browser(name)) {
        account(site, &person).await.shows(&person.username);
    }
    for ended in ["dora", "erik"] {
        assert!(!is_logged_in(site, &site.browser(ended)).await, "{ended}");
    }
    for (name, gets_in) in [("alice/new", true), ("erik", true), ("dora", false)] {
        log_in(site, &site.browser(name), &password).await;
        assert_eq!(is_logged_in(site, &site.browser(name)).await, gets_in, "{name}");
    }
    assert_eq!(log_in(site, &site.browser("lena"), &password).await.status, 429);

    let ivan = site.browser("ivan");
    let page = ivan.visit(&site.kept("invitation")).await;
    let chosen = [("new_password", &*password), ("repeated_password", &password)];
    ivan.submit(page.form_with("new_password").unwrap(), &chosen).await;
    account(site, &ivan).await.shows("ivan");

    read_passkeys(site).await;
    let (carol, people) = (site.browser("carol/away"), site.sayso("user list --json").await.json());
    let mut at_provider = carol.visit(&site.world.url("/login")).await;
    at_provider.url = Url::parse(&site.kept("company login begun")).unwrap();
    carol.visit(&site.provider.answer(&site.world, &at_provider, json!({}))).await;
    account(site, &carol).await.shows("carol");
    assert_eq!(site.sayso("user list --json").await.json(), people, "she got a second account");
}

async fn write_passkeys(site: &Site) {
    let (pia, mut key) = (site.add_person("pia", "").await, Authenticator::new(&site.world));
    let page = pia.open(&site.world.url("/account")).await;
    key.enrol(&pia, &page).await.shows("is added");
    key.log_in(&site.world, &site.browser("pia/phone")).await;

    let tablet = site.browser("pia/tablet");
    let login = tablet.visit(&site.world.url("/login")).await;
    let begun = key.assert(&site.world, &tablet, login.form_with("credential").unwrap()).await;
    site.keep("passkey login begun", [begun.ceremony, begun.credential]);
    let mut second = Authenticator::new(&site.world);
    let begun = second.create(&pia, page.form_with("credential").unwrap()).await;
    site.keep("passkey enrolment begun", [begun.ceremony, begun.credential]);

    let (pem, Authenticator { id, user_handle, counter, .. }) = (key.key.serialize_pem(), key);
    site.keep("passkey", json!({"key": pem, "id": id, "user": user_handle, "counter": counter}));
}

async fn read_passkeys(site: &Site) {
    let kept = site.kept_json("passkey");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut key = Authenticator {
        key: KeyPair::from_pem(&text(&kept["key"])).unwrap(),
        id: text(&kept["id"]),
        user_handle: kept["user"].clone(),
        ..Authenticator::new(&site.world)
    };
    let laptop = site.browser("pia/laptop");
    // Its counter is behind the stored one, as that of a copied key would be.
    key.log_in(&site.world, &laptop).await.shows("not accepted");

    let begun = |name| {
        let kept = site.kept_json(name);
        Answer { ceremony: text(&kept[0]), credential: text(&kept[1]) }
    };
    let tablet = site.browser("pia/tablet");
    let login = tablet.visit(&site.world.url("/login")).await;
    begun("passkey login begun").send(&tablet, login.form_with("credential").unwrap(), &[]).await;
    account(site, &tablet).await.shows("pia");

    key.counter = kept["counter"].as_u64().unwrap().try_into().unwrap();
    key.log_in(&site.world, &laptop).await;
    account(site, &laptop).await.shows("pia");

    let pia = site.browser("pia");
    let (page, adding) = (account(site, &pia).await, [("change", "add_passkey")]);
    let form = page.form_with("credential").unwrap();
    begun("passkey enrolment begun").send(&pia, form, &adding).await.shows("is added");
}

async fn log_in(site: &Site, person: &Person, password: &str) -> Page {
    let page = person.visit(&site.world.url("/login")).await;
    let answers = [("username", &*person.username), ("password", password)];
    person.submit(page.form_with("username").unwrap(), &answers).await
}

async fn account(site: &Site, person: &Person) -> Page {
    let page = person.visit(&site.world.url("/account")).await;
    assert_eq!(page.url.path(), "/account", "{} is not logged in", person.username);
    page
}

async fn is_logged_in(site: &Site, person: &Person) -> bool {
    person.visit(&site.world.url("/")).await.url.path() == "/"
}
