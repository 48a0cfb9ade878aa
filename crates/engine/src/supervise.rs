//! What stands over every agent's work: restarts, its `until` check, and its breaker.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use remuda_team::{OnFailure, Until};
use remuda_types::{CallResult, CallStatus, EventKind, Label, Message, Outcome, Text};

use crate::{answer::Accepted, ending::Ending, frame::Order, gate::Asker, words, worker::Worker};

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

    /// Its conversation, for an edge that passes it on.
    fn history(&self) -> Vec<Message>;

    /// What there is to show if the task is cut short now.
    fn finished_so_far(&self) -> Option<Text>;

    fn tell(&mut self, rule: impl Into<Text>, text: impl Into<Text>, label: Label) {
        self.record(EventKind::Told { rule: rule.into(), text: text.into(), label });
    }
}

pub(crate) async fn supervise(worker: &Worker, doer: &mut impl Doer, order: Order) -> Outcome {
    let Order { mut trial, circling, .. } = order;
    trial.announce(&worker.frame);
    if circling {
        doer.tell("limits.repeats", words::circling(), Label::CLEAN);
    }
    let (mut restarts, mut rounds) = (0, 0);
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
            worker.frame.tree.halt.throw(Outcome::failed(format!(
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
    let call = doer.next_call();
    let result = match worker.call_tool(call, until.tool, &until.arguments, Asker::Check).await {
        Ok(result) => result,
        Err(mut ending) => {
            ending
                .result
                .take()
                .into_iter()
                .for_each(|result| doer.record(EventKind::CallFinished { call, result }));
            return Err(ending);
        }
    };
    doer.record(EventKind::CallFinished { call, result: result.clone() });
    let CallResult { status, content, label } = result;
    let (agent, tool) = (worker.name(), &worker.team().policy().contract(until.tool).name);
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
            doer.tell(format!("agents.{agent}.until"), words::check_failed(tool, &content), label);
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
