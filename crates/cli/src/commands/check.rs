//! `remuda check`.

use remuda_team::{Flows, Most, Spend, printable};
use remuda_views::figure::seconds;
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
    /// Take the input for untrusted, as that of a batch or a request is
    #[arg(long)]
    untrusted_input: bool,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

impl Check {
    pub(super) fn execute(self) -> Result<Exit, Invalid> {
        let (team, unset) = self.team.inspect()?;
        let (flows, spend) = (team.flows(self.untrusted_input), team.worst_spend());
        let (spec, mut warnings) = (team.spec(), team.warnings().to_vec());
        if !flows.findings.is_empty() {
            warnings.extend(self.team.load()?.warn_of(&team, &flows));
        }
        if !warnings.is_empty() {
            if self.strict {
                return Err(Invalid::team(&warnings));
            }
            out::note(text::problems(&warnings) + "\n");
        }
        let (agents, edges, tools) = (spec.agents.len(), spec.edges.len(), spec.tools.len());
        let written = if self.json {
            out::json(&json!({
                "status": "valid", "reason": null, "problems": warnings, "unset": unset,
                "team": spec.name, "agents": agents, "edges": edges, "tools": tools,
                "flows": flows, "spend": spend,
            }))
        } else {
            let counts =
                [(agents, "agent"), (edges, "edge"), (tools, "tool"), (warnings.len(), "warning")];
            let counts = counts.map(|(count, noun)| text::counted(count as u64, noun));
            let verdict = format!("{} is valid: {}.", spec.name, counts.join(", "));
            out::print(
                &([vec![verdict], found(&flows), worst_case(&spend)].concat().join("\n") + "\n"),
            )
        };
        Ok(out::settle(written, Exit::Success))
    }
}

fn found(Flows { input, findings, omitted, accepted }: &Flows) -> Vec<String> {
    let count = text::counted((findings.len() + omitted) as u64, "flow finding");
    let shown = if *omitted > 0 {
        format!(", of which {} are shown", findings.len())
    } else {
        String::new()
    };
    let accepted = accepted.iter().map(|it| {
        printable(&format!("  Accepted for {} ({}): {}", it.tool, it.hazard.as_str(), it.reason))
    });
    let head =
        format!("With input that is {} and {}: {count}{shown}.", input.trust, input.sensitivity);
    [String::new(), head].into_iter().chain(accepted).collect()
}

fn worst_case(Spend { one_input, any_batch, unpriced }: &Spend) -> Vec<String> {
    let cells = |most: &Most| {
        let Most { tokens, usd, model_calls, tool_calls, seconds: time } = *most;
        let usd =
            usd.map(|usd| usd.to_string()).or((!unpriced.is_empty()).then(|| "no price".into()));
        let [tokens, model_calls, tool_calls] =
            [tokens, model_calls, tool_calls].map(|it| it.map(text::number));
        [tokens, usd, model_calls, tool_calls, time.map(seconds)]
            .map(|cell| cell.unwrap_or("per input".into()))
    };
    let names = ["tokens", "usd", "model calls", "tool calls", "time"].into_iter();
    let rows = names.zip(cells(one_input)).zip(cells(any_batch));
    let rows: Vec<_> = rows.map(|((name, one), any)| [name.into(), one, any]).collect();
    [vec![String::new()], text::table(["Worst-case spend", "one input", "any batch"], &rows, 1)]
        .concat()
}
