//! The headers and the body of a request, as curl takes them.

use std::fs;
use std::io::{self, Read};

use anyhow::{Context, Result};
use clap::Args;
use http::{HeaderMap, HeaderName, HeaderValue, header};

#[derive(Args)]
pub struct Content {
    /// The body, as JSON unless a header says otherwise. @FILE reads a file, and @- standard input
    #[arg(short, long, value_name = "BODY")]
    data: Option<String>,
    /// A header to send (repeatable)
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,
}

fn parse_header(written: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = written.split_once(':').context("write it as `Name: value`")?;
    Ok((name.parse()?, value.trim().parse()?))
}

impl Content {
    pub fn read(&self) -> Result<(HeaderMap, Option<Vec<u8>>)> {
        let mut headers = HeaderMap::from_iter(self.headers.clone());
        let Some(data) = &self.data else { return Ok((headers, None)) };
        let mut body = Vec::new();
        match data.strip_prefix('@') {
            None => body.extend(data.as_bytes()),
            Some("-") => drop(io::stdin().read_to_end(&mut body)?),
            Some(path) => body = fs::read(path).with_context(|| format!("cannot read {path}"))?,
        }
        headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        Ok((headers, Some(body)))
    }
}
