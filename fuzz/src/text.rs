//! Dividing inputs, and what must hold for text.

use percent_encoding::percent_decode_str;

/// Divides an input at lines of `---`. A part that is missing is empty.
pub fn parts<const N: usize>(input: &str) -> [&str; N] {
    let mut parts = input.splitn(N, "\n---\n");
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn has_dot_segment(path: &str) -> bool {
    path.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."))
}

/// Nothing in `text` can break the line, hide, or change the direction of writing.
#[track_caller]
pub fn assert_visible(text: &str) {
    let is_hidden = |it: char| {
        it.is_control()
            || matches!(it, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    assert!(!text.contains(is_hidden), "{text:?} has a hidden character");
}

/// `text` can stand between quotes in a header (RFC 6749, section 5.2).
#[track_caller]
pub fn assert_quotable(text: &str) {
    let is_allowed = |byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte);
    assert!(text.bytes().all(is_allowed), "{text:?} cannot be quoted");
}
