//! Signing and sealing keys, stored encrypted under the master key.

mod manage;
mod master;
mod ring;
mod sealing;
mod store;

pub use manage::{
    KeyInfo, KeyState, change_master_key, list_keys, past_and_present_keys, rotate_keys,
    rotate_keys_immediately,
};
pub use master::MasterKey;
pub use ring::Keyring;
pub use sealing::Sealer;

/// The events' subject is the purpose whose keys changed.
const TOPIC: &str = "keys";
