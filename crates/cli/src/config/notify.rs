//! `[server.notify]` and `[[server.approver]]`: how people and programs hear of a request.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use sayso_gateway::Secret;
use sayso_protocol::{Identifier, secret};
use sayso_server::Seconds;
use sayso_server::notify::{
    Approver, Audience, Channel, Mailer, Medium, Notifications, Push, PushService, Relay, Security,
    Vapid, Webhook,
};
use serde::Deserialize;
use toml::{Spanned, Value};
use url::Url;

use super::source::Source;
use super::webhook::{self, WebhookTable};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_CREDENTIAL_CHARS: usize = 32;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyTable {
    hide_approval_url: bool,
    desktop: Option<DesktopTable>,
    email: Option<Spanned<EmailTable>>,
    push: Option<Spanned<PushTable>>,
    webhook: Vec<Spanned<WebhookTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EmailTable {
    host: String,
    port: Option<u16>,
    #[serde(default)]
    security: Security,
    from: String,
    username: Option<String>,
    password: Option<Spanned<Secret>>,
    users: Option<Vec<String>>,
    groups: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DesktopTable {
    users: Option<Vec<String>>,
    groups: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PushTable {
    contact: Option<Spanned<Url>>,
    services: Option<Vec<Spanned<String>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApproverTable {
    name: Spanned<String>,
    url: Spanned<Value>,
    secret: Spanned<Secret>,
    credential: Spanned<Secret>,
    timeout: Option<Seconds<1, 86_400>>,
}

pub fn notifications(
    source: &Source,
    (notify, approvers): (NotifyTable, Vec<ApproverTable>),
    issuer: &Identifier,
    extra_ca: Option<Vec<u8>>,
) -> Result<Notifications> {
    let NotifyTable { hide_approval_url, desktop, email, push, webhook } = notify;
    let mut names = vec!["email", "push"];
    names.extend(desktop.as_ref().map(|_| "desktop"));
    let given = webhook.iter().map(|it| &it.get_ref().name);
    for name in given.chain(approvers.iter().map(|it| &it.name)) {
        if name.get_ref().is_empty() || names.contains(&name.get_ref().as_str()) {
            let rule = "give each webhook and approver a name of its own, and not `desktop`, `email` or `push`";
            return Err(source.error(name.span(), rule));
        }
        names.push(name.get_ref());
    }

    let mut settings = Notifications { hide_approval_url, ..Notifications::default() };
    settings.channels.extend(email.map(|it| email_channel(source, it, extra_ca)).transpose()?);
    settings.channels.extend(push.map(|it| push_channel(source, it, issuer)).transpose()?);
    settings.channels.extend(desktop.map(|it| Channel {
        name: "desktop".to_owned(),
        audience: audience(it.users, it.groups),
        medium: Medium::Desktop,
    }));
    for table in webhook {
        settings.channels.push(webhook::channel(source, table)?);
    }
    for table in approvers {
        let approver = table.approver(source, &settings.approvers)?;
        settings.approvers.push(approver);
    }
    Ok(settings)
}

/// An empty list is nobody, so that removing the last name does not open a channel to all.
pub fn audience(users: Option<Vec<String>>, groups: Option<Vec<String>>) -> Audience {
    match (users, groups) {
        (None, None) => Audience::Everyone,
        (users, groups) => {
            Audience::Only { users: users.unwrap_or_default(), groups: groups.unwrap_or_default() }
        }
    }
}

fn email_channel(
    source: &Source,
    table: Spanned<EmailTable>,
    extra_ca: Option<Vec<u8>>,
) -> Result<Channel> {
    let span = table.span();
    let EmailTable { host, port, security, from, username, password, users, groups } =
        table.into_inner();
    let address = host.parse::<IpAddr>();
    if address.is_err() && url::Host::parse(&host).is_err() {
        return Err(source.error(span, "`host` is a name or an IP address, with no scheme or port"));
    }
    let is_local = host == "localhost" || address.is_ok_and(|it| it.is_loopback());
    if security == Security::None && !is_local {
        let rule =
            r#"mail goes unencrypted only to loopback; set `security` to "starttls" or "tls""#;
        return Err(source.error(span, rule));
    }
    // Each side would wait for the other to speak first (RFC 8314).
    if port == Some(465) && security != Security::Tls {
        return Err(source.error(span, r#"port 465 starts with TLS; set `security` to "tls""#));
    }
    let login = match (username, password) {
        (Some(username), Some(password)) => Some((username, source.secret(&password)?)),
        (None, None) => None,
        _ => return Err(source.error(span, "give both `username` and `password`, or neither")),
    };
    let mailer = Mailer::new(Relay { host, port, security, login, extra_ca }, &from);
    let medium = Medium::Email(Box::new(mailer.map_err(|problem| source.error(span, problem))?));
    Ok(Channel { name: "email".to_owned(), audience: audience(users, groups), medium })
}

fn push_channel(
    source: &Source,
    table: Spanned<PushTable>,
    issuer: &Identifier,
) -> Result<Channel> {
    let span = table.span();
    let PushTable { contact, services } = table.into_inner();
    if let Some(contact) = &contact
        && !["mailto", "https"].contains(&contact.get_ref().scheme())
    {
        return Err(source.error(contact.span(), "`contact` is a mailto: or https: URL"));
    }
    let known = || PushService::KNOWN.map(|it| Spanned::new(span.clone(), it.to_owned())).into();
    let services = services.unwrap_or_else(known).into_iter().map(|service| {
        service.get_ref().parse().map_err(|problem: &str| source.error(service.span(), problem))
    });
    let push = Push {
        vapid: Vapid::new(contact.map_or_else(|| issuer.to_string(), |it| it.into_inner().into())),
        services: services.collect::<Result<_>>()?,
    };
    Ok(Channel {
        name: "push".to_owned(),
        audience: Audience::Everyone,
        medium: Medium::Push(push),
    })
}

impl ApproverTable {
    fn approver(self, source: &Source, others: &[Approver]) -> Result<Approver> {
        let credential = source.secret(&self.credential)?;
        let credential_hash = secret::hash(&credential);
        let refuse = |problem: &str| Err(source.error(self.credential.span(), problem));
        if credential.len() < MIN_CREDENTIAL_CHARS
            || !credential.bytes().all(|it| it.is_ascii_graphic())
        {
            return refuse(&format!(
                "a credential is at least {MIN_CREDENTIAL_CHARS} ASCII characters with no space; `openssl rand -hex 32` makes one"
            ));
        }
        if others.iter().any(|other| other.credential_hash == credential_hash) {
            return refuse("another approver has this credential; give each its own");
        }
        let (url, key) = (webhook::url(source, &self.url)?, webhook::key(source, &self.secret)?);
        Ok(Approver {
            name: self.name.into_inner(),
            webhook: Webhook { url, key: Some(key), login: None },
            credential_hash,
            timeout: self.timeout.map_or(DEFAULT_TIMEOUT, Seconds::get),
        })
    }
}
