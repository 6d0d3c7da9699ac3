//! Passwords: Argon2id, throttled, and off the async threads.

use std::ops::RangeInclusive;
use std::time::Duration;

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Argon2, ParamsBuilder};
use http::StatusCode;
use sayso_net::{Busy, Peer};
use tokio::sync::Semaphore;

use super::normalized;
use crate::error::{AdminError, Error, Result};
use crate::{Server, attempts};

const PASSWORD_CHARS: RangeInclusive<usize> = 8..=1024;
const THROTTLE_WINDOW: Duration = Duration::from_secs(15 * 60);

/// From this size on, glibc gives a freed block back to the system. It keeps smaller ones without
/// reusing them, so with the library's default of 19 MiB each login would add that to the process.
const MEMORY_KIB: u32 = 32 * 1024;

/// Each hash takes that memory and a core.
static HASHERS: Semaphore = Semaphore::const_new(2);

/// Checks in progress. Anyone can start one, so their queue must not fill the server.
static CHECKS: Semaphore = Semaphore::const_new(128);

pub enum Rejection {
    Wrong,
    Throttled(Duration),
}

impl Rejection {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Wrong => StatusCode::FORBIDDEN,
            Self::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    pub fn message(&self, when_wrong: &str) -> String {
        match self {
            Self::Wrong => when_wrong.to_owned(),
            Self::Throttled(wait) => {
                format!("Too many attempts. Try again in {} min.", wait.as_secs().div_ceil(60))
            }
        }
    }
}

pub(super) async fn hash_new(password: &str) -> Result<String, AdminError> {
    if !PASSWORD_CHARS.contains(&password.chars().count()) || password.contains(char::is_control) {
        let (least, most) = PASSWORD_CHARS.into_inner();
        let rule = format!("a password is one line of {least} to {most} characters");
        return Err(AdminError::Refused(rule));
    }
    Ok(hash(password).await?)
}

/// The `sub` of the person whose password this is.
pub async fn check_password(
    server: &Server,
    peer: Peer,
    username: &str,
    password: &str,
) -> Result<Result<String, Rejection>> {
    let _place = CHECKS.try_acquire().map_err(|_| Busy)?;
    let (username, network) = (normalized(username), peer.network().to_string());
    let (by_person, by_address) = (["login", &username], ["login from", &network]);
    // Counted before the hash is checked, so that guesses sent together cannot pass the limit.
    let mut tx = server.db.write().await?;
    for (name, limit) in [
        (&by_address, server.limits.failed_logins_per_address),
        (&by_person, server.limits.failed_logins_per_person),
    ] {
        if let Some(wait) = attempts::count(&mut tx, name, limit, THROTTLE_WINDOW).await? {
            return Ok(Err(Rejection::Throttled(wait)));
        }
    }
    let query = "SELECT sub, password_hash FROM people
                 WHERE username = $1 AND password_hash IS NOT NULL";
    let found: Option<(String, String)> = tx.optional(query, &[&username]).await?;
    tx.commit().await?;

    let Some((sub, stored)) = found else {
        // As slow as a wrong password, so that timing does not tell which names exist.
        hash(password).await?;
        return Ok(Err(Rejection::Wrong));
    };
    if !verify(password, &stored).await? {
        return Ok(Err(Rejection::Wrong));
    }
    let mut tx = server.db.write().await?;
    attempts::excuse(&mut tx, &by_address).await?;
    attempts::forget(&mut tx, &by_person).await?;
    tx.commit().await?;
    Ok(Ok(sub))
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
    let turn = HASHERS.acquire().await.map_err(Error::internal)?;
    let holding_turn = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(holding_turn).await.map_err(Error::internal)
}
