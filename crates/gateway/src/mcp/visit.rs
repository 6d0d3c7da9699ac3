//! Using a server from the command line, with no client and no session to join.

use std::sync::Arc;
use std::time::Duration;

use sayso_net::{FetchError, Outbound, Shutdown};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Kind;
use super::handles::Session;
use super::upstream::{Peer, Server, client_info};
use super::wire::{Fault, Message, STATELESS, VERSIONS, WITH_SESSIONS};
use crate::Api;
use crate::agent::Agent;
use crate::facts::NotFound;
use crate::members::text;
use crate::proxy::Link;

/// All of an MCP server's tools as it describes them, hidden ones included. The server sees the
/// subject and the client `sayso`.
pub async fn list_tools(api: &Api, outbound: &Outbound) -> Result<Vec<Value>, String> {
    let owner = Agent { client_id: "sayso".to_owned(), subject: "sayso".to_owned() };
    visit(api, outbound, owner, |peer| async move { peer.list(Kind::Tool).await }).await
}

pub async fn look_up_once(
    link: &Link,
    params: &str,
) -> Result<Result<Value, NotFound>, FetchError> {
    let Link { api, outbound, caller } = link;
    let errand = |peer: Peer| async move { Ok(peer.look_up(params, || ()).await) };
    visit(api, outbound, Agent::of(caller), errand).await.map_err(FetchError::Unusable)?
}

/// Does `errand` in a session of its own, and with a process of its own if the server is a program.
async fn visit<T, Errand: Future<Output = Result<T, Fault>>>(
    api: &Api,
    outbound: &Outbound,
    owner: Agent,
    errand: impl FnOnce(Peer) -> Errand,
) -> Result<T, String> {
    let shutdown = Shutdown::default();
    // Made beside the others by another user, such as root, a folder would lock the server out.
    let (mut api, mut _data) = (api.clone(), None);
    if let Some(program) = api.mcp.as_mut().and_then(|it| Arc::make_mut(it).program.as_mut()) {
        let data = TempDir::new().map_err(|it| format!("cannot make a temporary folder: {it}"))?;
        program.data = _data.insert(data).path().to_owned();
    }
    let server = Server::of(&Arc::new(api), outbound, &shutdown);
    let server = server.ok_or("this API is not an MCP server")?;
    let mut peer = Peer { server, owner, version: None, session: None };
    let result = async {
        peer.introduce().await?;
        errand(peer.clone()).await
    };
    let result = result.await;
    peer.close().await;
    shutdown.run(Duration::ZERO).await;
    result.map_err(|fault| match fault.may_have_acted && peer.server.is_program() {
        true => "the program stopped, or did not answer in time".to_owned(),
        false => fault.to_string(),
    })
}

impl Peer {
    /// Opens a session, or goes on without one if the server refuses that.
    async fn introduce(&mut self) -> Result<(), Fault> {
        let hello = json!({
            "protocolVersion": WITH_SESSIONS,
            "capabilities": {},
            "clientInfo": client_info(),
        });
        let (answer, upstream) = self.ask(Message::new("initialize", hello)).await?;
        let result = answer.event.get("result");
        let Some(agreed) = text(&result, "protocolVersion") else {
            self.version = Some(STATELESS);
            return Ok(());
        };
        self.version = VERSIONS.into_iter().find(|version| *version == agreed);
        self.session = upstream.map(|id| Session { upstream: Some(id), ..Session::default() });
        self.tell(Message::new("notifications/initialized", json!({})).line(None)).await
    }
}
