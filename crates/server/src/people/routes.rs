//! The paths of the pages for logging in and for credentials.

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::{account, company, invitation, login, passkeys};
use crate::Server;
use crate::routes::{ACCOUNT, COMPANY, INVITATION, LOGIN};

/// `at` puts a path below the issuer's own.
pub fn routes(at: impl Fn(&str) -> String) -> Router<Arc<Server>> {
    let for_script = |page| at(&format!("{page}/passkey"));
    Router::new()
        .without_v07_checks()
        .route(&at(LOGIN), get(login::show).post(login::log_in))
        .route(&for_script(LOGIN), post(passkeys::challenge))
        .route(&at(COMPANY), get(company::come_back))
        .route(&at("/logout"), post(login::log_out))
        .route(&at(ACCOUNT), get(account::show).post(account::change))
        .route(&for_script(ACCOUNT), post(account::passkey_options))
        .route(&at(INVITATION), get(invitation::show).post(invitation::accept))
        .route(&for_script(INVITATION), post(invitation::passkey_options))
}
