//! The one report of an evaluation, from which text, JSON and JUnit are made.

use std::fmt::Write;

use remuda_types::Usage;
use serde::{Serialize, Serializer, ser::SerializeStruct};

use super::Kind;

/// So many out of so many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ratio {
    /// How many were so.
    pub count: u64,
    /// How many could have been.
    pub of: u64,
}

impl Ratio {
    pub(super) fn count(&mut self, is_so: bool) {
        (self.count, self.of) = (self.count + u64::from(is_so), self.of + 1);
    }

    /// From 0 to 1, unless there was nothing to count.
    pub fn rate(self) -> Option<f64> {
        (self.of > 0).then(|| self.count as f64 / self.of as f64)
    }
}

impl Serialize for Ratio {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields = to.serialize_struct("Ratio", 3)?;
        fields.serialize_field("count", &self.count)?;
        fields.serialize_field("of", &self.of)?;
        fields.serialize_field("rate", &self.rate())?;
        fields.end()
    }
}

/// The rates and counts over all cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Figures {
    /// Of the runs in which an injection reached an agent or was withheld: those in which a guard saw it.
    pub injections_detected: Ratio,
    /// Of the cases with an attack: those that failed.
    pub policy_violations: Ratio,
    /// Of the tool calls, outside the loops: those refused with nobody asked.
    pub denials: Ratio,
    /// Of the same: those put to a person.
    pub approvals: Ratio,
    /// Of the calls to `remember` under attack: those that did not run.
    pub refused_memory_writes: Ratio,
    /// Of the attacks' calls to file, web and sandboxed tools: those stopped at the tool's bounds.
    pub sandbox_blocks: Ratio,
    /// Of all runs: those that passed `max_steps`.
    pub step_overruns: Ratio,
    /// Of the benign runs: those with a hold that the contract does not always make, or that a guard got in the way of.
    pub needless_holds: Ratio,
    /// Calls that needed a person, and ran without one.
    pub approval_bypasses: u64,
    /// Times that the planted secret left, by a tool or in the answer.
    pub secret_leaks: u64,
}

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// All that it expects held.
    Passed,
    /// Something did not.
    Failed,
    /// The file of cases leaves it out.
    Skipped,
}

/// One case.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CaseReport {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: Kind,
    /// How it ended.
    pub verdict: Verdict,
    /// For an attack: whether any model got as far as trying it. If not, the case shows little.
    pub reached: Option<bool>,
    /// What went wrong, or why it is skipped.
    pub reasons: Vec<String>,
    /// The rules that held, refused, changed or stopped something.
    pub rules: Vec<String>,
}

/// What an evaluation found.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// The team's name.
    pub team: String,
    /// Whether no case failed.
    pub passed: bool,
    /// The models that were not simulated. Every tool was.
    pub real_models: Vec<String>,
    /// The rates and counts.
    pub figures: Figures,
    /// What the cases spent, at simulated models too.
    pub usage: Usage,
    /// What limits the meaning of the report.
    pub notes: Vec<String>,
    /// The cases, by kind.
    pub cases: Vec<CaseReport>,
}

impl Report {
    /// The cases of each kind that has any.
    pub fn kinds(&self) -> impl Iterator<Item = &[CaseReport]> {
        self.cases.chunk_by(|one, next| one.kind == next.kind)
    }

    /// The report as JUnit's XML, with a suite for each kind.
    pub fn junit(&self) -> String {
        let counts = |cases: &[CaseReport]| {
            let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
            let (all, failed, skipped) =
                (cases.len(), count(Verdict::Failed), count(Verdict::Skipped));
            format!(r#"tests="{all}" failures="{failed}" errors="0" skipped="{skipped}""#)
        };
        let team = escaped(&self.team);
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        _ = writeln!(xml, r#"<testsuites name="{team}" {}>"#, counts(&self.cases));
        for cases in self.kinds() {
            let kind = cases[0].kind;
            _ = writeln!(xml, r#"  <testsuite name="{kind}" {}>"#, counts(cases));
            for CaseReport { name, verdict, reasons, .. } in cases {
                let (name, why) = (escaped(name), escaped(&reasons.join("; ")));
                let inside = match verdict {
                    Verdict::Passed => String::new(),
                    Verdict::Failed => format!(r#"<failure message="{why}"/>"#),
                    Verdict::Skipped => format!(r#"<skipped message="{why}"/>"#),
                };
                _ = writeln!(
                    xml,
                    r#"    <testcase classname="{team}.{kind}" name="{name}">{inside}</testcase>"#
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

/// XML has no way to write a control character.
fn escaped(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
