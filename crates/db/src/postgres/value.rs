//! Integers and text, to and from PostgreSQL's types.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::value::{Kind, Param, Row, Value};
use crate::{Error, Result};

pub(super) fn type_of(param: &Param<'_>) -> Type {
    match param.kind {
        Kind::Integer => Type::INT8,
        Kind::Text => Type::TEXT,
    }
}

pub(super) fn encode(param: &Param<'_>) -> Box<dyn ToSql + Send + Sync> {
    match (&param.value, param.kind) {
        (Value::Integer(number), _) => Box::new(*number),
        (Value::Text(text), _) => Box::new(escape(text)),
        (Value::Null, Kind::Integer) => Box::new(None::<i64>),
        (Value::Null, Kind::Text) => Box::new(None::<String>),
    }
}

pub(super) fn decode(row: &tokio_postgres::Row) -> Result<Row> {
    let columns = row.columns().iter().enumerate().map(|(index, column)| {
        let value = match *column.type_() {
            Type::INT8 => get(row, index)?.map(Value::Integer),
            Type::INT4 => get::<i32>(row, index)?.map(|number| Value::Integer(number.into())),
            Type::BOOL => get::<bool>(row, index)?.map(|flag| Value::Integer(flag.into())),
            Type::NUMERIC => get(row, index)?.map(whole).transpose()?,
            _ => get(row, index)?.map(|text| Value::Text(unescape(text).into())),
        };
        Ok(value.unwrap_or(Value::Null))
    });
    columns.collect::<Result<_>>().map(Row::new)
}

fn get<'a, T: FromSql<'a>>(row: &'a tokio_postgres::Row, index: usize) -> Result<Option<T>> {
    row.try_get(index).map_err(|error| Error::Corrupt(super::describe(&error)))
}

/// The sum of `BIGINT`s is a `NUMERIC`.
fn whole(number: Decimal) -> Result<Value<'static>> {
    let whole = number.to_i64().filter(|_| number.is_integer());
    whole.map(Value::Integer).ok_or_else(|| Error::Corrupt("expected a 64-bit integer".into()))
}

/// PostgreSQL refuses NUL in text. Escaped, a request that holds one fares as it does on SQLite.
fn escape(text: &str) -> String {
    text.replace('\x01', "\x01\x02").replace('\0', "\x01\x01")
}

fn unescape(text: &str) -> String {
    text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01")
}
