//! How people get in: invitations, passwords, passkeys and company login.

pub mod authenticator;
mod company;
mod company_allow;
mod credentials;
mod invitations;
mod operator;
mod passkeys;
pub mod provider;

use std::fs;

use serde_json::{Value, json};

use crate::world::{Asked, Client, Form, Page, Person, World};

const NEW_PASSWORD: &str = "a brand new password";
const CHOSEN: [(&str, &str); 2] =
    [("new_password", NEW_PASSWORD), ("repeated_password", NEW_PASSWORD)];

async fn is_logged_in(world: &World, person: &Person) -> bool {
    person.visit(&world.url("/")).await.url.path() == "/"
}

async fn log_in(world: &World, person: &Person, password: &str) -> Page {
    let page = person.visit(&world.url("/login")).await;
    let answers = [("username", &*person.username), ("password", password)];
    person.submit(form(&page, "username"), &answers).await
}

#[track_caller]
fn form<'a>(page: &'a Page, control: &str) -> &'a Form {
    page.form_with(control)
        .unwrap_or_else(|| panic!("no `{control}` at {}: {}", page.url, page.text))
}

async fn high_risk(world: &World, client: &Client) -> Asked {
    client.ask(&world.foreign.challenge(client, json!({"scope": "notes.delete"})), &[]).await.into()
}

async fn user(world: &World, line: &str) -> String {
    let finished =
        world.sayso(&["user"].into_iter().chain(line.split(' ')).collect::<Vec<_>>()).await;
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stdout
}

/// The link that a `sayso user` command prints.
async fn link(world: &World, line: &str) -> String {
    user(world, line).await.lines().last().unwrap().to_owned()
}

async fn accounts(world: &World) -> Value {
    world.sayso(&["user", "list", "--json"]).await.json()
}

async fn changes(world: &World) -> Vec<String> {
    let entries = world.audit(&[]).await;
    let events = entries.iter().map(|entry| entry["event"].as_str().unwrap().to_owned());
    events.filter(|event| event.starts_with("user.") || event.starts_with("passkey.")).collect()
}

async fn reconfigure(world: &mut World, added: &str) {
    fs::write(world.config(), fs::read_to_string(world.config()).unwrap() + added).unwrap();
    world.restart().await;
}
