//! `remuda audit`.

use std::io::{self, BufWriter, Write};

use super::{Found, Subject};
use crate::{
    exit::{Exit, Invalid},
    out, text,
};

const EXAMPLES: &str = "\
Examples:
  remuda audit last > decisions.jsonl";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Audit {
    #[command(flatten)]
    pub(super) subject: Subject,
}

impl Audit {
    pub(super) fn execute(self, found: &Found) -> Result<Exit, Invalid> {
        let records = found.history()?.audit(found.masker);
        let [open, between, end, close] =
            if self.subject.json { ["[", ",\n", "", "]\n"] } else { ["", "", "\n", ""] };
        let write = || {
            let mut stdout = BufWriter::new(io::stdout().lock());
            write!(stdout, "{open}")?;
            for (at, record) in records.enumerate() {
                let (before, record) =
                    (if at > 0 { between } else { "" }, serde_json::to_string(&record)?);
                write!(stdout, "{before}{}{end}", text::visible_json(&record))?;
            }
            write!(stdout, "{close}")?;
            stdout.flush()
        };
        Ok(out::settle(write(), Exit::Success))
    }
}
