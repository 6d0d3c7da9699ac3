//! Which parts a process runs.

use sayso_db::Schema;
use sayso_gateway::MCP_SCHEMA;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Both,
    Server,
    Gateway,
}

impl Role {
    pub fn has_server(self) -> bool {
        self != Self::Gateway
    }

    pub fn has_gateway(self) -> bool {
        self != Self::Server
    }

    /// A part that runs elsewhere gets no tables here.
    pub fn schemas(self) -> &'static [&'static Schema] {
        match self {
            Self::Both => &[&sayso_server::SCHEMA, &sayso_gateway::SCHEMA, &MCP_SCHEMA],
            Self::Server => &[&sayso_server::SCHEMA],
            Self::Gateway => &[&sayso_gateway::SCHEMA, &MCP_SCHEMA],
        }
    }
}
