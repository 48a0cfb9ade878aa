//! `remuda explain`.

use remuda::{
    Verdict,
    history::{Calls, Explained, Explanation, Ruled},
};
use remuda_team::printable;

use super::{Found, Subject, left_out};
use crate::{
    exit::{Exit, Invalid},
    text,
};

const EXAMPLES: &str = "\
Examples:
  remuda explain last                   What was held or denied, then the side effects
  remuda explain last 3.0               The first call of task 3
  remuda explain last --tool send_mail";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Explain {
    #[command(flatten)]
    pub(super) subject: Subject,
    /// One call: an approval's id, or TASK.CALL
    #[arg(value_name = "CALL")]
    call: Option<String>,
    /// Every call to this tool
    #[arg(long, value_name = "NAME", conflicts_with = "call")]
    tool: Option<String>,
    /// The most calls to explain
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Explain {
    pub(super) fn execute(self, found: &Found) -> Result<Exit, Invalid> {
        let (which, none) = match (&self.call, &self.tool) {
            (Some(call), _) => (Calls::One(call.trim()), ""),
            (_, Some(tool)) => (Calls::Tool(tool), "That tool was never called."),
            _ => (Calls::Notable, "No call was held or denied, and none had a side effect."),
        };
        let explained =
            found.history()?.explain(&found.journal, which, self.limit, found.masker)?;
        let lines = |Explained { calls, omitted, .. }: &Explained| {
            let calls = calls.iter().flat_map(call).chain(left_out(*omitted as u64, "call"));
            Some(calls.collect::<Vec<_>>())
                .filter(|lines| !lines.is_empty())
                .unwrap_or(vec![none.into()])
        };
        self.subject.print(&explained, lines, Exit::Success)
    }
}

fn call(explained: &Explanation) -> Vec<String> {
    let Explanation { call, agent, input, tool, arguments, outcome, label, .. } = explained;
    let mut lines = vec![
        format!("Call {call}: {agent} called {} (input {input})", text::brief(tool, 64)),
        format!("  with {}", text::brief(&arguments.to_string(), 400)),
    ];
    lines.extend(explained.decisions.iter().flat_map(decision));
    lines.extend(
        explained
            .guards
            .iter()
            .map(|it| format!("  Guard {} ({}): {}.", it.rule, it.action, it.what)),
    );
    let outcome = match *outcome {
        "ok" => "It ran.",
        "error" => "It ran and failed.",
        "refused" => "It did not run.",
        "unknown" => "It started, and whether it took effect is not known.",
        "held" => "It waits for a person.",
        "undone" => "It ran, and has been undone.",
        _ => "It has no result yet.",
    };
    lines.push(format!("  {outcome} Its label: {label}."));
    for chain in &explained.chains {
        lines.push(format!("  Why {}:", chain.level));
        lines.extend(
            chain.causes.iter().zip(1..).map(|(cause, nth)| format!("    {nth}. {}", cause.text)),
        );
    }
    lines.push(String::new());
    lines.iter().map(|line| printable(line)).collect()
}

fn decision(Ruled { verdict, rule, why, approval, decided_by }: &Ruled) -> [String; 2] {
    let head = match (verdict, decided_by, approval) {
        (Verdict::Allow, Some(by), _) => format!("Approved by {by}"),
        (Verdict::Allow, ..) => format!("Allowed by the rule {rule}"),
        (Verdict::Ask, _, Some(id)) => format!("Held by the rule {rule}, as approval {id}"),
        (Verdict::Ask, ..) => format!("Held by the rule {rule}"),
        (Verdict::Deny, Some(by), _) => {
            format!("Denied by the rule {rule}, after an answer by {by}")
        }
        (Verdict::Deny, ..) => format!("Denied by the rule {rule}"),
    };
    [format!("  {head}:"), format!("    {}", text::brief(why, 600))]
}
