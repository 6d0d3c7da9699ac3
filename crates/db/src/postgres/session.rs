//! The settings that Sayso's statements run under, and how long they last.
//!
//! A pooler such as PgBouncer may run each transaction in another of the server's sessions, and
//! lends those to its other clients. So behind one, nothing is set or prepared beyond a transaction.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, Error};

/// The idle timeout frees the locks of a node that is cut off. A commit waits for the disk and for
/// any synchronous standby, also if the server's setting is lowered later. A server's own
/// `lock_timeout` would end the wait for a migration.
macro_rules! settings {
    (is_local = $is_local:literal) => {
        concat!(
            "SELECT set_config(name, value, ",
            $is_local,
            ") FROM (VALUES
                ('statement_timeout', '3s'),
                ('lock_timeout', '0'),
                ('idle_in_transaction_session_timeout', '5s'),
                ('synchronous_commit', CASE current_setting('synchronous_commit')
                    WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END)
            ) AS settings (name, value)"
        )
    };
}

/// A prepared statement keeps its plan, and one made while a table was small would go on reading all
/// of it. Every statement has an index to use, as SQLite needs one. That also goes for a plan
/// that suits any parameters, without which some statements are planned anew each time.
const FOR_SESSION: &str = concat!(
    "SET default_transaction_isolation = 'read committed';
     SET default_transaction_read_only = on;
     SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;
     SET plan_cache_mode = force_generic_plan;",
    settings!(is_local = false)
);

/// For a migration, which does read whole tables.
pub(super) const ANY_PLAN: &str = "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on";

pub(super) const FOR_TRANSACTION: &str = settings!(is_local = true);

pub(super) const BEGIN_POOLED_WRITE: &str =
    concat!("BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE;", settings!(is_local = true));

/// A standby refuses `READ WRITE`. A pooler can turn to one without closing our connection.
pub(super) const BEGIN_POOLED_READ: &str = concat!(
    "BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE; SET TRANSACTION READ ONLY;",
    settings!(is_local = true)
);

/// Other encodings lack characters that people write.
const CHECK_ENCODING: &str = "
    DO $$ BEGIN
        IF getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII') THEN
            RAISE 'the encoding is %; make a database with UTF8', getdatabaseencoding();
        END IF;
    END $$";

/// The driver sends both settings as it connects. A pooler opens its sessions without them.
const IS_OURS: &str = "
    SELECT COUNT(*) = 2 FROM pg_settings WHERE source = 'client'
        AND (name = 'client_encoding' OR (name = 'application_name' AND reset_val = $1))";

/// Whether the server's sessions are Sayso's own.
pub(super) struct Sessions {
    application_name: String,
    /// Never unset, since what is safe behind a pooler is safe on any connection.
    is_pooled: AtomicBool,
}

impl Sessions {
    pub fn new(config: &Config, is_pooled: bool) -> Self {
        let application_name = config.get_application_name().unwrap_or_default().to_owned();
        Self { application_name, is_pooled: is_pooled.into() }
    }

    pub fn are_pooled(&self) -> bool {
        self.is_pooled.load(Ordering::SeqCst)
    }

    /// Finds out about a new connection, without changing anything in its session.
    pub async fn is_ours(&self, client: &Client) -> Result<bool, Error> {
        if self.are_pooled() {
            return Ok(false);
        }
        let rows = client.query_typed(IS_OURS, &[(&self.application_name, Type::TEXT)]).await?;
        let is_ours = rows.first().map_or(Ok(false), |row| row.try_get(0))?;
        if !is_ours && !self.is_pooled.swap(true, Ordering::SeqCst) {
            tracing::debug!("PostgreSQL is behind a pooler, so nothing is kept in its sessions");
        }
        Ok(is_ours)
    }

    pub async fn set_up(&self, client: &Client) -> Result<(), Error> {
        if self.is_ours(client).await? {
            client.batch_execute(FOR_SESSION).await?;
        }
        client.batch_execute(CHECK_ENCODING).await
    }
}
