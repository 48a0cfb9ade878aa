//! `remuda check`.

use serde_json::json;

use crate::{
    exit::{Exit, Invalid},
    out,
    team_file::TeamFile,
    text,
};

const EXAMPLES: &str = "\
Examples:
  remuda check team.yaml
  remuda check team.yaml --strict --json --set topic=ferries";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Check {
    #[command(flatten)]
    team: TeamFile,
    /// Exit with 2 on warnings too
    #[arg(long)]
    strict: bool,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

impl Check {
    pub(super) fn execute(self) -> Result<Exit, Invalid> {
        let (team, unset) = self.team.inspect()?;
        let (spec, warnings) = (team.spec(), team.warnings());
        if !warnings.is_empty() {
            if self.strict {
                return Err(Invalid::team(warnings));
            }
            out::note(text::problems(warnings) + "\n");
        }
        let (agents, edges, tools) = (spec.agents.len(), spec.edges.len(), spec.tools.len());
        let written = if self.json {
            out::json(&json!({
                "status": "valid", "reason": null, "problems": warnings, "unset": unset,
                "team": spec.name, "agents": agents, "edges": edges, "tools": tools,
            }))
        } else {
            let counts =
                [(agents, "agent"), (edges, "edge"), (tools, "tool"), (warnings.len(), "warning")];
            let counts = counts.map(|(count, noun)| text::counted(count as u64, noun));
            out::print(&format!("{} is valid: {}.\n", spec.name, counts.join(", ")))
        };
        Ok(out::settle(written, Exit::Success))
    }
}
