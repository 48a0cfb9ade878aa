//! The arguments that name a team.

use std::path::PathBuf;

use remuda_team::{Draft, Problems, Team, printable};

use crate::{exit::Invalid, out};

type Values = Vec<(String, String)>;

/// One value of each kind that a key can take.
const STAND_INS: [&str; 7] = ["unset", "1", ".", "1s", "1/s", "true", "https://example.invalid"];
/// Each try of a stand-in loads the file again.
const MOST_STAND_INS: usize = 32;

#[derive(clap::Args)]
pub(crate) struct TeamFile {
    /// The team file
    #[arg(value_name = "TEAM")]
    pub(crate) path: PathBuf,
    /// Give a value to a variable that the team declares; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(crate) set: Vec<(String, String)>,
}

impl TeamFile {
    pub(crate) fn load(&self) -> Result<Draft, Problems> {
        Draft::load(&self.path, &self.set)
    }

    /// The team for a command that does not run it, and the variables that needed a stand-in.
    pub(crate) fn inspect(&self) -> Result<(Team, Vec<String>), Invalid> {
        self.stand_in().map(|(team, unset, _)| (team, unset))
    }

    /// The same, and the values of the variables with which it was loaded.
    pub(crate) fn stand_in(&self) -> Result<(Team, Vec<String>, Values), Invalid> {
        let draft = self.load()?;
        let required = draft.spec.variables.iter().filter(|(_, default)| default.is_none());
        let mut unset: Vec<_> = required.map(|(name, _)| name.clone()).collect();
        unset.retain(|name| self.set.iter().all(|(given, _)| given != name));
        let checked = draft.check().map(|team| (team, self.set.clone()));
        let (team, set) =
            checked.or_else(|problems| self.with_stand_ins(&unset).ok_or(problems))?;
        for name in unset.iter().map(|name| printable(name)) {
            out::note(format_args!(
                "note: `{name}` has no value, so a stand-in was used. A run needs --set {name}=VALUE."
            ));
        }
        Ok((team, unset, set))
    }

    /// Keys that use a variable with no value raise no problem, so each can be fitted in turn.
    fn with_stand_ins(&self, unset: &[String]) -> Option<(Team, Values)> {
        if !(1..=MOST_STAND_INS).contains(&unset.len()) {
            return None;
        }
        let check = |set: &[(String, String)]| Draft::load(&self.path, set)?.check();
        let awaited = |path: &str| {
            path.strip_prefix("variables.").is_some_and(|name| unset.iter().any(|own| own == name))
        };
        let mut set = self.set.clone();
        for name in unset {
            let with = |value: &str| [&set[..], &[(name.clone(), value.into())]].concat();
            set = STAND_INS.into_iter().map(with).find(|set| {
                check(set).err().is_none_or(|left| left.iter().all(|each| awaited(&each.path)))
            })?;
        }
        check(&set).ok().zip(Some(set))
    }
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}
