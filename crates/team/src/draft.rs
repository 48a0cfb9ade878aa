//! A team that has not been checked.

use std::path::{Path, PathBuf};

use crate::{Problems, Team, TeamSpec, check, load, report::Report, served::Catalog};

/// A team that has not been checked, and may still be edited.
///
/// Loading fails only where there is no YAML to read. Any other problem waits for
/// [`check`](Self::check), so that all are reported together.
#[derive(Clone, Debug)]
pub struct Draft {
    /// What the team says.
    pub spec: TeamSpec,
    pub(crate) folder: PathBuf,
    pub(crate) file: Option<PathBuf>,
    pub(crate) report: Report,
    pub(crate) catalog: Catalog,
}

impl Draft {
    /// A team built in code. Its paths start from the current directory.
    pub fn new(spec: TeamSpec) -> Self {
        Self {
            spec,
            folder: ".".into(),
            file: None,
            report: Report::default(),
            catalog: Catalog::default(),
        }
    }

    /// Reads a team file, with values for the variables that it declares.
    pub fn load(path: impl AsRef<Path>, variables: &[(String, String)]) -> Result<Self, Problems> {
        let path = path.as_ref();
        let (file, text, report) = load::file(path, Report::default())?;
        let (mut spec, report) = load::spec::<TeamSpec>(&text, variables, report)?;
        spec.name_after(path);
        let folder = file.parent().unwrap_or(&file).to_owned();
        Ok(Self { spec, folder, file: Some(file), report, catalog: Catalog::default() })
    }

    /// Reads a team from text. Its paths start from `folder`.
    pub fn from_yaml(
        text: &str,
        folder: impl AsRef<Path>,
        variables: &[(String, String)],
    ) -> Result<Self, Problems> {
        let (spec, report) = load::spec(text, variables, Report::default())?;
        Ok(Self {
            spec,
            folder: folder.as_ref().to_owned(),
            file: None,
            report,
            catalog: Catalog::default(),
        })
    }

    /// Checks and compiles the team, or gives every error in it.
    pub fn check(self) -> Result<Team, Problems> {
        check::team(self)
    }
}
