//! The gateway's part of the configuration file, with a file for each table. Every error names its
//! place.

mod api;
mod ask;
mod bounded;
mod credential;
mod lookup;
mod mcp;
mod money;
mod private;
mod program;
mod reach;
mod route;
mod scope;
mod secret;
mod vocabulary;

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

pub use api::ApiConfig;
pub use private::Private;
use sayso_protocol::text;
pub use scope::ScopeConfig;
pub use secret::Secret;
use toml::Spanned;

pub const MAX_NAME_CHARS: usize = 80;

/// What is wrong and how to fix it, and where in the file.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub span: Range<usize>,
    pub message: String,
}

fn at<T>(place: &Spanned<T>, message: impl ToString) -> ConfigError {
    ConfigError { span: place.span(), message: message.to_string() }
}

fn seconds(
    written: Option<&Spanned<u64>>,
    range: RangeInclusive<u64>,
    default: u64,
) -> Result<Duration, ConfigError> {
    match written {
        Some(it) if !range.contains(it.get_ref()) => {
            let (least, most) = range.into_inner();
            Err(at(it, format!("give a number of seconds from {least} to {most}")))
        }
        _ => Ok(Duration::from_secs(written.map_or(default, |it| *it.get_ref()))),
    }
}

/// For the name by which people know a resource.
pub fn check_name(written: &Spanned<String>) -> Result<(), ConfigError> {
    let name = written.get_ref();
    let is_blank = text::plain(name, MAX_NAME_CHARS).is_empty();
    if is_blank || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(at(
            written,
            format!("write a name as one line of 1 to {MAX_NAME_CHARS} characters"),
        ));
    }
    Ok(())
}
