//! `sayso demo`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::demo::{self, Ports, Setup};

#[derive(Args)]
pub struct Demo {
    /// Play the person too, as happens when there is no terminal
    #[arg(long, conflicts_with_all = ["serve", "directory"])]
    auto: bool,
    /// Tell no story: run the server, the gateway and the shop until stopped
    #[arg(long, requires = "directory")]
    serve: bool,
    /// Where to keep the state, and write demo.json once ready
    #[arg(long = "dir", value_name = "DIR", requires = "serve")]
    directory: Option<PathBuf>,
    /// The server's port; the gateway and the shop take the next two
    #[arg(long, value_name = "N", requires = "serve", default_value_t = 8400)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=65533))]
    port: u16,
    /// Serve https, with certificates from a new local CA
    #[arg(long, requires = "serve")]
    tls: bool,
    /// Use this database in place of a file in DIR
    #[arg(long, value_name = "URL", requires = "serve")]
    database: Option<String>,
}

impl Demo {
    pub fn tells_story(&self) -> bool {
        !self.serve
    }

    pub async fn run(self) -> Result<()> {
        let Self { auto, directory, port, tls, database, .. } = self;
        let Some(directory) = directory else {
            let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
            return demo::tell_story(has_terminal && !auto).await;
        };
        let ports = Ports { server: port, gateway: port + 1, shop: port + 2 };
        demo::serve(Setup { directory, ports, tls, database }).await
    }
}
