//! From YAML to a spec: text, then a tree with places, then the spec's types.

mod parse;
mod reader;
pub(crate) mod tree;
mod variables;
pub(crate) mod written;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use self::{reader::Reader, variables::Variables};
use crate::{
    Problems, bounds,
    report::{At, Report},
    text::{self, NotText},
};

/// Reads what can be read. The report that comes back holds what could not.
pub(crate) fn spec<T: DeserializeOwned>(
    text: &str,
    given: &[(String, String)],
    mut report: Report,
) -> Result<(T, Report), Problems> {
    if let Err(message) = fits(text.len(), &report) {
        report.error(&At::Top, message);
        return Err(report.finish());
    }
    let text = text.trim_start_matches('\u{feff}');
    report.text = text.to_owned();
    let Some(root) = parse::tree(text, &mut report) else { return Err(report.finish()) };
    report.root = Some(root.clone());
    let mut variables = Variables::new(&root, given, &mut report);
    match T::deserialize(Reader::new(&root, &mut variables, &mut report)) {
        Ok(spec) => Ok((spec, report)),
        Err(error) => {
            report.error(&At::Top, error.to_string());
            Err(report.finish())
        }
    }
}

/// The absolute path of a file, its text, and the report that now names it.
pub(crate) fn file(path: &Path, mut report: Report) -> Result<(PathBuf, String, Report), Problems> {
    report.file = Some(path.display().to_string());
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(bounds::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        fits(bytes.len(), &report).map_err(io::Error::other)?;
        let text = text::decode(bytes).map_err(|NotText { line, message }| {
            let place = line.map(|line| format!("at line {line}, ")).unwrap_or_default();
            io::Error::other(format!("{place}{message}; save it as UTF-8"))
        })?;
        io::Result::Ok((std::path::absolute(path)?, text))
    };
    match read() {
        Ok((file, text)) => Ok((file, text, report)),
        Err(error) => {
            report.error(&At::Top, format!("cannot read the {}: {error}", report.kind.name));
            Err(report.finish())
        }
    }
}

fn fits(bytes: usize, report: &Report) -> Result<(), String> {
    if bytes > bounds::FILE_BYTES {
        return Err(format!(
            "a {} may be at most {} MiB",
            report.kind.name,
            bounds::FILE_BYTES >> 20
        ));
    }
    Ok(())
}
