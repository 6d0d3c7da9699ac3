//! Reading an answer that is compressed although the gateway asked for none.

use std::io::{self, Write};

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::{StreamExt, stream};
use http::header;
use sayso_net::FetchError;

pub fn decoded(response: Response) -> Result<Response, FetchError> {
    let codings = response.headers().get_all(header::CONTENT_ENCODING).iter();
    let codings = Vec::from_iter(codings.map(|it| it.as_bytes().to_ascii_lowercase()));
    match Vec::from_iter(codings.iter().map(Vec::as_slice)).as_slice() {
        _ if response.body().is_end_stream() => return Ok(response),
        [] | [b"identity"] => return Ok(response),
        [b"gzip" | b"x-gzip"] => {}
        _ => return Err(FetchError::Broken("its `Content-Encoding` was not asked for".into())),
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_ENCODING);
    head.headers.remove(header::CONTENT_LENGTH);
    let inflate = |gzip: &mut MultiGzDecoder<Vec<u8>>, chunk: Bytes| {
        gzip.write_all(&chunk).and_then(|()| gzip.flush())?;
        Ok(std::mem::take(gzip.get_mut()).into())
    };
    let rest = |gzip: MultiGzDecoder<Vec<u8>>| gzip.finish().map(Bytes::from);
    Ok(Response::from_parts(
        head,
        transformed(body, MultiGzDecoder::new(Vec::new()), inflate, rest),
    ))
}

/// Passes each chunk through `step` as it arrives, and ends with what `finish` gives.
pub fn transformed<S: Send + 'static>(
    body: Body,
    state: S,
    step: fn(&mut S, Bytes) -> io::Result<Bytes>,
    finish: fn(S) -> io::Result<Bytes>,
) -> Body {
    Body::from_stream(stream::try_unfold(
        Some((body.into_data_stream(), state)),
        move |both| async move {
            let Some((mut chunks, mut state)) = both else { return Ok::<_, BoxError>(None) };
            Ok(Some(match chunks.next().await.transpose()? {
                Some(chunk) => (step(&mut state, chunk)?, Some((chunks, state))),
                None => (finish(state)?, None),
            }))
        },
    ))
}
