//! Integers and text, to and from PostgreSQL's types.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::value::{Kind, Param, Row, Value};
use crate::{Error, Result};

/// A parameter with its type, since PostgreSQL would infer another in `$1 > 0`, and none in `$1 IS NULL`.
pub(super) type Typed = (Box<dyn ToSql + Send + Sync>, Type);

pub(super) fn typed(param: &Param<'_>) -> Typed {
    match param.kind {
        Kind::Integer => (encode(param), Type::INT8),
        Kind::Text => (encode(param), Type::TEXT),
    }
}

/// An array for each column.
pub(super) fn arrays(rows: &[Vec<Param<'_>>]) -> Vec<Typed> {
    let array = |(at, first): (usize, &Param<'_>)| -> Typed {
        let column = rows.iter().filter_map(|it| it.get(at)).map(|it| &it.value);
        match first.kind {
            Kind::Integer => {
                let numbers = column
                    .map(|it| if let Value::Integer(number) = it { Some(*number) } else { None });
                (Box::new(Vec::from_iter(numbers)), Type::INT8_ARRAY)
            }
            Kind::Text => {
                let texts = column
                    .map(|it| if let Value::Text(text) = it { Some(escape(text)) } else { None });
                (Box::new(Vec::from_iter(texts)), Type::TEXT_ARRAY)
            }
        }
    };
    rows.first().into_iter().flatten().enumerate().map(array).collect()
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
