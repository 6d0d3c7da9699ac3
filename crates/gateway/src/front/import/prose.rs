//! A document's descriptions as plain text.

use heck::ToSnakeCase;
use pulldown_cmark::{Event, Parser, TagEnd};
use sayso_protocol::text::plain;

use super::line;

/// Far more than a line takes.
const MAX_READ_CHARS: usize = 4000;
/// The HTML parser recurses into each tag.
const MAX_TAGS: usize = 100;

/// The first paragraph of CommonMark or HTML. Not the first sentence: a full stop may end an
/// abbreviation, and half a sentence misleads.
pub fn first_paragraph(markup: &str) -> String {
    let markup = String::from_iter(markup.trim().chars().take(MAX_READ_CHARS));
    let (mut text, mut html) = (String::new(), String::new());
    for event in Parser::new(&markup) {
        match event {
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::Html(part) => html += &part,
            Event::SoftBreak | Event::HardBreak => text.push(' '),
            Event::InlineHtml(tag) if tag.starts_with("<br") => text.push(' '),
            Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock | TagEnd::Item,
            ) => break,
            _ => {}
        }
    }
    let html = String::from_iter(
        html.split("</p>").take(1).flat_map(|it| it.split_inclusive('<').take(MAX_TAGS)),
    );
    if let Ok(page) = tl::parse(&html, tl::ParserOptions::default()) {
        let nodes = page.children().iter().filter_map(|it| it.get(page.parser()));
        text += &html_escape::decode_html_entities(&String::from_iter(
            nodes.map(|it| it.inner_text(page.parser())),
        ));
    }
    line(plain(&text, usize::MAX).trim_end_matches('.'))
}

/// `petId`, `pet_id` and `pet-id` are all `pet id`.
pub fn spaced(name: &str) -> String {
    line(&name.to_snake_case().replace('_', " "))
}

pub fn capital(words: &str) -> String {
    let mut characters = words.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Reading such a thing could give the agent a credential. A webhook has one, or its URL is one.
pub fn names_secret(words: &str) -> bool {
    words.to_snake_case().split('_').map(|word| word.trim_end_matches('s')).any(|word| {
        word == "key"
            || ["apikey", "credential", "hook", "password", "secret", "token"]
                .iter()
                .any(|it| word.ends_with(it))
    })
}

/// Such as `Move a note: id {path.id}, folder {body.folder}`.
pub fn reason<'a>(action: &str, values: impl Iterator<Item = (&'a str, String)>) -> String {
    let action = action.replace('{', "(").replace('}', ")");
    match Vec::from_iter(values.map(|(name, it)| format!("{} {{{it}}}", spaced(name)))).join(", ") {
        values if values.is_empty() => action,
        values => format!("{action}: {values}"),
    }
}
