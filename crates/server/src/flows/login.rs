//! Opening and closing sessions, and fresh authentication: a person who is logged in shows again
//! who they are, for one page.

use sayso_db::Db;
use sayso_net::Peer;
use sayso_protocol::Identifier;

use super::server::Server;
use super::{passkeys, passwords};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::paths;
use crate::model::session::{Arrival, BrowserKey, Checked, Login, LoginRefusal, Method, Session};
use crate::store::locks::Locked;
use crate::store::{locks, people, sessions};

/// A new session's key, and where its browser goes.
pub struct Entered {
    pub key: BrowserKey,
    pub url: String,
}

/// Also one that must still enrol. Turning a method off ends the sessions that it opened.
pub async fn session(server: &Server, key: BrowserKey) -> Result<Option<Session>> {
    let (mut sql, logins) = (server.db.read(), &server.logins);
    let Some(session) = sessions::find(&mut sql, key).await? else { return Ok(None) };
    let sub = &session.person.sub;
    let must_enrol = session.method == Method::Password && logins.require_passkeys;
    let is_allowed = match session.method {
        Method::Password if must_enrol => {
            logins.passwords && people::credentials(&mut sql, sub).await?.passkeys == 0
        }
        Method::Password => logins.passwords,
        Method::Passkey => logins.passkeys.is_some(),
        Method::Company => {
            logins.ways_of(&mut sql, sub).await?.company.is_some()
                && !logins.company_refuses(&mut sql, sub).await?
        }
    };
    Ok(is_allowed.then_some(Session { must_enrol, ..session }))
}

/// For a login that has just been checked, and so is fresh for the page that it leads to.
pub async fn open(
    server: &Server,
    arrival: &Arrival,
    old_key: &BrowserKey,
    login: &Login,
) -> Result<Entered> {
    enter(server, arrival, locks::person(&server.db, Some(&login.sub)).await?, old_key, login, true)
        .await
}

pub async fn log_out(db: &Db, key: &BrowserKey) -> Result<()> {
    let mut tx = db.write().await?;
    sessions::close(&mut tx, key).await?;
    Ok(tx.commit().await?)
}

/// Commits, with a new session in place of whatever `old_key` stood for.
pub async fn enter(
    server: &Server,
    arrival: &Arrival,
    mut tx: Locked,
    old_key: &BrowserKey,
    login: &Login,
    is_fresh: bool,
) -> Result<Entered> {
    let (page, url) = match login.method == Method::Password && server.logins.require_passkeys {
        true => (paths::ACCOUNT, by_way_of(&server.site, paths::ACCOUNT, &arrival.page)),
        false => (arrival.page.as_str(), server.site.join(&arrival.page)),
    };
    people::set_locale(&mut tx, &login.sub, arrival).await?;
    sessions::close(&mut tx, old_key).await?;
    let key =
        sessions::open(&mut tx, login, is_fresh.then_some(page), server.lifetimes.session.get())
            .await?;
    sessions::remember_browser(&mut tx, old_key, &key, &login.sub).await?;
    tx.commit().await?;
    Ok(Entered { key, url })
}

pub fn by_way_of(issuer: &Identifier, first: &str, next: &str) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", next).finish();
    format!("{}?{query}", issuer.join(first))
}

pub async fn by_password(
    server: &Server,
    key: &BrowserKey,
    peer: Peer,
    params: &Params,
) -> Checked<Login> {
    if !server.logins.passwords {
        return Ok(Err(LoginRefusal::forbidden("Passwords are turned off here.")));
    }
    let field = |name| params.get(name).unwrap_or_default();
    let wrong = "That user name and password do not match.";
    let checked =
        passwords::check(server, key, peer, field("username"), field("password"), wrong).await?;
    if let (Ok(login), true) = (&checked, server.logins.require_passkeys)
        && people::credentials(&mut server.db.read(), &login.sub).await?.passkeys > 0
    {
        return Ok(Err(LoginRefusal::forbidden(
            "Use your passkey. Your password no longer logs you in.",
        )));
    }
    Ok(checked)
}

pub async fn again(
    server: &Server,
    session: &Session,
    peer: Peer,
    page: &str,
    form: &Params,
) -> Checked<Login> {
    let checked = if Method::of(form) == Method::Passkey {
        passkeys::check(server, &session.key, page, Some(&session.person.sub), form).await?
    } else if server.logins.ways_of(&mut server.db.read(), &session.person.sub).await?.password {
        let (name, given) = (&session.person.username, form.get("password").unwrap_or_default());
        passwords::check(server, &session.key, peer, name, given, "That password is not right.")
            .await?
    } else {
        Err(LoginRefusal::forbidden("Confirm who you are first. A password cannot do that here."))
    };
    Ok(checked.and_then(|login| match login.sub == session.person.sub {
        true => Ok(login),
        false => Err(LoginRefusal::forbidden("That passkey is for another account.")),
    }))
}
