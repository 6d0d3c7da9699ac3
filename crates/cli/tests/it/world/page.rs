//! A page as a browser holds it.

use http::HeaderMap;
use url::Url;

use super::Reply;

#[derive(Debug)]
pub struct Page {
    /// Where the browser ended up. A URL outside the issuer is not fetched.
    pub url: Url,
    pub status: u16,
    pub headers: HeaderMap,
    pub html: String,
    /// The words in `<main>`, with single spaces between them.
    pub text: String,
    pub forms: Vec<Form>,
}

#[derive(Clone, Debug)]
pub struct Form {
    pub action: Url,
    /// The names of its inputs and buttons.
    pub controls: Vec<String>,
    /// What it would send untouched.
    pub values: Vec<(String, String)>,
}

impl Page {
    pub(super) fn new(url: Url, Reply { status, headers, body: html, .. }: Reply) -> Self {
        let dom = tl::parse(&html, tl::ParserOptions::default()).unwrap();
        let tags = |name: &'static str| {
            dom.nodes().iter().filter_map(tl::Node::as_tag).filter(move |tag| tag.name() == name)
        };
        let text: String = tags("main").map(|main| main.inner_text(dom.parser())).collect();
        let text = html_escape::decode_html_entities(&text);
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let forms = tags("form").map(|form| Form::read(form, dom.parser(), &url)).collect();
        drop(dom);
        Self { url, status, headers, html, text, forms }
    }

    pub fn form_with(&self, control: &str) -> Option<&Form> {
        self.forms.iter().find(|form| form.has(control))
    }

    /// A parameter in the query of its URL.
    pub fn param(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(it, _)| it == name).map(|(_, value)| value.into_owned())
    }

    #[track_caller]
    pub fn shows(&self, words: &str) -> &Self {
        assert!(self.text.contains(words), "no {words:?} at {}: {}", self.url, self.text);
        self
    }
}

impl Form {
    fn read<'a>(form: &tl::HTMLTag<'a>, parser: &tl::Parser<'a>, page: &Url) -> Self {
        let action = page.join(&attribute(form, "action").unwrap_or_default()).unwrap();
        let (mut controls, mut values) = (Vec::new(), Vec::new());
        for tag in form.children().all(parser).iter().filter_map(tl::Node::as_tag) {
            let Some(name) = attribute(tag, "name") else { continue };
            let is_choice = matches!(attribute(tag, "type").as_deref(), Some("checkbox" | "radio"));
            if tag.name() == "input" && (!is_choice || tag.attributes().contains("checked")) {
                values.extend(attribute(tag, "value").map(|value| (name.clone(), value)));
            }
            let inner = |it: &tl::HTMLTag<'_>| {
                (name.clone(), html_escape::decode_html_entities(&it.inner_text(parser)).into())
            };
            let options = Vec::from_iter(
                tag.children().all(parser).iter().filter_map(tl::Node::as_tag).cloned(),
            );
            let chosen = options.iter().find(|it| it.attributes().contains("selected"));
            match chosen.or(options.first()) {
                Some(option) if tag.name() == "select" => values.push(
                    attribute(option, "value")
                        .map_or_else(|| inner(option), |it| (name.clone(), it)),
                ),
                _ if tag.name() == "textarea" => values.push(inner(tag)),
                _ => {}
            }
            controls.push(name);
        }
        Self { action, controls, values }
    }

    pub fn has(&self, control: &str) -> bool {
        self.controls.iter().any(|name| name == control)
    }
}

fn attribute(tag: &tl::HTMLTag<'_>, name: &'static str) -> Option<String> {
    let value = tag.attributes().get(name)??.as_utf8_str();
    Some(html_escape::decode_html_entities(&value).into_owned())
}
