//! A person's review of the tools in a group of MCP servers. The gateway enforces it.

use sayso_db::Db;
use sayso_protocol::Identifier;
use sayso_protocol::tools::{Handling, MAX_TOOLS, Survey, Verdicts};
use serde_json::json;

use crate::model::audit::{Entry, Noun, Verb};
use crate::model::error::{AdminError, Result, invalid_request};
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::session::Session;
use crate::store::{self, audit, locks, tools};

pub async fn note(
    db: &Db,
    resource: &Identifier,
    Survey { sub, server, tools: listed }: Survey,
) -> Result<Verdicts> {
    let place = (sub.as_str(), resource, server.as_str());
    if listed.as_ref().is_some_and(|it| it.len() > MAX_TOOLS) {
        return Err(invalid_request(format!("a server has at most {MAX_TOOLS} tools")));
    }
    if let Some(listed) = listed
        && !tools::are_noted(&mut db.read(), place, &listed).await?
    {
        let mut tx = locks::person(db, Some(&sub)).await?;
        tools::note(&mut tx, place, &listed).await?;
        store::wake(&mut tx, &Party::Person(sub.clone()));
        tx.commit().await?;
    }
    tools::verdicts(&mut db.read(), place).await
}

/// For a first review, before any agent has listed them.
pub async fn note_tools(db: &Db, resource: &Identifier, survey: Survey) -> Result<(), AdminError> {
    Ok(note(db, resource, survey).await.map(drop)?)
}

/// How many of a person's tools are new or have changed.
pub async fn unreviewed_tools(db: &Db, sub: &str) -> Result<usize, AdminError> {
    Ok(tools::unreviewed(&mut db.read(), sub).await?.len())
}

/// A tool that the form does not name, as it is now, is left as it is.
pub async fn choose(db: &Db, session: &Session, form: &Params) -> Result<()> {
    let (mut tx, sub, by) =
        (locks::session(db, session).await?, &session.person.sub, session.party());
    let mut changes = Vec::new();
    for tool in tools::of_person(&mut tx, sub).await? {
        let Some(written) = form.get(&tool.field()) else { continue };
        let choice =
            serde_json::from_value(json!(written)).ok().filter(|it: &Handling| tool.can_be(*it));
        let choice = choice
            .ok_or_else(|| invalid_request("a tool's rule has changed; open the page again"))?;
        if choice != tool.handling() || tool.needs_review() {
            // What only repeats the rule must not outlast it.
            tools::choose(&mut tx, sub, &tool, Some(choice).filter(|it| Some(*it) != tool.rule))
                .await?;
            changes.push(format!("{}: {written}", sayso_protocol::text::plain(&tool.name, 100)));
        }
    }
    if !changes.is_empty() {
        let entry = Entry::new(Noun::Tools, Verb::Reviewed, &by, sub).about(Some(sub), None);
        audit::record(&mut tx, entry.saying(changes.join(", ")))?;
        store::wake(&mut tx, &by);
    }
    tx.commit().await
}
