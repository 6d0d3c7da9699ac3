use std::collections::HashSet;

use sayso_protocol::text::{Run, one_line, plain, quoted, runs, shortened};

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

fn whole(value: &str) -> String {
    quoted(value, usize::MAX)
}

#[test]
fn quotes_spaces_and_backslashes_stay_as_they_were_sent() {
    for value in [r#"echo "$(x)""#, "echo ''$(x)''", "echo '$(x)'", r"  C:\new  dir ", "it’s «ok»"]
    {
        assert_eq!(whole(value), format!("“{value}”"));
    }
}

#[test]
fn ordinary_scripts_and_emoji_keep_their_joiners_and_marks() {
    for value in [
        "می\u{200c}خواهم",
        "क्\u{200d}ष",
        "👩🏽\u{200d}🚀 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}",
        "файл.txt 5μs น้ำ",
    ] {
        assert_eq!(whole(value), format!("“{value}”"));
    }
}

#[test]
fn what_could_be_missed_or_mistaken_is_an_escape() {
    for (value, shown) in [
        ("hello\u{e0072}\u{e006d}", "hello⟦U+E0072⟧⟦U+E006D⟧"),
        ("a\u{202e}b\u{200d}c\u{fe0f}", "a⟦U+202E⟧b⟦U+200D⟧c⟦U+FE0F⟧"),
        ("rm\u{a0}-r\t\u{3164}", "rm⟦U+00A0⟧-r⟦U+0009⟧⟦U+3164⟧"),
        ("p\u{430}ypal.com cafe\u{301}", "p⟦U+0430⟧ypal.com cafe⟦U+0301⟧"),
        ("# note\nrm x\r\n↵", "# note↵rm x⟦U+000D⟧↵⟦↵⟧"),
        ("⟦U+0009⟧", "⟦U+27E6⟧U+0009⟦U+27E7⟧"),
    ] {
        assert_eq!(whole(value), format!("“{shown}”"));
    }
}

#[test]
fn no_two_values_are_quoted_alike_and_none_closes_its_quotes() {
    let alphabet = Vec::from_iter("a “”’\"⟦⟧↵\n\u{200d}\u{301}👩".chars());
    let (mut values, mut seen) = (vec![String::new()], HashSet::new());
    for _ in 0..4 {
        let longer =
            |start: &String| Vec::from_iter(alphabet.iter().map(|it| format!("{start}{it}")));
        values = values.iter().flat_map(longer).collect();
        for value in &values {
            let shown = whole(value);
            let sentence = format!("Send {shown} now");
            let inside = shown.strip_prefix('“').unwrap().strip_suffix('”').unwrap();
            assert_eq!(
                runs(&sentence),
                [Run::Words("Send "), Run::Value(inside), Run::Words(" now")]
            );
            assert_eq!(one_line(&sentence), sentence);
            assert!(seen.insert(shown), "{value:?}");
        }
    }
}

#[test]
fn a_cut_value_keeps_its_escapes_whole_and_is_not_cut_twice() {
    let sentence = format!("Run {} now", quoted("abc\u{200b}def", 5));
    assert_eq!(sentence, "Run “abc”… [4 more] now");
    assert_eq!(shortened(&sentence, 5, 100), sentence);
    assert_eq!(shortened("Run “abcdef” now", 100, 7), "Run “ab”… [9 more]");
}
