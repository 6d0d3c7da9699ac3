//! Publishing schema types, and holding those that a URI names to their first meaning.

use axum::extract::State;
use axum::response::Response;
use http::Uri;
use sayso_bounds::Types;
use sayso_db::Db;
use sayso_net::public_document;
use serde_json::{Map, Value};

use crate::Shared;
use crate::error::AdminError;
use crate::pages::{Page, PageError};

pub async fn metadata(State(server): Shared) -> Response {
    let entries = server.types.iter().map(|it| (it.id().to_owned(), it.metadata()));
    public_document(entries.collect::<Map<String, Value>>())
}

/// Any path that no route has: the JSON Schema of the type whose URI it is, or else nothing.
pub async fn hosted(State(server): Shared, uri: Uri) -> Page {
    let hosted = server.types.get(&format!("{}{}", server.issuer.origin(), uri.path()));
    hosted.map(|it| public_document(it.json_schema())).ok_or(PageError::NotFound)
}

/// Records what each URI means, and refuses one that meant something else before.
pub async fn pin_meanings(db: &Db, types: &Types) -> Result<(), AdminError> {
    let mut named_by_uri: Vec<_> = types.iter().filter(|it| it.id().contains(':')).collect();
    named_by_uri.sort_by_key(|it| it.id());
    let mut tx = db.write().await?;
    for schema in named_by_uri {
        let (id, fingerprint) = (schema.id(), schema.fingerprint());
        let pin = "INSERT INTO type_meanings (type, fingerprint) VALUES ($1, $2)
                   ON CONFLICT (type) DO UPDATE SET type = $1 RETURNING fingerprint";
        if tx.one::<String>(pin, &[&id, &fingerprint]).await? != fingerprint {
            return Err(AdminError::Refused(format!(
                "the type {id} has been served with other fields, and a URI's meaning cannot \
                 change; restore its file, and give the new meaning a new id"
            )));
        }
    }
    Ok(tx.commit().await?)
}
