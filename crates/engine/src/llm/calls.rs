//! The calls of one reply. Each gets exactly one result, refusals included.
//!
//! Tools go first, in the model's order, with neighbouring reads side by side. Then the task gives
//! up its replica and waits for all delegations and held calls at once. A handoff goes last.

use std::collections::BTreeMap;

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use remuda_policy::Permit;

use remuda_types::{
    CallResult, CallStatus, EdgeId, EdgeKind, EventKind, Label, Reply, Status, Text, ToolCall,
    ToolId,
};
use serde::Deserialize;
use smallvec::SmallVec;

use super::Llm;
use crate::{
    ending::{Called, Ending},
    frame::Order,
    gate::{Asker, Gated, Proposed},
    held::Queued,
    permission::{Blocked, HOPS, Sending},
    supervise::Doer,
    words,
    worker::refused,
};

const ENDED: &str = "An earlier call of this reply ended the task.";

/// A call's number, and how it ended.
type Done = (u32, Result<CallResult, Miss>);

enum Miss {
    Blocked(Blocked),
    Ending(Box<Ending>),
}

/// What is left to do of one reply's calls.
#[derive(Default)]
struct Plan<'a> {
    permits: SmallVec<[(Proposed, Box<Permit>); 1]>,
    held: Vec<Queued<'a>>,
    sends: Vec<(u32, EdgeId, Text)>,
    handoff: Option<(u32, EdgeId, Text)>,
    /// The gravest of what keeps the task from going on.
    obstacle: Option<Box<Ending>>,
}

#[derive(Deserialize)]
struct EdgeArguments {
    task: Text,
}

impl<'a> Llm<'a> {
    /// Makes the calls, and gives the handoff among them if there is one.
    pub(super) async fn make_calls(
        &mut self,
        reply: &Reply,
    ) -> Result<Option<Box<Sending<'a>>>, Box<Ending>> {
        let (worker, mut plan) = (self.worker, Plan::default());
        for (at, number) in self.state.unanswered() {
            let call = &reply.calls[at];
            let planned =
                match (self.unfit(at, call), worker.team().policy().tool_named(&call.name)) {
                    (Some(refusal), _) => Err(refusal),
                    (None, Some(tool)) if worker.only_reads(tool) => {
                        self.plan_tool(number, tool, call, &mut plan)
                    }
                    (None, Some(tool)) => {
                        self.run_permitted(&mut plan).await;
                        let planned = self.plan_tool(number, tool, call, &mut plan);
                        self.run_permitted(&mut plan).await;
                        planned
                    }
                    (None, None) if self.is_for_more(call) => Err(self.read_more(call)),
                    (None, None) => worker
                        .own_call(number, &call.name, &call.arguments)
                        .map_or_else(|| self.plan_edge(number, call, &mut plan), Err),
                };
            if let Err(result) = planned {
                self.finish((number, Ok(result)), &mut plan);
            }
        }
        self.run_permitted(&mut plan).await;
        if !plan.held.is_empty() || !plan.sends.is_empty() {
            Box::pin(self.run_waits(&mut plan)).await;
        }
        let handoff = match plan.handoff.take() {
            Some(handoff) => Box::pin(self.prepare_handoff(handoff, &mut plan)).await,
            None => None,
        };
        plan.obstacle.map_or(Ok(handoff), Err)
    }

    /// Refuses a call that cannot run whatever it asks for.
    fn unfit(&self, at: usize, call: &ToolCall) -> Option<CallResult> {
        let most = self.worker.limits().calls_per_turn;
        if at >= most as usize {
            let why = format!("One reply may hold {most} calls. Make this one in a later turn.");
            return Some(refused(format_args!("{why} (rule: limits.calls_per_turn)")));
        }
        call.truncated.then(|| refused(words::TRUNCATED))
    }

    fn plan_tool(
        &self,
        number: u32,
        tool: ToolId,
        call: &ToolCall,
        plan: &mut Plan<'a>,
    ) -> Result<(), CallResult> {
        plan.is_on()?;
        let (arguments, within) = self.worker.frame.open_call(number, tool, &call.arguments)?;
        let (label, bytes) = (self.replied_with.label().join(within), arguments.len() as u64);
        let proposed = Proposed { call: number, tool, asker: Asker::Agent, label, bytes };
        match self.worker.gate(proposed, &arguments) {
            Gated::Refused(result) => return Err(result),
            Gated::Held(held) => plan.held.push(self.worker.queue(proposed, *held)),
            Gated::Allowed(permit) => plan.permits.push((proposed, permit)),
        }
        Ok(())
    }

    fn plan_edge(
        &self,
        number: u32,
        call: &ToolCall,
        plan: &mut Plan<'a>,
    ) -> Result<(), CallResult> {
        let worker = self.worker;
        let Some(&edge) = worker.kit().by_call.get(&call.name) else {
            let known = worker.kit().definitions(worker.team(), worker.agent());
            let known: Vec<_> = known.iter().map(|tool| tool.name.as_str()).collect();
            let why = words::unknown("tool", &call.name, &known);
            let is_message = ["delegate_to_", "handoff_to_", "notify_"]
                .iter()
                .any(|verb| call.name.starts_with(verb));
            return Err(if is_message { worker.no_such_edge(why) } else { refused(why) });
        };
        let task = task_of(call).ok_or_else(|| {
            refused(r#"The arguments must be JSON of the form {"task": "what to do"}."#)
        })?;
        match (worker.team().graph().edge(edge).kind, &plan.handoff) {
            (EdgeKind::Handoff, Some(_)) => {
                return Err(refused("The task is already being handed off by an earlier call."));
            }
            (EdgeKind::Handoff, None) => plan.handoff = Some((number, edge, task)),
            _ => plan.sends.push((number, edge, task)),
        }
        Ok(())
    }

    async fn run_permitted(&mut self, plan: &mut Plan<'a>) {
        let worker = self.worker;
        let run = |(proposed, permit): (Proposed, Box<Permit>)| {
            worker.run_tool(proposed, permit).map(done(proposed.call))
        };
        if plan.permits.len() > 1 {
            let reads = plan.permits.drain(..).map(run).collect();
            self.gather(reads, plan).await;
        } else if let Some(only) = plan.permits.pop() {
            let done = run(only).await;
            self.finish(done, plan);
        }
    }

    async fn run_waits(&mut self, plan: &mut Plan<'a>) {
        let (worker, stamp, one_of_several) =
            (self.worker, self.replied_with, plan.sends.len() > 1);
        let waits = FuturesUnordered::<BoxFuture<'a, Done>>::new();
        for queued in std::mem::take(&mut plan.held) {
            let number = queued.call();
            match plan.is_on() {
                Ok(()) => waits.push(worker.run_held(queued).map(done(number)).boxed()),
                Err(refusal) => {
                    drop(queued);
                    self.finish((number, Ok(refusal)), plan);
                }
            }
        }
        for (number, edge, task) in std::mem::take(&mut plan.sends) {
            let order = Order { call: Some(number), one_of_several, ..Order::new(task) };
            let send = async move {
                match worker.permit(&stamp, edge, order).await {
                    Ok(sending) => done(number)(worker.send(sending).await),
                    Err(blocked) => (number, Err(Miss::Blocked(blocked))),
                }
            };
            match plan.is_on() {
                Ok(()) => waits.push(send.boxed()),
                Err(refusal) => self.finish((number, Ok(refusal)), plan),
            }
        }
        if !waits.is_empty() {
            worker.away(self.gather(waits, plan)).await;
        }
    }

    async fn gather(
        &mut self,
        mut calls: FuturesUnordered<impl Future<Output = Done>>,
        plan: &mut Plan<'a>,
    ) {
        while let Some(done) = calls.next().await {
            self.finish(done, plan);
        }
    }

    /// Its history may hold this turn's results, so a handoff is checked with the label that they left.
    async fn prepare_handoff(
        &mut self,
        (number, edge, task): (u32, EdgeId, Text),
        plan: &mut Plan<'a>,
    ) -> Option<Box<Sending<'a>>> {
        let (worker, order) = (self.worker, Order { call: Some(number), ..Order::new(task) });
        let permitted = match &plan.obstacle {
            Some(obstacle) => Err(obstacle),
            None => Ok(worker.permit(&worker.stamp(), edge, order).await),
        };
        let (result, sending) = match permitted {
            Ok(Ok(sending)) => {
                let content =
                    format!("Handed off to {}.", worker.team().spec().edges[edge.index()].to);
                (
                    Ok(CallResult::new(CallStatus::Ok, content, Label::CLEAN)),
                    Some(Box::new(sending)),
                )
            }
            Ok(Err(blocked)) => (Err(Miss::Blocked(blocked)), None),
            // It stays open, to be made when the task goes on.
            Err(obstacle) if obstacle.fault.is_none() => return None,
            Err(_) => (Ok(refused(ENDED)), None),
        };
        self.finish((number, result), plan);
        sending
    }

    fn finish(&mut self, (call, called): Done, plan: &mut Plan<'a>) {
        let result = match called {
            Ok(result) => {
                let result = self.observed(call, self.worker.frame.sealed(call, result));
                Some(self.fitted(call, result))
            }
            Err(Miss::Blocked(blocked)) => {
                if &*blocked.key == HOPS {
                    self.warnings.at_hop_limit = Some(Box::new(blocked.outcome()));
                }
                Some(blocked.result())
            }
            // Unless it ran, the call stays open: for a decision, or for a larger budget.
            Err(Miss::Ending(mut ending)) => {
                self.worker.frame.seal_ending(call, &mut ending);
                let stand_in =
                    ending.stand_in.take().unwrap_or_else(|| refused(ending.outcome.why()));
                self.stand_ins.push((call, self.observed(call, stand_in)));
                let result = ending.result.take().map(|result| self.observed(call, result));
                if plan.obstacle.as_ref().is_none_or(|known| gravity(known) < gravity(&ending)) {
                    plan.obstacle = Some(ending);
                }
                result
            }
        };
        result.into_iter().for_each(|result| self.record(EventKind::CallFinished { call, result }));
    }

    fn observed(&self, call: u32, result: CallResult) -> CallResult {
        let made =
            self.state.open_call(call).map_or(("", ""), |made| (&made.name, &made.arguments));
        self.worker.observed(call, made, result)
    }

    /// Gives each open call a result, so that one more request can be made.
    pub(super) fn close_calls(&mut self) {
        let mut stand_ins: BTreeMap<_, _> =
            std::mem::take(&mut self.stand_ins).into_iter().collect();
        for (_, call) in self.state.unanswered() {
            let result = stand_ins.remove(&call).unwrap_or_else(|| refused(ENDED));
            self.record(EventKind::CallFinished { call, result });
        }
    }
}

impl Plan<'_> {
    /// Refuses what has not begun, once the task has failed.
    fn is_on(&self) -> Result<(), CallResult> {
        self.obstacle
            .as_ref()
            .and_then(|obstacle| obstacle.fault)
            .map_or(Ok(()), |_| Err(refused(ENDED)))
    }
}

fn done(number: u32) -> impl FnOnce(Called) -> Done {
    move |called| (number, called.map_err(Miss::Ending))
}

/// The task in the arguments of a call to an edge.
pub(super) fn task_of(call: &ToolCall) -> Option<Text> {
    let task = serde_json::from_str::<EdgeArguments>(&call.arguments).ok()?.task;
    (!task.trim().is_empty() && call.arguments.trim_start().starts_with('{')).then_some(task)
}

/// A fault outranks a wait or a spent budget, which a resume would get past.
fn gravity(ending: &Ending) -> (bool, Status) {
    (ending.fault.is_some(), ending.outcome.status)
}
