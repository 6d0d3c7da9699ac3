//! Mail over SMTP.

use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue, MIME_VERSION_1_0};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::Deserialize;

use super::message::{Failure, Notice, Sent};
use crate::model::error::Result;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    /// Nothing is sent unless the upgrade succeeds.
    #[default]
    Starttls,
    Tls,
    None,
}

pub struct Relay {
    pub host: String,
    pub port: Option<u16>,
    pub security: Security,
    /// A user name and a password.
    pub login: Option<(String, String)>,
    pub extra_ca: Option<Vec<u8>>,
}

#[derive(Clone)]
pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl Mailer {
    /// Makes no connection.
    pub fn new(relay: Relay, from: &str) -> Result<Self, String> {
        let from: Mailbox = from.parse().map_err(|_| {
            "`from` looks like sayso@example.com, or Sayso <sayso@example.com>".to_owned()
        })?;
        let trust = || relay.tls_parameters().map_err(|error| error.to_string());
        let (tls, usual_port) = match relay.security {
            Security::Starttls => (Tls::Required(trust()?), 587),
            Security::Tls => (Tls::Wrapper(trust()?), 465),
            Security::None => (Tls::None, 25),
        };
        let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(relay.host)
            .port(relay.port.unwrap_or(usual_port))
            .hello_name(ClientId::Domain(from.email.domain().to_owned()))
            .tls(tls);
        if let Some((username, password)) = relay.login {
            builder = builder.credentials(Credentials::new(username, password));
        }
        Ok(Self { transport: builder.build(), from })
    }

    /// `id` is the same on each attempt, so that a mailbox can drop a second copy.
    pub async fn send(&self, id: &str, to: &str, notice: &Notice) -> Sent {
        let to: Address = to.parse().map_err(Failure::permanent)?;
        // Keeps an out-of-office reply from coming back (RFC 3834).
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        let message = Message::builder()
            .from(self.from.clone())
            .to(to.into())
            .subject(&notice.title)
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".to_owned()))
            .header(MIME_VERSION_1_0)
            .header(ContentType::TEXT_PLAIN)
            .body(notice.text())
            .map_err(Failure::permanent)?;
        match self.transport.send(message).await {
            Ok(_) => Ok(()),
            // The library calls it the client's error when the server lacks an extension that we need.
            Err(error) if error.is_permanent() || error.is_client() => {
                Err(Failure::permanent(error))
            }
            Err(error) => Err(Failure::temporary(error)),
        }
    }
}

impl Relay {
    fn tls_parameters(&self) -> Result<TlsParameters, lettre::transport::smtp::Error> {
        let mut builder = TlsParameters::builder(self.host.clone());
        if let Some(pem) = &self.extra_ca {
            builder = builder.add_root_certificate(Certificate::from_pem(pem)?);
        }
        builder.build()
    }
}
