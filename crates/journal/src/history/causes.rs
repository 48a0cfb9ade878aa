//! How a task came by each half of its label.

use std::collections::{BTreeMap, btree_map::Entry};

use remuda_policy::Masker;
use remuda_types::{Label, RunId, Sensitivity, TaskId, Text, Trust};
use serde::Serialize;

use super::{CallId, CallRecord, History, TaskRecord, cut};
use crate::Journal;

/// How many runs a chain goes back through.
const MOST_RUNS: usize = 16;

/// How a task came by one half of its label.
#[derive(Clone, Debug, Serialize)]
pub struct Chain {
    /// That half, such as `untrusted`.
    pub level: &'static str,
    /// From the first cause to the task.
    pub causes: Vec<Cause>,
}

/// One step of a chain.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// `input`, `data`, `result`, `file`, `ceiling` or `code` starts a chain. `sent`, `answered`,
    /// `handle` and `follow_up` carry it on.
    pub kind: &'static str,
    /// The run that it happened in.
    pub run: RunId,
    /// The task that took the label on.
    pub task: TaskId,
    /// The call whose result brought it.
    pub call: Option<CallId>,
    /// The edge that it crossed, or that capped it.
    pub edge: Option<Text>,
    /// All of that in a sentence.
    pub text: String,
}

/// Follows labels back, through the runs that were followed up too.
pub(super) struct Tracer<'a> {
    journal: &'a dyn Journal,
    masker: &'a Masker,
    earlier: BTreeMap<RunId, Option<History>>,
}

/// A task, the call of its own whose handles count too, and the number of an event.
type Point = (TaskId, Option<u32>, u64);

/// A label of which one half is sought, and the other is clean.
#[derive(Clone, Copy)]
struct Sought(Label, &'static str);

impl Sought {
    fn is_in(self, label: Label) -> bool {
        label.join(self.0) == label
    }
}

impl<'a> Tracer<'a> {
    pub(super) fn new(journal: &'a dyn Journal, masker: &'a Masker) -> Self {
        Self { journal, masker, earlier: BTreeMap::new() }
    }

    /// A chain for each half of `label` that is not clean. `call` had it at the event `seq`.
    pub(super) fn chains(
        &mut self,
        history: &History,
        call: CallId,
        seq: u64,
        label: Label,
    ) -> Vec<Chain> {
        let halves = [
            Sought(Label { sensitivity: Sensitivity::Public, ..label }, label.trust.as_str()),
            Sought(Label { trust: Trust::Trusted, ..label }, label.sensitivity.as_str()),
        ];
        let halves = halves.into_iter().filter(|half| half.0 != Label::CLEAN);
        halves
            .map(|sought| self.chain(history, (call.task, Some(call.call), seq), sought))
            .collect()
    }

    fn chain(&mut self, history: &History, from: Point, sought: Sought) -> Chain {
        let mut walk = Walk { sought, masker: self.masker, causes: Vec::new() };
        let mut before = walk.within(history, from);
        for _ in 0..MOST_RUNS {
            let Some(run) = before.take() else { break };
            // A run that has been pruned ends the chain at the follow-up, which names it.
            let history = match self.earlier.entry(run.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(History::read(self.journal, &run).ok()),
            };
            before = history.as_ref().and_then(|history| {
                walk.within(history, (*history.tasks.keys().next()?, None, u64::MAX))
            });
        }
        walk.causes.reverse();
        Chain { level: sought.1, causes: walk.causes }
    }
}

struct Walk<'a> {
    sought: Sought,
    masker: &'a Masker,
    /// The latest first.
    causes: Vec<Cause>,
}

impl Walk<'_> {
    /// Walks back to a first cause, or else gives the run that the label was inherited from. Each step
    /// goes to an earlier event, so it ends.
    fn within(&mut self, history: &History, (task, mut via, mut seq): Point) -> Option<RunId> {
        let (sought, level, mut task) = (self.sought, self.sought.1, history.task(task)?);
        let who = |task: &TaskRecord| {
            format!("{} (task {})", history.agent(task.origin.agent), task.origin.task.0)
        };
        loop {
            let cause = |kind, text| Cause {
                kind,
                run: history.run.clone(),
                task: task.origin.task,
                call: None,
                edge: None,
                text,
            };
            let (me, came_so) = (who(task), sought.is_in(task.label));
            let read = task.raises.iter().find(|read| read.seq < seq && sought.is_in(read.label));
            let named = |call: &CallRecord| {
                task.behind(&call.handles, call.seq).find(|read| sought.is_in(read.label))
            };
            let read = read.copied().or_else(|| named(task.call(via?)?));
            let behind =
                read.filter(|_| !came_so).and_then(|read| history.origin_of(task, &read).0);
            if let Some(call) = behind.filter(|call| call.sealed.is_some()) {
                let text = format!(
                    "{me} used the handle that call {} gave, which keeps its label.",
                    call.id
                );
                self.causes.push(Cause { call: Some(call.id), ..cause("handle", text) });
                if call.sent.is_none() && call.seq < seq && named(call).is_some() {
                    (via, seq) = (Some(call.id.call), call.seq);
                    continue;
                }
            }
            // The task at the other end, the task that crossed the edge, and when.
            let (other, crosser, at) = match (came_so, task.parent, read) {
                (true, Some(parent), _) if task.seq < seq => {
                    (history.task(parent)?, task, task.seq)
                }
                (true, ..) => {
                    let (kind, text, run) = self.input(history, task, &me)?;
                    self.causes.push(cause(kind, text));
                    return run;
                }
                (false, _, Some(read)) => match history.origin_of(task, &read) {
                    (_, Some(answerer)) => (answerer, answerer, read.seq),
                    (call, None) => {
                        let (call, shown) =
                            (call?, cut(&call?.shown(self.masker).to_string(), 120));
                        let (kind, because) = match sought.is_in(call.inherited) {
                            true => (
                                "file",
                                ", as was something written to its files, its store or its memory",
                            ),
                            false if sought.is_in(call.raised()) => {
                                ("result", ", by what a guard found in it")
                            }
                            false => ("result", ""),
                        };
                        let verb = if call.sealed.is_some() { "got" } else { "read" };
                        let text = format!(
                            "{me} {verb} the result of {} {shown} (call {}), which is {level}{because}.",
                            call.name, call.id
                        );
                        self.causes.push(Cause { call: Some(call.id), ..cause(kind, text) });
                        return None;
                    }
                },
                (false, _, None) => {
                    let text = format!(
                        "{me} is written in Rust, and declared or remembered {level} data."
                    );
                    self.causes.push(cause("code", text));
                    return None;
                }
            };
            let edge = history.edge(crosser.edge?, at)?;
            let (key, ceiling, what) = if came_so {
                ("trust", edge.trust, "its task")
            } else {
                ("reply_trust", edge.reply_trust, "an answer")
            };
            let capped =
                sought.is_in(Label::CLEAN.capped(ceiling)) && !sought.is_in(other.label_before(at));
            let crossed =
                format!("{me} got {what} from {} over the {} edge", who(other), edge.kind);
            let step = match (capped, came_so) {
                (true, _) => cause(
                    "ceiling",
                    format!("{crossed}, whose `{key}: {ceiling}` made it {level}."),
                ),
                (false, true) => cause("sent", format!("{crossed}.")),
                (false, false) => cause("answered", format!("{crossed}.")),
            };
            self.causes.push(Cause { edge: Some(history.edge_name(edge)), ..step });
            if capped {
                return None;
            }
            (via, task, seq) = (task.call.filter(|_| came_so), other, at);
        }
    }

    /// Which part of its input gave an input's first task the label.
    fn input(
        &self,
        history: &History,
        task: &TaskRecord,
        me: &str,
    ) -> Option<(&'static str, String, Option<RunId>)> {
        let (input, level) = (history.input(task.origin.input)?, self.sought.1);
        let id = self.masker.mask(&input.id);
        Some(match input.earlier.as_ref().filter(|earlier| self.sought.is_in(earlier.label)) {
            Some(earlier) => {
                let text = format!(
                    "{me} follows up the run {}, whose conversation is {level}.",
                    earlier.run
                );
                ("follow_up", text, Some(earlier.run.clone()))
            }
            None if self.sought.is_in(input.label) => {
                ("input", format!("{me} was given input {id}, which is {level}."), None)
            }
            None => (
                "data",
                format!("{me} was given the data of input {id}, and data is always {level}."),
                None,
            ),
        })
    }
}
