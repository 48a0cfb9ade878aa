//! One input and all the tasks that descend from it.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use remuda_budget::Key;
use remuda_policy::{Facts, Recalled, guard::SeenLinks};
use remuda_runtime::Stopwatch;
use remuda_team::{BudgetSpec, Carried};
use remuda_types::{Assignment, Fields, InputId, Outcome, Rank, Status, TaskId, Text, Trust};
use tokio::sync::Notify;

use crate::{
    deadline::{Deadline, watched},
    drive::RunCore,
    frame::{Frame, Order, Posting, Terms},
    guard::Opening,
    halt::Halt,
    past::PastInput,
    quota::Shares,
    traffic::Traffic,
};

#[derive(Default)]
struct Tasks {
    live: BTreeMap<TaskId, Arc<Frame>>,
    sent: u64,
    /// Calls that wait for a person.
    held: u32,
    /// What keeps the input from counting as completed, whatever its entry agent answers.
    shortcoming: Option<Outcome>,
}

pub(crate) struct Tree {
    pub(crate) run: Arc<RunCore>,
    pub(crate) id: InputId,
    /// What names its result.
    pub(crate) name: Text,
    pub(crate) halt: Arc<Halt>,
    pub(crate) deadline: Deadline,
    pub(crate) shares: Shares,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) carried: Mutex<Carried>,
    /// How many of its calls have been put to a person.
    pub(crate) asked: AtomicU32,
    /// The input's task, in its own words.
    pub(crate) task: Text,
    is_trusted: bool,
    /// The links that it has been given.
    pub(crate) links: Mutex<SeenLinks>,
    /// The input, until its first task has taken it up to find its intent.
    pub(crate) unclassified: Mutex<Option<Box<Assignment>>>,
    /// What a guard has just paused it for, to show to the person.
    pub(crate) strayed: Mutex<Option<Box<serde_json::Value>>>,
    fields: Option<Arc<Fields>>,
    worked: Stopwatch,
    tasks: Mutex<Tasks>,
    emptied: Notify,
}

impl Tree {
    /// Sends an input to the entry agent, and waits until none of its tasks is left.
    pub(crate) async fn grow(run: &Arc<RunCore>, id: InputId, input: Box<PastInput>) -> Outcome {
        let engine = &run.engine;
        let (tree, posting, answer) = Self::plant(run, id, input);
        let root = posting.frame().clone();
        let work = async {
            let ran = async {
                if let Err(posting) = posting.try_send() {
                    let _ = root.halt.guard(Box::pin(posting.send()).as_mut()).await;
                }
                tree.empty().await;
            };
            if tree.halt.guard(pin!(ran)).await.is_err() {
                tree.recall();
            }
        };
        // A limit on the whole run has the run's one timer.
        let timer = run
            .budget
            .time
            .is_none()
            .then(|| Box::pin(tree.deadline.enforce(&tree.worked, engine, &tree.halt)));
        watched(pin!(work), timer).await;
        tree.empty().await;
        run.trees.lock().remove(&id);
        run.policy.lock().close(id);
        run.compare_risk(id);
        run.close_warrant(id);
        tree.conclude(tree.screen_unfinished(root.unsealed(answer.await)))
    }

    fn plant(
        run: &Arc<RunCore>,
        id: InputId,
        mut input: Box<PastInput>,
    ) -> (Arc<Self>, Posting, impl Future<Output = Outcome> + use<>) {
        let engine = &run.engine;
        let (root, limit) = (input.root(&engine.team), run.budget.input_limits().into());
        let PastInput { assignment, spent, sent_by, asked, carried, mut links, intent, .. } =
            *input;
        Opening::links(&assignment, &mut links);
        let needs_intent = intent.is_none() && !engine.team.watches().intents.is_empty();
        let tree = Arc::new(Self {
            run: run.clone(),
            id,
            name: assignment.id.clone(),
            halt: run.halt.beneath(),
            deadline: Deadline::of_budget(run.budget.time.unwrap_or(BudgetSpec::INPUT_TIME)),
            shares: Shares::of(limit, spent.by_edge, None),
            traffic: Mutex::new(Traffic::after(sent_by)),
            carried: Mutex::new(carried),
            asked: AtomicU32::new(asked),
            task: assignment.task.clone(),
            is_trusted: assignment.label.trust == Trust::Trusted,
            links: Mutex::new(links),
            unclassified: Mutex::new(needs_intent.then(|| Box::new(assignment.clone()))),
            strayed: Mutex::default(),
            fields: assignment.fields.clone(),
            worked: Stopwatch::work().after(spent.worked.total),
            tasks: Mutex::default(),
            emptied: Notify::new(),
        });
        run.trees.lock().insert(id, Arc::downgrade(&tree));
        run.open_warrant(id, &assignment, intent.as_deref());

        let (key, kept, spent) = (
            Key::Defaults(engine.budget_key.clone()),
            engine.estimates.kept_back(limit, 1),
            spent.total,
        );
        let funds = run.funds(spent).within(key, limit, kept, spent).for_task(
            &tree,
            engine.team.entry(),
            None,
            spent,
        );
        let (opening, is_new) = (Opening::of(&engine.team, &assignment), root.is_none());
        let (text, label) = (opening.text.clone(), opening.label);
        let mut order = root.map_or_else(|| Order::new(text), Order::again);
        if let Some(earlier) = &assignment.earlier {
            order.history.clone_from(&earlier.messages);
            let (policy, state) = (engine.team.policy(), &mut *run.policy.lock());
            state.may_read(id, earlier.label.sensitivity);
            for (tool, arguments) in &earlier.doubts {
                if let Some(tool) =
                    policy.tool_named(tool).filter(|&tool| !policy.contract(tool).idempotent)
                {
                    policy.recall(state, tree.facts(), tool, arguments, Recalled::Unknown);
                }
            }
        }
        let rank = Rank::of_input(engine.inputs_started.fetch_add(1, Relaxed));
        let pass = engine.router.enter(engine.team.entry(), label, rank);
        let (posting, answer) =
            Frame::open(&tree, None, pass, order, Terms::new(funds, tree.deadline));
        opening.apply(posting.frame(), is_new);
        (tree, posting, answer)
    }

    /// The task's own words if they are trusted: the only text that can vouch for a value.
    pub(crate) fn trusted_task(&self) -> Option<&str> {
        self.is_trusted.then_some(&self.task)
    }

    /// What the system knows of the input, and no agent can change.
    pub(crate) fn facts(&self) -> Facts<'_> {
        let (fields, principal) = (self.fields.as_deref(), self.run.principal.as_deref());
        Facts { input: self.id, fields, principal }
    }

    /// Notes that data of this sensitivity, which could be anybody's, may have entered its tasks.
    pub(crate) fn may_read(&self, sensitivity: remuda_types::Sensitivity) {
        self.run.policy.lock().may_read(self.id, sensitivity);
    }

    /// The clock of its deadlines: the run's if `budget.time` is set, and else its own working time,
    /// so that a default meant for one task does not run out while a batch's other inputs are served.
    pub(crate) fn clock(&self) -> &Stopwatch {
        if self.run.budget.time.is_some() { &self.run.clock } else { &self.worked }
    }

    /// Adds a task, and gives its number in this tree.
    pub(crate) fn add(&self, frame: Arc<Frame>) -> u64 {
        let mut tasks = self.tasks.lock();
        tasks.live.insert(frame.origin.task, frame);
        tasks.sent += 1;
        tasks.sent - 1
    }

    pub(crate) fn frame(&self, task: TaskId) -> Option<Arc<Frame>> {
        self.tasks.lock().live.get(&task).cloned()
    }

    pub(crate) fn remove(&self, task: TaskId) {
        let mut tasks = self.tasks.lock();
        let removed = tasks.live.remove(&task);
        if tasks.live.is_empty() {
            self.emptied.notify_one();
        }
        drop((tasks, removed));
    }

    /// Ends the whole input. It counts as cut short even if a task has its answer before it notices.
    pub(crate) fn stop(&self, cause: Outcome) {
        self.falls_short(&cause);
        self.halt.throw(cause);
    }

    /// Notes that some of the input's work was left undone, whatever its entry agent answers.
    pub(crate) fn falls_short(&self, outcome: &Outcome) {
        let shortcoming = &mut self.tasks.lock().shortcoming;
        if shortcoming.as_ref().is_none_or(|known| known.status < outcome.status) {
            *shortcoming = Some(outcome.clone());
        }
    }

    /// Runs the input's clock and the run's by so many more pieces of work and waits for a person.
    pub(crate) fn tick(&self, working: i32, held: i32) {
        self.worked.change(working, held);
        self.run.clock.change(working, held);
        if held != 0 {
            let mut tasks = self.tasks.lock();
            let was_held = tasks.held > 0;
            tasks.held = tasks.held.saturating_add_signed(held);
            if was_held != (tasks.held > 0) {
                self.run.pacers().for_each(|pacer| pacer.set_aside(!was_held));
            }
        }
    }

    /// Work that holds no replica, such as a wait for an edge's rate.
    pub(crate) fn working(&self) -> Ticking<'_> {
        self.ticking(1, 0)
    }

    /// A call waits for a person.
    pub(crate) fn held(&self) -> Ticking<'_> {
        self.ticking(0, 1)
    }

    fn ticking(&self, working: i32, held: i32) -> Ticking<'_> {
        self.tick(working, held);
        Ticking { tree: self, working, held }
    }

    async fn empty(&self) {
        while !self.tasks.lock().live.is_empty() {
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
        match noted.filter(|noted| noted.status > answer.status) {
            Some(Outcome { status, reason, detail, label, .. }) => {
                Outcome { status, reason, detail, label: label.join(answer.label), ..answer }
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

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.tree.tick(-self.working, -self.held);
    }
}

/// Whether an outcome leaves its whole input unfinished, rather than being one worker's result.
pub(crate) fn is_shortcoming(outcome: &Outcome) -> bool {
    let shared =
        |key: &str| ["budget.", "pool.", "tenant."].iter().any(|pool| key.starts_with(pool));
    match outcome.status {
        Status::Waiting => true,
        Status::Stopped => outcome.reason.as_deref().is_some_and(shared),
        _ => false,
    }
}
