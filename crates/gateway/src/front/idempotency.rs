//! `Idempotency-Key`: a repeat gets the first answer, and causes no second call, prompt or charge.
//!
//! The API gets the key too, but may not honour it, so it is not trusted to.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use jiff::Timestamp;
use sayso_db::{Db, Json, MasterKey};
use sayso_guard::internal::{Parts, Receipt};
use sayso_guard::{Outcome, Refusal};
use sayso_protocol::secret;

use crate::front::answers::buffered;
use crate::pipeline::Call;
use crate::rules::headers::{IDEMPOTENCY_KEY, bad_request, single};
use crate::upstream::http::Link;

const MAX_KEY_BYTES: usize = 255;
const LIFETIME: Duration = Duration::from_hours(24);
/// Of one agent at one API. An older key still keeps its request from being done twice.
const KEPT_ANSWERS: i64 = 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A request that has a key.
#[derive(Clone)]
pub struct Keyed {
    pub db: Db,
    master: MasterKey,
    holder: String,
    pub hash: String,
    /// Equal for all who use this key with one account, since the API cannot tell them apart.
    sent_as: String,
    request: String,
    /// For the head of an answer, and again for its body.
    timeout: Duration,
}

/// What became of the same request before.
pub enum Earlier {
    Nothing,
    /// It may have been done. The receipt is there at an idempotent API.
    Unknown(Option<Receipt>),
    Answered(Response),
}

impl Keyed {
    pub fn of(
        parts: &Parts,
        Link { api, caller, .. }: &Link,
        headers: &HeaderMap,
        Call { operation, parts: judged }: &Call,
    ) -> Result<Option<Self>, Refusal> {
        let Some(key) = single(headers, IDEMPOTENCY_KEY)? else { return Ok(None) };
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(bad_request(format!(
                "`Idempotency-Key` must be 1 to {MAX_KEY_BYTES} bytes"
            )));
        }
        let holder =
            secret::hash_parts([api.resource.canonical(), caller.client_id(), caller.subject()]);
        let listed = judged.first().map_or("{}".to_owned(), |(_, it)| it.header.to_string());
        let request = secret::hash_parts([
            operation.method.as_str().as_bytes(),
            operation.target.as_bytes(),
            &operation.content_type,
            listed.as_bytes(),
            &operation.body,
        ]);
        let (db, master, timeout) =
            (parts.db.clone(), parts.master.clone(), api.upstream.timeout_for(headers));
        let sent_as = match (api.has_shared_account(), api.has_accounts()) {
            (true, _) => secret::hash_parts([api.resource.canonical(), key]),
            (false, true) => secret::hash_parts([api.resource.canonical(), caller.subject(), key]),
            (false, false) => secret::hash_parts([&holder, key]),
        };
        Ok(Some(Self {
            db,
            master,
            sent_as,
            hash: secret::hash_parts([&holder, key]),
            holder,
            request,
            timeout,
        }))
    }

    /// Waits for an attempt that is in progress, at this node or another.
    pub async fn earlier(&self) -> Result<Earlier, Refusal> {
        let deadline = tokio::time::Instant::now() + self.timeout;
        loop {
            let query = "SELECT request, answer_by, answer, permit FROM idempotency_keys
                         WHERE hash = $1 AND expires_at > $2";
            let now = self.db.clock().now();
            type Row = (String, Option<Timestamp>, Option<String>, Option<Json<Receipt>>);
            let found = self.db.read().optional::<Row>(query, &[&self.hash, &now]).await;
            let Some((request, answer_by, sealed, permit)) = found.map_err(Refusal::unavailable)?
            else {
                return Ok(Earlier::Nothing);
            };
            match answer_by {
                _ if request != self.request => {
                    let problem =
                        "this `Idempotency-Key` was used for another request; use a new one";
                    return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, problem));
                }
                None => return Ok(Earlier::Answered(self.replay(sealed))),
                Some(due) if due <= now => return Ok(Earlier::Unknown(permit.map(|Json(it)| it))),
                Some(_) if tokio::time::Instant::now() >= deadline => return Err(in_progress()),
                Some(_) => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    fn replay(&self, sealed: Option<String>) -> Response {
        let kept = sealed.and_then(|it| read_answer(&self.master.unseal(&it, &self.hash)?));
        kept.unwrap_or_else(|| {
            let words = "the request with this `Idempotency-Key` was carried out, and its answer \
                         was not kept; do not send it again";
            Refusal::new(StatusCode::CONFLICT, words).into_response()
        })
    }

    /// Takes the key for one attempt, or refuses if another request has it.
    ///
    /// Replaces the key in `headers` if another holder has used it, whose answer the API would repeat.
    /// Says whether it did.
    pub async fn claim(
        &self,
        permit: Option<Receipt>,
        headers: &mut HeaderMap,
    ) -> Result<bool, Refusal> {
        let claimed = async {
            let mut tx = self.db.write().await?;
            let now = tx.now();
            let forget = "DELETE FROM idempotency_keys WHERE hash = $1 AND expires_at <= $2";
            tx.execute(forget, &[&self.hash, &now]).await?;
            tx.lock(&self.sent_as).await?;
            let claim = "INSERT INTO idempotency_keys
                    (hash, holder, seq, request, attempts, answer_by, permit, expires_at, sent_as)
                VALUES ($1, $2, 0, $3, 1, $4, $5, $6,
                    (SELECT CAST($8 AS TEXT) WHERE NOT EXISTS (SELECT 1 FROM idempotency_keys WHERE sent_as = $8)))
                ON CONFLICT (hash) DO UPDATE
                    SET attempts = idempotency_keys.attempts + 1, answer_by = $4, permit = $5
                    WHERE idempotency_keys.request = $3 AND idempotency_keys.answer_by <= $7
                RETURNING sent_as";
            let Self { hash, holder, request, timeout, sent_as, .. } = self;
            let (answer_by, expires_at, permit) =
                (now + *timeout * 2, now + LIFETIME, permit.map(Json));
            let params: [&dyn sayso_db::ToValue; 8] =
                [hash, holder, request, &answer_by, &permit, &expires_at, &now, sent_as];
            let claimed: Option<Option<String>> = tx.optional(claim, &params).await?;
            tx.commit().await.map(|()| claimed)
        };
        let is_replaced =
            claimed.await.map_err(Refusal::unavailable)?.ok_or_else(in_progress)?.is_none();
        if is_replaced {
            headers.insert(IDEMPOTENCY_KEY, self.hash.parse().map_err(Refusal::unavailable)?);
        }
        // The kept answer must suit any repeat.
        headers.insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
        Ok(is_replaced)
    }

    /// Ends the attempt that was [claimed](Self::claim), and gives its response back.
    pub async fn finish(&self, outcome: Outcome, response: Response) -> Response {
        let (kept, response) = match outcome {
            Outcome::Done => copy_answer(response, self.timeout).await,
            _ => (None, response),
        };
        if let Err(error) = self.record(outcome, kept).await {
            tracing::error!(%error, "the answer to an `Idempotency-Key` could not be stored");
        }
        response
    }

    async fn record(&self, outcome: Outcome, kept: Option<Vec<u8>>) -> sayso_db::Result<()> {
        let sealed = kept.map(|it| self.master.seal(it, &self.hash)).transpose()?;
        let mut tx = self.db.write().await?;
        if outcome == Outcome::Done {
            tx.lock(&self.holder).await?;
            let last = "SELECT COALESCE(MAX(seq), 0) FROM idempotency_keys
                        WHERE holder = $1 AND answer IS NOT NULL";
            let seq = tx.one::<i64>(last, &[&self.holder]).await? + 1;
            let done = "UPDATE idempotency_keys SET answer_by = NULL, answer = $2, seq = $3 WHERE hash = $1";
            tx.execute(done, &[&self.hash, &sealed, &seq]).await?;
            let drop_old = "UPDATE idempotency_keys SET answer = NULL
                            WHERE holder = $1 AND answer IS NOT NULL AND seq <= $2";
            tx.execute(drop_old, &[&self.holder, &(seq - KEPT_ANSWERS)]).await?;
            return tx.commit().await;
        }
        if outcome == Outcome::Refused {
            // Nothing was done, so a retry after a 429, say, must reach the API.
            let free = "DELETE FROM idempotency_keys WHERE hash = $1 AND attempts = 1";
            tx.execute(free, &[&self.hash]).await?;
        }
        let unknown =
            "UPDATE idempotency_keys SET answer_by = 0 WHERE hash = $1 AND answer_by IS NOT NULL";
        tx.execute(unknown, &[&self.hash]).await?;
        tx.commit().await
    }
}

fn in_progress() -> Refusal {
    let words = "a request with this `Idempotency-Key` is in progress; send it again shortly";
    Refusal::new(StatusCode::CONFLICT, words)
}

/// A line of JSON with the status and headers, and then the body.
async fn copy_answer(response: Response, patience: Duration) -> (Option<Vec<u8>>, Response) {
    let (body, response) = buffered(response, patience).await;
    let headers = response.headers().iter().filter(|(name, _)| **name != header::DATE);
    let headers = Vec::from_iter(headers.map(|(name, value)| (name.as_str(), value.as_bytes())));
    let line = serde_json::to_vec(&(response.status().as_u16(), headers)).ok();
    (line.zip(body).map(|(line, body)| [line.as_slice(), b"\n", &body].concat()), response)
}

pub fn read_answer(kept: &[u8]) -> Option<Response> {
    let mut parts = kept.splitn(2, |byte| *byte == b'\n');
    let (status, headers): (u16, Vec<(String, Vec<u8>)>) =
        serde_json::from_slice(parts.next()?).ok()?;
    let response = Response::builder().status(status);
    let response = headers.into_iter().fold(response, |it, (name, value)| it.header(name, value));
    let mut response = response.body(parts.next()?.to_vec().into()).ok()?;
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    Some(response)
}
