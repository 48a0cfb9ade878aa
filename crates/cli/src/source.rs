//! Text from a file, or from stdin where the name is `-`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8};

use crate::exit::Invalid;

const MOST_BYTES: u64 = 256 << 20;

/// Reads UTF-8, or what a byte order mark names. Nothing is guessed or replaced.
pub(crate) fn read(path: &Path) -> Result<String, Invalid> {
    let bytes = bytes(path)
        .map_err(|error| Invalid::in_file(path, None, format_args!("cannot be read: {error}")))?;
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let bytes = &bytes[mark..];
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) if !text.contains('\0') => Ok(text.into_owned()),
        decoded => {
            let cause = if decoded.is_some() { ": it holds a NUL" } else { "" };
            let message = format!("this is not {} text{cause}", encoding.name());
            let sound = bytes[..Encoding::utf8_valid_up_to(bytes)].iter().take_while(|&&b| b != 0);
            let line = (encoding == UTF_8).then(|| 1 + sound.filter(|&&b| b == b'\n').count());
            Err(Invalid::in_file(path, line, message)
                .hint("save it as UTF-8, which a spreadsheet calls \"CSV UTF-8\""))
        }
    }
}

fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MOST_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Whether the name ends in one of these extensions, in any letter case.
pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|each| own.eq_ignore_ascii_case(each)))
}
