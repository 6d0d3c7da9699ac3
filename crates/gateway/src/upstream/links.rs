//! Pointing the URLs in a response's headers at the gateway.

use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use crate::rules::api::{Api, Upstream};
use crate::rules::pattern::below;

const LOCATIONS: [&str; 4] =
    ["azure-asyncoperation", "content-location", "location", "operation-location"];
const PAGES: [&str; 5] = ["first", "last", "next", "prev", "previous"];

/// `path` is that of the request, below the API's own.
pub fn rewrite(headers: &mut HeaderMap, api: &Api, path: &str) {
    for (name, value) in headers.iter_mut() {
        let rewritten = match name.as_str() {
            "link" => value.to_str().ok().map(|line| links(api, path, line)),
            name if LOCATIONS.contains(&name) => {
                value.to_str().ok().and_then(|it| public(api, path, it, false))
            }
            _ => continue,
        };
        if let Some(rewritten) = rewritten.and_then(|it| HeaderValue::try_from(it).ok()) {
            *value = rewritten;
        }
    }
}

/// RFC 8288, section 3.
fn links(api: &Api, path: &str, line: &str) -> String {
    let (mut rewritten, mut rest) = (String::new(), line);
    while let Some((before, link)) = rest.split_once('<')
        && let Some((url, after)) = link.split_once('>')
    {
        let (parameters, next) = after.split_at(end_of_link(after));
        let relations = parameters.split(';').filter_map(|it| it.trim().strip_prefix("rel="));
        let is_page =
            relations.flat_map(|it| it.trim_matches('"').split(' ')).any(|it| PAGES.contains(&it));
        let public = public(api, path, url, is_page);
        rewritten.extend([before, "<", public.as_deref().unwrap_or(url), ">", parameters]);
        rest = next;
    }
    rewritten + rest
}

/// The first comma outside quotes.
fn end_of_link(parameters: &str) -> usize {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let end = parameters.bytes().position(|byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == b',' && !is_quoted
    });
    end.unwrap_or(parameters.len())
}

/// `None` for a URL that is not the API's, or that leads to the gateway as it is.
fn public(api: &Api, own_path: &str, written: &str, is_page: bool) -> Option<String> {
    let base = api.upstream.base.as_ref()?;
    let has_host = Url::parse(written).is_ok() || written.starts_with("//");
    if !has_host && !written.starts_with('/') && api.upstream.query.is_none() {
        return None;
    }
    let url = Url::parse(&base.join(own_path)).ok()?.join(written).ok()?;
    let path = below(base, url.path()).filter(|it| !it.starts_with("//"))?;
    let is_own_origin = url.origin() == base.url().origin();
    let last = |path: &str| path.rsplit('/').next().map(str::to_owned);
    let path = match is_page && url.query().is_some() {
        // An API behind a proxy builds its links from its public name, as Gitea does.
        true if path == own_path => path,
        _ if !is_own_origin => return None,
        // GitHub's next page of `/repos/o/r/issues` is at `/repositories/7/issues`.
        true if last(path) == last(own_path) && api.routes.find(&Method::GET, path).is_err() => {
            own_path
        }
        _ => path,
    };
    let origin = if has_host { api.resource.origin() } else { String::new() };
    let mut public = format!("{origin}{}{path}", api.resource.path());
    let query = url.query().map(|it| without_fixed(&api.upstream, it)).filter(|it| !it.is_empty());
    public.extend(query.map(|it| format!("?{it}")));
    public.extend(url.fragment().map(|it| format!("#{it}")));
    Some(public)
}

/// A query without the parameters that the gateway adds.
pub fn without_fixed(upstream: &Upstream, query: &str) -> String {
    let is_fixed = |pair: &&str| {
        let name = form_urlencoded::parse(pair.as_bytes()).next().map(|(name, _)| name);
        upstream.fixed_parameters().any(|(own, _)| Some(own) == name)
    };
    Vec::from_iter(query.split('&').filter(|it| !is_fixed(it))).join("&")
}
