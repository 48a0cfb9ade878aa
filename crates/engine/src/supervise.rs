//! What stands over every agent's work: restarts, its `until` check, and its breaker.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use remuda_team::{OnFailure, Until};
use remuda_types::{CallResult, CallStatus, EventKind, Label, Message, Outcome, Text};

use crate::{
    answer::Accepted, ending::Ending, frame::Order, gate::Asker, past::PastTask,
    permission::REPEATS, words, worker::Worker,
};

const RESTARTS: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// The backoff stops growing at about half a minute.
const DOUBLINGS: u32 = 5;

/// A model, or Rust code, at work on one task.
pub(crate) trait Doer: Send {
    /// Works towards an answer, from where it last left off.
    fn answer(&mut self) -> impl Future<Output = Result<Accepted, Box<Ending>>> + Send;

    /// The number for a call that the runtime makes on its behalf.
    fn next_call(&mut self) -> u32;

    /// Emits an event of the task, and takes it into its own state.
    fn record(&mut self, event: EventKind);

    /// Takes up where the task was in an earlier session. It may take from `past`.
    fn recall(&mut self, past: &mut PastTask);

    /// Its conversation, for an edge that passes it on.
    fn history(&self) -> Vec<Message>;

    /// What there is to show if the task is cut short now.
    fn finished_so_far(&self) -> Option<Text>;

    /// Adds a note to its conversation. A resumed task takes on `label`, so a note about an answer has
    /// the task's: no other event says what that answer brought with it.
    fn tell(&mut self, rule: impl Into<Text>, text: impl Into<Text>, label: Label) {
        self.record(EventKind::Told { rule: rule.into(), text: text.into(), label });
    }
}

pub(crate) async fn supervise(worker: &Worker, doer: &mut impl Doer, order: Box<Order>) -> Outcome {
    let Order { mut trial, circling, past, .. } = *{ order };
    trial.announce(&worker.frame);
    let (mut restarts, mut rounds) = (0, 0);
    if let Some(mut past) = past {
        doer.recall(&mut past);
        Box::pin(worker.take_over(&mut past)).await;
        if let Some(outcome) = past.standing() {
            return outcome;
        }
        // A check that is taken up again is counted again below.
        (restarts, rounds) = (past.restarts, past.checks - u32::from(past.check.is_some()));
    } else if circling {
        doer.tell(REPEATS, words::circling(), Label::CLEAN);
    }
    let ending = loop {
        let answered = AssertUnwindSafe(doer.answer()).catch_unwind().await;
        let checked = match (
            answered.unwrap_or_else(|panic| Err(panicked(worker, &*panic))),
            &worker.team().agent(worker.agent()).until,
        ) {
            (Ok(accepted), Some(until)) => {
                rounds += 1;
                Box::pin(check(worker, doer, until, rounds))
                    .await
                    .map(|passed| passed.then_some(accepted))
            }
            (answered, _) => answered.map(Some),
        };
        match checked {
            Ok(Some(accepted)) => {
                trial.end(&worker.frame, None);
                return worker.pass_on(accepted, move || doer.history()).await;
            }
            Ok(None) => {}
            Err(ending) if ending.fault.is_some() && restarts < most_restarts(worker) => {
                let delay = FIRST_BACKOFF * (1 << restarts.min(DOUBLINGS));
                let delay = delay.mul_f64(1.0 - worker.engine().random.lock().f64() / 4.0);
                doer.record(EventKind::Restarted { error: ending.outcome.why().into(), delay });
                restarts += 1;
                Box::pin(worker.pause(delay)).await;
            }
            Err(ending) => break ending,
        }
    };
    if ending.fault.is_some() {
        trial.end(&worker.frame, ending.fault);
        if worker.spec().on_failure == OnFailure::Stop {
            // Every task of the input ends with this, so it holds none of the failed one's words.
            let (agent, fault) = (worker.name(), ending.fault.unwrap_or_default());
            worker.frame.tree.stop(Outcome::failed(format!(
                "`{agent}` failed ({fault}), and agents.{agent}.on_failure is `stop`"
            )));
        }
    }
    ending.outcome
}

fn most_restarts(worker: &Worker) -> u32 {
    let spec = worker.spec();
    if spec.on_failure == OnFailure::Restart { spec.restarts.unwrap_or(RESTARTS) } else { 0 }
}

/// Runs the agent's `until` check, and says whether it passed. A failure goes back to the agent.
async fn check(
    worker: &Worker,
    doer: &mut impl Doer,
    until: &Until,
    round: u32,
) -> Result<bool, Box<Ending>> {
    let (agent, tool) = (worker.name(), &worker.team().policy().contract(until.tool).name);
    let earlier = worker.unfinished(|unfinished| {
        let call = unfinished.check.take()?;
        Some((call, unfinished.calls.get_mut(&call)?.result.take()))
    });
    let (call, result) = earlier.unwrap_or_else(|| {
        let (call, name, arguments) =
            (doer.next_call(), tool.as_str().into(), until.arguments.as_str().into());
        doer.record(EventKind::CallProposed { call, name, arguments, check: true });
        (call, None)
    });
    let CallResult { status, content, label, .. } = match result {
        Some(result) => result,
        None => {
            let mut called =
                worker.call_tool(call, until.tool, &until.arguments, Asker::Check).await;
            called = called.map(|result| worker.observed(call, (tool, &until.arguments), result));
            if let Some(result) = called
                .as_mut()
                .map_or_else(|ending| ending.result.take(), |result| Some(result.clone()))
            {
                doer.record(EventKind::CallFinished { call, result });
            }
            called?
        }
    };
    let (key, detail) = match status {
        CallStatus::Ok => return Ok(true),
        CallStatus::Refused => {
            ("until", format!("the check `{tool}` of `{agent}` may not run. {content}"))
        }
        _ if round >= until.max_rounds => (
            "until.max_rounds",
            format!("the check `{tool}` of `{agent}` still fails after {round} rounds. {content}"),
        ),
        _ => {
            doer.tell(
                format!("agents.{agent}.until"),
                words::check_failed(tool, &content, label),
                worker.label(),
            );
            return Ok(false);
        }
    };
    Err(Outcome::stopped(format!("agents.{agent}.{key}"), detail).into())
}

fn panicked(worker: &Worker, panic: &(dyn Any + Send)) -> Box<Ending> {
    let formatted = || panic.downcast_ref::<String>().map(String::as_str);
    let text = panic.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message");
    Ending::fault("a panic", Outcome::failed(format!("`{}` panicked: {text}", worker.name())))
}

impl Worker {
    /// Lets time pass, on the input's clock but without a replica.
    pub(crate) async fn pause(&self, delay: Duration) {
        self.away(async {
            let _working = self.frame.tree.working();
            tokio::time::sleep(delay).await;
        })
        .await;
    }
}
