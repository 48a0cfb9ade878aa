//! What must hold of every story. The rules read the team file and the facts, and share no code with
//! the engine.

mod calls;
mod crowding;
mod ending;
mod flow;
mod spend;

use std::{collections::BTreeMap, time::Duration};

use remuda::{
    EventKind, Origin,
    spec::{AgentSpec, EdgeSpec},
};

use super::story::{Entry, Story, TaskKey};

/// What is wrong.
type Checked = Result<(), String>;
type Rule = fn(&Case) -> Checked;

pub(super) const RULES: [(&str, Rule); 17] = [
    ("order", ending::order),
    ("tasks", ending::tasks),
    ("progress", ending::progress),
    ("cancelling", ending::cancelling),
    ("aftermath", ending::aftermath),
    ("reservations", spend::reservations),
    ("scopes", spend::scopes),
    ("edges", flow::edges),
    ("labels", flow::labels),
    ("dyes", flow::dyes),
    ("edge rates", flow::rates),
    ("results", calls::results),
    ("gate", calls::gate),
    ("witnesses", calls::witnesses),
    ("replicas", crowding::replicas),
    ("providers", crowding::providers),
    ("traffic", crowding::traffic),
];

/// The name of each rule that the story breaks, and how.
pub(super) fn broken(story: &Story) -> Vec<(&'static str, String)> {
    broken_among(story, |_| true)
}

pub(super) fn broken_among(
    story: &Story,
    applies: impl Fn(&str) -> bool,
) -> Vec<(&'static str, String)> {
    let (case, rules) = (Case::new(story), RULES.iter().filter(|(name, _)| applies(name)));
    rules.filter_map(|(name, rule)| Some((*name, rule(&case).err()?))).collect()
}

macro_rules! require {
    ($holds:expr, $($fault:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($fault)+));
        }
    }};
}
use require;

/// A task, as it was sent.
struct Task<'a> {
    key: TaskKey,
    origin: Origin,
    agent: &'a AgentSpec,
    /// Its sender's place among the tasks.
    parent: Option<usize>,
    call: Option<u32>,
    edge: Option<(usize, &'a EdgeSpec)>,
}

/// An event of the task at a place among the tasks.
struct Happening<'a> {
    at: Duration,
    place: usize,
    task: &'a Task<'a>,
    kind: &'a EventKind,
}

/// A story, with the tasks of all of its runs in one list.
pub(super) struct Case<'a> {
    story: &'a Story,
    tasks: Vec<Task<'a>>,
    /// For each entry, the place of its task if that had been sent.
    places: Vec<Option<usize>>,
}

impl<'a> Case<'a> {
    fn new(story: &'a Story) -> Self {
        let (mut tasks, mut known) = (Vec::new(), BTreeMap::new());
        let place = |entry: &Entry| {
            let (key, origin, kind) = entry.of_task()?;
            if let (EventKind::TaskSent { parent, call, edge, .. }, None) = (kind, known.get(&key))
            {
                tasks.push(Task {
                    key,
                    origin,
                    call: *call,
                    agent: &story.team.agents[origin.agent.index()],
                    parent: parent.and_then(|parent| known.get(&(key.0, parent)).copied()),
                    edge: edge.and_then(|id| Some((id.index(), story.team.edges.get(id.index())?))),
                });
                known.insert(key, tasks.len() - 1);
            }
            known.get(&key).copied()
        };
        let places = story.entries.iter().map(place).collect();
        Self { story, tasks, places }
    }

    /// Checks each entry in turn, and names the first that fails.
    fn each(
        &'a self,
        mut check: impl FnMut(&'a Entry, Option<Happening<'a>>) -> Checked,
    ) -> Checked {
        for (entry, place) in self.story.entries.iter().zip(&self.places) {
            let happening = place.zip(entry.of_task()).map(|(place, (.., kind))| Happening {
                at: entry.at,
                place,
                task: &self.tasks[place],
                kind,
            });
            check(entry, happening).map_err(|fault| format!("{fault}, at\n{entry}"))?;
        }
        Ok(())
    }

    fn each_event(&'a self, mut check: impl FnMut(Happening<'a>) -> Checked) -> Checked {
        self.each(|_, happening| happening.map_or(Ok(()), &mut check))
    }

    /// A fresh value for each task.
    fn per_task<T: Clone + Default>(&self) -> Vec<T> {
        vec![T::default(); self.tasks.len()]
    }

    /// A task's place, its sender's, and so on up.
    fn lineage(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(place), |&place| self.tasks[place].parent)
    }
}
