//! From YAML to a spec: text, then a tree with places, then the spec's types.

mod parse;
mod reader;
pub(crate) mod tree;
mod variables;
pub(crate) mod written;

use serde::Deserialize;

use self::{reader::Reader, variables::Variables};
use crate::{
    Problems, TeamSpec, bounds,
    report::{At, Report},
};

/// Reads what can be read. The report that comes back holds what could not.
pub(crate) fn spec(
    text: &str,
    given: &[(String, String)],
    mut report: Report,
) -> Result<(TeamSpec, Report), Problems> {
    if let Err(message) = fits(text.len()) {
        report.error(&At::Top, message);
        return Err(report.finish());
    }
    let text = text.trim_start_matches('\u{feff}');
    report.text = text.to_owned();
    let Some(root) = parse::tree(text, &mut report) else { return Err(report.finish()) };
    report.root = Some(root.clone());
    let mut variables = Variables::new(&root, given, &mut report);
    match TeamSpec::deserialize(Reader::new(&root, &mut variables, &mut report)) {
        Ok(spec) => Ok((spec, report)),
        Err(error) => {
            report.error(&At::Top, error.to_string());
            Err(report.finish())
        }
    }
}

pub(crate) fn fits(bytes: usize) -> Result<(), String> {
    if bytes > bounds::FILE_BYTES {
        return Err(format!("a team file may be at most {} MiB", bounds::FILE_BYTES >> 20));
    }
    Ok(())
}
