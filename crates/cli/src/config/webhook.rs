//! `[[server.notify.webhook]]`

use anyhow::Result;
use sayso_gateway::Secret;
use sayso_protocol::is_loopback;
use sayso_server::notify::{Audience, Channel, Format, Login, Medium, Webhook, WebhookKey};
use serde::Deserialize;
use toml::{Spanned, Value};
use url::Url;

use super::notify::audience;
use super::source::Source;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookTable {
    pub name: Spanned<String>,
    url: Spanned<Value>,
    #[serde(default)]
    format: FormatName,
    secret: Option<Spanned<Secret>>,
    token: Option<Spanned<Secret>>,
    username: Option<String>,
    password: Option<Spanned<Secret>>,
    from: Option<String>,
    users: Option<Vec<String>>,
    groups: Option<Vec<String>>,
    #[serde(default)]
    everyone: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FormatName {
    #[default]
    Json,
    Slack,
    Ntfy,
    Sms,
}

pub fn channel(source: &Source, table: Spanned<WebhookTable>) -> Result<Channel> {
    let (span, table) = (table.span(), table.into_inner());
    let refuse = |problem: &str| source.error(span.clone(), problem);
    let mut url = url(source, &table.url)?;
    let key = table.secret.map(|it| key(source, &it)).transpose()?;
    let format = match (table.format, table.from) {
        (FormatName::Sms, Some(from)) => Format::Sms { from },
        (FormatName::Sms, None) => {
            return Err(refuse("add `from`, the number that texts come from"));
        }
        (_, Some(_)) => return Err(refuse(r#"`from` is only for the format "sms""#)),
        (FormatName::Json, _) if key.is_none() => {
            return Err(refuse("add a `secret`, with which the receiver can check who sends this"));
        }
        (FormatName::Json, _) => Format::Json,
        (FormatName::Slack, _) => Format::Slack,
        (FormatName::Ntfy, _) => Format::Ntfy {
            topic: take_topic(&mut url).ok_or_else(|| refuse("end `url` with the ntfy topic"))?,
        },
    };
    let login = match (table.token, table.username, table.password) {
        (None, None, None) => None,
        (Some(token), None, None) => Some(Login::Bearer(source.secret(&token)?)),
        (None, Some(name), Some(password)) => Some(Login::Basic(name, source.secret(&password)?)),
        _ => return Err(refuse("give either `token`, or both `username` and `password`")),
    };
    let channel = Channel {
        name: table.name.into_inner(),
        audience: audience(table.users, table.groups),
        medium: Medium::Webhook(Box::new(Webhook { url, key, login }), format),
    };
    match (&channel.audience, table.everyone) {
        (Audience::Everyone, false) if channel.is_shared() => Err(refuse(
            "all who can read this channel will see its requests; say whose those are, with \
             `users = [\"alice\"]`, `groups = [\"managers\"]` or `everyone = true`",
        )),
        (Audience::Only { .. }, true) => Err(refuse("give `everyone`, or `users` and `groups`")),
        _ => Ok(channel),
    }
}

/// ntfy takes JSON at its root, with the topic in the body.
fn take_topic(url: &mut Url) -> Option<String> {
    let path = url.path().trim_end_matches('/').to_owned();
    let (root, topic) = path.rsplit_once('/')?;
    url.set_path(&format!("{root}/"));
    Some(topic.to_owned())
}

/// No error quotes it, since for Slack and ntfy the URL is the secret.
pub fn url(source: &Source, setting: &Spanned<Value>) -> Result<Url> {
    let refuse = |problem: &str| source.error(setting.span(), problem);
    let written = match setting.get_ref() {
        Value::String(text) => text.clone(),
        other => {
            let secret = Secret::try_from(other.clone());
            let secret = secret.map_err(|forms| refuse(&format!("give a URL, or {forms}")))?;
            source.secret(&Spanned::new(setting.span(), secret))?
        }
    };
    let url = Url::parse(&written).map_err(|error| refuse(&format!("`url` is wrong: {error}")))?;
    if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
        return Err(refuse("`url` must be https, or plain http on loopback"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(refuse("`url` cannot hold a user name or a password"));
    }
    Ok(url)
}

pub fn key(source: &Source, setting: &Spanned<Secret>) -> Result<WebhookKey> {
    source.secret(setting)?.parse().map_err(|problem: &str| source.error(setting.span(), problem))
}
