//! One statement for many rows of parameters.

use crate::Result;
use crate::engine::owned;
use crate::sql::bound;
use crate::value::{Param, ToValue};

/// Marks in a statement for [`Tx::for_each`](crate::Tx::for_each), and what PostgreSQL puts before its table of rows.
const JOINS: [(&str, &str); 2] = [("{from rows}", "FROM"), ("{and rows}", ",")];
const UNLESS_LOCKED: &str = "{unless locked}";

/// The parameters of a statement, once for each time that it is to run.
#[derive(Default)]
pub struct Rows(pub(crate) Vec<Vec<Param<'static>>>);

impl Rows {
    pub fn push(&mut self, params: &[&dyn ToValue]) -> Result<()> {
        self.0.push(owned(bound(params)?));
        Ok(())
    }
}

/// The statement for one row at a time.
pub(crate) fn for_one(statement: &str, has_row_locks: bool) -> String {
    let plain = JOINS.iter().fold(statement.to_owned(), |text, (mark, _)| text.replace(mark, ""));
    plain.replace(UNLESS_LOCKED, if has_row_locks { "FOR UPDATE SKIP LOCKED" } else { "" })
}

/// The parameters, each an array, as the table `given`.
fn table(width: usize, numbering: [&str; 2]) -> String {
    let list =
        |prefix: &str| Vec::from_iter((1..=width).map(|it| format!("{prefix}{it}"))).join(", ");
    let [clause, column] = numbering;
    format!("unnest({}){clause} AS given ({}{column})", list("$"), list("p"))
}

/// A query for PostgreSQL whose rows start with the place of their parameters, from 1.
pub(crate) fn for_lookups(query: &str, width: usize) -> String {
    let (given, query) =
        (table(width, [" WITH ORDINALITY", ", place"]), query.replace('$', "given.p"));
    // `OFFSET` keeps it a subquery, which is run for each row as it would be alone.
    format!("SELECT given.place, found.* FROM {given}, LATERAL ({query} OFFSET 0) AS found")
}

/// The statement for PostgreSQL, with an array for each of `width` parameters.
pub(crate) fn for_arrays(statement: &str, width: usize) -> String {
    let table = table(width, ["", ""]);
    let mut named = statement.replace('$', "given.p");
    if let Some((before, (values, after))) =
        named.split_once("VALUES (").and_then(|(before, it)| Some((before, it.split_once(')')?)))
    {
        named = format!("{before}SELECT {values} FROM {table}{after}");
    }
    let joined = JOINS
        .iter()
        .fold(named, |text, (mark, word)| text.replace(mark, &format!("{word} {table}")));
    for_one(&joined, true)
}
