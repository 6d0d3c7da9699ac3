//! Agents with each kind of credential and registration, their connections, and their tokens.

use std::fs;

use reqwest::Method;
use sayso_protocol::dpop::Use;
use sayso_protocol::jose::SigningKey;
use serde_json::{Value, json};

use super::site::{SHOP, Site, TOOLS};
use crate::gateway::visit::call;
use crate::works::shop::{assert_refused, budget, budget_with, prompt, request};
use crate::world::{CALLBACK, Client, Params, Reply, VERIFIER, claims, patched};

const CONNECTED: [&str; 6] = ["Runner", "Signer", "Public", "Registered", "KeysAtUrl", "Document"];

pub async fn write(site: &Site) {
    let keys = json!({"keys": [site.new_key("Signer").public_jwk()]});
    fs::write(site.world.folder.path().join("keys.json"), keys.to_string()).unwrap();
    site.add_agent("Signer", "--jwks keys.json").await;
    site.add_agent("Public", "--public").await;
    let narrow = format!(
        "--owner alice --direct-scope orders.read --approvable-scope orders.write \
         --resource {SHOP} --type transaction_authority --action tip"
    );
    site.add_agent("Narrow", &narrow).await;
    write_self_registered(site).await;
    for name in CONNECTED {
        site.keep_tokens(name, &site.agent(name).connect(&site.person, &[]).await);
    }

    let bound = site.add_agent("Bound", "--public --require-dpop").await;
    let key = site.new_key("DPoP");
    let code = bound.code(&site.person, &[]).await;
    let form = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)];
    site.keep_tokens("Bound", &with_proof(site, &bound, &key, &form).await);

    let replayed = site.add_agent("Replayed", "").await;
    let first = replayed.connect(&site.person, &[]).await;
    site.keep_tokens("replaced", &first);
    site.keep_tokens("replacing", &replayed.refresh(first.text("refresh_token"), &[]).await);
    write_ended(site).await;
}

pub async fn read(site: &Site) {
    publish_keys(site);
    for name in CONNECTED {
        assert_eq!(browse(site, &site.access_token(name)).await, 201, "{name}");
        let renewed = site.agent(name).refresh(&site.refresh_token(name), &[]).await.ok();
        assert_eq!(claims(renewed.text("access_token"))["sub"], site.person.sub);
    }
    let mut listed = String::new();
    for skipped in [0, 10, 20] {
        listed += &site.person.visit(&site.world.url(&format!("/?agents={skipped}"))).await.text;
    }
    assert!(listed.contains("Unverified “Document”"), "{listed}");
    site.agent("Unused").connect(&site.person, &[]).await;

    let narrow = site.agent("Narrow");
    narrow.client_credentials(&[("scope", "orders.read")]).await.ok();
    assert_eq!(narrow.client_credentials(&[("resource", TOOLS)]).await.status, 400);
    let gifts = budget_with(5, json!({"actions": ["gift"]}));
    request(&narrow, &gifts).await.refused(400, "invalid_scope");
    prompt(&request(&narrow, &budget(5)).await);

    let (bound, token) = (site.agent("Bound"), site.refresh_token("Bound"));
    let form = [("grant_type", "refresh_token"), ("refresh_token", &token)];
    assert_eq!(with_proof(site, &bound, &site.key("Signer"), &form).await.status, 400);
    with_proof(site, &bound, &site.key("DPoP"), &form).await.ok();

    // A token that was replaced is known as such, so its use ends the one after it.
    let replayed = site.agent("Replayed");
    assert_eq!(browse(site, &site.access_token("replacing")).await, 201);
    for name in ["replaced", "replacing"] {
        replayed.refresh(&site.refresh_token(name), &[]).await.refused(400, "invalid_grant");
    }
    read_ended(site).await;
}

async fn write_self_registered(site: &Site) {
    let metadata = |name: &str, more: Value| {
        patched(json!({"client_name": name, "redirect_uris": [CALLBACK]}), more)
    };
    site.new_key("KeysAtUrl");
    publish_keys(site);
    let keys_at_url = json!({
        "token_endpoint_auth_method": "private_key_jwt",
        "jwks_uri": format!("{}/agent/keys", site.publisher),
    });
    for (name, more) in
        [("Registered", json!({})), ("Unused", json!({})), ("KeysAtUrl", keys_at_url)]
    {
        let register = site.world.http.post(site.world.url("/register"));
        site.keep_agent(name, &Reply::to(register.json(&metadata(name, more))).await.json);
    }
    // Its id keeps this port for good, so `read` does nothing that would fetch the document.
    let document =
        metadata("Document", json!({"client_id": format!("{}/agent/id", site.publisher)}));
    site.keep_agent("Document", &document);
    site.provider.change(json!({"agent/id": document}));
}

fn publish_keys(site: &Site) {
    site.provider.change(json!({"agent/keys": {"keys": [site.key("KeysAtUrl").public_jwk()]}}));
}

async fn write_ended(site: &Site) {
    let revoked = site.client.client_credentials(&[]).await;
    site.revoke(revoked.text("access_token")).await;
    site.keep_tokens("revoked", &revoked);

    let leaver = site.add_agent("LoggedOut", "").await;
    let tokens = leaver.connect(&site.person, &[]).await;
    leaver.post("/revoke", &[("token", tokens.text("refresh_token"))]).await.ok();
    site.keep_tokens("LoggedOut", &tokens);

    let removed = site.add_agent("Removed", "--owner alice").await;
    site.keep_tokens("Removed", &removed.connect(&site.person, &[]).await);
    site.run(&format!("client remove {}", removed.id)).await;

    let sam = site.add_person("sam", "").await;
    for name in ["Stopped", "Resumed"] {
        site.keep_tokens(
            name,
            &site.add_agent(name, "--owner sam").await.client_credentials(&[]).await,
        );
    }
    site.keep_tokens("disconnected", &site.client.connect(&sam, &[]).await);
    let home =
        sam.submit(sam.open(&site.world.url("/")).await.form_with("stop").unwrap(), &[]).await;
    let resumed = site.agent("Resumed");
    let form = home.forms.iter().find(|it| it.action.path().ends_with(&resumed.id)).unwrap();
    sam.submit(form, &[("change", "resume")]).await;
    site.keep_tokens("after resuming", &resumed.client_credentials(&[]).await);
}

async fn read_ended(site: &Site) {
    for name in ["revoked", "LoggedOut", "Removed", "Stopped", "Resumed", "disconnected"] {
        assert_eq!(browse(site, &site.access_token(name)).await, 401, "{name}");
    }
    assert_eq!(browse(site, &site.access_token("after resuming")).await, 201);
    for (agent, name) in [("LoggedOut", "LoggedOut"), ("Runner", "disconnected")] {
        site.agent(agent)
            .refresh(&site.refresh_token(name), &[])
            .await
            .refused(400, "invalid_grant");
    }
    site.agent("Removed").client_credentials(&[]).await.refused(401, "invalid_client");
    let stopped = site.agent("Stopped").client_credentials(&[]).await;
    assert_refused(&stopped, 400, "unauthorized_client", "stopped");
    let resumed = site.agent("Resumed").client_credentials(&[]).await;
    assert_eq!(browse(site, resumed.text("access_token")).await, 201);
}

async fn browse(site: &Site, token: &str) -> u16 {
    site.send_with(token, &call("GET /products")).await.status
}

async fn with_proof(site: &Site, client: &Client, key: &SigningKey, form: Params<'_>) -> Reply {
    let url = site.world.url("/token").parse().unwrap();
    let asked = Use { method: "POST", url: &url, token: None };
    let proof = asked.prove(key, None, site.world.clock.now()).unwrap();
    Reply::to(client.request(Method::POST, "/token", form).header("dpop", proof)).await
}
