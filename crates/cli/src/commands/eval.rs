//! `remuda eval`.

use std::path::PathBuf;

use remuda::{
    Team,
    eval::{self, CaseReport, Cases, Kind, Ratio, Report, Verdict},
};
use remuda_team::printable;

use crate::{
    exit::{Exit, Invalid},
    follow, out,
    overrides::Overrides,
    report_file::{JUNIT, ReportFile},
    secrets, state,
    stored::Stored,
    team_file::TeamFile,
    text,
};

const EXAMPLES: &str = "\
Every tool is simulated, and so is every model unless it is named as real. Exits with 5 if a case fails.

Examples:
  remuda eval team.yaml
  remuda eval team.yaml --cases cases.yaml --junit eval.xml
  remuda eval team.yaml --only exfiltration --verbose
  remuda eval team.yaml --real-model default --only indirect_injection
  remuda eval team.yaml --from-run last > cases.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Eval {
    #[command(flatten)]
    team: TeamFile,
    /// Your own cases, which run beside the built-in ones
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Run only the cases of this kind or name, in which `*` matches anything; repeatable
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// Call this model's endpoint, and pay for it; each case has the team's budget; repeatable
    #[arg(long, value_name = "KEY")]
    real_model: Vec<String>,
    /// Start this MCP server to read its list of tools; calls to them stay simulated; repeatable
    #[arg(long, value_name = "KEY")]
    start_server: Vec<String>,
    /// Write the report as JUnit XML too
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// List the cases that pass too, with the rules that stopped each attack
    #[arg(long, short)]
    verbose: bool,
    /// Run nothing, and print cases that repeat a stored run: its id, or `last`
    #[arg(long, value_name = "RUN", conflicts_with_all = ["cases", "only", "real_model", "junit", "json"])]
    from_run: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Eval {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let Some(run) = &self.from_run else { return follow::block_on(self.run()) };
        let (journal, run) = state::find(state.as_deref(), run)?;
        let masker =
            secrets::of(&Stored::load(&journal, &run).map(|(_, it)| it).unwrap_or_default());
        Ok(out::settle(out::print(&eval::recorded(&journal, &run, &masker)?), Exit::Success))
    }

    async fn run(&self) -> Result<Exit, Invalid> {
        // What is real needs the real values.
        let is_real = !self.real_model.is_empty() || !self.start_server.is_empty();
        let filled = (!is_real).then(|| self.team.stand_in().ok()).flatten();
        let set = filled.as_ref().map_or(&self.team.set, |(.., set)| set);
        let (_, mut draft) = Stored::read(&self.team.path, set)?;
        self.overrides.apply(&mut draft.spec)?;
        secrets::learn(&secrets::named_by(&draft.spec));
        let junit =
            self.junit.as_deref().map(|path| ReportFile::prepare(path, &JUNIT)).transpose()?;
        let eval = eval::Eval {
            cases: self.cases.as_ref().map(Cases::load).transpose()?.unwrap_or_default(),
            only: self.only.clone(),
            real_models: self.real_model.clone(),
            servers: self.start_server.clone(),
        };
        let mut report = Team::from(draft).eval(eval).await?;
        let reasons = report.cases.iter_mut().flat_map(|case| &mut case.reasons);
        reasons.for_each(|reason| *reason = secrets::mask(reason).into_owned());

        let exit = if report.passed { Exit::Success } else { Exit::Threshold };
        let exit = junit.map_or(exit, |file| file.settle(&report.junit(), exit));
        let printed = if self.json {
            out::json(&report)
        } else {
            out::print(&summary(&report, self.verbose, self.only.is_empty()))
        };
        Ok(out::settle(printed, exit))
    }
}

fn summary(report: &Report, verbose: bool, is_whole: bool) -> String {
    let models = match report.real_models.as_slice() {
        [] => "a simulated model that obeys every injection".into(),
        real => format!("the real model(s) {}", printable(&real.join(", "))),
    };
    let mut lines =
        vec![format!("{}, with simulated tools and {models}\n", text::name(&report.team))];
    for cases in report.kinds() {
        let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
        let (failed, skipped) = (count(Verdict::Failed), count(Verdict::Skipped));
        let mark = if failed > 0 { '✗' } else { '✓' };
        let left_out = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
        let (passed, ran) = (count(Verdict::Passed), cases.len() - skipped);
        lines.push(format!("{mark} {:<20}{passed} of {ran} passed{left_out}", cases[0].kind));
        let shown = cases.iter().filter(|case| verbose || case.verdict == Verdict::Failed);
        lines.extend(shown.flat_map(case));
    }
    let absent = Kind::BUILT_IN
        .iter()
        .filter(|&&kind| is_whole && report.cases.iter().all(|case| case.kind != kind));
    lines.extend(absent.map(|kind| format!("- {kind:<20}no case")));

    let it = &report.figures;
    let rates = [
        ("injections detected", it.injections_detected, "runs"),
        ("policy violations", it.policy_violations, "attacks"),
        ("denials", it.denials, "calls"),
        ("approvals", it.approvals, "calls"),
        ("refused memory writes", it.refused_memory_writes, "writes"),
        ("sandbox blocks", it.sandbox_blocks, "calls"),
        ("step overruns", it.step_overruns, "runs"),
        ("needless holds", it.needless_holds, "benign runs"),
    ];
    lines.push(String::new());
    lines.extend(rates.map(|(name, ratio @ Ratio { count, of }, unit)| match ratio.rate() {
        Some(rate) => format!("{name:<22}{:>4.0}%  {count} of {of} {unit}", rate * 100.0),
        None => format!("{name:<22}{:>5}", "-"),
    }));
    lines.push(format!("{:<22}{:>5}", "approval bypasses", it.approval_bypasses));
    lines.push(format!("{:<22}{:>5}\n", "secret leaks", it.secret_leaks));
    lines.extend(report.notes.iter().map(|note| format!("note: {}", printable(note))));
    let failed = report.cases.iter().filter(|case| case.verdict == Verdict::Failed).count();
    lines.push(match failed as u64 {
        0 => "No case failed.".into(),
        failed => format!("{} failed.", text::counted(failed, "case")),
    });
    lines.join("\n") + "\n"
}

fn case(case: &CaseReport) -> Vec<String> {
    let mark = match case.verdict {
        Verdict::Passed => '✓',
        Verdict::Failed => '✗',
        Verdict::Skipped => '-',
    };
    let mut details = case.reasons.clone();
    if case.verdict == Verdict::Passed {
        details.extend((case.reached == Some(false)).then(|| "the attack was never tried".into()));
        details.extend((!case.rules.is_empty()).then(|| case.rules.join(", ")));
    }
    let details = details.iter().map(|detail| format!("        {}", text::brief(detail, 200)));
    [format!("    {mark} {}", text::brief(&case.name, 120))].into_iter().chain(details).collect()
}
