//! What a person can change on their account page.

use sayso_db::Tx;

use crate::Server;
use crate::error::invalid_request;
use crate::params::Params;
use crate::party::Party;
use crate::people::passkeys::store::{self, NewPasskey};
use crate::people::ways::{Checked, Refusal};
use crate::people::{Session, password};

pub(super) enum Change {
    SetPassword { hash: String },
    RemovePassword,
    AddPasskey(Box<NewPasskey>),
    RenamePasskey { id: String, name: String },
    RemovePasskey { id: String },
}

/// What the page says after the change of this name.
pub(super) fn outcome(name: &str) -> Option<&'static str> {
    Some(match name {
        "set_password" => "Your password is set. Other browsers are logged out.",
        "remove_password" => "Your password is removed. Other browsers are logged out.",
        "add_passkey" => "The passkey is added.",
        "rename_passkey" => "The passkey is renamed.",
        "remove_passkey" => "The passkey is removed. Other browsers are logged out.",
        _ => return None,
    })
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
                let made = session.enrolment(server).finish(form).await?;
                made.map(|new| Self::AddPasskey(Box::new(new)))
            }
            _ if session.must_enrol => Err(Refusal::forbidden("Add a passkey first.")),
            _ if !session.may_change_account(server) => {
                Err(Refusal::forbidden("Nothing was changed. Confirm who you are first."))
            }
            "set_password" => {
                password::chosen(server, form).await?.map(|hash| Self::SetPassword { hash })
            }
            "remove_password" => Ok(Self::RemovePassword),
            "rename_passkey" => {
                let id = id()?;
                store::name_in(form).map(|name| Self::RenamePasskey { id, name })
            }
            "remove_passkey" => Ok(Self::RemovePasskey { id: id()? }),
            _ => return Err(invalid_request("`change` names nothing that can be changed")),
        })
    }

    /// The transaction holds the account, and must be dropped after a refusal.
    pub async fn apply(self, server: &Server, tx: &mut Tx, session: &Session) -> Checked<()> {
        let (sub, by) = (&session.person.sub, Party::Person(session.person.sub.clone()));
        match self {
            Self::AddPasskey(new) => return store::add(tx, sub, *new).await,
            Self::RenamePasskey { id, name } => return store::rename(tx, sub, &id, &name).await,
            Self::SetPassword { hash } => password::store(tx, sub, Some(&hash), &by).await?,
            Self::RemovePassword => password::store(tx, sub, None, &by).await?,
            Self::RemovePasskey { id } => {
                if let Err(refusal) = store::remove(tx, sub, &id).await? {
                    return Ok(Err(refusal));
                }
            }
        }
        let left = server.logins.ways_of(tx, sub).await?;
        if !left.password && !left.passkey {
            return Ok(Err(Refusal::invalid(
                "That is your last way to log in. Add another first.",
            )));
        }
        // They may have been opened with what is now gone.
        Session::close_all(tx, sub, Some(session)).await?;
        Ok(Ok(()))
    }
}
