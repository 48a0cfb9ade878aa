//! Secrets in text that a model reads or writes, and the masks that stand for them.
//!
//! Unlike [`Masker`](crate::Masker), which guards logs and may hide too much, this has to leave code
//! as it is. So a value counts only if it looks drawn at random.

use std::{collections::HashMap, fmt, ops::Range};

use memchr::memmem;
use sha2::{Digest, Sha256};

use super::{Cues, before, replaced, run_end};
use crate::json::spellings;

const MASK: &str = "[masked secret ";
const MASK_BYTES: usize = MASK.len() + 9;
/// A shorter value would be found all over ordinary text.
const SHORTEST_KNOWN: usize = 8;
/// What people give a server that asks for a key and checks none.
const STAND_INS: [&str; 6] =
    ["not-needed", "lm-studio", "password", "postgres", "changeme", "anything"];
/// No secret is looked for again within a run of this many bytes that has been looked at.
const LONG_RUN: usize = 256;

#[derive(Clone, Copy)]
enum Shape {
    /// The cue starts a key that has at least so many more bytes.
    Key(usize),
    Jwt,
    Pem,
    /// A password in a URL.
    Url,
    /// The cue is the scheme of an `Authorization` header.
    Header,
    /// The cue ends the name of a value of at least so many bytes.
    Named(usize),
}

const SHAPES: &[(&str, Shape)] = &[
    ("sk-|xai-|glpat-|xoxb-|xoxp-|xoxa-|xoxr-|xoxs-|xapp-|GOCSPX-|ya29.", Shape::Key(16)),
    ("sk_live_|sk_test_|rk_live_|rk_test_|whsec_|github_pat_|shpat_|dop_v1_", Shape::Key(16)),
    ("ghp_|gho_|ghu_|ghs_|ghr_|hf_|gsk_|npm_|pplx-|AIza|pypi-AgE|SG.", Shape::Key(30)),
    ("AKIA|ASIA", Shape::Key(16)),
    ("eyJ", Shape::Jwt),
    ("-----BEGIN ", Shape::Pem),
    ("://", Shape::Url),
    ("bearer |: basic ", Shape::Header),
    ("password|passwd|passphrase|密码", Shape::Named(8)),
    ("secret|token|apikey|api_key|api-key|api key|密钥", Shape::Named(16)),
    ("access_key|accesskey|secret_key|secretkey|private_key|accountkey", Shape::Named(16)),
];

/// Tokens that mark a place in a list, and open nothing.
const CURSORS: [&str; 9] =
    ["page", "next", "continuation", "cursor", "sync", "csrf", "resume", "delta", "idempotency"];

/// What a token that opens something is called.
const CREDENTIALS: [&str; 8] =
    ["access", "api", "auth", "bearer", "private", "refresh", "secret", "session"];

fn shapes() -> impl Iterator<Item = (&'static str, Shape)> {
    SHAPES.iter().flat_map(|&(cues, shape)| cues.split('|').map(move |cue| (cue, shape)))
}

pub(super) fn cues() -> impl Iterator<Item = &'static str> {
    shapes().map(|(cue, _)| cue)
}

/// Finds the values that it knows, and text in the usual shapes of secrets.
#[derive(Clone)]
pub struct Secrets {
    known: Vec<memmem::Finder<'static>>,
    shapes: Vec<(&'static str, Shape)>,
    salt: String,
}

impl Secrets {
    /// A mask is a hash of its secret and `salt`, so whoever lacks that cannot check a guess by it.
    pub fn new(values: impl IntoIterator<Item = String>, salt: &str) -> Self {
        let mut forms = Vec::new();
        for value in values {
            let value = value.trim();
            if value.len() >= SHORTEST_KNOWN && !STAND_INS.contains(&value) {
                forms.extend(spellings(value));
            }
        }
        forms.sort_unstable();
        forms.dedup();
        let known = forms.iter().map(|form| memmem::Finder::new(form).into_owned()).collect();
        Self { known, shapes: shapes().collect(), salt: salt.into() }
    }

    /// Where the secrets are. They may overlap.
    pub fn find(&self, cues: &Cues<'_>) -> Vec<Range<usize>> {
        let (text, mut found, mut done) = (cues.text, Vec::new(), 0);
        for &(at, cue) in &cues.secrets {
            if at >= done {
                let (cue, shape) = self.shapes[cue];
                let (secret, read) = shaped(text, at..at + cue.len(), cue, shape);
                done = if read - at > LONG_RUN { read } else { done };
                found.extend(secret);
            }
        }
        for known in &self.known {
            found.extend(known.find_iter(text.as_bytes()).map(|at| at..at + known.needle().len()));
        }
        found
    }

    /// How many bytes at the end of `text` could be the start of a known secret.
    pub(super) fn begun(&self, text: &str) -> usize {
        let begun = |secret: &[u8]| {
            (1..secret.len()).rev().find(|&bytes| text.as_bytes().ends_with(&secret[..bytes]))
        };
        self.known.iter().filter_map(|known| begun(known.needle())).max().unwrap_or(0)
    }

    /// The text with a mask in the place of each secret, if it has any.
    pub fn mask(&self, cues: &Cues<'_>) -> Option<String> {
        let found = self.find(cues);
        (!found.is_empty()).then(|| self.each(cues.text, found, |_, _| ()))
    }

    /// `written` with each mask turned back into its secret, unless `file` lacks one of those.
    pub fn unmask(&self, written: &str, file: &str) -> Option<String> {
        // A file may quote a mask.
        let quoted = masks(file).map(|at| (file[at.clone()].to_owned(), file[at].to_owned()));
        let mut secrets: HashMap<_, _> = quoted.collect();
        self.each(file, self.find(&Cues::of(file)), |mask, secret| {
            secrets.insert(mask.to_owned(), secret.to_owned());
        });
        let parts = masks(written).map(|at| Some((at.clone(), secrets.get(&written[at])?)));
        Some(replaced(written, parts.collect::<Option<_>>()?, |_, secret| secret.clone()))
    }

    fn each(
        &self,
        text: &str,
        found: Vec<Range<usize>>,
        mut see: impl FnMut(&str, &str),
    ) -> String {
        replaced(text, found.into_iter().map(|at| (at, ())).collect(), |secret, ()| {
            let hash = Sha256::new().chain_update(&self.salt).chain_update(secret).finalize();
            let mask = format!("{MASK}{hash:.8x}]");
            see(&mask, secret);
            mask
        })
    }
}

impl Default for Secrets {
    fn default() -> Self {
        Self::new([], "")
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({} known)", self.known.len())
    }
}

fn masks(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(MASK).map(|(at, _)| at..at + MASK_BYTES).filter(|at| {
        let hash = text.get(at.start + MASK.len()..at.end).and_then(|rest| rest.strip_suffix(']'));
        hash.is_some_and(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
    })
}

/// Whether `text` holds a mask.
pub fn has_mask(text: &str) -> bool {
    masks(text).next().is_some()
}

fn in_key(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

fn in_token(byte: u8) -> bool {
    in_key(byte) || matches!(byte, b'.' | b'+' | b'/' | b'=' | b'~')
}

/// The secret at a cue, if there is one, and how far the text was read for it.
fn shaped(text: &str, at: Range<usize>, cue: &str, shape: Shape) -> (Option<Range<usize>>, usize) {
    let Range { start, end } = at;
    let starts_word = || {
        let earlier = &text.as_bytes()[..start];
        text[start..end] == *cue
            && (!earlier.last().is_some_and(u8::is_ascii_alphanumeric)
                || matches!(earlier, [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _]))
    };
    let (secret, is_one) = match shape {
        Shape::Key(least) if starts_word() => {
            let has_dots = cue.ends_with('.');
            let stop = run_end(text, end, |byte| in_key(byte) || has_dots && byte == b'.');
            let body = text[end..stop].trim_end_matches('.');
            // An AWS key has one length, and is in capitals.
            let fits = !cue.ends_with("IA") || body.len() == 16 && body == body.to_uppercase();
            (start..end + body.len(), body.len() >= least && fits && is_drawn(body))
        }
        Shape::Jwt if starts_word() => {
            let stop = run_end(text, end, |byte| in_key(byte) || byte == b'.');
            let token = text[start..stop].trim_end_matches('.');
            (start..start + token.len(), token.len() >= 30 && token.matches('.').count() >= 2)
        }
        Shape::Pem => return pem(text, start, end),
        Shape::Url => {
            let stop =
                run_end(text, end, |byte| byte.is_ascii_graphic() && !b"/\"'\\".contains(&byte));
            let user = text[end..stop].rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
            let Some((name, password)) = user else { return (None, stop) };
            let from = end + name.len() + 1;
            let is_one = is_password(password, 6) && !is_past_host(name, password);
            return (is_one.then_some(from..from + password.len()), stop);
        }
        Shape::Header => {
            let token = text[end..run_end(text, end, in_token)].trim_end_matches('.');
            (end..end + token.len(), token.len() >= 16 && is_random(token))
        }
        Shape::Named(least) => return named(text, start, end, least),
        Shape::Key(_) | Shape::Jwt => return (None, end),
    };
    (is_one.then_some(secret.clone()), secret.end)
}

/// Whether the `@` of a URL stands after its host, so that the colon before it starts no password.
fn is_past_host(name: &str, password: &str) -> bool {
    let ends_host = |c| "?#,;|>".contains(c);
    let rest = password.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_port = (1..=5).contains(&(password.len() - rest.len())) && rest.starts_with(ends_host);
    name.contains(ends_host)
        || name.starts_with('[')
        || has_port && (name.contains('.') || name == "localhost" || rest.contains('='))
}

/// A private key: its whole block, or as much of it as there is.
fn pem(text: &str, start: usize, end: usize) -> (Option<Range<usize>>, usize) {
    let title = run_end(text, end, |byte| byte.is_ascii_uppercase() || byte == b' ');
    if !text[end..title].contains("PRIVATE KEY") || !text[title..].starts_with("-----") {
        return (None, title);
    }
    let in_body =
        |byte: u8| in_token(byte) || byte.is_ascii_whitespace() || b"\\:,".contains(&byte);
    let (mut stop, mut has_key) = (title + 5, false);
    while let Some(&byte) = text.as_bytes().get(stop).filter(|&&byte| in_body(byte)) {
        if text[stop..].starts_with("-----BEGIN") {
            break;
        }
        if text[stop..].starts_with("-----END ") {
            stop = run_end(text, stop + 5, |byte| byte.is_ascii_uppercase() || byte == b' ');
            stop = run_end(text, stop, |byte| byte == b'-');
            break;
        }
        let word =
            run_end(text, stop, |byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
        // A long name in code that merely mentions the header is no key.
        has_key |= byte != b'/'
            && (word - stop >= 40 || word - stop >= 16 && is_random(&text[stop..word]));
        stop = word.max(stop + 1);
    }
    // A backslash at the end would be the start of an escape.
    (has_key.then(|| start..start + text[start..stop].trim_end_matches('\\').len()), title)
}

/// The value in `name = value`, `"name": "value"` or `name is value`.
fn named(text: &str, start: usize, end: usize, least: usize) -> (Option<Range<usize>>, usize) {
    let pad = |from| run_end(text, from, |byte| b" \t\"'\\*`".contains(&byte));
    let sign = pad(end);
    let signs = ["=>", ":=", "=", ":", "：", "is ", "是"];
    let Some(found) = signs.iter().find(|it| text[sign..].starts_with(**it)) else {
        return (None, sign);
    };
    let from = pad(sign + found.len());
    let is_short = least < 16;
    let stop = match is_short {
        true => {
            run_end(text, from, |byte| byte.is_ascii_graphic() && !b"\"'\\,;`<".contains(&byte))
        }
        false => run_end(text, from, in_token),
    };
    let value = text[from..stop].trim_end_matches('.');
    // In a query, the next parameter follows.
    let is_query = text[..start].ends_with(['?', '&']);
    let value = value.split('&').next().filter(|_| is_query).unwrap_or(value);
    let is_escape = text[..from].ends_with('\\');
    let is_one = match is_short {
        true => is_password(value, least),
        false => {
            let name = before(text, start, 16);
            let name = name.rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next();
            let is_cursor = CURSORS.iter().any(|word| name.is_some_and(|name| name.contains(word)));
            let opens = CREDENTIALS.iter().any(|word| name.is_some_and(|name| name.contains(word)));
            // On a blockchain, a token is a coin that is known by an address or a hash.
            let is_coin = text[start..end].eq_ignore_ascii_case("token")
                && !opens
                && value.strip_prefix("0x").is_some_and(|hex| {
                    matches!(hex.len(), 40 | 64) && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
                });
            let is_call = text[stop..].starts_with('(');
            value.len() >= least && is_random(value) && !is_cursor && !is_coin && !is_call
        }
    };
    ((is_one && !is_escape).then_some(from..from + value.len()), stop)
}

/// Whether the rest of a key is more than a row of words, or of one letter.
fn is_drawn(body: &str) -> bool {
    let seen = body.bytes().fold(0_u128, |seen, byte| seen | 1 << (byte & 127));
    let is_long = |part: &str| part.len() >= 16;
    seen.count_ones() >= 6 && (body.split(['-', '_', '.']).any(is_long) || is_random(body))
}

/// Whether letters, digits and cases alternate more than they do in a name.
fn is_random(value: &str) -> bool {
    let class = |byte: &u8| [byte.is_ascii_digit(), byte.is_ascii_uppercase()];
    let turns = |pair: &&[u8]| match pair {
        // A capital that starts a word is no turn.
        [one, next] if one.is_ascii_uppercase() && next.is_ascii_lowercase() => false,
        [one, next] => {
            one.is_ascii_alphanumeric() && next.is_ascii_alphanumeric() && class(one) != class(next)
        }
        _ => false,
    };
    let turns = value.as_bytes().windows(2).filter(turns).count();
    value.contains(|c: char| c.is_ascii_digit()) && turns >= 3 && turns * 7 >= value.len()
}

/// Whether it is a password itself, and no name of one, code, or a hash.
fn is_password(value: &str, least: usize) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_name =
        ["password", "passwd", "self.", "example"].iter().any(|word| lower.contains(word))
            || value == lower && value.contains(['_', '.']) && !is_random(value);
    value.len() >= least
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && value.contains(|c: char| c.is_ascii_digit())
        && !value.starts_with(['$', '%', '/', '=', ':'])
        && !value.contains(['(', ')', '[', '{'])
        && !is_name
}
