//! `remuda undo`.

use remuda::{UndoStatus, UndoStep};
use serde_json::json;

use super::{Found, Subject};
use crate::{
    exit::{Exit, Invalid},
    follow, out,
    stored::Stored,
    text,
};

const WORDS: [(UndoStatus, &str); 6] = [
    (UndoStatus::Undone, "undone"),
    (UndoStatus::WouldUndo, "to undo"),
    (UndoStatus::Already, "with nothing to undo"),
    (UndoStatus::Cannot, "cannot be undone"),
    (UndoStatus::Refused, "refused"),
    (UndoStatus::Failed, "failed"),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  remuda undo last --dry-run\n  remuda undo last")]
pub(crate) struct Undo {
    #[command(flatten)]
    pub(super) subject: Subject,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Run a tool's `undo` again where an earlier try may have taken effect
    #[arg(long)]
    retry_unknown: bool,
    /// The most lines to print for each outcome
    #[arg(long, value_name = "N", default_value_t = 200)]
    limit: usize,
}

impl Undo {
    pub(super) fn execute(self, found: &Found) -> Result<Exit, Invalid> {
        let (session, stored) = Stored::load(&found.journal, &found.run)?;
        let team = stored.draft(&session)?.check()?;
        let protected = stored.protected().cloned().collect();
        let undo =
            remuda::Undo { dry_run: self.dry_run, retry_unknown: self.retry_unknown, protected };
        follow::block_on(async {
            let steps = undo.run(&found.journal, &found.run, &team, found.masker).await?;
            let failed = steps
                .iter()
                .any(|step| matches!(step.status, UndoStatus::Refused | UndoStatus::Failed));
            // Of a tool with an `undo`, only a repeat is refused.
            let compensates =
                |tool: &str| team.spec().tools.get(tool).is_some_and(|tool| tool.undo.is_some());
            if steps
                .iter()
                .any(|step| step.status == UndoStatus::Refused && compensates(&step.tool))
            {
                out::note(
                    "To run an `undo` again that may have taken effect, add --retry-unknown.",
                );
            }
            let report = json!({"run": found.run, "dry_run": self.dry_run, "steps": steps});
            self.subject.print(
                &report,
                |_| self.lines(&steps),
                if failed { Exit::Failed } else { Exit::Success },
            )
        })
    }

    fn lines(&self, steps: &[UndoStep]) -> Vec<String> {
        let (mut lines, mut counts, mut omitted) =
            (Vec::new(), WORDS.map(|(status, word)| (status, word, 0)), 0);
        for UndoStep { call, tool, arguments, status, detail, .. } in steps {
            for (_, word, count) in counts.iter_mut().filter(|(known, ..)| known == status) {
                *count += 1;
                if *count > self.limit as u64 {
                    omitted += 1;
                    continue;
                }
                lines.push(format!(
                    "Call {call}, {word}: {tool} {}",
                    text::brief(&arguments.to_string(), 200)
                ));
                lines.push(format!("  {}", text::brief(detail, 600)));
            }
        }
        lines.extend(super::left_out(omitted, "call"));
        let tally = text::tally(counts.map(|(_, word, count)| (count, word)));
        let dry = if self.dry_run { " This was a dry run: nothing was changed." } else { "" };
        lines.push(match steps.len() {
            0 => "The run had no side effects.".into(),
            all => format!("{}: {tally}.{dry}", text::counted(all as u64, "side effect")),
        });
        lines
    }
}
