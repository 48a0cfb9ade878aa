//! Playing a recorded case: each task gives the replies that it gave, in the order of the run.
//!
//! A call is judged with all that its task had read when it wrote the reply, so the same calls in other
//! tasks or replies would be decided otherwise.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use remuda_engine::{Line, Probe};
use remuda_types::{Event, EventKind, Origin, TaskId};
use tokio::time::Instant;

use super::{case::Step, stage::Scene};

/// Between one reply and the next, of any task.
const TICK: Duration = Duration::from_millis(10);

/// What is left of one recorded task, as positions in the case's steps.
#[derive(Default)]
struct Part {
    /// Each reply's number and steps.
    replies: VecDeque<(u32, Vec<usize>)>,
    /// The calls that no model makes: those of Rust code, and `until` checks.
    others: VecDeque<usize>,
    /// Whether the first of its replies is on its way.
    is_writing: bool,
    /// The task that its answer starts, over a `next` edge.
    next: Option<u32>,
}

/// Which tasks and calls of the run that is played stand for which steps.
#[derive(Default)]
pub(super) struct Trace {
    started: Option<Instant>,
    unsent: HashMap<u32, Part>,
    tasks: HashMap<TaskId, Part>,
    pub(super) calls: HashMap<(TaskId, u32), usize>,
    /// By the id of the request for approval.
    pub(super) held: HashMap<String, usize>,
}

impl Trace {
    pub(super) fn new(steps: &[Step]) -> Self {
        let mut unsent = HashMap::<_, Part>::new();
        for (at, step) in steps.iter().enumerate() {
            let Some(part) = step.in_task.map(|task| unsent.entry(task).or_default()) else {
                continue;
            };
            match (step.reply, part.replies.back_mut()) {
                (None, _) => part.others.push_back(at),
                (Some(reply), Some((last, steps))) if reply == *last => steps.push(at),
                (Some(reply), _) => part.replies.push_back((reply, vec![at])),
            }
        }
        Self { started: Some(Instant::now()), unsent, ..Self::default() }
    }

    /// The steps of a task's next reply, if it has one that `fits`, and how long it is until its turn.
    pub(super) fn reply(
        &mut self,
        task: TaskId,
        fits: impl Fn(&[usize]) -> bool,
    ) -> Option<(Vec<usize>, Duration)> {
        let part = self.tasks.get_mut(&task)?;
        let (number, steps) = part.replies.front().filter(|(_, steps)| fits(steps))?;
        part.is_writing = true;
        Some((steps.clone(), (TICK * *number).saturating_sub(self.started?.elapsed())))
    }

    fn apply(&mut self, steps: &[Step], task: TaskId, event: &EventKind) -> Option<()> {
        match event {
            EventKind::TaskSent { parent, call, .. } => {
                let by_call = parent.zip(*call).and_then(|call| self.calls.get(&call));
                let number = match (parent, by_call) {
                    (None, _) => 1,
                    (_, Some(&at)) => steps[at].starts?,
                    (Some(parent), None) => self.tasks.get(parent)?.next?,
                };
                self.tasks.insert(task, self.unsent.remove(&number)?);
            }
            EventKind::ModelReplied { first_call, summary: false, .. } => {
                let part = self.tasks.get_mut(&task).filter(|part| part.is_writing)?;
                let (_, made) = part.replies.pop_front()?;
                part.is_writing = false;
                part.next = made.first().and_then(|&at| steps[at].starts);
                let calls = made.into_iter().filter(|&at| steps[at].say.is_none());
                self.calls.extend((*first_call..).map(|call| (task, call)).zip(calls));
            }
            EventKind::CallProposed { call, name, .. } => {
                let others = &mut self.tasks.get_mut(&task)?.others;
                let at = others.remove(others.iter().position(|&at| steps[at].tool == **name)?)?;
                self.calls.insert((task, *call), at);
            }
            EventKind::ApprovalRequested { call, request } => {
                self.held.insert(request.id.clone(), *self.calls.get(&(task, *call))?);
            }
            _ => {}
        }
        Some(())
    }
}

impl Probe for Scene {
    fn event(&self, event: &Event) {
        if let Some(origin) = event.origin {
            self.trace.lock().apply(&self.case.steps, origin.task, &event.kind);
        }
    }

    fn waits(&self, _: Origin, _: Line) {}
}
