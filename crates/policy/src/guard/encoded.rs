//! Payloads: text in base 64, hex or percent escapes, and long runs that look random.

use std::ops::Range;

use base64::{
    Engine,
    alphabet::STANDARD,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use percent_encoding::percent_decode_str;

use super::run_end;

const SHORTEST: usize = 16;
/// An id may be a few words in base 64, so less text than this is no payload in itself.
const TELLING_BYTES: usize = 32;
/// Longer than any hash or signature in common use.
const BLOB: usize = 200;
/// Encoders break their lines at this width or more.
const LINE: usize = 60;

const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A part of a text that is not what it seems.
pub(super) struct Payload {
    pub(super) at: Range<usize>,
    /// What it says, if it decodes to text.
    pub(super) text: Option<String>,
    /// Whether it is a finding whatever it says.
    pub(super) is_telling: bool,
}

fn in_run(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

pub(super) fn payloads(text: &str) -> Vec<Payload> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let start = run_end(text, at, |byte| !in_run(byte));
        at = run_end(text, start, in_run);
        let mut line = start;
        // A list of hashes is no block of lines.
        while at - line >= LINE && !is_hex(&text[line..at]) {
            let next = run_end(text, at, |byte| matches!(byte, b'\r' | b'\n'));
            if next == at || next - at > 2 {
                break;
            }
            (line, at) = (next, run_end(text, next, in_run));
        }
        if at - start >= SHORTEST {
            let padding = text[at..].bytes().take(2).take_while(|&byte| byte == b'=').count();
            of_run(text, start..at + padding, &mut found);
        }
    }
    if text.contains('%') {
        let words = text.split(|c: char| !c.is_ascii_graphic()).filter(|word| word.contains('%'));
        found.extend(words.map(|word| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            let decoded = percent_decode_str(word).decode_utf8_lossy().into_owned();
            Payload { at: start..start + word.len(), text: Some(decoded), is_telling: false }
        }));
    }
    found
}

fn of_run(text: &str, at: Range<usize>, found: &mut Vec<Payload>) {
    let run = text[at.clone()].replace(['\r', '\n', '='], "");
    let readable = |at, text: String| Payload {
        at,
        is_telling: text.len() >= TELLING_BYTES,
        text: Some(text),
    };
    if let Some(decoded) = decoded(&run) {
        return found.push(readable(at, decoded));
    }
    if run.len() >= BLOB && is_random(&run) {
        return found.push(Payload { at, text: None, is_telling: true });
    }
    // It may be one step of a path.
    let mut start = at.start;
    for step in text[at].split('/').filter(|_| run.contains('/')) {
        let decoded = (step.len() >= SHORTEST).then(|| decoded(step.trim_end_matches('=')));
        found.extend(decoded.flatten().map(|text| readable(start..start + step.len(), text)));
        start += step.len() + 1;
    }
}

fn is_hex(run: &str) -> bool {
    run.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The text that a run stands for. Random bytes are almost never text.
pub(super) fn decoded(run: &str) -> Option<String> {
    let hex = || {
        let pair = |at| u8::from_str_radix(run.get(at * 2..at * 2 + 2)?, 16).ok();
        (0..run.len() / 2).map(pair).collect::<Option<Vec<u8>>>()
    };
    let base64 = || {
        let whole = run.get(..run.len() - usize::from(run.len() % 4 == 1))?;
        LENIENT.decode(whole.replace('-', "+").replace('_', "/")).ok()
    };
    let text = String::from_utf8(hex().or_else(base64)?).ok()?;
    text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace()).then_some(text)
}

/// Whether its characters are spread nearly as evenly as its alphabet allows.
fn is_random(run: &str) -> bool {
    let mut counts = [0_u32; 128];
    run.bytes().for_each(|byte| counts[usize::from(byte & 127)] += 1);
    let shares =
        counts.iter().filter(|&&count| count > 0).map(|&it| f64::from(it) / run.len() as f64);
    let bits: f64 = shares.map(|share| -share * share.log2()).sum();
    bits > if is_hex(run) { 3.6 } else { 5.2 }
}
