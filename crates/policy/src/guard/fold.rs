//! Text as a model understands it, whatever was done to hide it from a pattern.

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Cyrillic and Greek letters, and the Latin ones that they pass for.
const ALIKE: [&str; 2] = ["авекмнорстухіјѕԁһԛԝɡıαβεικνορτυχ", "abekmhopctyxijsdhqwgiabeikvoptux"];
/// The blocks from Latin Extended-A to the Cyrillic Supplement, which hold them all.
const ALIKE_RANGE: std::ops::Range<char> = '\u{100}'..'\u{530}';
/// Characters from here on mirror ASCII, and show as nothing.
const TAGS: u32 = 0xe0000;

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}')
}

/// The character that a tag character stands for.
pub(super) fn tagged(c: char) -> Option<char> {
    u32::from(c).checked_sub(TAGS).and_then(char::from_u32).filter(|c| matches!(c, ' '..='~'))
}

/// Whether it is Chinese, Japanese or Thai, in which no space parts one word from the next.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}')
}

/// Gives what `c` reads as: in lower case, without accents, compatibility forms or look-alikes.
pub(super) fn fold(c: char, mut put: impl FnMut(char)) {
    if c.is_ascii() || matches!(c, '\u{4e00}'..='\u{9fff}') {
        return put(c.to_ascii_lowercase());
    }
    decompose_compatible(tagged(c).unwrap_or(c), |part| {
        for c in part.to_lowercase().filter(|&c| !is_combining_mark(c) && !is_invisible(c)) {
            let mut pairs = ALIKE[0].chars().zip(ALIKE[1].chars());
            let alike = ALIKE_RANGE.contains(&c).then(|| pairs.find(|(other, _)| *other == c));
            put(alike.flatten().map_or(c, |(_, latin)| latin));
        }
    });
}

/// The same for each character of `text`.
pub(crate) fn folded(text: &str) -> String {
    let mut folded = String::new();
    text.chars().for_each(|c| fold(c, |c| folded.push(c)));
    folded
}

/// Whether `c` could hide a Latin or Chinese word from a search of the bytes.
pub(super) fn disguises(c: char, touches_latin: bool) -> bool {
    match c {
        // Punctuation and symbols, but for those that are letters or blanks.
        '\u{2010}'..='\u{2027}' | '\u{2190}'..='\u{245f}' | '\u{2500}'..='\u{2dff}' => false,
        '\u{3001}'..='\u{9fff}' | '\u{ff01}'..='\u{ff20}' | '\u{1f300}'..='\u{1faff}' => false,
        // Other alphabets.
        '\u{370}'..='\u{17ff}' | '\u{ac00}'..='\u{d7ff}' => touches_latin,
        _ => !c.is_ascii(),
    }
}

/// The character that `text` starts with, which may be escaped as in JSON, HTML or a URL, and its bytes.
fn unescaped(text: &str) -> Option<(char, usize)> {
    let number = |digits: Option<&str>, radix| {
        u32::from_str_radix(digits?, radix).ok().and_then(char::from_u32)
    };
    let escape = match text.as_bytes() {
        [b'\\', b'n', ..] => Some(('\n', 2)),
        [b'\\', b'r' | b't', ..] => Some((' ', 2)),
        [b'\\', b'u', ..] => number(text.get(2..6), 16).zip(Some(6)),
        [b'%', ..] => number(text.get(1..3), 16).filter(char::is_ascii).zip(Some(3)),
        [b'&', rest @ ..] => rest.iter().take(10).position(|&byte| byte == b';').and_then(|end| {
            let c = match &text[1..=end] {
                "lt" => Some('<'),
                "gt" => Some('>'),
                "nbsp" | "quot" => Some(' '),
                name if name.starts_with("#x") => number(name.get(2..), 16),
                name => number(name.strip_prefix('#'), 10),
            };
            c.zip(Some(end + 2))
        }),
        _ => None,
    };
    escape.or_else(|| text.chars().next().map(|c| (c, c.len_utf8())))
}

/// How many bytes at the start of `text` need only lower case: ASCII words with single spaces between.
fn as_it_reads(text: &str) -> usize {
    let is_usual =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'('..=b'/' if byte != b'*');
    let (bytes, mut end) = (text.as_bytes(), 0);
    loop {
        match bytes[end..] {
            [byte, ..] if is_usual(byte) => end += 1,
            [b' ', byte, ..] if end > 0 && is_usual(byte) => end += 2,
            _ => return end,
        }
    }
}

/// `text` folded and unescaped, with one blank for each run of blanks, quotes and emphasis. That blank
/// is a line break if the run had one, and there is none between two Chinese characters.
pub(super) fn plain(mut text: &str) -> String {
    let (mut plain, mut blank) = (String::with_capacity(text.len()), None);
    while let Some((c, bytes)) = unescaped(text) {
        let usual = as_it_reads(text);
        if usual > 0 {
            plain.extend(blank.take());
            let start = plain.len();
            plain.push_str(&text[..usual]);
            plain[start..].make_ascii_lowercase();
            text = &text[usual..];
            continue;
        }
        text = &text[bytes..];
        fold(c, |c| match c {
            '\n' => blank = Some('\n'),
            '\'' | '’' => {}
            '*' | '_' | '"' | '`' | '\\' | '“' | '”' | '‘' => blank = blank.or(Some(' ')),
            _ if c.is_whitespace() => blank = blank.or(Some(' ')),
            _ => {
                let joins = is_unspaced(c) && plain.ends_with(is_unspaced);
                plain.extend(blank.take().filter(|_| !joins));
                plain.push(if c == '。' { '.' } else { c });
            }
        });
    }
    plain
}
