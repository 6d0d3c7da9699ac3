//! Letting clients in a browser call endpoints that never read a cookie, from any origin.

use axum::response::Response;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, header};

use crate::Handler;

const ANY: HeaderValue = HeaderValue::from_static("*");
/// The wildcard is for the API's own, such as a count of pages.
const EXPOSED: HeaderValue = HeaderValue::from_static(
    "www-authenticate,retry-after,location,link,etag,content-location,mcp-session-id,*",
);

pub fn for_any_origin(mut response: Response) -> Response {
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, ANY);
    response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED);
    response
}

/// The answer to `OPTIONS`. It allows what was asked, as a wildcard would not cover `Authorization`.
pub fn preflight(asked: &HeaderMap) -> Response {
    let mut response = Response::default();
    let headers = response.headers_mut();
    for (question, answer) in [
        (header::ACCESS_CONTROL_REQUEST_METHOD, header::ACCESS_CONTROL_ALLOW_METHODS),
        (header::ACCESS_CONTROL_REQUEST_HEADERS, header::ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        headers.extend(asked.get(&question).map(|it| (answer, it.clone())));
        headers.append(header::VARY, question.into());
    }
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, 3600.into());
    response
}

/// Takes back what [`for_any_origin`] or an upstream API allowed.
pub fn without_cors(handler: Handler) -> Handler {
    Handler::new(move |request| {
        Box::pin(handler.answer(request).map(|mut response| {
            response.headers_mut().remove(header::ACCESS_CONTROL_ALLOW_ORIGIN);
            response
        }))
    })
}
