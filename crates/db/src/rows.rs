//! One statement for many rows of parameters.

use crate::Result;
use crate::value::{Param, ToValue, Value};

/// Marks in a statement for [`Tx::for_each`](crate::Tx::for_each), and what PostgreSQL puts before its table of rows.
const JOINS: [(&str, &str); 2] = [("{from rows}", "FROM"), ("{and rows}", ",")];
const UNLESS_LOCKED: &str = "{unless locked}";

/// The parameters of a statement, once for each time that it is to run.
#[derive(Default)]
pub struct Rows(pub(crate) Vec<Vec<Param<'static>>>);

impl Rows {
    pub fn push(&mut self, params: &[&dyn ToValue]) -> Result<()> {
        let own = |Param { kind, value }: Param<'_>| {
            let value = match value {
                Value::Text(text) => Value::Text(text.into_owned().into()),
                Value::Integer(number) => Value::Integer(number),
                Value::Null => Value::Null,
            };
            Param { kind, value }
        };
        self.0.push(params.iter().map(|it| it.to_param().map(own)).collect::<Result<_>>()?);
        Ok(())
    }
}

/// The statement for one row at a time.
pub(crate) fn for_one(statement: &str, has_row_locks: bool) -> String {
    let plain = JOINS.iter().fold(statement.to_owned(), |text, (mark, _)| text.replace(mark, ""));
    plain.replace(UNLESS_LOCKED, if has_row_locks { "FOR UPDATE SKIP LOCKED" } else { "" })
}

/// The statement for PostgreSQL, with an array for each of `width` parameters.
pub(crate) fn for_arrays(statement: &str, width: usize) -> String {
    let list =
        |prefix: &str| Vec::from_iter((1..=width).map(|it| format!("{prefix}{it}"))).join(", ");
    let table = format!("unnest({}) AS given ({})", list("$"), list("p"));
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
