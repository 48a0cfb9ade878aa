//! The files that `--report`, `--html` and `--junit` write. Each replaces only an earlier one of its kind.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use crate::{
    exit::{Exit, Invalid},
    source,
};

pub(crate) struct Kind {
    /// The first is the usual one.
    extensions: &'static [&'static str],
    /// What such a file has near its start.
    mark: &'static str,
}

pub(crate) const PAGE: Kind =
    Kind { extensions: &["html", "htm"], mark: remuda_views::page::GENERATOR };
pub(crate) const JUNIT: Kind = Kind { extensions: &["xml"], mark: "<testsuites" };

pub(crate) struct ReportFile<'a>(&'a Path);

impl<'a> ReportFile<'a> {
    /// Finds out before the work whether its report can be written, and changes nothing yet.
    pub(crate) fn prepare(path: &'a Path, kind: &Kind) -> Result<Self, Invalid> {
        if !source::has_extension(path, kind.extensions) {
            let message = format!("the name of this report must end in .{}", kind.extensions[0]);
            return Err(Invalid::in_file(path, None, message)
                .hint("for JSON, use --json and redirect stdout"));
        }
        let (report, mut start) = (Self(path), Vec::new());
        let found = File::options().read(true).append(true).open(path);
        match found.and_then(|file| file.take(1024).read_to_end(&mut start)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
                tempfile::tempfile_in(folder).map_err(|error| Invalid::unwritable(path, &error))?;
            }
            Err(error) => return Err(Invalid::unwritable(path, &error)),
            Ok(0) => {}
            Ok(_) if String::from_utf8_lossy(&start).contains(kind.mark) => {}
            Ok(_) => {
                let message = "already exists, and is not an earlier report";
                return Err(Invalid::in_file(path, None, message)
                    .hint("name another file, or remove this one"));
            }
        }
        Ok(report)
    }

    pub(crate) fn write(&self, report: &str) -> Result<(), Invalid> {
        fs::write(self.0, report).map_err(|error| Invalid::unwritable(self.0, &error))
    }

    /// `exit`, if `report` can be written. What is on stdout is good either way, so a failure is no bad usage.
    pub(crate) fn settle(&self, report: &str, exit: Exit) -> Exit {
        self.write(report).inspect_err(|why| _ = why.show(false)).map_or(Exit::Failed, |()| exit)
    }
}
