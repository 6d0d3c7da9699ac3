//! Random handles, and the hashes under which they are stored.

use aws_lc_rs::{constant_time, digest, rand};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// A new URL-safe secret of 256 bits.
pub fn generate() -> String {
    URL_SAFE_NO_PAD.encode(random::<32>())
}

/// A new identifier of 128 bits, in hexadecimal so that no command line takes it for a flag.
pub fn id() -> String {
    format!("{:032x}", u128::from_be_bytes(random()))
}

/// SHA-256 in base64url, which is also PKCE's `S256`.
pub fn hash(data: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, data.as_ref()))
}

/// A hash of a sequence. Each part's length goes in too, so that no two sequences run together.
pub fn hash_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut context = digest::Context::new(&digest::SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_be_bytes());
        context.update(part.as_ref());
    }
    URL_SAFE_NO_PAD.encode(context.finish())
}

/// Compares in constant time.
pub fn equal(left: &str, right: &str) -> bool {
    constant_time::verify_slices_are_equal(left.as_bytes(), right.as_bytes()).is_ok()
}

#[expect(clippy::expect_used, reason = "nothing can safely go on without randomness")]
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::fill(&mut bytes).expect("the system's random number generator failed");
    bytes
}
