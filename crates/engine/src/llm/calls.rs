//! The calls of one reply. Each gets exactly one result, refusals included.
//!
//! Tools go first, in the model's order, with neighbouring reads side by side. Then the task gives
//! up its replica and waits for all delegations and held calls at once. A handoff goes last.

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use remuda_policy::Permit;
use remuda_runtime::Stamp;
use remuda_types::{
    CallResult, CallStatus, EdgeId, EdgeKind, EventKind, Label, Outcome, Reply, Status, Text,
    ToolCall,
};
use serde::Deserialize;
use smallvec::SmallVec;

use super::Llm;
use crate::{
    edges::{HOPS, Leave},
    frame::Order,
    gate::{Called, Gated},
    words,
    worker::refused,
};

/// A model that is refused at the hop limit in this many turns is going in circles.
const TURNS_AT_HOP_LIMIT: u32 = 3;

pub(super) struct Handoff<'a> {
    pub(super) leave: Leave<'a>,
    pub(super) order: Order,
    pub(super) history: bool,
}

/// What is left to do of one reply's calls.
#[derive(Default)]
struct Plan<'a> {
    reads: SmallVec<[(u32, Permit); 1]>,
    /// Each with its call's number, and whether its result is a delegate's answer.
    waits: Vec<BoxFuture<'a, (u32, bool, Called)>>,
    handoff: Option<Box<(u32, EdgeId, Text)>>,
    /// The gravest of what kept calls from having a result.
    obstacle: Option<Box<Outcome>>,
    at_hop_limit: Option<Box<Outcome>>,
}

#[derive(Deserialize)]
struct EdgeArguments {
    task: Text,
}

impl<'a> Llm<'a> {
    pub(super) async fn make_calls(
        &mut self,
        reply: &Reply,
    ) -> Result<Option<Handoff<'a>>, Outcome> {
        let worker = self.worker;
        // The model wrote every call of this reply before it saw the result of any.
        let stamp = worker.stamp();
        let mut plan = Plan::default();
        for (at, number) in self.state.unanswered() {
            let call = &reply.calls[at];
            if let Some(refusal) = self.unfit(at, call) {
                self.finish(number, Ok(refusal), &mut plan);
            } else if let Some(tool) = worker.team().policy().tool_named(&call.name) {
                let reads = worker.only_reads(tool);
                if !reads {
                    self.run_reads(&mut plan).await;
                }
                match worker.gate(number, tool, &call.arguments, stamp.label()) {
                    Gated::Refused(result) => self.finish(number, Ok(result), &mut plan),
                    Gated::Held(held) => {
                        let called = worker.run_held(number, *held, stamp.label());
                        plan.waits.push(called.map(move |called| (number, false, called)).boxed());
                    }
                    Gated::Allowed(permit) => plan.reads.push((number, permit)),
                }
                if !reads {
                    self.run_reads(&mut plan).await;
                }
            } else if let Err(refusal) = self.plan_edge(number, call, &stamp, &mut plan) {
                self.finish(number, Ok(refusal), &mut plan);
            }
        }
        self.run_reads(&mut plan).await;
        if !plan.waits.is_empty() {
            Box::pin(self.run_waits(&mut plan)).await;
        }
        let handoff = plan.handoff.take().filter(|_| plan.obstacle.is_none());
        let handoff = handoff.and_then(|handoff| self.prepare_handoff(*handoff, &mut plan));
        self.conclude(plan).map(|()| handoff)
    }

    /// Refuses a call that cannot run whatever it asks for.
    fn unfit(&self, at: usize, call: &ToolCall) -> Option<CallResult> {
        let most = self.worker.team().spec().limits.calls_per_turn;
        if at >= most as usize {
            let why = format!("One reply may hold {most} calls. Make this one in a later turn.");
            return Some(refused(format_args!("{why} (rule: limits.calls_per_turn)")));
        }
        call.truncated.then(|| refused(words::TRUNCATED))
    }

    fn plan_edge(
        &self,
        number: u32,
        call: &ToolCall,
        stamp: &Stamp,
        plan: &mut Plan<'a>,
    ) -> Result<(), CallResult> {
        let worker = self.worker;
        let Some(&edge) = worker.kit().by_call.get(&call.name) else {
            let known = worker.kit().definitions(worker.team(), worker.agent());
            let known: Vec<_> = known.iter().map(|tool| tool.name.as_str()).collect();
            return Err(refused(words::unknown("tool", &call.name, &known)));
        };
        let task = serde_json::from_str::<EdgeArguments>(&call.arguments)
            .ok()
            .map(|arguments| arguments.task);
        let task = task
            .filter(|task| !task.trim().is_empty() && call.arguments.trim_start().starts_with('{'));
        let task = task.ok_or_else(|| {
            refused(r#"The arguments must be JSON of the form {"task": "what to do"}."#)
        })?;
        let kind = worker.team().graph().edge(edge).kind;
        if kind == EdgeKind::Handoff {
            if plan.handoff.is_some() {
                return Err(refused("The task is already being handed off by an earlier call."));
            }
            plan.handoff = Some(Box::new((number, edge, task)));
            return Ok(());
        }
        let leave = self.leave_to_send(stamp, edge, plan)?;
        let called = worker.send(leave, Order { call: Some(number), ..Order::new(task) });
        plan.waits
            .push(called.map(move |called| (number, kind == EdgeKind::Delegate, called)).boxed());
        Ok(())
    }

    fn leave_to_send(
        &self,
        stamp: &Stamp,
        edge: EdgeId,
        plan: &mut Plan<'a>,
    ) -> Result<Leave<'a>, CallResult> {
        self.worker.leave_to_send(stamp, edge).map_err(|blocked| {
            let result = blocked.result();
            if blocked.key == HOPS {
                plan.at_hop_limit = Some(Box::new(blocked.outcome()));
            }
            result
        })
    }

    async fn run_reads(&mut self, plan: &mut Plan<'a>) {
        let worker = self.worker;
        if plan.reads.len() > 1 {
            let run = |(number, permit)| {
                worker.run_tool(number, permit).map(move |called| (number, false, called))
            };
            let reads = plan.reads.drain(..).map(run).collect();
            self.gather(reads, plan).await;
        } else if let Some((number, permit)) = plan.reads.pop() {
            let called = worker.run_tool(number, permit).await;
            self.finish(number, called, plan);
        }
    }

    async fn run_waits(&mut self, plan: &mut Plan<'a>) {
        let (worker, waits) = (self.worker, plan.waits.drain(..).collect());
        worker.away(self.gather(waits, plan)).await;
    }

    async fn gather(
        &mut self,
        mut calls: FuturesUnordered<impl Future<Output = (u32, bool, Called)>>,
        plan: &mut Plan<'a>,
    ) {
        while let Some((number, is_answer, called)) = calls.next().await {
            if let (true, Ok(CallResult { status: CallStatus::Ok, content, .. })) =
                (is_answer, &called)
            {
                self.gathered.push(content.clone());
            }
            self.finish(number, called, plan);
        }
    }

    /// Its history may hold this turn's results, so a handoff is checked with the label that they left.
    fn prepare_handoff(
        &mut self,
        (number, edge, task): (u32, EdgeId, Text),
        plan: &mut Plan<'a>,
    ) -> Option<Handoff<'a>> {
        let (worker, team) = (self.worker, self.worker.team());
        let (result, leave) = match self.leave_to_send(&worker.stamp(), edge, plan) {
            Ok(leave) => {
                let content =
                    format!("Handed off to {}.", worker.engine().name(team.graph().edge(edge).to))
                        .into();
                (CallResult { status: CallStatus::Ok, content, label: Label::CLEAN }, Some(leave))
            }
            Err(refusal) => (refusal, None),
        };
        self.finish(number, Ok(result), plan);
        let order = Order { call: Some(number), ..Order::new(task) };
        Some(Handoff { leave: leave?, order, history: team.edge(edge).history })
    }

    fn finish(&mut self, call: u32, called: Called, plan: &mut Plan<'a>) {
        let result = match called {
            Ok(result) => result,
            Err(outcome) => {
                // A held call stays open for its decision. Any other is over, and has to say so.
                let result = (outcome.status != Status::Waiting).then(|| {
                    refused(
                        outcome.detail.as_ref().or(outcome.reason.as_ref()).map_or("", |why| why),
                    )
                });
                if plan.obstacle.as_ref().is_none_or(|known| known.status < outcome.status) {
                    plan.obstacle = Some(Box::new(outcome));
                }
                let Some(result) = result else { return };
                result
            }
        };
        self.record(EventKind::CallFinished { call, result });
    }

    fn conclude(&mut self, plan: Plan<'a>) -> Result<(), Outcome> {
        if let Some(stop) = plan.at_hop_limit {
            self.turns_at_hop_limit += 1;
            // Its caller would only send it round again, so the whole input stops.
            if self.turns_at_hop_limit >= TURNS_AT_HOP_LIMIT {
                self.worker.frame.tree.halt.throw((*stop).clone());
                return Err(*stop);
            }
        }
        plan.obstacle.map_or(Ok(()), |outcome| Err(*outcome))
    }
}
