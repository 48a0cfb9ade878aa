//! What is usual for each agent, by the tasks that it completed in earlier runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use remuda_types::{EventKind, Status, Text};
use serde::Serialize;

use crate::{Journal, JournalError};

/// So that a few large batches do not hold up the start of a run.
const MOST_EVENTS: usize = 100_000;
const PAGE: usize = 1024;

/// One agent's usual task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Baseline {
    /// How many tasks it is learnt from.
    pub tasks: usize,
    /// The 95th percentile of their turns.
    pub turns: u64,
    /// That of the tokens of those turns.
    pub tokens: u64,
    /// The tools that ran in at least two of them, so that one misled task sets no precedent.
    pub tools: BTreeSet<Text>,
}

#[derive(Default)]
struct Task {
    turns: u64,
    tokens: u64,
    tools: BTreeSet<Text>,
}

/// The baseline of each agent that worked in the latest completed `runs` of `team`.
pub fn baselines(
    journal: &dyn Journal,
    team: &str,
    runs: usize,
) -> Result<BTreeMap<Text, Baseline>, JournalError> {
    let (mut finished, mut read) = (BTreeMap::<Text, Vec<Task>>::new(), 0);
    for run in journal.completed(team, runs)? {
        let (mut live, mut session, mut next) = (HashMap::<_, Task>::new(), None, 0);
        while read < MOST_EVENTS {
            let page = journal.read(&run, next, PAGE)?;
            if page.is_empty() {
                break;
            }
            (next, read) = (next + page.len() as u64, read + page.len());
            for event in page {
                if let EventKind::RunStarted { session: new, .. }
                | EventKind::RunResumed { session: new, .. } = &event.kind
                {
                    session = Some(new.clone());
                }
                let Some((origin, session)) = event.origin.zip(session.as_ref()) else { continue };
                match &event.kind {
                    EventKind::ModelReplied { usage, summary: false, .. } => {
                        let task = live.entry(origin.task).or_default();
                        task.turns += 1;
                        task.tokens = task.tokens.saturating_add(usage.tokens());
                    }
                    EventKind::ToolStarted { tool, .. } => {
                        let name =
                            session.cast.tools.get(tool.index()).map(|(name, _)| name.clone());
                        live.entry(origin.task).or_default().tools.extend(name);
                    }
                    EventKind::TaskFinished { outcome } if outcome.status == Status::Completed => {
                        if let Some(agent) = session.cast.agents.get(origin.agent.index()) {
                            finished
                                .entry(agent.clone())
                                .or_default()
                                .extend(live.remove(&origin.task));
                        }
                    }
                    _ => {}
                }
            }
        }
    }
    let worked = finished.into_iter().filter(|(_, tasks)| !tasks.is_empty());
    Ok(worked.map(|(agent, tasks)| (agent, usual(&tasks))).collect())
}

fn usual(tasks: &[Task]) -> Baseline {
    let high = |figure: fn(&Task) -> u64| {
        let mut all: Vec<_> = tasks.iter().map(figure).collect();
        *all.select_nth_unstable((tasks.len() * 95).div_ceil(100) - 1).1
    };
    let mut once = BTreeSet::new();
    let again = tasks.iter().flat_map(|task| &task.tools).filter(|&tool| !once.insert(tool));
    Baseline {
        tasks: tasks.len(),
        turns: high(|task| task.turns),
        tokens: high(|task| task.tokens),
        tools: again.cloned().collect(),
    }
}
