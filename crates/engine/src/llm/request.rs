//! One model call with its retries: a slot, a reservation, the request, the settlement.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use remuda_budget::{Bill, Claim, Shortfall};
use remuda_models::{Billed, Completion, Failure, Request};
use remuda_runtime::Slot;
use remuda_types::{EventKind, Outcome, Tokens, Usage};

use super::Llm;
use crate::{bank::Hold, engine::Lane, worker::Worker};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Work,
    /// A last answer, with no calls, from the share that was kept back.
    WriteUp,
}

pub(super) enum Asked {
    Replied,
    Failed(Outcome),
    Unaffordable(Outcome),
}

/// A request that may have reached the provider. If it is dropped, as when its task is cancelled,
/// it is charged in full.
struct InFlight<'a> {
    worker: &'a Worker,
    lane: &'a Lane,
    hold: Hold<'a>,
    /// The allowance that the reservation included.
    allowed: u64,
    _slot: Slot<'a>,
}

impl InFlight<'_> {
    /// Settles, and says whether the provider billed more than was reserved.
    fn settle(mut self, bill: Bill) -> (Usage, bool) {
        let reserved =
            self.hold.reservation().map(remuda_budget::Reservation::tokens).unwrap_or_default();
        let usage = self.hold.settle(bill).unwrap_or_default();
        let excess = usage.tokens().saturating_sub(reserved.input.saturating_add(reserved.output));
        // Spare output can hide an input that was underestimated, until a reply uses its whole cap.
        let missed_by = excess.max(usage.input_tokens.saturating_sub(reserved.input));
        if missed_by > 0 {
            self.lane.allowance.fetch_max(self.allowed.saturating_add(missed_by), Relaxed);
        }
        (usage, excess > 0)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(usage) = self.hold.settle(Bill::Unknown) {
            let (model, error) = (self.lane.id, "the request was cancelled".into());
            self.worker.frame.emit(EventKind::ModelFailed { model, error, usage, retry_in: None });
        }
    }
}

impl<'a> Llm<'a> {
    pub(super) async fn request(&mut self, purpose: Purpose) -> Asked {
        let (worker, lane) = (self.worker, self.lane);
        let mut retries = 0;
        loop {
            let (failure, usage) = match self.attempt(purpose).await {
                Ok(None) => return Asked::Replied,
                Ok(Some(failed)) => failed,
                Err(shortfall) => {
                    return Asked::Unaffordable(Outcome::stopped(
                        shortfall.key(),
                        shortfall.to_string(),
                    ));
                }
            };
            let jitter = worker.engine().random.lock().f64();
            let retry_in = failure.delay(retries, jitter).filter(|_| retries < lane.spec.retries);
            let error = failure.message.as_str().into();
            self.record(EventKind::ModelFailed { model: lane.id, error, usage, retry_in });
            let Some(delay) = retry_in else {
                return Asked::Failed(self.gave_up(&failure, retries));
            };
            Box::pin(tokio::time::sleep(delay)).await;
            retries += 1;
        }
    }

    /// Makes one request, and records its reply or gives its failure.
    async fn attempt(&mut self, purpose: Purpose) -> Result<Option<(Failure, Usage)>, Shortfall> {
        let (worker, lane) = (self.worker, self.lane);
        let flight = self.board(purpose).await?;
        let Some(reservation) = flight.hold.reservation() else { return Ok(None) };
        self.last_cap = (reservation.output_cap(), reservation.lowered_by().map(Shortfall::key));
        worker
            .frame
            .emit(EventKind::ModelRequested { model: lane.id, reserved: reservation.tokens() });
        let stall = worker.team().spec().limits.stall;
        let request = Request { reservation, tools: purpose == Purpose::Work, stall };
        match lane.model.complete(&mut self.state.conversation, request).await {
            Ok(Completion { reply, tokens }) => {
                let (usage, overrun) = flight.settle(tokens.map_or(Bill::Unknown, Bill::Reported));
                self.record(EventKind::ModelReplied {
                    model: lane.id,
                    reply: Arc::new(reply),
                    usage,
                    overrun,
                });
                Ok(None)
            }
            Err(failure) => {
                let (usage, _) = flight.settle(match failure.billed {
                    Billed::Nothing => Bill::Refused,
                    Billed::Unknown => Bill::Unknown,
                    Billed::Reported(tokens) => Bill::Reported(tokens),
                });
                Ok(Some((failure, usage)))
            }
        }
    }

    /// Takes a slot and then a reservation, so that tasks in line for the provider tie up no
    /// budget. One that has to wait for budget gives its slot back meanwhile.
    async fn board(&self, purpose: Purpose) -> Result<InFlight<'a>, Shortfall> {
        let (worker, lane) = (self.worker, self.lane);
        let (frame, rank) = (&worker.frame, worker.stamp().rank());
        let take_slot = async || match lane.slots.try_take() {
            Some(slot) => slot,
            None => {
                let _in_line = frame.tree.in_line();
                lane.slots.take(rank).await
            }
        };
        let mut slot = take_slot().await;
        let allowed = lane.allowance.load(Relaxed);
        let input = self.state.conversation.input_bound().saturating_add(allowed);
        let tokens = Tokens { input, output: lane.spec.max_output_tokens.into() };
        let claim =
            Claim { rank, tokens, price: lane.price(), last_word: purpose == Purpose::WriteUp };
        let hold = match frame.purse.reserve(claim) {
            Ok(decided) => decided?,
            Err(queued) => {
                drop(slot);
                let in_line = frame.tree.in_line();
                let hold = queued.decided().await?;
                drop(in_line);
                slot = take_slot().await;
                hold
            }
        };
        Ok(InFlight { worker, lane, hold, allowed, _slot: slot })
    }

    fn gave_up(&self, failure: &Failure, retries: u32) -> Outcome {
        let tries =
            if retries > 0 { format!(" after {} attempts", retries + 1) } else { String::new() };
        Outcome::failed(format!("model `{}` failed{tries}: {}", self.lane.name, failure.message))
    }
}
