//! What a resumed run takes from a team file that has changed: nothing that lets an agent do more.

use std::{fmt::Debug, path::Path};

use remuda::Session;
use remuda_team::{BudgetSpec, Draft, TeamSpec};

use crate::{exit::Invalid, overrides::Budget, source, stored::Stored, tightening::Tightening};

impl Stored {
    /// Takes what it may from the team file as that is now, and gives what to tell the user.
    pub(crate) fn catch_up(&mut self, session: &Session) -> Result<Vec<String>, Invalid> {
        let file = format!("the team file {}", self.path.display());
        let unchanged = |why: String| vec![format!("{file} {why}; going on with the stored team.")];
        if !self.path.is_file() {
            return Ok(unchanged("is gone".into()));
        }
        let has_taken = self.budget.is_some() || self.models_from.is_some();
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
            take(self, describe_models(&old, &new), &|stored| {
                stored.models_from.clone_from(&later)
            });
        }
        let (edited, dropped) = budget_changes(old.budget, new.budget, self.overrides.budget);
        if !edited.is_empty() {
            take(self, format!("`budget`, with {}", edited.join(", ")), &|stored| {
                stored.budget = Some(Budget::from(new.budget).over(old.budget).into());
                stored.overrides.budget.give_way(&old.budget, &new.budget);
            });
        }
        for each in Tightening::between(&old, &new) {
            take(self, each.to_string(), &|stored| stored.tightenings.push(each.clone()));
        }
        notes.extend(dropped.iter().map(|key| format!("not taken: the removal of {key}.")));
        if new_models && !keeps_models {
            notes.push("not taken: `models`, which lacks a model of the run.".into());
        }
        notes.push("other changes, such as to tools, grants and edges, are NOT applied without --team FILE.".into());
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
        (self.budget, self.models_from, self.tightenings) = (None, None, Vec::new());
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

/// `models`, with each server that changes, since the stored conversations then go there.
fn describe_models(old: &TeamSpec, new: &TeamSpec) -> String {
    let moves = old.models.iter().filter_map(|(name, was)| {
        let urls = [was, new.models.get(name)?].map(|model| model.base_url.as_deref());
        let [from, to] = urls.map(|url| url.unwrap_or("the default"));
        (from != to).then(|| format!(", with `models.{name}.base_url` from {from} to {to}"))
    });
    format!("`models`{}", moves.collect::<String>())
}

/// The keys that `new` gives another value, and those that it drops, under the run's `flags`.
fn budget_changes(old: BudgetSpec, new: BudgetSpec, flags: Budget) -> (Vec<String>, Vec<String>) {
    let values = |BudgetSpec { tokens, usd, time, model_calls, tool_calls }| {
        let count = |count: Option<u64>| count.map(|count| count.to_string());
        [
            ("tokens", count(tokens)),
            ("usd", usd.map(|usd| format!("${}", usd.dollars()))),
            ("time", time.map(|time| humantime::format_duration(time).to_string())),
            ("model_calls", count(model_calls)),
            ("tool_calls", count(tool_calls)),
        ]
    };
    let (mut edited, mut dropped) = (Vec::new(), Vec::new());
    let keys = values(old).into_iter().zip(values(new)).zip(values(flags.over(old)));
    for (((key, was), (_, now)), (_, in_force)) in keys.filter(|((was, now), _)| was != now) {
        let in_force = in_force.or(was).unwrap_or_else(|| "the default".into());
        match now {
            Some(now) => edited.push(format!("`{key}` from {in_force} to {now}")),
            None => dropped.push(format!("`budget.{key}`, which stays at {in_force}")),
        }
    }
    (edited, dropped)
}
