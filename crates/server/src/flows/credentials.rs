//! What a person changes themselves: their password, passkeys and devices.

use sayso_db::{Db, Tx};
use sayso_protocol::secret;
use url::Url;

use super::login::Entered;
use super::logins::Logins;
use super::passkeys::Enrolment;
use super::server::Server;
use super::{login, passwords};
use crate::model::audit::{Entry, Verb};
use crate::model::error::{Result, invalid_request};
use crate::model::notification::Device;
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::person::{NewPasskey, Person};
use crate::model::session::BrowserKey;
use crate::model::session::{Arrival, Checked, Login, LoginRefusal, Method, Session};
use crate::model::{paths, person};
use crate::store::{audit, credentials, locks, outbox, sessions};

const MAX_DEVICES: usize = 10;
const MAX_ENDPOINT_BYTES: usize = 2048;

pub enum Change {
    SetPassword { hash: String },
    RemovePassword,
    AddPasskey(Box<NewPasskey>),
    RenamePasskey { id: String, name: String },
    RemovePasskey { id: String },
}

impl Change {
    /// The change that a form asks for, if this session may make it.
    pub async fn read(
        server: &Server,
        session: &Session,
        name: &str,
        form: &Params,
    ) -> Checked<Self> {
        let id = || form.require("passkey").map(str::to_owned);
        Ok(match name {
            // Freshness was checked as the ceremony began, since a device can take a while.
            "add_passkey" => {
                let made = enrolment(server, session).finish(form).await?;
                made.map(|new| Self::AddPasskey(Box::new(new)))
            }
            _ if session.must_enrol => Err(LoginRefusal::forbidden("Add a passkey first.")),
            _ if !session.may_change_account(server.now()) => {
                Err(LoginRefusal::forbidden("Nothing was changed. Confirm who you are first."))
            }
            "set_password" => passwords::chosen(&server.logins, form)
                .await?
                .map(|hash| Self::SetPassword { hash }),
            "remove_password" => Ok(Self::RemovePassword),
            "rename_passkey" => {
                let id = id()?;
                person::passkey_name(form).map(|name| Self::RenamePasskey { id, name })
            }
            "remove_passkey" => Ok(Self::RemovePasskey { id: id()? }),
            _ => return Err(invalid_request("`change` names nothing that can be changed")),
        })
    }

    /// The transaction must be dropped after a refusal.
    async fn apply(self, logins: &Logins, tx: &mut Tx, session: &Session) -> Checked<()> {
        let (sub, by) = (&session.person.sub, Party::Person(session.person.sub.clone()));
        match self {
            Self::AddPasskey(new) => return credentials::add_passkey(tx, sub, *new).await,
            Self::RenamePasskey { id, name } => {
                return credentials::rename_passkey(tx, sub, &id, &name).await;
            }
            Self::SetPassword { hash } => passwords::store(tx, sub, Some(&hash), &by).await?,
            Self::RemovePassword => passwords::store(tx, sub, None, &by).await?,
            Self::RemovePasskey { id } => {
                if let Err(refusal) = credentials::remove_passkey(tx, sub, &id).await? {
                    return Ok(Err(refusal));
                }
            }
        }
        let left = logins.ways_of(tx, sub).await?;
        if !left.password && !left.passkey {
            return Ok(Err(LoginRefusal::invalid(
                "That is your last way to log in. Add another first.",
            )));
        }
        // They may have been opened with what is now gone.
        sessions::close_all(tx, sub, Some(session)).await?;
        Ok(Ok(()))
    }
}

pub fn enrolment<'a>(server: &'a Server, session: &'a Session) -> Enrolment<'a> {
    Enrolment { server, browser: &session.key, person: &session.person, page: paths::ACCOUNT }
}

/// A session that was only good for enrolling is replaced by one that goes on to `arrival`.
pub async fn change(
    server: &Server,
    session: &Session,
    change: Change,
    arrival: &Arrival,
) -> Checked<Option<Entered>> {
    let mut tx = locks::session(&server.db, session).await?;
    if let Err(refusal) = change.apply(&server.logins, &mut tx, session).await? {
        return Ok(Err(refusal));
    }
    if !session.must_enrol {
        return tx.commit().await.map(|()| Ok(None));
    }
    let sub = session.person.sub.clone();
    let epoch = sessions::close_all(&mut tx, &sub, None).await?;
    let login = Login { sub, epoch, method: Method::Passkey, time: server.now() };
    // Making a passkey is not using one, so it is fresh for nothing.
    Ok(Ok(Some(login::enter(server, arrival, tx, &session.key, &login, false).await?)))
}

/// Sets the credential that `form` has, and logs the person in. `None` if the invitation has just
/// been used.
pub async fn accept_invitation(
    invited: Enrolment<'_>,
    token: &str,
    form: &Params,
    arrival: &Arrival,
) -> Checked<Option<Entered>> {
    let Enrolment { server, browser, person: Person { sub, username, .. }, .. } = invited;
    let (method, chosen) = match Method::of(form) {
        Method::Passkey => (
            Method::Passkey,
            invited.finish(form).await?.map(|it| Change::AddPasskey(Box::new(it))),
        ),
        _ => (
            Method::Password,
            passwords::chosen(&server.logins, form).await?.map(|hash| Change::SetPassword { hash }),
        ),
    };
    let chosen = match chosen {
        Ok(chosen) => chosen,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (mut tx, by) = (locks::person(&server.db, Some(sub)).await?, Party::Person(sub.clone()));
    // Pairing a phone must not log out the computer that shows the code.
    let epoch = if server.is_public() {
        sessions::epoch(&mut tx, sub).await?
    } else {
        sessions::close_all(&mut tx, sub, None).await?
    };
    if !credentials::use_invitation(&mut tx, token).await? {
        return Ok(Ok(None));
    }
    audit::record(&mut tx, Entry::of_user(Verb::InvitationAccepted, &by, sub, username))?;
    if let Change::SetPassword { hash } = &chosen {
        passwords::store(&mut tx, sub, Some(hash), &by).await?;
    } else if let Change::AddPasskey(new) = chosen
        && let Err(refusal) = credentials::add_passkey(&mut tx, sub, *new).await?
    {
        return Ok(Err(refusal));
    }
    let login = Login { sub: sub.clone(), epoch, method, time: server.now() };
    let (accepted, until) = ((sub, epoch, method.as_str()), server.now() + REPEAT_WITHIN);
    sessions::begin_ceremony(&mut tx, &acceptance(browser, token), accepted, until).await?;
    Ok(Ok(Some(login::enter(server, arrival, tx, browser, &login, false).await?)))
}

/// For a second tap on an invitation, after which the browser drops the answer to the first.
const REPEAT_WITHIN: std::time::Duration = std::time::Duration::from_secs(30);

fn acceptance(browser: &BrowserKey, token: &str) -> String {
    sayso_protocol::secret::hash_parts(["accepted", &browser.0, token])
}

/// `None` unless this very browser has just accepted the invitation.
pub async fn accept_again(
    server: &Server,
    browser: &BrowserKey,
    token: &str,
    arrival: &Arrival,
) -> Result<Option<Entered>> {
    let mut tx = locks::person(&server.db, None).await?;
    let accepted: Option<(String, i64, String)> =
        sessions::take_ceremony(&mut tx, &acceptance(browser, token)).await?;
    let Some((sub, epoch, Some(method))) =
        accepted.map(|(sub, epoch, name)| (sub, epoch, Method::named(&name)))
    else {
        return Ok(None);
    };
    login::enter(
        server,
        arrival,
        tx,
        browser,
        &Login { sub, epoch, method, time: server.now() },
        false,
    )
    .await
    .map(Some)
}

pub async fn subscribe(server: &Server, session: &Session, form: &Params) -> Result<()> {
    let device = offered(server, form)?;
    let (mut tx, sub) = (locks::session(&server.db, session).await?, &session.person.sub);
    if outbox::devices_of(&mut tx, sub).await?.iter().filter(|id| **id != device.id).count()
        >= MAX_DEVICES
    {
        return Err(invalid_request(format!(
            "notifications are on for {MAX_DEVICES} devices already; turn some off first"
        )));
    }
    outbox::add_device(&mut tx, sub, &device).await?;
    tx.commit().await
}

pub async fn unsubscribe(db: &Db, session: &Session, id: &str) -> Result<()> {
    let mut tx = db.write().await?;
    outbox::remove_devices(&mut tx, &session.person.sub, id).await?;
    crate::store::wake(&mut tx, &session.party());
    Ok(tx.commit().await?)
}

fn offered(server: &Server, form: &Params) -> Result<Device> {
    let courier = &server.courier;
    let Some((push, keys)) = courier.settings.push().zip(courier.push_keys.as_ref()) else {
        return Err(invalid_request("this server sends no push notifications"));
    };
    let written = form.require("endpoint")?;
    if written.len() > MAX_ENDPOINT_BYTES {
        return Err(invalid_request(format!(
            "`endpoint` is longer than {MAX_ENDPOINT_BYTES} bytes"
        )));
    }
    let endpoint = Url::parse(written).ok().filter(|it| push.allows(it)).ok_or_else(|| {
        invalid_request("this browser's push service is not one that the operator allows")
    })?;
    let key_id = form.require("key_id")?;
    if !keys.is_valid(key_id) {
        return Err(invalid_request("the server's key has changed; reload the page and try again"));
    }
    let device = Device {
        id: secret::hash(written),
        endpoint,
        p256dh: form.require("p256dh")?.to_owned(),
        auth: form.require("auth")?.to_owned(),
        key_id: key_id.to_owned(),
    };
    device.builder().map_err(invalid_request)?;
    Ok(device)
}
