//! The guard as a tower layer around an axum app, built from its public items alone.

mod endings;
mod example;
mod layer;
mod money;

use axum::body::Bytes;
use axum::routing::get;
use axum::{Extension, Router};
use http::{Method, Request, StatusCode};
use sayso_guard::{Caller, Guard, GuardBuilder, Refusal, Rule, ScopeDescription, Step, quote};
use tokio::net::TcpListener;

use crate::world::World;

const MASTER_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// A server that knows of a resource, and the socket for that resource's API.
async fn declare() -> (World, TcpListener) {
    declare_with("notes.write").await
}

async fn declare_with(scope: &str) -> (World, TcpListener) {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let resource = format!("http://{}", socket.local_addr().unwrap());
    let entry = format!("[[resource]]\nid = \"{resource}\"\nscopes = [\"{scope}\"]");
    let mut world = World::setup().toml(&entry).start().await;
    world.resource = resource;
    (world, socket)
}

fn builder(resource: &str, issuer: &str) -> GuardBuilder {
    Guard::builder(resource.parse().unwrap(), issuer.parse().unwrap())
        .name("Jotter")
        .scope("notes.write", ScopeDescription::new("Write notes", "Add a note."))
        .call("add", "notes.write", "Add a note")
}

async fn serve(world: &World, socket: TcpListener, issuer: &str) {
    let database = world.folder.path().join("guard.db");
    world.write("guard.db", "");
    let guard =
        builder(&world.resource, issuer).start(database.to_str().unwrap(), MASTER_KEY).await;
    let whoami = async |Extension(caller): Extension<Caller>| caller.subject().to_owned();
    let app = Router::new()
        .route("/notes", get(whoami).post(async |body: Bytes| body))
        .layer(guard.unwrap().layer(rule));
    tokio::spawn(axum::serve(socket, app).into_future());
}

async fn rule(_: Caller, request: Request<Bytes>) -> Result<Rule, Refusal> {
    match *request.method() {
        Method::GET => Ok(Rule::safe()),
        Method::POST => {
            let text = String::from_utf8_lossy(request.body());
            let step = Step::new("notes.write", format!("Add the note {}", quote(&text)));
            let step = step.as_call("add", serde_json::json!({"note": text}));
            Ok(Rule::ask(step.field("folder", "Inbox")))
        }
        Method::PUT => Ok(Rule::ask(Step::new("notes.undescribed", "Replace a note"))),
        _ => Err(Refusal::new(StatusCode::FORBIDDEN, "agents cannot do this")),
    }
}
