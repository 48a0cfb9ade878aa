//! What follows an attempt that gave no reply: a retry, a wait, the fallback, or the end.

use std::time::Duration;

use remuda_models::{Failure, FailureKind};
use remuda_runtime::Open;
use remuda_types::{EventKind, Label, Outcome, Usage};

use super::{
    Llm,
    compact::OVERFLOW,
    request::{Miss, Purpose, endpoint_fault},
};
use crate::{Line, ending::Ending, supervise::Doer, words};

/// A call has this many attempts besides its retries for when it is only waiting its turn: as a probe,
/// or turned away for the provider's rate along with others.
const TURNS_IN_LINE: u32 = 8;

/// One call's attempts on one model.
struct Tries {
    retries: u32,
    turns_in_line: u32,
    /// How many requests the provider had served at the last of them.
    served: u64,
    /// Whether the last of them went first for all who wait.
    for_others: bool,
}

impl Llm<'_> {
    /// Gets the model's next reply into the conversation.
    pub(super) async fn request(&mut self, purpose: Purpose) -> Result<(), Box<Ending>> {
        let mut tries = self.first_try();
        loop {
            // Before each attempt, since a fallback cannot go on from another model's pause.
            if self.state.conversation.needs_prompting() {
                self.tell("paused", words::GO_ON, Label::CLEAN);
            }
            let Err(miss) = self.attempt(purpose, tries.retries).await else { return Ok(()) };
            Box::pin(self.recover(*miss, &mut tries)).await?;
        }
    }

    fn first_try(&self) -> Tries {
        let mut throttle = self.lane.throttle.lock();
        throttle.earn_retry();
        Tries { retries: 0, turns_in_line: 0, served: throttle.served(), for_others: false }
    }

    /// Makes ready for another attempt, unless there is to be none.
    async fn recover(&mut self, miss: Miss, tries: &mut Tries) -> Result<(), Box<Ending>> {
        match miss {
            Miss::Unaffordable(shortfall) => Err(shortfall.into()),
            Miss::Unrecorded(failure) => Err(failure.into()),
            Miss::WindingDown => self.worker.stand_still().await,
            Miss::Open(_) if self.fall_back(tries) => Ok(()),
            Miss::Open(open) => self.sit_out(&open, tries.retries + tries.turns_in_line).await,
            Miss::Failed { failure, usage, delay, for_others } => {
                tries.for_others = for_others;
                self.retry(&failure, usage, delay, tries).await
            }
        }
    }

    async fn retry(
        &mut self,
        failure: &Failure,
        usage: Usage,
        delay: Option<Duration>,
        tries: &mut Tries,
    ) -> Result<(), Box<Ending>> {
        let (limited, attempts) =
            (failure.kind == FailureKind::Status(429), tries.retries + tries.turns_in_line + 1);
        let allowed = match failure.kind {
            // It is another request now, so this is no retry.
            FailureKind::Mended(_) => Ok(Duration::ZERO),
            _ => delay.ok_or("").and_then(|delay| self.count(limited, tries).map(|()| delay)),
        };
        let error = failure.message.as_str().into();
        self.record(EventKind::ModelFailed {
            model: self.lane.id,
            error,
            usage,
            retry_in: allowed.ok(),
            fault: failure.kind.into(),
        });
        let why_not = match allowed {
            // The shared cool-down does the waiting, and keeps the oldest input first.
            Ok(_) if limited => return Ok(()),
            Ok(delay) => {
                self.worker.pause(delay).await;
                return Ok(());
            }
            Err(_) if endpoint_fault(failure.kind).is_some() && self.fall_back(tries) => {
                return Ok(());
            }
            Err(why_not) => why_not,
        };
        let after =
            if attempts > 1 { format!(" after {attempts} attempts") } else { String::new() };
        let message =
            format!("model `{}` failed{after}{why_not}: {}", self.lane.name, failure.message);
        Err(match failure.kind {
            FailureKind::Stalled(key) => Ending::fault("a stall", Outcome::stopped(key, message)),
            FailureKind::Overflow => Ending::fault(OVERFLOW, Outcome::failed(message)),
            _ => Ending::fault("a model error", Outcome::failed(message)),
        })
    }

    /// Counts one more attempt, or gives what there is to add about why not.
    fn count(&self, limited: bool, tries: &mut Tries) -> Result<(), &'static str> {
        let (mut throttle, most) = (self.lane.throttle.lock(), self.lane.spec.retries);
        let others_were_served =
            std::mem::replace(&mut tries.served, throttle.served()) < tries.served;
        if (tries.for_others || limited && others_were_served)
            && most > 0
            && tries.turns_in_line < TURNS_IN_LINE
        {
            tries.turns_in_line += 1;
        } else if tries.retries >= most {
            return Err("");
        } else if limited || throttle.spend_retry() {
            tries.retries += 1;
        } else {
            return Err(", with the retries of its `retry_share` used up");
        }
        Ok(())
    }

    /// Moves the task to the model's fallback for good, if it has one.
    fn fall_back(&mut self, tries: &mut Tries) -> bool {
        let Some(lane) = self.worker.engine().fallback(self.lane.id) else { return false };

        let moved = EventKind::FellBack { model: lane.id };
        if self.is_aside {
            self.apply(&moved)
        } else {
            self.record(moved)
        }
        *tries = self.first_try();
        true
    }

    async fn sit_out(&self, open: &Open, retries: u32) -> Result<(), Box<Ending>> {
        self.worker.frame.waits(Line::Breaker);
        if let Some(fuse) = &self.lane.fuse
            && !self.worker.away(fuse.may_pass_soon(self.worker.engine(), retries)).await
        {
            let failure = format!(
                "model `{}` is out of service: {} ({})",
                self.lane.name, open.why, fuse.key
            );
            return Err(Ending::fault("a model error", Outcome::failed(failure)));
        }
        Ok(())
    }
}
