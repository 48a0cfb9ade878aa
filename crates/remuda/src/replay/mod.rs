//! Deciding a past run again under another team. Nothing is called and nothing is written.
//!
//! What the agents did is taken as given: a result that was read stays read, even if the other team
//! would have denied its call. Only labels, limits and verdicts are worked out anew.

mod calls;
mod memory;
mod messages;
mod warrants;

use std::{collections::HashMap, time::Duration};

use remuda_journal::history::{CallId, CallRecord, History, TaskRecord};
use remuda_policy::{Grants, Masker, Ruling, Warrants};
use remuda_team::{Carried, Team};
use remuda_types::{AgentId, EdgeId, Event, EventKind, Label, RunId, TaskId, Text, Verdict};
use serde::Serialize;
use serde_json::Value;

use self::calls::Gate;

/// What another team would have decided differently.
#[derive(Clone, Debug, Serialize)]
pub struct Replay {
    /// The run.
    pub run: RunId,
    /// How many calls and messages were decided again.
    pub replayed: u64,
    /// How many differences there are, those past the limit included.
    pub changed: u64,
    /// The first of them, in the run's order.
    pub differences: Vec<Difference>,
}

/// A call, a message or an answer with another verdict, or held or denied by another rule.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// The task that made, sent or gave it.
    pub task: TaskId,
    /// That task's agent.
    pub agent: Text,
    /// The call, if it was one.
    pub call: Option<CallId>,
    /// The tool or the edge.
    pub what: String,
    /// The call's arguments, masked, or the start of them.
    pub arguments: Option<Value>,
    /// What was decided.
    pub was: Judgement,
    /// What the other team decides.
    pub now: Judgement,
}

/// A verdict, and what it rests on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Judgement {
    /// The verdict.
    pub verdict: Verdict,
    /// The rule that gave it.
    pub rule: Text,
    /// Why that rule applies, unless it allows.
    pub why: Option<Text>,
    /// The label that was judged.
    pub label: Label,
}

impl Judgement {
    fn allow(rule: impl Into<Text>, label: Label) -> Self {
        Self { verdict: Verdict::Allow, rule: rule.into(), why: None, label }
    }

    fn of(verdict: Verdict, Ruling { rule, why }: Ruling, label: Label) -> Self {
        Self { verdict, rule, why: Some(why), label }
    }

    fn agrees(&self, other: &Self) -> bool {
        self.verdict == other.verdict && (self.verdict == Verdict::Allow || self.rule == other.rule)
    }
}

fn ruling(rule: &str, why: impl Into<Text>) -> Ruling {
    Ruling { rule: rule.into(), why: why.into() }
}

/// What a task had read, as its run labelled that and as the other team does.
#[derive(Clone, Copy)]
struct Labels {
    was: Label,
    now: Label,
}

impl Labels {
    const CLEAN: Self = Self { was: Label::CLEAN, now: Label::CLEAN };

    fn join(self, other: Self) -> Self {
        Self { was: self.was.join(other.was), now: self.now.join(other.now) }
    }

    /// The same, where an event says that the label was `recorded`. Whatever that has beyond what the
    /// events account for, Rust code declared or remembered, and would under any team.
    fn given(self, recorded: Label) -> Self {
        fn half<T: Ord>(was: T, now: T, recorded: T) -> T {
            match (was == now, recorded > was) {
                (true, _) => recorded,
                (false, true) => now.max(recorded),
                (false, false) => now,
            }
        }
        let Self { was, now } = self;
        let (trust, sensitivity) = (
            half(was.trust, now.trust, recorded.trust),
            half(was.sensitivity, now.sensitivity, recorded.sensitivity),
        );
        Self { was: recorded, now: Label { trust, sensitivity } }
    }
}

/// A task under the other team.
struct Replayed {
    agent: Option<AgentId>,
    edge: Option<EdgeId>,
    hops: u32,
    cap: Option<Grants>,
    /// Whether its input is trusted, and so can vouch.
    vouches: bool,
    labels: Labels,
    /// Its labels when its model last replied, which that reply's calls are judged with.
    replied_with: Labels,
    /// The labels of its outcome.
    answer: Labels,
    /// The labels of its handles, by the calls that gave them.
    handles: HashMap<u32, Labels>,
}

impl Replayed {
    fn labels_of(&self, call: Option<&CallRecord>) -> Labels {
        let in_turn = call.is_some_and(|call| call.turn.is_some());
        (if in_turn { self.replied_with } else { self.labels }).join(self.named_in(call))
    }

    fn named_in(&self, call: Option<&CallRecord>) -> Labels {
        self.behind(call.map_or(&[], |call| &call.handles))
    }

    fn behind(&self, handles: &[u32]) -> Labels {
        handles
            .iter()
            .filter_map(|call| self.handles.get(call))
            .copied()
            .fold(Labels::CLEAN, Labels::join)
    }
}

struct Replayer<'a> {
    history: &'a History,
    team: &'a Team,
    masker: &'a Masker,
    limit: usize,
    /// Whether the team's rights are those that the run began with.
    is_same: bool,
    edges: messages::Edges<'a>,
    tasks: HashMap<TaskId, Replayed>,
    carried: HashMap<remuda_types::InputId, Carried>,
    gate: Gate,
    warrants: Warrants,
    /// The time of the decision that is being made again.
    now: Duration,
    report: Replay,
}

/// Decides each call and message of a run again under `team`, whose parts are matched by name, and
/// lists up to `limit` of the differences.
pub fn replay(history: &History, team: &Team, limit: usize, masker: &Masker) -> Replay {
    let run = history.run().clone();
    let mut replayer = Replayer {
        history,
        team,
        masker,
        limit,
        is_same: team.cast().policy == history.cast(0).policy,
        edges: messages::Edges::of(team),
        tasks: HashMap::new(),
        carried: HashMap::new(),
        gate: Gate::default(),
        warrants: Warrants::default(),
        now: Duration::ZERO,
        report: Replay { run, replayed: 0, changed: 0, differences: Vec::new() },
    };
    for event in history.events() {
        replayer.apply(event);
    }
    replayer.report
}

impl Replayer<'_> {
    /// `None` where the event is of no account.
    fn apply(&mut self, event: &Event) -> Option<()> {
        if let EventKind::RunResumed { .. } = event.kind {
            self.resume();
        }
        let task = self.history.task(event.origin?.task)?;
        self.remember(task, &event.kind);
        self.decide_again(task, event);
        self.follow_warrants(task, event)
    }

    fn decide_again(&mut self, task: &TaskRecord, event: &Event) -> Option<()> {
        match &event.kind {
            EventKind::TaskSent { parent: None, .. }
            | EventKind::TaskResumed { parent: None, .. } => self.enter(task),
            EventKind::TaskSent { .. } => self.send(task),
            EventKind::Undelivered { edge, rule, why } => {
                self.undelivered(task, event, *edge, ruling(rule, why.clone()))
            }
            EventKind::ModelReplied { .. } => {
                self.tasks.get_mut(&task.origin.task).map(|task| task.replied_with = task.labels)
            }
            EventKind::TaskFinished { outcome } => {
                self.abandon(task);
                self.finish_task(task, event.seq, outcome)
            }
            EventKind::CallDecided { call, .. } => self.decide(task, task.call(*call)?, event.seq),
            EventKind::Opened { call: None, handles, .. } => {
                self.read(task.origin.task, self.tasks.get(&task.origin.task)?.behind(handles))
            }
            EventKind::ToolStarted { call, .. } => self.start(task.call(*call)?),
            EventKind::ApprovalDecided { call, answer, .. } if answer.approved => {
                self.approve(task.call(*call)?)
            }
            EventKind::ApprovalWithdrawn { call, .. } => self.withdraw(task.call(*call)?),
            EventKind::CallFinished { call, result } => {
                self.finish_call(task, task.call(*call)?, event.seq, result)
            }
            _ => None,
        }
    }

    fn read(&mut self, task: TaskId, labels: Labels) -> Option<()> {
        self.tasks.get_mut(&task).map(|task| task.labels = task.labels.join(labels))
    }

    /// Gives a task the result of `call`. What it had as a handle it reads, unless the other team `seals` it too.
    fn give(
        &mut self,
        task: TaskId,
        call: Option<&CallRecord>,
        labels: Labels,
        seals: bool,
    ) -> Option<()> {
        let Some(call) = call.filter(|call| call.sealed.is_some()) else {
            return self.read(task, labels);
        };
        self.tasks.get_mut(&task)?.handles.insert(call.id.call, labels);
        self.read(
            task,
            Labels { now: if seals { Label::CLEAN } else { labels.now }, ..Labels::CLEAN },
        )
    }

    fn compare(
        &mut self,
        task: &TaskRecord,
        call: Option<&CallRecord>,
        what: &str,
        was: Judgement,
        now: Judgement,
    ) {
        let differs = !was.agrees(&now);
        self.report.changed += u64::from(differs);
        if differs && self.report.differences.len() < self.limit {
            let masked = |judged: Judgement| Judgement {
                why: judged.why.map(|why| self.masker.mask(&why).into()),
                ..judged
            };
            self.report.differences.push(Difference {
                task: task.origin.task,
                agent: self.history.agent(task.origin.agent),
                call: call.map(|call| call.id),
                what: self.masker.mask(what).into(),
                arguments: call.map(|call| call.shown(self.masker)),
                was: masked(was),
                now: masked(now),
            });
        }
    }
}
