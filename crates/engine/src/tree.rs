//! One input and all the tasks that descend from it.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;
use remuda_runtime::Stopwatch;
use remuda_team::BudgetSpec;
use remuda_types::{InputId, Outcome, Rank, Status, TaskId, Text, Trust};
use tokio::sync::Notify;

use crate::{
    Input,
    bank::Purse,
    drive::{RunCore, stop_at},
    frame::{Frame, Order},
    halt::Halt,
};

#[derive(Default)]
struct Tasks {
    live: BTreeMap<TaskId, Arc<Frame>>,
    sent: u64,
    /// What keeps the input from counting as completed, whatever its entry agent answers.
    shortcoming: Option<Outcome>,
}

pub(crate) struct Tree {
    pub(crate) run: Arc<RunCore>,
    pub(crate) id: InputId,
    pub(crate) halt: Arc<Halt>,
    pub(crate) purse: Arc<Purse>,
    /// The task's own words if they are trusted: the only text that can vouch for a value.
    pub(crate) trusted_task: Option<Text>,
    clock: Stopwatch,
    tasks: Mutex<Tasks>,
    emptied: Notify,
}

impl Tree {
    /// Sends an input to the entry agent, and waits until none of its tasks is left.
    pub(crate) async fn grow(run: &Arc<RunCore>, id: InputId, input: Input) -> Outcome {
        let engine = &run.engine;
        let spec = engine.team.spec();
        let limit = spec.budget.input_limits().into();
        let trusted = input.task_label(spec.input).trust == Trust::Trusted;
        let tree = Arc::new(Self {
            run: run.clone(),
            id,
            halt: run.halt.beneath(),
            purse: run.purse.within("budget", limit, engine.kept_back(limit, 1)),
            trusted_task: trusted.then(|| input.task.clone()),
            clock: Stopwatch::work(),
            tasks: Mutex::default(),
            emptied: Notify::new(),
        });
        let (text, label) = input.message(spec.input);
        let rank = Rank::of_input(engine.inputs_started.fetch_add(1, Relaxed));
        let pass = engine.router.enter(engine.team.entry(), label, rank);
        let (posting, answer) = Frame::root(&tree, pass, Order::new(text));

        let work = async {
            let ran = async {
                posting.send().await;
                tree.empty().await;
            };
            if tree.halt.guard(pin!(ran)).await.is_err() {
                tree.recall();
            }
        };
        let time = spec.budget.time.is_none().then_some(BudgetSpec::INPUT_TIME);
        tokio::select! {
            biased;
            () = work => {}
            () = stop_at(&tree.clock, time, &tree.halt) => {}
        }
        tree.empty().await;
        tree.conclude(answer.await)
    }

    /// Adds a task, made by `frame` from its number in this tree.
    pub(crate) fn add(&self, frame: Arc<Frame>) -> u64 {
        let mut tasks = self.tasks.lock();
        tasks.live.insert(frame.origin.task, frame);
        tasks.sent += 1;
        tasks.sent - 1
    }

    pub(crate) fn remove(&self, task: TaskId) {
        let mut tasks = self.tasks.lock();
        let removed = tasks.live.remove(&task);
        if tasks.live.is_empty() {
            self.emptied.notify_one();
        }
        drop((tasks, removed));
    }

    pub(crate) fn live(&self) -> usize {
        self.tasks.lock().live.len()
    }

    /// Notes that some of the input's work was left undone for want of budget or a decision.
    pub(crate) fn falls_short(&self, outcome: &Outcome) {
        let shortcoming = &mut self.tasks.lock().shortcoming;
        if shortcoming.as_ref().is_none_or(|known| known.status < outcome.status) {
            *shortcoming = Some(outcome.clone());
        }
    }

    /// Runs the input's clock and the run's by so many more pieces of work and waits for a person.
    pub(crate) fn tick(&self, working: i32, held: i32) {
        self.clock.change(working, held);
        self.run.clock.change(working, held);
    }

    async fn empty(&self) {
        while self.live() > 0 {
            self.emptied.notified().await;
        }
    }

    /// Ends the tasks that are still in mailboxes, where other runs could keep them for long.
    fn recall(&self) {
        let frames: Vec<_> = self.tasks.lock().live.values().cloned().collect();
        frames.iter().for_each(|frame| frame.recall());
    }

    fn conclude(&self, answer: Outcome) -> Outcome {
        let noted = self.tasks.lock().shortcoming.take();
        let graver = noted.filter(|noted| noted.status > answer.status);
        match graver {
            Some(Outcome { status, reason, detail, .. }) => {
                Outcome { status, reason, detail, ..answer }
            }
            None => answer,
        }
    }
}

/// Counts on an input's clocks for as long as it lives.
pub(crate) struct Ticking<'a> {
    tree: &'a Tree,
    working: i32,
    held: i32,
}

impl Tree {
    /// Work that holds no replica, such as a wait for an edge's rate.
    pub(crate) fn working(&self) -> Ticking<'_> {
        self.ticking(1, 0)
    }

    /// A task that holds a replica stands in line behind other inputs.
    pub(crate) fn in_line(&self) -> Ticking<'_> {
        self.ticking(-1, 0)
    }

    /// A call waits for a person.
    pub(crate) fn held(&self) -> Ticking<'_> {
        self.ticking(0, 1)
    }

    fn ticking(&self, working: i32, held: i32) -> Ticking<'_> {
        self.tick(working, held);
        Ticking { tree: self, working, held }
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.tree.tick(-self.working, -self.held);
    }
}

/// Whether an outcome leaves its whole input unfinished, rather than being one worker's result.
pub(crate) fn is_shortcoming(outcome: &Outcome) -> bool {
    let shared = |key: &str| key.starts_with("budget.") || key.starts_with("pool.");
    match outcome.status {
        Status::Waiting => true,
        Status::Stopped => outcome.reason.as_deref().is_some_and(shared),
        _ => false,
    }
}
