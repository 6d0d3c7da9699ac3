use sayso_protocol::text::{plain, quoted};

#[test]
fn plain_text_is_one_line_without_invisible_characters() {
    assert_eq!(plain(" a\r\n\u{2028}b\u{202e}\u{2066}\u{200b}\u{1b}\u{e0041}c ", 100), "a bc");
    assert_eq!(plain(&format!("e{}", "\u{301}".repeat(50)), 100).chars().count(), 5);
}

#[test]
fn a_cut_counts_characters_and_says_how_many_are_missing() {
    assert_eq!(plain("äöü", 3), "äöü");
    assert_eq!(plain("äöüß€", 3), "äöü… [2 more]");
}

#[test]
fn nothing_inside_quotes_seems_to_close_them() {
    assert_eq!(quoted("a” b\" c'' d’\u{200b}’ it's", 100), "“a' b' c' d’ it's”");
}

#[test]
fn a_line_break_inside_quotes_is_shown() {
    assert_eq!(quoted("# note\nrm x\r\n\u{2028}y", 100), "“# note ↵ rm x ↵ ↵ y”");
}
