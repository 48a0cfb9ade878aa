//! `--report`: the file that the page goes to.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use remuda::load::Report;

use crate::{exit::Invalid, source};

pub(super) struct Page<'a>(&'a Path);

impl<'a> Page<'a> {
    /// Finds out before the test whether its report can be written, and changes nothing yet.
    pub(super) fn prepare(path: &'a Path) -> Result<Self, Invalid> {
        if !source::has_extension(path, &["html", "htm"]) {
            return Err(Invalid::in_file(
                path,
                None,
                "--report writes HTML, so the name must end in .html",
            )
            .hint("for JSON, use --json and redirect stdout"));
        }
        let page = Self(path);
        let mut start = Vec::new();
        let found = File::options().read(true).append(true).open(path);
        match found.and_then(|file| file.take(1024).read_to_end(&mut start)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
                tempfile::tempfile_in(folder).map_err(|error| page.unwritable(&error))?;
            }
            Err(error) => return Err(page.unwritable(&error)),
            Ok(0) => {}
            Ok(_) if String::from_utf8_lossy(&start).contains(Report::TITLE) => {}
            Ok(_) => {
                return Err(Invalid::in_file(
                    path,
                    None,
                    "already exists, and is not an earlier report",
                )
                .hint("name another file, or remove this one"));
            }
        }
        Ok(page)
    }

    pub(super) fn write(&self, report: &Report) -> Result<(), Invalid> {
        fs::write(self.0, report.html()).map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &io::Error) -> Invalid {
        Invalid::in_file(self.0, None, format_args!("cannot be written: {error}"))
    }
}
