//! Booking a table, and giving it up.

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;

use super::Refusal;
use super::records::{self, Customer, Record, Records};

const UNKNOWN: Refusal = Refusal(StatusCode::NOT_FOUND, "there is no such reservation");

pub fn routes() -> Router {
    Router::new()
        .route("/reservations", get(records::list).post(book))
        .route("/reservations/{id}", get(show).delete(cancel))
        .with_state(Records::default())
}

async fn book(
    State(reservations): State<Records>,
    customer: Customer,
    Json(booking): Json<Record>,
) -> Result<(StatusCode, Json<Record>), Refusal> {
    if !["restaurant", "guests", "time"].iter().all(|&field| booking.contains_key(field)) {
        return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, "give restaurant, guests and time"));
    }
    Ok(reservations.add(customer, booking))
}

async fn show(
    State(reservations): State<Records>,
    customer: Customer,
    Path(id): Path<u64>,
) -> Result<Json<Record>, Refusal> {
    reservations.get(&customer, id).map(Json).ok_or(UNKNOWN)
}

async fn cancel(
    State(reservations): State<Records>,
    customer: Customer,
    Path(id): Path<u64>,
) -> Result<StatusCode, Refusal> {
    reservations.remove(&customer, id).map(|_| StatusCode::NO_CONTENT).ok_or(UNKNOWN)
}
