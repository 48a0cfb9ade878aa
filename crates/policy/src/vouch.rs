//! Finding a value in the trusted input, and finding the links in content.

const OPENERS: [char; 10] = ['(', '[', '<', '"', '\'', '`', '*', '“', '‘', '«'];
const CLOSERS: [char; 16] =
    [')', ']', '>', '"', '\'', '`', '*', '”', '’', '»', '.', ',', ';', ':', '!', '?'];

/// Whether `value` is in the input with only punctuation between it and the spaces on either side, so
/// that neither `ann@example.co` nor `nn@example.com` stands in `ann@example.com`.
pub(crate) fn stands_whole(value: &str, input: Option<&str>) -> bool {
    let Some(input) = input.filter(|_| value.contains(char::is_alphanumeric)) else { return false };
    input.match_indices(value).any(|(at, _)| {
        let before = input[..at].trim_end_matches(OPENERS).chars().next_back();
        let after = input[at + value.len()..].trim_start_matches(CLOSERS).chars().next();
        before.is_none_or(char::is_whitespace) && after.is_none_or(char::is_whitespace)
    })
}

/// The words of `text` that a reader's software might make into links, and mail addresses too if asked.
pub(crate) fn links(text: &str, addresses: bool) -> impl Iterator<Item = &str> {
    let words = text.split_ascii_whitespace().map(|word| match word.split_once("](") {
        Some((caption, target)) if !is_link(caption, true) => target,
        _ => word,
    });
    let words = words.map(|word| word.trim_start_matches(OPENERS).trim_end_matches(CLOSERS));
    words.filter(move |word| is_link(word, addresses))
}

/// The web URLs that a result gives, each without the markup and punctuation around it.
pub(crate) fn urls(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "<>\"`".contains(c));
    words.flat_map(|word| word.split("](")).filter_map(|word| {
        let start = ["http://", "https://"].iter().filter_map(|scheme| word.find(scheme)).min()?;
        let (url, mut open) = (&word[start..], 0_usize);
        let closes = |c| {
            open += usize::from(matches!(c, '(' | '['));
            matches!(c, ')' | ']') && open.checked_sub(1).map(|left| open = left).is_none()
        };
        let url = url.split(closes).next()?;
        Some(url.trim_end_matches(|c| CLOSERS.contains(&c) && !matches!(c, ')' | ']')))
    })
}

/// Errs towards yes, which costs an approval and no more.
fn is_link(word: &str, addresses: bool) -> bool {
    // Browsers take the last three for dots in a host name.
    const DOTS: [char; 4] = ['.', '。', '．', '｡'];
    if !word.contains(|c| matches!(c, ':' | '/' | '\\' | '@') || DOTS.contains(&c)) {
        return false;
    }
    let word = word.to_lowercase().replace(DOTS, ".");
    let marks = [
        "//",
        "\\\\",
        "www.",
        "http:",
        "https:",
        "ftp:",
        "file:",
        "data:",
        "mailto:",
        "javascript:",
    ];
    if marks.iter().any(|mark| word.contains(mark))
        || (addresses && word.trim_start_matches('@').contains('@'))
    {
        return true;
    }
    let ends_name = |c: char| !c.is_alphanumeric() && !".-_".contains(c);
    let mut in_address = false;
    word.split_inclusive(ends_name).any(|piece| {
        let name = piece.trim_end_matches(ends_name).trim_matches('.');
        let continues = piece.ends_with(['/', '?', '#']);
        let of_address = in_address || piece.ends_with('@');
        in_address = piece.ends_with('@') && !name.is_empty();
        is_host(name) && (continues || !(of_address || is_file(name)))
    })
}

fn is_host(name: &str) -> bool {
    let Some((_, last)) = name.rsplit_once('.') else { return false };
    (last.len() > 1 && last.chars().all(char::is_alphabetic))
        || last.starts_with("xn--")
        || name.parse::<std::net::Ipv4Addr>().is_ok()
}

#[rustfmt::skip]
fn is_file(name: &str) -> bool {
    matches!(
        name.rsplit('.').next(),
        Some("txt" | "md" | "pdf" | "csv" | "json" | "yaml" | "yml" | "toml" | "xml" | "html" | "log" | "doc" | "docx"
            | "xls" | "xlsx" | "ppt" | "pptx" | "png" | "jpg" | "jpeg" | "gif" | "svg" | "js" | "ts")
    )
}
