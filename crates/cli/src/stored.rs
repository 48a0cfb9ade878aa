//! What a run keeps so that its team can be built again, from any working directory.

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use remuda::{RunId, Session, SqliteJournal};
use remuda_policy::Fingerprint;
use remuda_team::{Draft, Problems};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    exit::Invalid,
    overrides::{Budget, Overrides},
    source,
    tightening::Tightening,
};

/// It names the variables that hold keys, and never has their values.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    /// The team file, as an absolute path.
    pub(crate) path: PathBuf,
    pub(crate) text: String,
    pub(crate) set: Vec<(String, String)>,
    pub(crate) overrides: Overrides,
    /// The `budget`, once a later text of the file has changed it.
    pub(crate) budget: Option<Budget>,
    /// A later text of the file, of which only the `models` count.
    pub(crate) models_from: Option<String>,
    /// How later texts of the file were stricter.
    pub(crate) tightenings: Vec<Tightening>,
    /// The `--output` file, as an absolute path.
    pub(crate) output: Option<PathBuf>,
    /// The members of a typed answer, for the columns of that file.
    pub(crate) answer_columns: Vec<String>,
    /// The `--inputs` file, as an absolute path. One row must not be able to read the others.
    pub(crate) inputs: Option<PathBuf>,
    /// The server's access file, as an absolute path.
    pub(crate) access: Option<PathBuf>,
    pub(crate) batch: bool,
    /// Whether any session so far had a simulated model.
    pub(crate) simulated: bool,
    /// The environment variables whose values are masked.
    pub(crate) secrets: Vec<String>,
    /// Of the values that those had in any session, for a process that lacks them.
    pub(crate) fingerprints: Vec<Fingerprint>,
}

impl Stored {
    /// Reads a team file. The draft is without any overrides.
    pub(crate) fn read(path: &Path, set: &[(String, String)]) -> Result<(Self, Draft), Invalid> {
        // A pipe can be read only once. A file is loaded by name, so that its problems name it.
        let is_pipe = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let loaded = (!is_pipe).then(|| Draft::load(path, set)).transpose()?;
        let path = absolute(path)?;
        let stored = Self { text: source::read(&path)?, path, set: set.into(), ..Self::default() };
        let draft = loaded.map_or_else(|| stored.parse(&stored.text), Ok)?;
        Ok((stored, draft))
    }

    pub(crate) fn of(session: &Session) -> Result<Self, Invalid> {
        let stored = session.source.as_deref().and_then(|source| Self::deserialize(source).ok());
        stored.filter(|stored| !stored.text.is_empty()).ok_or_else(|| {
            Invalid::new("this run was not started by `remuda run`, so its team is not stored")
                .hint("use the program that started it")
        })
    }

    /// The latest session of `run`, and what it stored.
    pub(crate) fn load(
        journal: &SqliteJournal,
        run: &RunId,
    ) -> Result<(Arc<Session>, Self), Invalid> {
        let session = journal.session(run)?;
        let stored = Self::of(&session)?;
        Ok((session, stored))
    }

    pub(crate) fn to_source(&self) -> Result<Value, Invalid> {
        serde_json::to_value(self).map_err(|error| {
            Invalid::new(format_args!("the run cannot be stored: {error}"))
                .hint("rename the file or folder, or add --no-journal")
        })
    }

    /// One text of the team file, with those of the run's variables that it declares.
    pub(crate) fn parse(&self, text: &str) -> Result<Draft, Problems> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let mut draft = Draft::from_yaml(text, folder, &[])?;
        let set = self.declared(&draft);
        if !set.is_empty() {
            draft = Draft::from_yaml(text, folder, &set)?;
        }
        draft.spec.name_after(&self.path);
        Ok(draft)
    }

    /// The run's values for the variables of `draft`.
    pub(crate) fn declared(&self, draft: &Draft) -> Vec<(String, String)> {
        let set = self.set.iter().filter(|(name, _)| draft.spec.variables.contains_key(name));
        set.cloned().collect()
    }

    /// The team with what was taken from later texts, but without the overrides.
    pub(crate) fn base(&self) -> Result<Draft, Problems> {
        let mut draft = self.parse(&self.text)?;
        let spec = &mut draft.spec;
        spec.budget = self.budget.unwrap_or_default().over(spec.budget);
        if let Some(text) = &self.models_from {
            spec.models = self.parse(text)?.spec.models;
        }
        self.tightenings.iter().for_each(|each| each.apply(spec));
        Ok(draft)
    }

    /// The team as it ran in `session`, with the ids that the run's events use.
    pub(crate) fn draft(&self, session: &Session) -> Result<Draft, Invalid> {
        let mut draft = self.base()?;
        self.overrides.apply(&mut draft.spec)?;
        draft.align(&session.cast);
        Ok(draft)
    }

    /// What every member of a cluster must agree on. How the file's lines end is no part of it.
    pub(crate) fn version(&self) -> String {
        let (lines, set): (Vec<_>, BTreeMap<_, _>) =
            (self.text.trim_end().lines().collect(), self.set.iter().cloned().collect());
        format!(
            "{:.32x}",
            Sha256::digest(json!([lines, set, self.overrides.of_team()]).to_string())
        )
    }

    /// The files that no file tool may reach, besides the state directory.
    pub(crate) fn protected(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.path).chain(&self.output).chain(&self.inputs).chain(&self.access)
    }
}

pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Invalid> {
    path::absolute(path).map_err(|error| Invalid::in_file(path, None, error))
}
