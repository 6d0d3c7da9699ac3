//! The demo without its story, for trying your own agent against.

use std::path;

use anyhow::Result;
use serde_json::json;

use super::stage::Stage;
use super::{Setup, certificates, setup};
use crate::signals::Signals;
use crate::{files, output};

pub async fn serve(setup: Setup) -> Result<()> {
    let setup = Setup { directory: path::absolute(&setup.directory)?, ..setup };
    let signals = Signals::listen()?;
    let ready = setup.path("demo.json");
    // Scripts wait for the file, so it must not outlast the run that wrote it.
    files::remove(&ready)?;

    let stage = Stage::start(&setup).await?;
    let text = |name| setup.path(name).to_string_lossy().into_owned();
    let description = json!({
        "issuer": setup.issuer(),
        "resource": setup.resource(),
        "mcp": setup.mcp(),
        "config": text(setup::CONFIG),
        "ca": setup.tls.then(|| text(certificates::CA)),
        "users": stage.cast.users,
        "agents": stage.cast.agents,
    });
    files::replace(&ready, &format!("{description:#}\n"))?;
    output::line(format!(
        "Server   {}\nGateway  {}\nShop     {}\nUsers and agents are in {}. Stop with Ctrl-C.",
        setup.issuer(),
        setup.resource(),
        setup.shop(),
        ready.display()
    ))?;
    output::line(format!(
        "\nFor an MCP client, the shop is at {0}. With Claude Code, paste:\n\n    \
         claude mcp add --transport http corner-shop {0}\n",
        setup.mcp()
    ))?;

    signals.reload_until_stopped(&stage.app, &setup.path(setup::CONFIG)).await;
    stage.stop().await;
    files::remove(&ready)
}
