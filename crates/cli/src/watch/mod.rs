//! Following a run while it lasts. One loop owns the terminal, so nothing can write over a question.

mod draft;
mod interrupts;
mod keyboard;
mod panel;
mod prompt;
mod screen;
mod steps;

use std::{collections::BTreeSet, future::pending, io, pin::pin, time::Duration};

use remuda::{Draft, Events, InputReport, Results, Run, Status, Text};
use remuda_team::{Team, printable};
use tokio::time::{Instant, MissedTickBehavior};

pub(crate) use self::{
    interrupts::Interrupts,
    prompt::{Questions, approver},
};
use self::{screen::Screen, steps::Steps};
use crate::{out, secrets, summary, text};

const FRAME: Duration = Duration::from_millis(80);
/// How often a run that shows no steps is asked for its alerts.
const ALERT_GAP: Duration = Duration::from_secs(1);
/// Off a terminal, the gap between count lines doubles from the first of these to the second.
const COUNT_GAPS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

pub(crate) type Shown = BTreeSet<(Text, Status)>;

pub(crate) struct Watch<'a> {
    pub(crate) team: &'a Team,
    pub(crate) run: &'a Run,
    /// To show as steps.
    pub(crate) events: Option<Events>,
    /// To show in the panel.
    pub(crate) draft: Option<Draft>,
    /// To print on stdout.
    pub(crate) results: Option<Results>,
    pub(crate) questions: &'a mut Questions,
    /// The results that are on stdout, which a further session gives again.
    pub(crate) shown: &'a mut Shown,
}

impl Watch<'_> {
    /// Ends when the run does. If a result cannot be printed, it cancels the run and says why.
    pub(crate) async fn until_the_end(self, quiet: bool) -> io::Result<()> {
        let Self { team, run, mut events, draft, mut results, questions, shown } = self;
        let mut screen = Screen::new();
        let mut steps = Steps::new(team, screen.is_live());
        let (started, stepless) = (Instant::now(), events.is_none());
        // The default for each input counts only time at work, which this clock does not know.
        let deadline = team.spec().budget.time;
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut count_at, mut counted) = (COUNT_GAPS.0, 0);
        let (mut alerts_at, mut alerted) = (ALERT_GAP, 0);
        let (mut printed, mut report) = (Ok(()), pin!(run.report()));
        loop {
            tokio::select! {
                biased;
                _ = frames.tick(), if !quiet => {
                    let elapsed = started.elapsed();
                    if stepless && elapsed >= alerts_at {
                        alerts_at = elapsed + ALERT_GAP;
                        for alert in run.progress().alerts.iter().skip(alerted) {
                            screen.add(summary::alert(alert));
                            alerted += 1;
                        }
                    }
                    if !screen.is_live() && elapsed >= count_at {
                        count_at = elapsed + elapsed.min(COUNT_GAPS.1);
                        let before = std::mem::replace(&mut counted, steps.hidden());
                        if stepless || before < counted {
                            screen.add(panel::count_line(&run.progress(), elapsed));
                        }
                    }
                    screen.draw(|rows, columns| {
                        let panel = panel::lines(&run.progress(), elapsed, deadline, rows);
                        let text = draft.as_ref().map(Draft::text).unwrap_or_default();
                        let spare = rows.saturating_sub(panel.len() + 1);
                        [draft::lines(&text, spare, columns), panel].concat()
                    });
                }
                event = next(events.as_mut().map(Events::next)) => match event {
                    Some(event) => steps.line(&event).into_iter().for_each(|line| screen.add(line)),
                    None => events = None,
                },
                result = next(results.as_mut().map(Results::next)) => {
                    screen.clear();
                    let Some(result) = result else {
                        results = None;
                        continue;
                    };
                    if shown.insert((result.id.clone(), result.status))
                        && let Err(error) = print_result(&result)
                    {
                        run.cancel();
                        (printed, results) = (Err(error), None);
                    }
                }
                Some(question) = questions.next() => {
                    screen.clear();
                    questions.ask(question).await;
                }
                _ = &mut report, if events.is_none() && results.is_none() => break,
            }
        }
        if steps.hidden() > 0 {
            let hidden = text::counted(steps.hidden(), "more step");
            screen.add(text::paint(format!("{:>7}  {hidden} not shown", "…")).dim().to_string());
        }
        if screen.is_live() && steps.any_shown() {
            screen.add(String::new());
        }
        screen.clear();
        printed
    }
}

/// The next item of a stream, or never if there is no stream.
async fn next<T>(item: Option<impl Future<Output = T>>) -> T {
    match item {
        Some(item) => item.await,
        None => pending().await,
    }
}

/// One result of a batch, on stdout.
pub(crate) fn print_result(result: &InputReport) -> io::Result<()> {
    let why = result.detail.as_ref().or(result.reason.as_ref());
    let why = why.map(|why| format!(": {}", printable(&secrets::mask(why)))).unwrap_or_default();
    let output = result.output.as_deref().unwrap_or_default();
    let end = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    out::print(&format!("[{}] {}{why}\n{output}{end}\n", printable(&result.id), result.status))
}
