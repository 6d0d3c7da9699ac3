//! Alice: whoever is at the terminal, or a script that uses the same pages.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Response};
use url::Url;

use super::scene::say;
use crate::demo::cast::User;

/// How long the story waits for a real person.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Person {
    user: User,
    /// `None` for a real person, who brings their own.
    browser: Option<Client>,
}

impl Person {
    pub fn new(user: User, interactive: bool) -> Result<Self> {
        // With no roots to load, this works on a machine that has none.
        let browser = || Client::builder().cookie_store(true).no_proxy().tls_certs_only([]).build();
        Ok(Self { user, browser: (!interactive).then(browser).transpose()? })
    }

    pub fn introduction(&self) -> &'static str {
        match self.browser {
            Some(_) => {
                "A script plays Alice, on the real pages. In a terminal, `sayso demo` lets you."
            }
            None => "You play Alice.",
        }
    }

    pub fn is_real(&self) -> bool {
        self.browser.is_none()
    }

    pub async fn ask(&self, url: &str, expected: &str) -> Result<()> {
        self.decide(url, expected, "approve").await
    }

    /// Puts a page before the person. The script presses `button`, if it sees the words `expected`.
    pub async fn decide(&self, url: &str, expected: &str, button: &str) -> Result<()> {
        let User { username, password, .. } = &self.user;
        let Some(browser) = &self.browser else {
            say(format!("Decide in your browser, as {username} with the password {password}"))?;
            say(url)?;
            // Not a task, since a text browser blocks until it is closed. The URL is shown anyway.
            let url = url.to_owned();
            std::thread::spawn(move || webbrowser::open(&url));
            return Ok(());
        };
        let mut page = Page::read(browser.get(url).send().await?).await?;
        if let Some(login) = page.form_with("username") {
            page = login.submit(browser, &[("username", username), ("password", password)]).await?;
        }
        ensure!(page.text.contains(expected), "the page does not say {expected}: {}", page.text);
        let decision = page.form_with("decision").context("the page offers no decision")?;
        decision.submit(browser, &[("decision", button), ("password", password)]).await.map(drop)
    }
}

struct Page {
    text: String,
    forms: Vec<Form>,
}

struct Form {
    action: Url,
    /// The names of its inputs and buttons.
    controls: Vec<String>,
    hidden: Vec<(String, String)>,
}

impl Page {
    async fn read(response: Response) -> Result<Self> {
        let url = response.url().clone();
        let html = response.error_for_status()?.text().await?;
        let dom = tl::parse(&html, tl::ParserOptions::default())?;
        let tags = || dom.nodes().iter().filter_map(tl::Node::as_tag);
        let text: String = tags()
            .filter(|tag| tag.name() == "main")
            .map(|main| main.inner_text(dom.parser()))
            .collect();
        let forms = tags().filter(|tag| tag.name() == "form");
        Ok(Self {
            text: html_escape::decode_html_entities(&text).into_owned(),
            forms: forms.map(|form| Form::read(form, dom.parser(), &url)).collect::<Result<_>>()?,
        })
    }

    fn form_with(&self, control: &str) -> Option<&Form> {
        self.forms.iter().find(|form| form.has(control))
    }
}

impl Form {
    fn read<'a>(form: &tl::HTMLTag<'a>, parser: &tl::Parser<'a>, page: &Url) -> Result<Self> {
        let action = page.join(&attribute(form, "action").unwrap_or_default())?;
        let (mut controls, mut hidden) = (Vec::new(), Vec::new());
        for tag in form.children().all(parser).iter().filter_map(tl::Node::as_tag) {
            let Some(name) = attribute(tag, "name") else { continue };
            match attribute(tag, "type").as_deref() {
                Some("hidden") => hidden.push((name, attribute(tag, "value").unwrap_or_default())),
                _ => controls.push(name),
            }
        }
        Ok(Self { action, controls, hidden })
    }

    fn has(&self, control: &str) -> bool {
        self.controls.iter().any(|name| name == control)
    }

    /// Gives those of `answers` that the form asks for.
    async fn submit(&self, browser: &Client, answers: &[(&str, &str)]) -> Result<Page> {
        let hidden = self.hidden.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let answers = answers.iter().copied().filter(|(name, _)| self.has(name));
        let fields: Vec<_> = hidden.chain(answers).collect();
        Page::read(browser.post(self.action.clone()).form(&fields).send().await?).await
    }
}

fn attribute(tag: &tl::HTMLTag<'_>, name: &'static str) -> Option<String> {
    let value = tag.attributes().get(name)??.as_utf8_str();
    Some(html_escape::decode_html_entities(&value).into_owned())
}
