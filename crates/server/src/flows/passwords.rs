//! Passwords: Argon2id, throttled, and off the async threads.

use std::ops::RangeInclusive;
use std::time::Duration;

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Argon2, ParamsBuilder};
use http::StatusCode;
use sayso_db::Tx;
use sayso_net::{Busy, Peer};
use tokio::sync::Semaphore;

use super::logins::Logins;
use super::server::Server;
use crate::model::audit::{Entry, Verb};
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::person::normalized;
use crate::model::session::{BrowserKey, Checked, Login, LoginRefusal, Method};
use crate::store::{attempts, audit, people, sessions};

const PASSWORD_CHARS: RangeInclusive<usize> = 8..=1024;
pub const THROTTLE_WINDOW: Duration = Duration::from_secs(15 * 60);
/// More than the library's default of 19 MiB, which makes each guess dearer.
const MEMORY_KIB: u32 = 32 * 1024;
/// Each hash takes that memory and a core.
static HASHERS: Semaphore = Semaphore::const_new(2);
/// Checks in progress. Anyone can start one, so their queue must not fill the server.
static CHECKS: Semaphore = Semaphore::const_new(128);
/// The same from known browsers, which strangers then cannot crowd out.
static KNOWN_CHECKS: Semaphore = Semaphore::const_new(32);

/// The hash of a password that may be set.
pub async fn hash_new(password: &str) -> Checked<String> {
    if !PASSWORD_CHARS.contains(&password.chars().count()) || password.contains(char::is_control) {
        let (least, most) = PASSWORD_CHARS.into_inner();
        let rule = format!("A password is one line of {least} to {most} characters.");
        return Ok(Err(LoginRefusal::invalid(rule)));
    }
    let _place = CHECKS.try_acquire().map_err(|_| Busy)?;
    hash(password).await.map(Ok)
}

/// The hash of the new password in a person's form.
pub async fn chosen(logins: &Logins, form: &Params) -> Checked<String> {
    if !logins.passwords_suffice() {
        return Ok(Err(LoginRefusal::forbidden("Passwords cannot be set here.")));
    }
    if form.get("new_password") != form.get("repeated_password") {
        return Ok(Err(LoginRefusal::invalid("The two passwords differ.")));
    }
    hash_new(form.get("new_password").unwrap_or_default()).await
}

/// Sets a password or, with no hash, removes it. Also lifts a lockout.
pub async fn store(tx: &mut Tx, sub: &str, hash: Option<&str>, by: &Party) -> Result<()> {
    let username = people::set_password(tx, sub, hash).await?;
    let verb = if hash.is_some() { Verb::PasswordSet } else { Verb::PasswordRemoved };
    audit::record(tx, Entry::of_user(verb, by, sub, &username))
}

pub async fn check(
    server: &Server,
    browser: &BrowserKey,
    peer: Peer,
    username: &str,
    password: &str,
    when_wrong: &str,
) -> Checked<Login> {
    let (username, network) = (normalized(username), peer.network().to_string());
    let known = sessions::known_browser(&mut server.db.read(), browser, &username).await?;
    let (checks, by_person, by_address) = match &known {
        Some(id) => (&KNOWN_CHECKS, ["login with", id], None),
        None => (&CHECKS, ["login", &username], Some(["login from", &network])),
    };
    let _place = checks.try_acquire().map_err(|_| Busy)?;
    // Counted before the hash is checked, so that guesses sent together cannot pass the limit.
    let mut tx = server.db.write().await?;
    for (name, limit) in [
        (by_address, server.limits.failed_logins_per_address),
        (Some(by_person), server.limits.failed_logins_per_person),
    ] {
        let Some(name) = &name else { continue };
        if let Some(wait) = attempts::count(&mut tx, name, limit, THROTTLE_WINDOW).await? {
            let minutes = wait.as_secs().div_ceil(60);
            let message = format!("Too many attempts. Try again in {minutes} min.");
            return Ok(Err(LoginRefusal { status: StatusCode::TOO_MANY_REQUESTS, message }));
        }
    }
    let found = people::password_of(&mut tx, &username).await?;
    tx.commit().await?;

    let Some((sub, epoch, stored)) = found else {
        // As slow as a wrong password, so that timing does not tell which names exist.
        hash(password).await?;
        return Ok(Err(LoginRefusal::forbidden(when_wrong)));
    };
    if !verify(password, &stored).await? {
        return Ok(Err(LoginRefusal::forbidden(when_wrong)));
    }
    let mut tx = server.db.write().await?;
    if let Some(by_address) = &by_address {
        attempts::excuse(&mut tx, by_address).await?;
    }
    attempts::forget(&mut tx, &by_person).await?;
    tx.commit().await?;
    Ok(Ok(Login { sub, epoch, method: Method::Password, time: server.now() }))
}

async fn hash(password: &str) -> Result<String> {
    let password = password.to_owned();
    let params = ParamsBuilder::new().m_cost(MEMORY_KIB).build().map_err(Error::internal)?;
    let hashed =
        off_thread(move || Argon2::from(params).hash_password(password.as_bytes())).await?;
    Ok(hashed.map_err(Error::internal)?.to_string())
}

async fn verify(password: &str, stored: &str) -> Result<bool> {
    let (password, stored) =
        (password.to_owned(), PasswordHash::new(stored).map_err(Error::internal)?);
    off_thread(move || Argon2::default().verify_password(password.as_bytes(), &stored).is_ok())
        .await
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let slot = HASHERS.acquire().await.map_err(Error::internal)?;
    let holding_slot = move || {
        let _slot = slot;
        work()
    };
    tokio::task::spawn_blocking(holding_slot).await.map_err(Error::internal)
}
