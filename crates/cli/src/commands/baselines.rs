//! `remuda baselines`.

use std::path::PathBuf;

use remuda::{Journal, cluster::NatsJournal};

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out, state,
    team_file::TeamFile,
    text,
};

const EXAMPLES: &str = "\
Examples:
  remuda baselines team.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Baselines {
    #[command(flatten)]
    team: TeamFile,
    /// Print them as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

impl Baselines {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let (team, _) = self.team.inspect()?;
        let (name, given) = (&team.spec().name, team.spec().guards.baselines);
        let terms = given.unwrap_or_default();
        let learn = |journal: &dyn Journal| remuda::baselines(journal, name, terms.runs as usize);
        let learnt = match cluster::get()? {
            Some(cluster) => learn(&NatsJournal::new(cluster, "reader"))?,
            None => state::existing(state.as_deref())?
                .map(|it| learn(&it))
                .transpose()?
                .unwrap_or_default(),
        };
        if self.json {
            return Ok(out::settle(out::json(&learnt), Exit::Success));
        }
        if learnt.is_empty() {
            out::note("No completed run of this team is stored.");
            return Ok(Exit::Success);
        }
        let rows = learnt.iter().map(|(agent, usual)| {
            let tools: Vec<_> = usual.tools.iter().map(|tool| &**tool).collect();
            let few = if usual.tasks < terms.min_tasks as usize { " (too few)" } else { "" };
            [
                text::name(agent),
                text::brief(&tools.join(", "), 60),
                format!("{}{few}", text::number(usual.tasks as u64)),
                text::number(usual.turns),
                text::number(usual.tokens),
            ]
        });
        let headings = ["agent", "usual tools", "tasks", "p95 turns", "p95 tokens"];
        let written =
            out::print(&(text::table(headings, &rows.collect::<Vec<_>>(), 2).join("\n") + "\n"));
        if given.is_none() {
            out::note("Runs are compared with these only if the team sets `guards.baselines`.");
        }
        Ok(out::settle(written, Exit::Success))
    }
}
