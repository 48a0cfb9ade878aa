//! Text from a file, or from stdin where the name is `-`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use remuda_team::text::{self, NotText};

use crate::exit::Invalid;

const MOST_BYTES: u64 = 256 << 20;

pub(crate) fn read(path: &Path) -> Result<String, Invalid> {
    let bytes = bytes(path)
        .map_err(|error| Invalid::in_file(path, None, format_args!("cannot be read: {error}")))?;
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(Invalid::in_file(path, None, "is a workbook or an archive, not text")
            .hint("export the sheet as \"CSV UTF-8\""));
    }
    text::decode(bytes).map_err(|NotText { line, message }| {
        Invalid::in_file(path, line, message)
            .hint("save it as UTF-8, which a spreadsheet calls \"CSV UTF-8\"")
    })
}

/// The same, with `\n` for each way to end a line.
pub(crate) fn read_lines(path: &Path) -> Result<String, Invalid> {
    let text = read(path)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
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
