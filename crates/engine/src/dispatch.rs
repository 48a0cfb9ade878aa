//! From a delivered letter to a finished task.

use std::{pin::pin, sync::Arc};

use futures_util::{FutureExt, future::select_all};
use remuda_runtime::{Actors, Envelope, Turn};
use remuda_types::{EdgeKind, EventKind, Outcome, Status};

use crate::{
    deadline::{time_is_up, watched},
    frame::{Duty, Letter, Order},
    llm::Llm,
    native::Native,
    role::Mind,
    supervise::{Doer, supervise},
    worker::Worker,
};

/// Every agent's behaviour on the router: do the task in a tokio task of its own.
pub(crate) struct Tasks;

impl Actors for Tasks {
    type Message = Letter;

    fn receive(&mut self, Envelope { stamp, message }: Envelope<Letter>, turn: Turn<'_, '_, Self>) {
        let frame = &message.0;
        if frame.halt.cause().is_some() {
            return;
        }
        let Some((order, duty)) = frame.claim() else { return };
        // Each async fn that it passes through would keep room for it until the task ends.
        let order = Box::new(order);
        let ran = order.past.as_ref().map(|past| past.ran.total).unwrap_or_default();
        let worker = Arc::new(Worker::new(frame.clone(), stamp, ran));
        worker.sit(turn.keep());
        // Apart, so that neither kind of task is as large as the larger.
        match worker.role().mind {
            Mind::Model(_) => tokio::spawn(perform_on_model(worker, order, duty)),
            Mind::Native { .. } => tokio::spawn(perform_in_rust(worker, order, duty)),
        };
    }
}

async fn perform_on_model(worker: Arc<Worker>, mut order: Box<Order>, mut duty: Duty) {
    if let Mind::Model(lane) = &worker.role().mind {
        let mut llm = Llm::new(&worker, lane, &mut order);
        perform(&worker, &mut llm, order, &mut duty).await;
    }
}

async fn perform_in_rust(worker: Arc<Worker>, order: Box<Order>, mut duty: Duty) {
    if let Mind::Native { code, .. } = &worker.role().mind {
        perform(&worker, &mut Native::new(&worker, &**code), order, &mut duty).await;
    }
}

async fn perform(worker: &Worker, doer: &mut impl Doer, order: Box<Order>, duty: &mut Duty) {
    worker.frame.emit(EventKind::TaskStarted { held: order.held });
    let standing = order.past.as_ref().and_then(|past| past.standing()).map(Box::new);
    let mut outcome = {
        let work = pin!(guarded(worker, doer, order));
        let work = pin!(worker.seated(work));
        watched(pin!(worker.frame.halt.guard(work)), timers(worker))
            .await
            .unwrap_or_else(|halted| halted)
    };
    worker.leave();
    if let Some(standing) = standing {
        return duty.finish(*standing);
    }
    if matches!(outcome.status, Status::Stopped | Status::Cancelled | Status::Waiting)
        && outcome.output.is_none()
    {
        outcome.output = doer.finished_so_far();
    }
    duty.finish(Outcome { label: outcome.label.join(worker.label()), ..outcome });
}

/// An input's first task is also where its intent is found, and its answer screened.
async fn guarded(worker: &Worker, doer: &mut impl Doer, order: Box<Order>) -> Outcome {
    let is_first = worker.frame.parent().is_none();
    let is_screened = is_first && order.past.as_ref().is_none_or(|past| past.standing().is_none());
    let unclassified = is_screened.then(|| worker.frame.tree.unclassified.lock().take()).flatten();
    if let Some(input) = unclassified
        && let Err(stop) = Box::pin(worker.classify(&input)).await
    {
        return stop;
    }
    let mut outcome = supervise(worker, doer, order).await;
    match is_screened.then(|| worker.screen_answer(&mut outcome)).flatten() {
        Some((answer, ruling)) => Box::pin(worker.held_answer(answer, ruling)).await,
        None => outcome,
    }
}

/// Halts the task at those time limits that no sender is waiting to enforce.
fn timers<T: Send + 'static>(worker: &Worker) -> Option<impl Future<Output = T> + Unpin + Send> {
    let (frame, engine) = (&worker.frame, worker.engine());
    let notified =
        frame.edge.is_some_and(|edge| engine.team.graph().edge(edge).kind == EdgeKind::Notify);
    let enforced = if notified { frame.tree.deadline } else { frame.terms.deadline };
    let mut timers = Vec::new();
    if worker.deadline != enforced {
        timers.push(worker.deadline.enforce(frame.tree.clock(), engine, &frame.halt).boxed());
    }
    if let Some((quota, limit)) =
        worker.quota.as_ref().zip(worker.spec().quota.as_ref().and_then(|quota| quota.time))
    {
        timers.push(Box::pin(async move {
            quota.clock.reaches(limit).await;
            frame.halt.throw(time_is_up(format!("agents.{}.quota.time", worker.name()), limit));
            std::future::pending().await
        }));
    }
    (!timers.is_empty()).then(|| select_all(timers).map(|(never, ..)| never))
}
