//! The tools that each person has been offered, and their choices.

use sayso_db::{FromRow, Json, Row, Sql, Tx};
use sayso_protocol::tools::{Handling, Tool, Verdict, Verdicts};
use sayso_protocol::{Identifier, secret};

use crate::model::error::Result;
use crate::model::tool::StoredTool;

/// A person, a group, and one of its servers.
pub type Place<'a> = (&'a str, &'a Identifier, &'a str);
type Stored = Option<Json<Handling>>;

impl FromRow for StoredTool {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let ((resource, server, name), (known, latest)) = (row.take()?, row.take()?);
        let (rule, choice): (Stored, Stored) = row.take()?;
        Ok(Self {
            resource,
            server,
            name,
            known,
            latest,
            rule: rule.map(|it| it.0),
            choice: choice.map(|it| it.0),
        })
    }
}

/// Those that are listed now.
pub async fn of_person(sql: &mut Sql, sub: &str) -> Result<Vec<StoredTool>> {
    let query = "SELECT resource, server, name, known, latest, rule, choice FROM tools
                 WHERE sub = $1 AND latest IS NOT NULL ORDER BY resource, server, name";
    Ok(sql.all(query, &[&sub]).await?)
}

pub async fn any(sql: &mut Sql, sub: &str) -> Result<bool> {
    Ok(sql
        .optional::<String>("SELECT name FROM tools WHERE sub = $1 LIMIT 1", &[&sub])
        .await?
        .is_some())
}

/// The server of each tool that needs a review, and whether that is because it has changed.
pub async fn unreviewed(sql: &mut Sql, sub: &str) -> Result<Vec<(String, bool)>> {
    let query = "SELECT server, known_hash, latest_hash FROM tools
                 WHERE sub = $1 AND latest_hash IS NOT NULL AND (latest_hash <> known_hash OR COALESCE(rule, choice) IS NULL)
                   AND COALESCE(rule, '') <> $2 AND COALESCE(choice, '') <> $2";
    let found: Vec<(String, String, String)> =
        sql.all(query, &[&sub, &Json(Handling::Hidden)]).await?;
    Ok(found.into_iter().map(|(server, known, latest)| (server, known != latest)).collect())
}

pub async fn verdicts(sql: &mut Sql, (sub, resource, server): Place<'_>) -> Result<Verdicts> {
    let query = "SELECT name, known_hash, choice FROM tools WHERE sub = $1 AND resource = $2 AND server = $3";
    let found: Vec<(String, String, Stored)> = sql.all(query, &[&sub, resource, &server]).await?;
    Ok(found
        .into_iter()
        .map(|(name, known, choice)| (name, Verdict { known, choice: choice.map(|it| it.0) }))
        .collect())
}

/// Whether exactly these are noted as listed.
pub async fn are_noted(
    sql: &mut Sql,
    (sub, resource, server): Place<'_>,
    tools: &[Tool],
) -> Result<bool> {
    let query = "SELECT name, latest_hash, rule FROM tools WHERE sub = $1 AND resource = $2 AND server = $3 AND latest_hash IS NOT NULL";
    let found: Vec<(String, String, Stored)> = sql.all(query, &[&sub, resource, &server]).await?;
    let found = std::collections::HashMap::<_, _>::from_iter(
        found.into_iter().map(|(name, hash, rule)| (name, (hash, rule.map(|it| it.0)))),
    );
    Ok(found.len() == tools.len()
        && tools
            .iter()
            .all(|it| found.get(&it.name) == Some(&(secret::hash(&it.definition), it.rule))))
}

/// One that is no longer listed is remembered if it has a rule or a choice, since it could come back changed.
pub async fn note(tx: &mut Tx, (sub, resource, server): Place<'_>, tools: &[Tool]) -> Result<()> {
    let unlist = "UPDATE tools SET latest = NULL, latest_hash = NULL WHERE sub = $1 AND resource = $2 AND server = $3";
    tx.execute(unlist, &[&sub, resource, &server]).await?;
    let insert = "INSERT INTO tools (sub, resource, server, name, known, known_hash, latest, latest_hash, rule)
                  VALUES ($1, $2, $3, $4, $5, $6, $5, $6, $7)
                  ON CONFLICT (sub, resource, server, name) DO UPDATE SET latest = $5, latest_hash = $6, rule = $7";
    for Tool { name, definition, rule } in tools {
        tx.execute(
            insert,
            &[
                &sub,
                resource,
                &server,
                name,
                definition,
                &secret::hash(definition),
                &rule.map(Json),
            ],
        )
        .await?;
    }
    let forget = "DELETE FROM tools WHERE sub = $1 AND resource = $2 AND server = $3 AND latest IS NULL AND COALESCE(rule, choice) IS NULL";
    Ok(tx.execute(forget, &[&sub, resource, &server]).await.map(drop)?)
}

/// Also accepts its present definition.
pub async fn choose(
    tx: &mut Tx,
    sub: &str,
    tool: &StoredTool,
    choice: Option<Handling>,
) -> Result<()> {
    let update = "UPDATE tools SET known = latest, known_hash = latest_hash, choice = $5
                  WHERE sub = $1 AND resource = $2 AND server = $3 AND name = $4";
    Ok(tx
        .execute(update, &[&sub, &tool.resource, &tool.server, &tool.name, &choice.map(Json)])
        .await
        .map(drop)?)
}
