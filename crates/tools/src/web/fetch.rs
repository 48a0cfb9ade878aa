//! `http_fetch`.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use http::{Response, header};
use hyper::body::Incoming;
use mime::Mime;
use regex::bytes::Regex;
use remuda_policy::WebScope;
use url::Url;

use super::{WebTool, html};
use crate::Output;

const MAX_REDIRECTS: usize = 10;
/// How much of an error page is passed on.
const EXCUSE_BYTES: usize = 1000;

impl WebTool {
    /// The text of a page, after a line that says where it was found if that is elsewhere.
    pub(super) async fn fetch(&self, scope: &WebScope, given: &str) -> Result<String, Output> {
        let has_scheme =
            given.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));
        let url = Url::parse(&if has_scheme { given.into() } else { format!("https://{given}") });
        let mut url =
            url.map_err(|error| Output::error(format!("The URL is not valid: {error}.")))?;
        for hop in 0..=MAX_REDIRECTS {
            // The first too: what counts is the URL as it is sent, in which an address has one spelling.
            url.set_fragment(None);
            if !scope.covers(url.as_str()) {
                // A refusal has no label, so it cannot quote a server.
                return Err(match hop {
                    0 => Output::refused("The URL is not on a listed host."),
                    _ => Output::error(format!(
                        "The page redirects to {url}, which is not listed, so that was not followed."
                    )),
                });
            }
            let credentials = scope.is_home(url.as_str()).then_some(&self.credentials);
            let response = self.client.get(&url, credentials).await?;
            let status = response.status();
            if let Some(target) =
                response.headers().get(header::LOCATION).filter(|_| status.is_redirection())
            {
                let target = url.join(&String::from_utf8_lossy(target.as_bytes()));
                url = target.map_err(|error| {
                    Output::error(format!("The page redirects to a bad URL: {error}."))
                })?;
                continue;
            }
            let text = self.text(response, &url).await;
            if !status.is_success() {
                let text = text.unwrap_or_default();
                let excuse = &text[..text.floor_char_boundary(EXCUSE_BYTES)];
                return Err(Output::error(
                    format!("The server answered {status}.\n{excuse}").trim_end(),
                ));
            }
            return if hop == 0 { text } else { Ok(format!("[Redirected to {url}]\n{}", text?)) };
        }
        Err(Output::error(format!("The page redirects more than {MAX_REDIRECTS} times.")))
    }

    async fn text(&self, response: Response<Incoming>, url: &Url) -> Result<String, Output> {
        let given = response.headers().get(header::CONTENT_TYPE).map(|it| it.as_bytes());
        let given = String::from_utf8_lossy(given.unwrap_or_default());
        // A parameter that cannot be read, or a second type, does not undo the first.
        let bare = || given.split([';', ',']).next()?.trim().parse().ok();
        let kind = given.parse().ok().or_else(bare).unwrap_or(mime::TEXT_PLAIN);
        if !is_text(&kind) {
            return Err(Output::error(format!(
                "The page is {}, which is not text.",
                kind.essence_str()
            )));
        }
        let bytes = self.client.body(response).await?;
        let charset = kind
            .get_param(mime::CHARSET)
            .and_then(|name| Encoding::for_label(name.as_str().as_bytes()));
        let is_html = matches!(kind.subtype().as_str(), "html" | "xhtml");
        let charset = charset.or_else(|| meta_charset(&bytes).filter(|_| is_html));
        let text = charset.unwrap_or(UTF_8).decode(&bytes).0.into_owned();
        match is_html {
            true => html::readable(text, url.clone()).await,
            false if text.contains('\0') => Err(Output::error("The page is binary, and not text.")),
            false => Ok(text),
        }
    }
}

/// What a `<meta>` tag says, which HTML requires to stand in the first 1,024 bytes.
fn meta_charset(page: &[u8]) -> Option<&'static Encoding> {
    static TAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?i-u)<meta\s[^>]*charset\s*=\s*["']?([\w-]+)"#).ok());
    let name = TAG.as_ref()?.captures(page.get(..1024).unwrap_or(page))?.get(1)?;
    // A tag that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(name.as_bytes()).map(Encoding::output_encoding)
}

fn is_text(kind: &Mime) -> bool {
    let format = kind.suffix().unwrap_or(kind.subtype());
    kind.type_() == mime::TEXT
        || matches!(
            format.as_str().trim_start_matches("x-"),
            "json" | "ndjson" | "xml" | "yaml" | "toml" | "javascript" | "sh"
        )
}

/// As much of a page as fits in a result, from `offset` on.
pub(super) fn part(page: &str, offset: usize, most: usize) -> Result<String, Output> {
    let length = page.len();
    if offset > length {
        return Err(Output::error(format!(
            "The offset is past the end of the page, which has {length} bytes."
        )));
    }
    // A part holds a whole character at least, so that paging always gets on.
    let start = page.ceil_char_boundary(offset);
    let end = page.floor_char_boundary(start.saturating_add(most.max(4)));
    let part = &page[start..end];
    Ok(match end == length {
        true => part.into(),
        false => format!(
            "{part}\n[The page was cut at byte {end} of {length}. For the rest, call again with offset {end}.]"
        ),
    })
}
