//! Default works: the budget of an agent that cannot ask for one.
//!
//! It hangs on the connection and not on a token, so it can end and be renewed with no new login.

mod token;

use sayso_db::Sql;
pub use token::token;

use crate::error::Result;
use crate::works::Line;

/// The connection's latest default work, which may have ended.
pub async fn latest(sql: &mut Sql, connection_id: &str) -> Result<Option<Line>> {
    let query = "SELECT default_work FROM connections WHERE id = $1 AND default_work IS NOT NULL";
    match sql.optional::<String>(query, &[&connection_id]).await? {
        Some(work_id) => Line::find(sql, &work_id).await,
        None => Ok(None),
    }
}
