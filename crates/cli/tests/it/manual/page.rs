//! A page of the manual, as GitHub reads it.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub headings: Vec<String>,
    /// The targets of links and images.
    pub links: Vec<String>,
    /// All inline code.
    pub spans: Vec<String>,
    pub blocks: Vec<Block>,
    pub tables: Vec<Table>,
}

pub struct Block {
    /// As `file:line`.
    pub place: String,
    pub language: String,
    pub text: String,
}

/// Rows of cells, the head first.
pub type Table = Vec<Vec<Inline>>;

/// What a heading or a cell holds.
#[derive(Default)]
pub struct Inline {
    pub text: String,
    pub spans: Vec<String>,
    pub links: Vec<String>,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Those in the root and under `docs/`.
pub fn pages() -> Vec<Page> {
    let files = WalkDir::new(root()).max_depth(1).into_iter();
    let mut paths = Vec::new();
    for file in files.chain(WalkDir::new(root().join("docs"))) {
        let path = file.unwrap().into_path();
        paths.push(path.strip_prefix(root()).unwrap().to_string_lossy().replace('\\', "/"));
    }
    paths.sort();
    paths.iter().filter(|path| path.ends_with(".md")).map(|path| Page::read(path)).collect()
}

impl Page {
    pub fn read(path: &str) -> Self {
        let source = fs::read_to_string(root().join(path)).unwrap();
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let mut inline = Inline::default();
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => inline = Inline::default(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let line =
                        1 + source.bytes().take(range.start).filter(|it| *it == b'\n').count();
                    let language = match &kind {
                        CodeBlockKind::Fenced(info) => info.split(',').next().unwrap().to_owned(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    let place = format!("{path}:{line}");
                    page.blocks.push(Block { place, language, text: String::new() });
                    inline = Inline::default();
                }
                Event::Start(Tag::Table(_)) => page.tables.push(Table::new()),
                Event::Start(Tag::TableHead | Tag::TableRow) => {
                    page.tables.last_mut().unwrap().push(Vec::new());
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                    inline.links.push(dest_url.to_string());
                }
                Event::Html(html) | Event::InlineHtml(html) => page.links.extend(links_in(&html)),
                Event::Text(text) => inline.text += &text,
                Event::Code(code) => {
                    inline.text += &code;
                    inline.spans.push(code.to_string());
                    page.spans.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(inline.text.clone()),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().unwrap().text = inline.text.clone();
                }
                Event::End(TagEnd::TableCell) => {
                    let row = page.tables.last_mut().unwrap().last_mut().unwrap();
                    row.push(std::mem::take(&mut inline));
                }
                _ => {}
            }
        }
        page
    }

    pub fn blocks_in(&self, language: &str) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.language == language)
    }

    /// The rows of every table whose head ends with these words.
    pub fn rows_under(&self, head: &[&str]) -> impl Iterator<Item = &Vec<Inline>> {
        let is_meant = move |table: &&Table| {
            Vec::from_iter(table[0].iter().map(|cell| cell.text.as_str())).ends_with(head)
        };
        self.tables.iter().filter(is_meant).flat_map(|table| &table[1..])
    }
}

fn links_in(html: &str) -> Vec<String> {
    let dom = tl::parse(html, tl::ParserOptions::default()).unwrap();
    let tags = dom.nodes().iter().filter_map(tl::Node::as_tag);
    let targets = tags.flat_map(|tag| ["src", "href"].map(|name| tag.attributes().get(name)));
    targets.flatten().flatten().map(|target| target.as_utf8_str().into_owned()).collect()
}
