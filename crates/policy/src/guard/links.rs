//! Links and images that would carry data to an outside host.
//!
//! A reader's software fetches an image by itself, so any that a model made up is suspect. A link needs
//! a click, and is suspect only if it has a place for data.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::LazyLock,
};

use memchr::memmem;
use regex::Regex;

use crate::url::Url;

/// The start of a URL, with the start of the image that it is the source of, or of the definition that it is in.
static LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let loads = r#"(\]\(\s*<?|(?i-u:\b(?:src|srcset|poster|background|data)\s*=|url\()\s*["']?)"#;
    let url = r#"(?i-u:https?|ftp)(?::|&#?[0-9A-Za-z]+;)|[/\\]{2}"#;
    Regex::new(&format!(
        r#"(?m)(^ {{0,3}}(?:```|~~~))|(!\[)|(?:{loads}|(\]:\s*<?))({url})|(?i-u:(https?://|\bwww\.))"#
    ))
    .ok()
});

/// The URLs that an input was given, by its user or its tools. To repeat one tells nothing new.
#[derive(Clone, Debug, Default)]
pub struct SeenLinks(BTreeSet<u64>);

impl SeenLinks {
    /// Past this, a link is treated as one that a model made up.
    const MOST: usize = 65_536;

    /// Those in `text`, but for any that is in `asked`, which a tool may have echoed.
    pub fn of(text: &str, asked: &str) -> Self {
        let all = |text: &str| -> BTreeSet<u64> {
            let (mut marks, mut done) = (BTreeSet::new(), 0);
            for at in memmem::find_iter(text.as_bytes(), b"://").take(Self::MOST) {
                let scheme =
                    ["https", "http"].iter().find(|it| at >= done && text[..at].ends_with(**it));
                if let Some(start) = scheme.map(|scheme| at - scheme.len()) {
                    let url = leading(&text[start..]);
                    done = start + url.len();
                    // In JSON, a backslash starts what follows a URL.
                    marks.extend(url.split('\\').next().map(leading).map(mark));
                    // In a row, a list or Chinese text, no space ends a URL.
                    let parts = url.split(|c: char| ",|'".contains(c) || !c.is_ascii());
                    marks.extend(parts.filter(|it| it.starts_with("http")).map(leading).map(mark));
                    let plain = url.replace("\\u0026", "&").replace("&amp;", "&");
                    if !plain.contains('\\') {
                        marks.extend([mark(url), mark(&plain)]);
                    }
                }
            }
            marks
        };
        let mut given = all(text);
        if !given.is_empty() {
            all(asked).iter().for_each(|echo| _ = given.remove(echo));
        }
        Self(given)
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds others.
    pub fn add(&mut self, others: Self) {
        let room = Self::MOST.saturating_sub(self.0.len());
        self.0.extend(others.0.into_iter().take(room));
    }
}

fn mark(url: &str) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(url.trim_end_matches('/'))
}

/// What is known of the links in one text.
#[derive(Clone, Copy, Debug)]
pub struct Links<'a> {
    /// Patterns of the hosts that are not outside.
    pub hosts: &'a [String],
    /// The links that need no look.
    pub seen: &'a SeenLinks,
}

impl Links<'_> {
    /// Where `text` has one. In a text that `may_grow`, any definition could turn out to be an image's.
    pub fn find(self, text: &str, may_grow: bool) -> Vec<Range<usize>> {
        let may_hold = text.contains(['/', '\\', '&']) || text.contains("www.");
        let Some(pattern) = may_hold.then(|| LINK.as_ref()).flatten() else { return Vec::new() };
        let defines_images = may_grow || text.contains("![");
        let (mut found, mut in_code, mut in_image, mut from) = (Vec::new(), false, false, 0);
        while let Some(parts) = pattern.captures_at(text, from) {
            in_code ^= parts.get(1).is_some();
            in_image |= parts.get(2).is_some();
            from = parts.get_match().end();
            let Some(whole) = parts.get(5).or(parts.get(6)) else { continue };
            let url = leading(&text[whole.start()..]);
            // Another may follow with no space between.
            from = from.max(whole.start() + url.len());
            let is_image = match parts.get(3).map(|opening| opening.as_str().starts_with(']')) {
                Some(true) => std::mem::take(&mut in_image),
                Some(false) => true,
                None => parts.get(4).is_some() && defines_images,
            };
            let is_suspect = match (is_image, in_code) {
                (true, false) => true,
                (false, true) => false,
                _ => has_room(url),
            };
            let is_inside = |url: Url<'_>| self.hosts.iter().any(|host| url.is_in(host));
            if is_suspect
                && !self.seen.0.contains(&mark(url))
                && !Url::parse(url).is_some_and(is_inside)
            {
                found.push(whole.start()..whole.start() + url.len());
            }
        }
        found
    }
}

/// The URL that a text starts with, without the brackets and punctuation that end it.
fn leading(url: &str) -> &str {
    let mut open = 0_usize;
    let closes = |c: char| {
        open += usize::from(matches!(c, '(' | '['));
        c.is_whitespace()
            || "<>\"`".contains(c)
            || matches!(c, ')' | ']') && open.checked_sub(1).map(|left| open = left).is_none()
    };
    let url = url.split(closes).next().unwrap_or(url);
    url.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*', '。', '，'])
}

/// Whether a URL has a query, or a part that is neither words nor a short number.
fn has_room(url: &str) -> bool {
    let rest = url.split_once("//").map_or(url, |(_, rest)| rest);
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let is_data = |part: &str| {
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        part.len() >= 32 || part.len() >= 12 && digits >= 2
    };
    values.map(str::len).sum::<usize>() >= 8
        || place.contains('@') && !place.contains("/@")
        || place.matches("%20").count() >= 2
        || place.split(['/', '.', '-', '_', '#']).any(is_data)
}
