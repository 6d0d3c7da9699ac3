//! Rust values as parameters and columns.

use std::borrow::Cow;

use jiff::Timestamp;
use sayso_protocol::{Identifier, Scope};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
}

/// Stores `T` as JSON text.
pub struct Json<T>(pub T);

/// A column type. A parameter has one even when it is `NULL`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Integer,
    Text,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Param<'a> {
    pub kind: Kind,
    pub value: Value<'a>,
}

impl Param<'_> {
    pub(crate) fn into_owned(self) -> Param<'static> {
        let value = match self.value {
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::Integer(number) => Value::Integer(number),
            Value::Null => Value::Null,
        };
        Param { kind: self.kind, value }
    }
}

pub trait Storable: Sync {
    const KIND: Kind;

    fn to_value(&self) -> Result<Value<'_>>;
}

/// [`Storable`] as a trait object.
pub trait ToValue: Sync {
    fn to_param(&self) -> Result<Param<'_>>;
}

impl<T: Storable> ToValue for T {
    fn to_param(&self) -> Result<Param<'_>> {
        Ok(Param { kind: T::KIND, value: self.to_value()? })
    }
}

macro_rules! to_value {
    ($($type:ty => |$this:ident| $kind:ident($value:expr),)*) => {$(
        impl Storable for $type {
            const KIND: Kind = Kind::$kind;

            fn to_value(&self) -> Result<Value<'_>> {
                let $this = self;
                Ok(Value::$kind($value))
            }
        }
    )*};
}

to_value! {
    i64 => |number| Integer(*number),
    bool => |flag| Integer(i64::from(*flag)),
    Timestamp => |time| Integer(time.as_millisecond()),
    str => |text| Text(text.into()),
    String => |text| Text(text.into()),
    Scope => |scope| Text(scope.to_string().into()),
    Identifier => |identifier| Text(identifier.canonical().into()),
}

impl<T: Storable + ?Sized> Storable for &T {
    const KIND: Kind = T::KIND;

    fn to_value(&self) -> Result<Value<'_>> {
        T::to_value(self)
    }
}

impl<T: Storable> Storable for Option<T> {
    const KIND: Kind = T::KIND;

    fn to_value(&self) -> Result<Value<'_>> {
        self.as_ref().map_or(Ok(Value::Null), T::to_value)
    }
}

impl<T: Serialize + Sync> Storable for Json<T> {
    const KIND: Kind = Kind::Text;

    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Text(serde_json::to_string(&self.0).map_err(corrupt)?.into()))
    }
}

/// The columns of one row, taken from left to right.
#[derive(Clone)]
pub struct Row(std::vec::IntoIter<Value<'static>>);

impl Row {
    pub(crate) fn new(columns: Vec<Value<'static>>) -> Self {
        Self(columns.into_iter())
    }

    pub fn take<T: FromRow>(&mut self) -> Result<T> {
        T::from_row(self)
    }

    /// For an enum that is stored as its serde name.
    pub fn take_variant<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_value(self.take::<Option<String>>()?.into()).map_err(corrupt)
    }
}

/// Something made from the next columns of a row.
pub trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self>;
}

impl FromRow for i64 {
    fn from_row(row: &mut Row) -> Result<Self> {
        match row.0.next() {
            Some(Value::Integer(number)) => Ok(number),
            _ => Err(corrupt("expected an integer")),
        }
    }
}

impl FromRow for String {
    fn from_row(row: &mut Row) -> Result<Self> {
        match row.0.next() {
            Some(Value::Text(text)) => Ok(text.into_owned()),
            _ => Err(corrupt("expected text")),
        }
    }
}

macro_rules! from_column {
    ($($type:ty => |$column:ident: $stored:ty| $value:expr,)*) => {$(
        impl FromRow for $type {
            fn from_row(row: &mut Row) -> Result<Self> {
                let $column: $stored = row.take()?;
                $value
            }
        }
    )*};
}

from_column! {
    bool => |number: i64| Ok(number != 0),
    Timestamp => |number: i64| Timestamp::from_millisecond(number).map_err(corrupt),
    Scope => |text: String| text.parse().map_err(corrupt),
    Identifier => |text: String| text.parse().map_err(corrupt),
}

impl<T: DeserializeOwned> FromRow for Json<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        serde_json::from_str(&row.take::<String>()?).map(Json).map_err(corrupt)
    }
}

/// One column that may be `NULL`.
impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        if let [Value::Null, ..] = row.0.as_slice() {
            row.0.next();
            return Ok(None);
        }
        row.take().map(Some)
    }
}

macro_rules! from_columns {
    ($(($($part:ident),*))*) => {$(
        impl<$($part: FromRow),*> FromRow for ($($part,)*) {
            fn from_row(row: &mut Row) -> Result<Self> {
                Ok(($(row.take::<$part>()?,)*))
            }
        }
    )*};
}

from_columns! { (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) }

fn corrupt(cause: impl ToString) -> Error {
    Error::Corrupt(cause.to_string())
}

/// That many columns, unread.
pub struct Skipped<const COLUMNS: usize>;

impl<const COLUMNS: usize> FromRow for Skipped<COLUMNS> {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.0.by_ref().take(COLUMNS).for_each(drop);
        Ok(Self)
    }
}
