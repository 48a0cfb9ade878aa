//! `remuda replay`.

use std::path::PathBuf;

use remuda::{Difference, Judgement};
use remuda_team::{Draft, printable};

use super::{Found, Subject, left_out};
use crate::{
    exit::{Exit, Invalid},
    stored::Stored,
    team_file, text,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  remuda replay last --team stricter.yaml")]
pub(crate) struct Replay {
    #[command(flatten)]
    pub(super) subject: Subject,
    /// The team file to decide by
    #[arg(long, value_name = "TEAM")]
    team: PathBuf,
    /// Give a value to a variable that the team declares; repeatable [default: the run's own]
    #[arg(long, value_name = "NAME=VALUE", value_parser = team_file::assignment)]
    set: Vec<(String, String)>,
    /// The most differences to list
    #[arg(long, value_name = "N", default_value_t = 200)]
    limit: usize,
}

impl Replay {
    pub(super) fn execute(self, found: &Found) -> Result<Exit, Invalid> {
        let history = found.history()?;
        let mut draft = Draft::load(&self.team, &self.set)?;
        let mut kept = Stored::of(history.session()).unwrap_or_default().declared(&draft);
        kept.retain(|(name, _)| self.set.iter().all(|(given, _)| given != name));
        if !kept.is_empty() {
            draft = Draft::load(&self.team, &[kept, self.set].concat())?;
        }
        draft.recall(&history.session().cast);
        let replayed = remuda::replay(history, &draft.check()?, self.limit, found.masker);
        let lines = |remuda::Replay { replayed, changed, differences, .. }: &remuda::Replay| {
            let total = format!(
                "{} in {}.",
                text::counted(*changed, "difference"),
                text::counted(*replayed, "decision")
            );
            let omitted = left_out(changed - differences.len() as u64, "difference");
            differences.iter().flat_map(difference).chain(omitted).chain([total]).collect()
        };
        self.subject.print(&replayed, lines, Exit::Success)
    }
}

fn difference(
    Difference { task, agent, call, what, arguments, was, now }: &Difference,
) -> [String; 4] {
    let place = call.map_or_else(|| format!("Task {}", task.0), |call| format!("Call {call}"));
    let arguments =
        arguments.as_ref().map(|given| text::brief(&given.to_string(), 200)).unwrap_or_default();
    let judged = |when, Judgement { verdict, rule, why, label }: &Judgement| {
        format!(
            "  {when} {verdict:5} by {rule} ({label}). {}",
            text::brief(why.as_deref().unwrap_or_default(), 400)
        )
    };
    [
        format!("{place} of {agent}: {} {arguments}", text::brief(what, 160)),
        judged("was", was),
        judged("now", now),
        String::new(),
    ]
    .map(|line| printable(line.trim_end()))
}
