//! What `sayso up` remembers between runs. It holds clients' files with their secrets, so it is sealed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sayso_gateway::Secret;
use serde::{Deserialize, Serialize};

use super::State;

const FILE: &str = "record.sealed";

/// It is stored, so its members are part of the data format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Those that were read last.
    pub files: Vec<PathBuf>,
    /// By the name in the configuration.
    pub servers: BTreeMap<String, Drafted>,
    /// Each file that points at Sayso.
    pub pointed: BTreeMap<PathBuf, Pointed>,
    /// The public address at which a phone has a passkey.
    pub paired: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Drafted {
    pub origins: Vec<Origin>,
    /// As they were drafted. If the configuration has others, the person has edited them.
    pub keys: String,
    /// `sayso up` has disabled it, since no client's file has it now.
    pub is_gone: bool,
}

/// An entry of a client's file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub file: PathBuf,
    /// The members that lead to its list.
    pub list: Vec<String>,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Pointed {
    pub original: String,
    /// The hash of what was written in its place.
    pub written: String,
    pub moved: Vec<Origin>,
}

impl Record {
    pub fn read(state: &State) -> Result<Self> {
        if !state.path(FILE).exists() {
            return Ok(Self::default());
        }
        let text = Secret::Sealed(FILE.into()).read(state.folder()).map_err(anyhow::Error::msg)?;
        serde_json::from_str(&text)
            .ok()
            .with_context(|| format!("{} is of a newer release", state.path(FILE).display()))
    }

    pub fn save(&self, state: &State) -> Result<()> {
        state.seal(FILE, &serde_json::to_string(self)?)
    }

    pub fn has_moved(&self, origin: &Origin) -> bool {
        self.pointed.get(&origin.file).is_some_and(|it| it.moved.contains(origin))
    }
}
