//! Which characters a reader could miss or mistake, and how each is shown instead.

use unicode_general_category::GeneralCategory as Category;
use unicode_general_category::get_general_category as category;

use super::MAX_COMBINING_MARKS;

/// Brackets that text almost never has, so that a backslash in code can stay one backslash.
pub(super) const OPEN: char = '⟦';
pub(super) const CLOSE: char = '⟧';
/// Those brackets, and what looks like them.
const BRACKETS: &str = "⟦⟧〚〛";
/// Cyrillic and Greek letters that are drawn as Latin ones.
const LOOKALIKES: &str = "аеорсухіјѕԁԛԝһӏАВЕКМНОРСТУХІЈЅӀԚԜονιϲϳΑΒΕΖΗΙΚΜΝΟΡΤΥΧϹ\u{212a}";

/// Such as `⟦U+200B⟧`.
pub fn escape(character: char) -> String {
    format!("{OPEN}U+{:04X}{CLOSE}", u32::from(character))
}

/// Each character of `text`, and whether it must be shown as an [`escape`]. That includes line
/// breaks and tabs, which a caller may have a better way to show.
pub fn with_escapes(text: &str) -> impl Iterator<Item = (char, bool)> {
    let is_in_word = |it: char| it.is_alphanumeric() || it == '.' || it == '@';
    let words = text.split_inclusive(move |it| !is_in_word(it));
    let mut characters = words
        .flat_map(|word| {
            let poses = poses_as_latin(word);
            word.chars().map(move |it| (it, poses && LOOKALIKES.contains(it)))
        })
        .peekable();
    let (mut before, mut marks) = (' ', 0);
    std::iter::from_fn(move || {
        let (character, poses) = characters.next()?;
        let after = characters.peek().map_or(' ', |(next, _)| *next);
        marks = if is_mark(character) { marks + 1 } else { 0 };
        let is_escaped = poses || marks > MAX_COMBINING_MARKS || hides(before, character, after);
        // A mark after an escape would sit on its bracket.
        before = if is_escaped { ' ' } else { character };
        Some((character, is_escaped))
    })
}

/// Like `pаypal.com` with a Cyrillic `а`: it reads as ASCII, and is not.
fn poses_as_latin(word: &str) -> bool {
    let mut foreign = word.chars().filter(|it| !it.is_ascii() && it.is_alphabetic());
    !word.is_ascii()
        && word.contains(|it: char| it.is_ascii_alphabetic())
        && foreign.all(|it| LOOKALIKES.contains(it))
}

fn hides(before: char, character: char, after: char) -> bool {
    match character {
        ' '..='~' => false,
        '\u{200c}' => !joins_letters(before, after),
        '\u{200d}' => !(joins_letters(before, after) || joins_emoji(before, after)),
        // These choose how an emoji is drawn, also on the digit of a keycap.
        '\u{fe0e}' | '\u{fe0f}' => !(is_pictograph(before) || after == '\u{20e3}'),
        '\u{20e3}' => false,
        // Letters, marks and symbols that are drawn as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' => {
            true
        }
        '\u{2800}' | '\u{3164}' | '\u{ffa0}' | '\u{fffc}' | '\u{1d159}' => true,
        '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}' => true,
        // `e` with an accent after it looks like `é`, and names another file.
        _ if is_mark(character) => before.is_ascii(),
        _ => match category(character) {
            Category::Control | Category::Format | Category::SpaceSeparator => true,
            Category::LineSeparator | Category::ParagraphSeparator => true,
            Category::PrivateUse | Category::Unassigned => true,
            _ => BRACKETS.contains(character),
        },
    }
}

pub(super) fn is_mark(character: char) -> bool {
    !character.is_ascii()
        && matches!(category(character), Category::NonspacingMark | Category::EnclosingMark)
}

/// Arabic and the Indic scripts spell with joiners, also after the last mark of a word.
fn joins_letters(before: char, after: char) -> bool {
    let uses_joiners = |it| matches!(it, '\u{620}'..='\u{dff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}');
    uses_joiners(before) && (uses_joiners(after) || is_mark(before))
}

fn joins_emoji(before: char, after: char) -> bool {
    (is_pictograph(before) || before == '\u{fe0f}') && is_pictograph(after)
}

fn is_pictograph(character: char) -> bool {
    let is_symbol = matches!(category(character), Category::OtherSymbol | Category::ModifierSymbol);
    // A joiner beside one of these would meet its bracket.
    let is_bracketed = super::quoting::MARKS.contains(character);
    (is_symbol && !character.is_ascii() && !is_bracketed) || "‼⁉ℹ↔⤴⤵◻◼◽◾〰〽".contains(character)
}
