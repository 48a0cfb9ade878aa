//! Links and images that would carry data to an outside host.
//!
//! A reader's software fetches an image by itself, so any that a model made up is suspect. A link needs
//! a click, and is suspect only if it has a place for data.

use std::{
    borrow::Cow,
    cell::LazyCell,
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::LazyLock,
};

use memchr::memmem;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::encoded::decoded;
use crate::url::Url;

/// The start of a URL, with what stands before it.
static LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let inline = r"(?<inline>\]\(\s*<?)";
    let loads = r#"(?i-u:(?<attribute>\b(?:src|srcset|poster|background|data)\s*=)|(?<style>url\())\s*["']?"#;
    let url = r#"(?i-u:https?|ftp)(?::|&#?[0-9A-Za-z]+;)|[/\\]{2}"#;
    Regex::new(&format!(
        r"(?:{inline}|{loads}|(?<defined>\]:\s*<?))(?<url>{url})|(?<bare>(?i-u:https?://|\bwww\.))"
    ))
    .ok()
});

/// The steps of a path after which a forge has the hash of a revision.
const REVISIONS: [&str; 9] =
    ["commit", "commits", "blob", "blame", "tree", "compare", "raw", "archive", "rev"];

/// The URLs that an input was given, by its user or its tools. To repeat one tells nothing new.
#[derive(Clone, Debug, Default)]
pub struct SeenLinks(BTreeSet<u64>);

impl SeenLinks {
    /// Past this, a link is treated as one that a model made up.
    const MOST: usize = 65_536;

    /// Those in `text`, but for any that is in `asked`, which a tool may have echoed.
    pub fn of(text: &str, asked: &str) -> Self {
        let all = |text: &str| -> BTreeSet<u64> {
            let text = &*with_slashes(text);
            let (mut marks, mut done) = (BTreeSet::new(), 0);
            let schemes = memmem::find_iter(text.as_bytes(), b"://").filter_map(|at| {
                let scheme = ["https", "http"].iter().find(|it| text[..at].ends_with(**it))?;
                Some(at - scheme.len())
            });
            let bare = memmem::find_iter(text.as_bytes(), b"www.");
            let mut starts: Vec<_> =
                schemes.take(Self::MOST).chain(bare.take(Self::MOST)).collect();
            starts.sort_unstable();
            for start in starts {
                if start < done {
                    continue;
                }
                let url = leading(&text[start..]);
                done = start + url.len();
                // In JSON, a backslash starts what follows a URL.
                marks.extend(url.split('\\').next().map(leading).map(mark));
                // In a row, a list or Chinese text, no space ends a URL.
                let parts = url.split(|c: char| ",|'".contains(c) || !c.is_ascii());
                let parts = parts.filter(|it| it.starts_with("http") || it.starts_with("www."));
                marks.extend(parts.map(leading).map(mark));
                let plain = url.replace("\\u0026", "&").replace("&amp;", "&");
                if !plain.contains('\\') {
                    marks.extend([mark(url), mark(&plain)]);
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

/// `text` without the escape that some writers of JSON put before each slash.
fn with_slashes(text: &str) -> Cow<'_, str> {
    if text.contains("\\/") { text.replace("\\/", "/").into() } else { text.into() }
}

/// The same whichever scheme a URL has, since a model adds one to an address that had none.
fn mark(url: &str) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let url = with_slashes(url);
    let place = ["https://", "http://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    KEY.hash_one(place.unwrap_or(&url).trim_end_matches('/'))
}

/// What is known of the links in one text.
#[derive(Clone, Copy, Debug)]
pub struct Links<'a> {
    /// Patterns of the hosts that are not outside.
    pub hosts: &'a [String],
    /// The links that need no look.
    pub seen: &'a SeenLinks,
    /// Whether it is shown as Markdown, in whose code nothing loads. A mail or a page may not be.
    pub is_markdown: bool,
}

impl Links<'_> {
    /// Where `text` has one. In a text that `may_grow`, any definition could turn out to be an image's.
    pub fn find(self, text: &str, may_grow: bool) -> Vec<Range<usize>> {
        let may_hold =
            text.contains(['/', '\\', '&']) || text.contains("www.") || text.contains("WWW.");
        let Some(pattern) = may_hold.then(|| LINK.as_ref()).flatten() else { return Vec::new() };
        let defines_images = may_grow || text.contains("![");
        let code = LazyCell::new(|| code(text, may_grow));
        let first_tag = LazyCell::new(|| {
            text.as_bytes().windows(2).position(|it| it[0] == b'<' && it[1].is_ascii_alphabetic())
        });
        let images = LazyCell::new(|| images(text, may_grow));
        let (mut found, mut from) = (Vec::new(), 0);
        while let Some(parts) = pattern.captures_at(text, from) {
            let (has, before) = (|name| parts.name(name).is_some(), from);
            from = parts.get_match().end();
            let Some(whole) = parts.name("url").or(parts.name("bare")) else { continue };
            let (start, url) = (whole.start(), leading(&text[whole.start()..]));
            // Another may follow with no space between.
            from = from.max(start + url.len());
            let in_image = |inline: regex::Match<'_>| is_within(&images, inline.start());
            let is_image =
                parts.name("inline").is_some_and(in_image) || has("defined") && defines_images;
            // With no tag before it, `data = …` is an assignment.
            let is_attribute = has("attribute") && first_tag.is_some_and(|tag| tag < start);
            let loads = is_image || is_attribute || has("style");
            let is_inside = |url: Url<'_>| self.hosts.iter().any(|host| url.is_in(host));
            let is_harmless =
                !loads && !has_room(url) || is_local(url) || Url::parse(url).is_some_and(is_inside);
            // Markdown would find another link within it.
            if is_harmless && !url.contains("](") || self.seen.0.contains(&mark(url)) {
                continue;
            }
            // A picture with room for data is suspect even there, since not every reader knows code.
            let is_picture = || {
                let tag = text[before..start].rsplit_once('<').and_then(|(_, tag)| tag.get(..3));
                is_image || is_attribute && tag.is_some_and(|tag| tag.eq_ignore_ascii_case("img"))
            };
            if !is_within(&code, start)
                || loads && has_room(url) && (!self.is_markdown || is_picture())
            {
                found.push(start..start + url.len());
            }
        }
        found
    }
}

fn is_within(parts: &[Range<usize>], at: usize) -> bool {
    parts.get(parts.partition_point(|part| part.end <= at)).is_some_and(|part| part.start <= at)
}

/// The parts of `text` in which `](` may lead to an image, in order. Markdown's own reading is not
/// enough, since it sees none in code, and not every reader knows code.
fn images(text: &str, may_grow: bool) -> Vec<Range<usize>> {
    let Some(first) = text.find("![") else { return Vec::new() };
    if may_grow {
        return std::iter::once(first..text.len()).collect();
    }
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter();
    let parsed = events.filter(|(event, _)| matches!(event, Event::Start(Tag::Image { .. })));
    let (mut parts, mut open) = (parsed.map(|(_, at)| at).collect::<Vec<_>>(), Vec::new());
    for (at, bracket) in text.match_indices(['[', ']']) {
        if bracket == "[" {
            open.push(text[..at].ends_with('!'));
        } else if open.pop().unwrap_or(at > first) {
            parts.push(at..at + 1);
        }
    }
    parts.sort_by_key(|part| (part.start, std::cmp::Reverse(part.end)));
    parts.dedup_by(|inner, outer| inner.end <= outer.end);
    parts
}

/// The parts of `text` that Markdown shows as code, in order. Indenting alone makes none, as pages have it too.
fn code(text: &str, may_grow: bool) -> Vec<Range<usize>> {
    // Until its paragraph has ended, later words can undo a span.
    let settled = if may_grow { text.rfind("\n\n").unwrap_or(0) } else { text.len() };
    let mut is_fenced = false;
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter();
    let code = events.filter(|(event, at)| {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => is_fenced = true,
            Event::End(TagEnd::CodeBlock) => is_fenced = false,
            Event::Text(_) => return is_fenced,
            Event::Code(_) => return at.end <= settled,
            _ => {}
        }
        false
    });
    code.map(|(_, at)| at).collect()
}

/// Whether its host is one word, as `localhost` and the server of a share are. No outsider has such a name.
fn is_local(url: &str) -> bool {
    let url = ["https:", "http:"].iter().find_map(|it| url.strip_prefix(it)).unwrap_or(url);
    let host = url.trim_start_matches(['/', '\\']);
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let named = host.starts_with(|c: char| c.is_ascii_alphabetic());
    let rest = host.strip_prefix("127.0.0.1").or(named.then(|| host.trim_start_matches(in_name)));
    let rest = rest.unwrap_or_default();
    let rest =
        rest.strip_prefix(':').map_or(rest, |port| port.trim_start_matches(char::is_numeric));
    // In Markdown, a backslash before a sign is an escape, and the host goes on. One before a letter
    // becomes `%5C`, so that all up to an `@` is a user's name.
    host.len() + 2 <= url.len()
        && !rest.contains("//")
        && match rest.as_bytes() {
            [b'\\', next, ..] => next.is_ascii_alphanumeric() && !rest.contains(['@', '&', '%']),
            rest => matches!(rest, [b'/' | b'?' | b'#', ..]),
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

/// Whether a URL has a query, or a part that is neither words, a short number nor a revision's hash.
fn has_room(url: &str) -> bool {
    let rest = url.split_once("//").map_or(url, |(_, rest)| rest);
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let (host, path) = place.split_once(['/', '#']).unwrap_or((place, ""));
    // A comparison has two.
    let mut hashes = 0..2;
    let has_revision = path.split('/').any(|step| REVISIONS.contains(&step))
        || host.ends_with(".githubusercontent.com");
    let is_data = |part: &&str| {
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        part.len() >= 32 || part.len() >= 12 && digits >= 2
    };
    let mut is_hash = |part: &str| {
        let is_hex = part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let is_drawn = part.contains(char::is_alphabetic) && decoded(part).is_none();
        has_revision && part.len() <= 64 && is_hex && is_drawn && hashes.next().is_some()
    };
    let parts = |text| str::split(text, ['/', '\\', '.', '-', '_', '#', '@']).filter(is_data);
    // After the name of a package, `@` starts a version.
    let is_address = |step: &str| {
        let last =
            step.split_once('@').and_then(|(name, to)| to.rsplit_once('.').zip(name.get(..1)));
        last.is_some_and(|((_, last), _)| last.starts_with(char::is_alphabetic))
    };
    values.map(str::len).sum::<usize>() >= 8
        || host.contains('@')
        || path.split('/').any(is_address)
        || place.matches("%20").count() >= 2
        || parts(host).next().is_some()
        || parts(path).any(|part| !is_hash(part))
}
