//! Paths and URIs that every server would read in the same way.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::read::is_hidden;

/// Each of these ends a segment somewhere, the later ones after Unicode normalization.
const SEPARATORS: [char; 7] = ['/', '\\', '?', '#', '／', '＼', '﹨'];
const DOTS: [char; 6] = ['.', '․', '‥', '…', '﹒', '．'];

/// Whether this is an absolute path in which no segment could lead upwards or split in two.
pub(crate) fn is_plain_path(path: &str) -> bool {
    path.strip_prefix('/').is_some_and(|rest| rest.split_terminator('/').all(is_plain_segment))
}

fn is_plain_segment(segment: &str) -> bool {
    let Ok(decoded) = percent_decode_str(segment).decode_utf8() else { return false };
    let encoded_twice = decoded != segment && decoded.contains('%');
    // Some servers drop path parameters and trailing spaces, which turns `..;x` into `..`.
    let name = decoded.split(';').next().unwrap_or_default();
    let only_dots = name.chars().all(|it| DOTS.contains(&it) || it.is_whitespace());
    !(encoded_twice
        || only_dots
        || decoded.contains(SEPARATORS)
        || decoded.contains(is_hidden)
        || decoded.to_ascii_lowercase().contains("%u00"))
}

/// An absolute URI that names what it seems to: no login before its host, and a plain path.
pub(crate) fn plain_uri(written: &str) -> Option<Url> {
    if !written.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') {
        return None;
    }
    let url = Url::parse(written).ok()?;
    if url.has_host() {
        // The parser has resolved dot segments by now, so look at what was written.
        let rest = written.split_once(':')?.1.strip_prefix("//")?.split(['?', '#']).next()?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if authority.is_empty() || authority.contains('@') {
            return None;
        }
        return (path.is_empty() || is_plain_path(path)).then_some(url);
    }
    Some(url)
}
