//! One task of an earlier session, as far as it got.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use remuda_budget::{Amount, Resource};
use remuda_policy::{Facts, Policy, RunState};
use remuda_types::{
    EdgeId, EventKind, Fault, Label, Message, ModelId, Origin, Outcome, Status, TaskId, Text, Usage,
};

use super::{PastCall, Worked};
use crate::flow::Handles;

pub(crate) struct PastTask {
    pub(crate) origin: Origin,
    pub(crate) parent: Option<TaskId>,
    pub(crate) call: Option<u32>,
    pub(crate) edge: Option<EdgeId>,
    pub(crate) text: Text,
    pub(crate) history: Vec<Message>,
    /// The label that it was sent with.
    pub(crate) label: Label,
    /// The edges above it that have a `share`.
    pub(super) shared_edges: Arc<[EdgeId]>,
    /// How it ended, unless it has gone on since.
    pub(crate) ended: Option<Outcome>,
    /// The status that the run's totals count it under.
    pub(crate) counted: Option<Status>,
    /// Whether it failed, and is to try again.
    pub(crate) retry: bool,
    /// Whether that outcome stands, so that it is visited only for the tasks beneath it.
    pub(super) settled: bool,
    /// The events that its conversation is a fold of.
    pub(crate) events: Vec<EventKind>,
    pub(crate) calls: BTreeMap<u32, PastCall>,
    /// The first call since it was last told something.
    pub(crate) first_of_round: u32,
    /// The first call since it last failed.
    pub(crate) first_of_go: u32,
    /// The `until` check of its latest answer.
    pub(crate) check: Option<u32>,
    pub(crate) checks: u32,
    pub(crate) restarts: u32,
    /// What it spent, and once the tree is built, with all beneath it.
    pub(crate) spent: Amount,
    pub(crate) ran: Worked,
    /// The tasks that it waits for, by the calls that they answer, and those that nobody waits for.
    pub(crate) awaited: BTreeMap<Option<u32>, PastTask>,
    pub(crate) detached: Vec<PastTask>,
    pub(crate) handles: Option<Box<Handles>>,
    in_flight: Option<(ModelId, Usage)>,
    writing_up: bool,
}

impl PastTask {
    pub(super) fn new(origin: Origin, text: Text, label: Label) -> Self {
        let (parent, call, edge, history, shared_edges, ended, events, calls, check) =
            Default::default();
        let (first_of_round, checks, restarts, spent, ran, awaited, detached, in_flight) =
            Default::default();
        Self {
            origin,
            parent,
            call,
            edge,
            text,
            history,
            label,
            shared_edges,
            ended,
            counted: None,
            retry: false,
            first_of_go: 0,
            settled: false,
            events,
            calls,
            first_of_round,
            check,
            checks,
            restarts,
            spent,
            ran,
            awaited,
            detached,
            in_flight,
            handles: None,
            writing_up: false,
        }
    }

    /// Takes in an event, and says what it charged and by how much it changed the calls under way.
    pub(super) fn apply(
        &mut self,
        kind: EventKind,
        at: Duration,
        policy: &Policy,
        state: &mut RunState,
        facts: Facts<'_>,
    ) -> (Amount, i32) {
        let mut amount = kind.usage().map(Amount::from).unwrap_or_default();
        let mut under_way = 0;
        match &kind {
            EventKind::TaskStarted { .. } => self.ran.change(at, 1),
            EventKind::TaskResumed { .. } => {
                (self.writing_up, self.counted) = (false, None);
                self.forget_lost_pages();
            }
            EventKind::TaskFinished { outcome } => {
                (self.ended, self.counted) = (Some(outcome.clone()), Some(outcome.status));
                if outcome.status == Status::Failed {
                    self.first_of_go = self.next_call();
                }
                self.ran.stop(at);
            }
            EventKind::Sealed { call, sealed } => {
                self.handles.get_or_insert_default().keep(*call, sealed.clone())
            }
            EventKind::WritingUp => self.writing_up = true,
            EventKind::Restarted { .. } => {
                (self.restarts, self.first_of_go) = (self.restarts + 1, self.next_call());
            }
            &EventKind::ModelRequested { model, reserved, usd, .. } => {
                let (input_tokens, output_tokens) = (reserved.input, reserved.output);
                self.in_flight = Some((
                    model,
                    Usage {
                        input_tokens,
                        output_tokens,
                        model_calls: 1,
                        usd,
                        estimated: true,
                        ..Usage::default()
                    },
                ));
                under_way = 1;
            }
            EventKind::ModelReplied { .. } | EventKind::ModelFailed { .. } => {
                under_way = -i32::from(self.in_flight.take().is_some())
            }
            _ => {}
        }
        if !self.writing_up {
            let (bytes, tools) = self.apply_to_calls(&kind, policy, state, facts);
            (amount, under_way) = (amount.with(Resource::Bytes, bytes as u64), under_way + tools);
            if let EventKind::ModelReplied { summary: false, .. }
            | EventKind::Compacted { .. }
            | EventKind::Paged { .. }
            | EventKind::CallFinished { .. }
            | EventKind::Told { .. }
            | EventKind::Vetted { .. }
            | EventKind::FellBack { .. } = kind
            {
                self.ended = None;
                self.events.push(kind);
            }
        }
        (amount, under_way)
    }

    /// Says how many bytes the event moved, and by how much it changed the tools under way.
    fn apply_to_calls(
        &mut self,
        kind: &EventKind,
        policy: &Policy,
        state: &mut RunState,
        facts: Facts<'_>,
    ) -> (usize, i32) {
        let mut propose = |call, name, arguments| {
            self.calls.insert(call, PastCall { name, arguments, ..PastCall::default() })
        };
        match kind {
            EventKind::ModelReplied { reply, first_call, summary: false, .. } => {
                for (call, made) in (*first_call..u32::MAX).zip(&reply.calls) {
                    propose(call, made.name.as_str().into(), made.arguments.as_str().into());
                }
                self.check = None;
            }
            EventKind::CallProposed { call, name, arguments, check } => {
                propose(*call, name.clone(), arguments.clone());
                if *check {
                    (self.check, self.checks) = (Some(*call), self.checks + 1);
                }
            }
            EventKind::Told { .. } => {
                (self.check, self.first_of_round) = (None, self.next_call());
            }
            EventKind::CallDecided { call, .. }
            | EventKind::ApprovalRequested { call, .. }
            | EventKind::ApprovalDecided { call, .. }
            | EventKind::ApprovalWithdrawn { call, .. }
            | EventKind::ToolStarted { call, .. }
            | EventKind::Opened { call: Some(call), .. }
            | EventKind::Sealed { call, .. }
            | EventKind::Paged { call, .. }
            | EventKind::CallFinished { call, .. } => {
                return self
                    .calls
                    .get_mut(call)
                    .map_or((0, 0), |call| call.apply(kind, policy, state, facts));
            }
            _ => {}
        }
        (0, 0)
    }

    /// A session can end between a result's pages and the result. That call may give another next time.
    pub(super) fn forget_lost_pages(&mut self) {
        let is_open = |call: &u32| self.calls.get(call).is_some_and(|made| made.result.is_none());
        self.events.pop_if(|last| matches!(last, EventKind::Paged { call, .. } if is_open(call)));
    }

    pub(crate) fn next_call(&self) -> u32 {
        self.calls.last_key_value().map_or(0, |(last, _)| last.saturating_add(1))
    }

    /// The end of a request that its session did not live to see.
    pub(super) fn lost_request(&self) -> Option<EventKind> {
        let (model, usage) = self.in_flight?;
        Some(EventKind::ModelFailed {
            model,
            error: "the run ended while the request was in flight".into(),
            usage,
            retry_in: None,
            fault: Fault::Cancelled,
        })
    }

    /// Tells the policy of each call that started and has no result.
    pub(super) fn recall_unfinished(
        &self,
        policy: &Policy,
        state: &mut RunState,
        facts: Facts<'_>,
    ) {
        for call in self.calls.values().filter(|call| call.result.is_none()) {
            call.recall(policy, state, facts, call.in_doubt(policy));
        }
    }
}
