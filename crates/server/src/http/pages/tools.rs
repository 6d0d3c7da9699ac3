//! The page on which a person says which tools may be used without asking.

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, Uri};
use sayso_protocol::text;
use sayso_protocol::tools::{Handling, TOOLS_PATH};
use serde_json::Value;

use super::fields::{Span, spans};
use super::views::{self, DiffLine, Shown};
use super::{Frame, Page};
use crate::flows::tools;
use crate::http::Shared;
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::tool::StoredTool;
use crate::store;

const MAX_SUMMARY_CHARS: usize = 140;
/// Of all diffs on the page together.
const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Template)]
#[template(path = "tools.html")]
struct ToolsPage {
    frame: Frame,
    csrf: String,
    is_saved: bool,
    /// Those that need the person come first.
    sections: Vec<Section>,
}

struct Section {
    server: String,
    needs_review: bool,
    rows: Vec<Row>,
}

struct Row {
    tool: StoredTool,
    summary: String,
    definition: Vec<Span>,
    change: Vec<DiffLine>,
    says_it_reads: bool,
    says_it_reaches_out: bool,
}

impl Row {
    fn new(tool: StoredTool, patience: std::time::Duration) -> Self {
        let definition = tool.definition();
        let hint = |name: &str| {
            definition.pointer(&format!("/annotations/{name}")) == Some(&Value::Bool(true))
        };
        let change =
            match tool.has_changed().then(|| views::diff(&tool.known, &tool.latest, patience).0) {
                Some(Shown::Diff(lines)) => lines,
                _ => Vec::new(),
            };
        Self {
            summary: text::plain(
                definition.get("description").and_then(Value::as_str).unwrap_or_default(),
                MAX_SUMMARY_CHARS,
            ),
            says_it_reads: hint("readOnlyHint") && !hint("destructiveHint"),
            says_it_reaches_out: hint("openWorldHint"),
            definition: spans(&tool.latest),
            change,
            tool,
        }
    }

    fn is_suggested(&self) -> bool {
        self.says_it_reads
            && !self.says_it_reaches_out
            && self.tool.needs_review()
            && !self.tool.has_changed()
    }

    /// Each value with its words, and whether it is ticked.
    fn choices(&self) -> Vec<(&'static str, &'static str, bool)> {
        let ticked = if self.is_suggested() { Handling::Safe } else { self.tool.handling() };
        let all = [
            (Handling::Safe, "safe", "Allow"),
            (Handling::Ask, "ask", "Ask me"),
            (Handling::Hidden, "hidden", "Hide"),
        ];
        all.into_iter()
            .filter(|it| self.tool.can_be(it.0))
            .map(|(it, value, words)| (value, words, it == ticked))
            .collect()
    }
}

impl ToolsPage {
    fn count(&self, is_counted: fn(&Row) -> bool) -> usize {
        self.sections.iter().flat_map(|it| &it.rows).filter(|it| is_counted(it)).count()
    }

    fn suggested(&self) -> usize {
        self.count(Row::is_suggested)
    }

    fn unreviewed(&self) -> usize {
        self.count(|it| it.tool.needs_review())
    }
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let (session, query) =
        (super::session_at(&server, &headers, &uri).await?, Params::from_query(&uri)?);
    let mut all = store::tools::of_person(&mut server.db.read(), &session.person.sub).await?;
    all.retain(|it| {
        it.rule != Some(Handling::Hidden) && server.resources.find(it.resource.as_str()).is_some()
    });
    all.sort_by_key(|it| (!it.needs_review(), !it.has_changed()));
    let has_several =
        all.windows(2).any(|it| matches!(it, [one, other] if one.resource != other.resource));
    let page = move || {
        let (mut sections, began) = (Vec::<Section>::new(), std::time::Instant::now());
        for tool in all {
            let name = if has_several {
                format!("{}, at {}", tool.server, server.resources.label_of(&tool.resource))
            } else {
                tool.server.clone()
            };
            let (needs_review, row) = (
                tool.needs_review(),
                Row::new(tool, DIFF_PATIENCE.saturating_sub(began.elapsed())),
            );
            match sections
                .last_mut()
                .filter(|it| it.server == name && it.needs_review == needs_review)
            {
                Some(section) => section.rows.push(row),
                None => sections.push(Section { server: name, needs_review, rows: vec![row] }),
            }
        }
        let frame = Frame::of(&server.site, &session, TOOLS_PATH).after(&query);
        super::render(&ToolsPage {
            frame,
            csrf: session.csrf_token(),
            is_saved: query.get("done").is_some(),
            sections,
        })
    };
    tokio::task::spawn_blocking(page).await.map_err(Error::internal)?
}

pub async fn save(State(server): Shared, headers: HeaderMap, form: Result<Params>) -> Page {
    let form = form?;
    let session =
        super::unfinished::sender_of(&server, &headers, &form, (TOOLS_PATH, "Save the tools"))
            .await?;
    tools::choose(&server.db, &session, &form).await?;
    Ok(Redirect::to(&format!("{}?done=yes", server.site.join(TOOLS_PATH))).into_response())
}
