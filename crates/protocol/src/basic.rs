//! A client's id and secret in an `Authorization` header (RFC 6749, section 2.3.1).

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

/// The id and the secret, each percent-decoded. The last colon divides them, because some libraries
/// leave a resource's URL unencoded.
pub fn parse(header: &str) -> Option<(String, String)> {
    let (scheme, encoded) = header.split_once(' ')?;
    let pair =
        STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (id, secret) = str::from_utf8(&pair).ok()?.rsplit_once(':')?;
    let decode = |half| percent_decode_str(half).decode_utf8().ok().map(String::from);
    decode(id).zip(decode(secret))
}
