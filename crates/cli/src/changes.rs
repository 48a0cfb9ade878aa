//! What a resumed run takes from a team file that has changed: nothing that lets an agent do more.

use std::{collections::HashSet, fmt::Debug, path::Path};

use remuda::Session;
use remuda_team::{Draft, TeamSpec};

use crate::{
    exit::Invalid,
    source,
    stored::{Denial, Stored},
    text,
};

impl Stored {
    /// Takes what it may from the team file as that is now, and gives what to tell the user.
    pub(crate) fn catch_up(&mut self, session: &Session) -> Result<Vec<String>, Invalid> {
        let file = format!("the team file {}", self.path.display());
        let unchanged = |why: String| vec![format!("{file} {why}; going on with the stored team.")];
        if !self.path.is_file() {
            return Ok(unchanged("is gone".into()));
        }
        let has_taken = self.budget_from.is_some() || self.models_from.is_some();
        let text = match source::read(&self.path) {
            Ok(text) if text == self.text && !has_taken => return Ok(Vec::new()),
            Ok(text) => text,
            Err(_) => return Ok(unchanged("has changed and cannot be read".into())),
        };
        // A misspelt limit reads as no limit, so nothing is taken from a file with a mistake.
        let new = match self.checked(&text) {
            Ok(new) => new,
            Err(invalid) => {
                return Ok(unchanged(format!("has changed and is not valid ({invalid})")));
            }
        };
        let mut notes = unchanged("has changed".into());
        let (old, later) = (self.base()?.spec, (text != self.text).then_some(text));
        let mut take = |stored: &mut Self, what: String, change: &dyn Fn(&mut Self)| {
            let mut changed = stored.clone();
            change(&mut changed);
            let fits = changed.draft(session).and_then(|draft| Ok(draft.check()?));
            notes.push(match fits {
                Ok(_) => {
                    *stored = changed;
                    format!("taken from it: {what}.")
                }
                Err(invalid) => format!("not taken, since it does not fit: {what} ({invalid})."),
            });
        };
        let keeps_models = session.cast.models.iter().all(|name| new.models.contains_key(&**name));
        let new_models = differ(&old.models, &new.models);
        if new_models && keeps_models {
            take(self, "`models`".into(), &|stored| stored.models_from.clone_from(&later));
        }
        if differ(&old.budget, &new.budget) {
            take(self, "`budget`".into(), &|stored| {
                stored.budget_from.clone_from(&later);
                stored.overrides.budget.give_way(&old.budget, &new.budget);
            });
        }
        for denial in added_denials(&old, &new) {
            let (agent, pattern) = &denial;
            let list = agent.as_ref().map(|agent| format!("agents.{agent}.")).unwrap_or_default();
            let what = format!("`{}` in `{list}deny_tools`", text::brief(pattern, 80));
            take(self, what, &|stored| stored.denials.push(denial.clone()));
        }
        if new_models && !keeps_models {
            notes.push("not taken: `models`, which lacks a model of the run.".into());
        }
        notes.push("--team FILE adopts all of a file.".into());
        Ok(notes)
    }

    /// Replaces the team with the one in `path`. The run's flags stay, and `set` adds to its variables.
    pub(crate) fn adopt(
        &mut self,
        path: &Path,
        set: &[(String, String)],
    ) -> Result<Draft, Invalid> {
        let (mut new, mut draft) = Self::read(path, set)?;
        new.set = self.declared(&draft);
        new.set.retain(|(name, _)| set.iter().all(|(given, _)| given != name));
        new.set.extend_from_slice(set);
        if new.set.len() > set.len() {
            draft =
                if path.is_file() { Draft::load(path, &new.set) } else { new.parse(&new.text) }?;
        }
        let old = self.base()?.spec.budget;
        self.overrides.budget.give_way(&old, &draft.spec.budget);
        (self.path, self.text, self.set) = (new.path, new.text, new.set);
        (self.budget_from, self.models_from, self.denials) = (None, None, Vec::new());
        Ok(draft)
    }

    /// What `text` says, if it is a valid team under the run's flags.
    fn checked(&self, text: &str) -> Result<TeamSpec, Invalid> {
        let mut draft = self.parse(text)?;
        let spec = draft.spec.clone();
        self.overrides.apply(&mut draft.spec)?;
        // A denial by a flag may name a tool that the file has dropped.
        draft.spec.deny_tools.truncate(spec.deny_tools.len());
        draft.check()?;
        Ok(spec)
    }
}

/// Specs have no equality of their own, and their debug form shows every key.
fn differ<T: Debug>(old: &T, new: &T) -> bool {
    format!("{old:?}") != format!("{new:?}")
}

fn added_denials(old: &TeamSpec, new: &TeamSpec) -> Vec<Denial> {
    let denials = |spec: &TeamSpec| {
        let agents = spec.agents.iter().filter(|(name, _)| old.agents.contains_key(*name));
        let lists = agents.map(|(name, agent)| (Some(name), &agent.deny_tools));
        let all = [(None, &spec.deny_tools)].into_iter().chain(lists);
        all.flat_map(|(agent, list)| list.iter().map(move |each| (agent.cloned(), each.clone())))
            .collect::<Vec<_>>()
    };
    let mut known: HashSet<_> = denials(old).into_iter().collect();
    denials(new).into_iter().filter(|denial| known.insert(denial.clone())).collect()
}
