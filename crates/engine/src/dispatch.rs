//! From a delivered letter to a finished task.

use std::{any::Any, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures_util::FutureExt;
use remuda_runtime::{Actors, Envelope, Turn};
use remuda_types::{EventKind, Outcome};

use crate::{
    frame::{Duty, Letter, Order},
    llm::Llm,
    native,
    role::Mind,
    worker::Worker,
};

/// Every agent's behaviour on the router: do the task in a tokio task of its own.
pub(crate) struct Tasks;

impl Actors for Tasks {
    type Message = Letter;

    fn receive(&mut self, Envelope { stamp, message }: Envelope<Letter>, turn: Turn<'_, Self>) {
        let Some((order, duty)) = message.0.claim() else { return };
        if message.0.halt.cause().is_some() {
            return;
        }
        let worker = Arc::new(Worker::new(message.0.clone(), stamp, order.text.clone()));
        worker.sit(turn.keep());
        tokio::spawn(perform(worker, order, duty));
    }
}

async fn perform(worker: Arc<Worker>, order: Order, mut duty: Duty) {
    worker.frame.emit(EventKind::TaskStarted { held: order.held });
    let outcome = match &worker.role().mind {
        Mind::Model(lane) => {
            let mut llm = Llm::new(&worker, lane, order);
            let outcome = guarded(&worker, pin!(llm.work())).await;
            llm.with_partial_output(outcome)
        }
        Mind::Native { code, .. } => {
            guarded(&worker, pin!(Box::pin(native::work(&worker, &**code)))).await
        }
    };
    worker.leave();
    duty.finish(Outcome { label: outcome.label.join(worker.label()), ..outcome });
}

/// Does a task's work until it ends, is halted or panics.
async fn guarded(
    worker: &Worker,
    work: std::pin::Pin<&mut impl Future<Output = Outcome>>,
) -> Outcome {
    match worker.frame.halt.guard(pin!(AssertUnwindSafe(work).catch_unwind())).await {
        Ok(Ok(outcome)) | Err(outcome) => outcome,
        Ok(Err(panic)) => {
            Outcome::failed(format!("`{}` panicked: {}", worker.name(), panic_text(&*panic)))
        }
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let formatted = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message")
}
