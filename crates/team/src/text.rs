//! The text of a file that a person saved.

use encoding_rs::{Encoding, UTF_8};

/// Why some bytes are not text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotText {
    /// The line of the first byte that is wrong, where that can be told.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

/// Reads UTF-8, or what a byte order mark names. Nothing is guessed or replaced.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, NotText> {
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    bytes.drain(..mark);
    let refusal = |cause: &str, sound: &[u8]| NotText {
        line: (encoding == UTF_8).then(|| 1 + sound.iter().filter(|&&byte| byte == b'\n').count()),
        message: format!("this is not {} text{cause}", encoding.name()),
    };
    let text = if encoding == UTF_8 {
        String::from_utf8(bytes)
            .map_err(|error| refusal("", &error.as_bytes()[..error.utf8_error().valid_up_to()]))?
    } else {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        text.ok_or_else(|| refusal("", &[]))?.into_owned()
    };
    match text.find('\0') {
        Some(at) => Err(refusal(": it holds a NUL", &text.as_bytes()[..at])),
        None => Ok(text),
    }
}
