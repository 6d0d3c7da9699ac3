//! Each customer's records, in memory.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::extract::{FromRequestParts, State};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde_json::{Map, Value};

pub type Record = Map<String, Value>;

/// Whom the gateway named. A request straight to the shop names nobody, and sees every record.
pub struct Customer(Option<HeaderValue>);

impl Customer {
    fn may_see(&self, owner: &Self) -> bool {
        self.0.is_none() || self.0 == owner.0
    }
}

impl<S: Sync> FromRequestParts<S> for Customer {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parts.headers.get("sayso-subject").cloned()))
    }
}

#[derive(Clone, Default)]
pub struct Records(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    last_id: u64,
    rows: BTreeMap<u64, (Customer, Record)>,
}

pub async fn list(State(records): State<Records>, customer: Customer) -> Json<Vec<Record>> {
    let table = records.table();
    let visible = table.rows.values().filter(|(owner, _)| customer.may_see(owner));
    Json(visible.map(|(_, record)| record.clone()).collect())
}

impl Records {
    pub fn add(&self, customer: Customer, mut record: Record) -> (StatusCode, Json<Record>) {
        let mut table = self.table();
        table.last_id += 1;
        let id = table.last_id;
        record.insert("id".to_owned(), id.into());
        table.rows.insert(id, (customer, record.clone()));
        (StatusCode::CREATED, Json(record))
    }

    pub fn get(&self, customer: &Customer, id: u64) -> Option<Record> {
        let table = self.table();
        let (owner, record) = table.rows.get(&id)?;
        customer.may_see(owner).then(|| record.clone())
    }

    pub fn remove(&self, customer: &Customer, id: u64) -> Option<Record> {
        self.get(customer, id)?;
        self.table().rows.remove(&id).map(|(_, record)| record)
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
