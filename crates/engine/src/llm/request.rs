//! One attempt at a model call: a slot, a reservation, leave to depart, the request, the settlement.

use std::{sync::Arc, time::Duration};

use remuda_budget::{Answered, Bill, Claim, Reservation, Shortfall};
use remuda_models::{Billed, Completion, Failure, FailureKind, Request, Trace};
use remuda_runtime::{Open, Slot};
use remuda_team::Provider;
use remuda_types::{EventKind, Fault, Outcome, SpanOf, Tokens, Usage};
use tokio::time::Instant;

use super::Llm;
use crate::{
    Line,
    bank::Hold,
    lane::{Departure, Lane},
    spread::Boarded,
    supervise::Doer,
    worker::Worker,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Work,
    /// A last answer, with no calls.
    WriteUp,
    /// No turn of the task: what stands for those that a compaction takes out.
    Summary,
    /// No turn either: a guard's question.
    Guard,
}

/// Why an attempt gave no reply.
pub(super) enum Miss {
    Unaffordable(Shortfall),
    /// The journal failed, so nothing was sent.
    Unrecorded(Outcome),
    /// The model's breaker is open, so nothing was sent.
    Open(Open),
    /// The run winds down, so nothing was sent.
    WindingDown,
    Failed {
        failure: Failure,
        usage: Usage,
        /// How long to wait, if another attempt may do better.
        delay: Option<Duration>,
        /// Whether it went first for all who wait, and so should not cost this call a retry.
        for_others: bool,
    },
}

/// A request that is on record, and has to end there even if its task is cancelled.
struct InFlight<'a> {
    worker: &'a Worker,
    lane: &'a Lane,
    hold: Hold<'a>,
    /// The lane's margin, which the reservation included.
    margin: u64,
    /// Whether it may have reached the provider, so that it is charged in full if it is dropped.
    has_left: bool,
    departure: Departure<'a>,
    /// In a cluster, its share of the limits that all nodes keep.
    boarded: Option<Box<Boarded>>,
    _slot: Slot<'a>,
}

impl InFlight<'_> {
    /// Settles, and says whether the provider billed more than was reserved.
    fn settle(&mut self, bill: Bill) -> (Usage, bool) {
        let reserved = self.hold.reservation().map(Reservation::tokens).unwrap_or_default();
        let usage = self.hold.settle(bill).unwrap_or_default();
        self.boarded.iter().for_each(|boarded| boarded.used(usage.tokens()));
        let (bound, cap) = (reserved.input.saturating_sub(self.margin), reserved.output);
        let excess = usage.tokens().saturating_sub(bound.saturating_add(cap));
        // Spare output can hide an input that was underestimated, until a reply uses its whole cap.
        let missed_by = excess.max(usage.input_tokens.saturating_sub(bound));
        if missed_by > 0 && !usage.estimated {
            self.lane.billed_above(missed_by);
        }
        (usage, excess > self.margin)
    }

    fn served(mut self, tokens: Option<Tokens>) -> (Usage, bool) {
        let (usage, overrun) = self.settle(tokens.map_or(Bill::Unknown, Bill::Reported));
        self.departure.end(usage.tokens(), Answered::Served);
        self.departure.trial.end(&self.worker.frame, None);
        (usage, overrun)
    }

    fn unsent(mut self, failure: Outcome) -> Miss {
        let (model, (usage, _)) = (self.lane.id, self.settle(Bill::Unsent));
        self.worker.frame.emit(EventKind::ModelFailed {
            model,
            error: failure.why().into(),
            usage,
            retry_in: None,
            fault: Fault::Other,
        });
        Miss::Unrecorded(failure)
    }

    fn failed(mut self, failure: Failure, retries: u32) -> Miss {
        let (usage, _) = self.settle(match failure.billed {
            Billed::Nothing => Bill::Refused,
            Billed::Unknown => Bill::Unknown,
            Billed::Reported(tokens) => Bill::Reported(tokens),
        });
        let delay = failure.delay(retries, self.worker.engine().random.lock().f64());
        let limited = delay.filter(|_| failure.kind == FailureKind::Status(429));
        let began_cool_down = self
            .departure
            .end(usage.tokens(), limited.map_or(Answered::Otherwise, Answered::Limited));
        let (lane, is_probe) = (self.lane, self.departure.trial.is_probe());
        // An endpoint that is serving others is not down because one call needs its retry.
        let passing =
            !is_probe && delay.is_some() && retries < lane.spec.retries && lane.is_serving();
        // All that one cool-down turns away count as one failure.
        let counts = !passing && (limited.is_none() || began_cool_down);
        if let Some(fault) = endpoint_fault(failure.kind).filter(|_| counts) {
            self.departure.trial.end(&self.worker.frame, Some(&fault));
        }
        let for_others = is_probe || limited.is_some() && lane.has_line();
        Miss::Failed { failure, usage, delay, for_others }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(usage) =
            self.hold.settle(if self.has_left { Bill::Unknown } else { Bill::Unsent })
        {
            let (model, error) = (self.lane.id, "the request was cancelled".into());
            self.worker.frame.emit(EventKind::ModelFailed {
                model,
                error,
                usage,
                retry_in: None,
                fault: Fault::Cancelled,
            });
        }
    }
}

/// The kind of a failure that is the endpoint's, and would meet any other request as well.
pub(super) fn endpoint_fault(kind: FailureKind) -> Option<String> {
    match kind {
        FailureKind::Connect => Some("no connection".into()),
        FailureKind::Stalled(_) => Some("a stall".into()),
        FailureKind::Broken => Some("a broken reply".into()),
        FailureKind::Status(status @ (401 | 402 | 404 | 408 | 429 | 500..)) => {
            Some(format!("HTTP {status}"))
        }
        FailureKind::Status(_) | FailureKind::Overflow | FailureKind::Mended(_) => None,
    }
}

impl<'a> Llm<'a> {
    /// Makes one request, after so many `retries`, and records its reply.
    pub(super) async fn attempt(
        &mut self,
        purpose: Purpose,
        retries: u32,
    ) -> Result<(), Box<Miss>> {
        let (worker, lane) = (self.worker, self.lane);
        let (mut flight, held) = self.board().await?;
        let Some(reservation) = flight.hold.reservation() else { return Ok(()) };
        self.last_cap = (reservation.output_cap(), reservation.lowered_by().map(Shortfall::key));
        flight.departure.trial.announce(&worker.frame);
        let (origin, reserved, usd) =
            (worker.frame.origin, reservation.tokens(), reservation.usd());
        let requested = EventKind::ModelRequested { model: lane.id, reserved, usd, held };
        let seq = worker.frame.tree.run.log.emit_numbered(Some(origin), requested);
        // A resume charges each request that has no end, so none may leave before it is on record.
        if (!lane.model.is_simulated() || worker.may_be_stale())
            && let Err(failure) = worker.journalled().await
        {
            return Err(Box::new(flight.unsent(failure)));
        }
        flight.has_left = true;
        let trace =
            worker.span(SpanOf::Request(worker.frame.origin, seq)).map(Trace::new).map(Box::new);
        let request = Request {
            reservation,
            tools: purpose == Purpose::Work,
            patience: worker.limits().into(),
            trace: trace.as_deref(),
        };
        match lane.model.complete(&mut self.state.conversation, request).await {
            Ok(Completion { mut reply, tokens }) => {
                let guard = purpose == Purpose::Guard;
                let summary = guard || purpose == Purpose::Summary;
                reply.calls.retain(|_| !summary);
                let (usage, overrun) = flight.served(tokens);
                let (reply, first_call) = (Arc::new(reply), self.state.next_call());
                self.record(EventKind::ModelReplied {
                    model: lane.id,
                    reply,
                    first_call,
                    usage,
                    overrun,
                    summary,
                    guard,
                    receipt: trace.and_then(|trace| trace.receipt()).map(Arc::new),
                });
                Ok(())
            }
            Err(failure) => Err(Box::new(flight.failed(failure, retries))),
        }
    }

    pub(super) fn claim(&self, more_input: u64) -> Claim {
        let input = self.state.conversation.input_bound().saturating_add(more_input);
        let spec = &self.lane.spec;
        let output =
            if spec.provider == Provider::OpenaiEmbeddings { 16 } else { spec.max_output_tokens };
        let tokens = Tokens::new(input, output.into());
        // What is kept back is kept from the workers: the entry agent may need just one more turn.
        Claim {
            rank: self.worker.stamp().rank(),
            tokens,
            price: self.lane.price(),
            last_word: self.worker.frame.parent().is_none(),
            fee: None,
        }
    }

    /// Takes a slot and then a reservation, so that tasks in line for the provider tie up no
    /// budget. One that has to wait for budget gives its slot back meanwhile. Also says how long the
    /// provider's limits held it.
    async fn board(&self) -> Result<(InFlight<'a>, Duration), Box<Miss>> {
        let (worker, lane) = (self.worker, self.lane);
        if worker.winds_down() {
            return Err(Box::new(Miss::WindingDown));
        }
        if let Some(relief) = worker.congestion() {
            relief.await;
        }
        let take_slot = async || match lane.slots.try_take() {
            Some(slot) => slot,
            None => {
                let _idle = worker.idle();
                worker.frame.waits(Line::Slot(lane.id));
                lane.slots.take(worker.stamp().rank()).await
            }
        };
        let mut slot = take_slot().await;
        let margin = lane.margin();
        let claim = self.claim(margin);
        let hold = match worker.purse.reserve(claim) {
            Ok(decided) => decided.map_err(Miss::Unaffordable)?,
            Err(queued) => {
                drop(slot);
                worker.frame.waits(Line::Budget);
                let idle = worker.idle();
                let hold = queued.decided().await.map_err(Miss::Unaffordable)?;
                drop(idle);
                slot = take_slot().await;
                hold
            }
        };
        let Tokens { input, output, .. } =
            hold.reservation().map(Reservation::tokens).unwrap_or_default();
        let (mut boarded, mut shared_wait) = (None, Duration::ZERO);
        if let Some(spread) = &worker.engine().spread {
            let (since, _idle) = (Instant::now(), worker.idle());
            let board = spread.board(lane.id, claim.rank, input.saturating_add(output));
            boarded = Some(Box::new(Box::pin(board).await));
            shared_wait = since.elapsed();
        }
        let (departure, held) = match lane.try_depart(input.saturating_add(output)) {
            Some(decided) => (decided, Duration::ZERO),
            None => {
                Box::pin(async move {
                    let since = Instant::now();
                    worker.frame.waits(Line::Throttle(lane.id));
                    let decided =
                        lane.depart(claim.rank, input.saturating_add(output), worker.idle()).await;
                    (decided, since.elapsed())
                })
                .await
            }
        };
        let mut departure = departure.map_err(Miss::Open)?;
        // It may have stood in line since before that began.
        if worker.winds_down() {
            departure.end(0, Answered::Otherwise);
            return Err(Box::new(Miss::WindingDown));
        }
        let flight = InFlight {
            worker,
            lane,
            hold,
            margin,
            has_left: false,
            departure,
            boarded,
            _slot: slot,
        };
        Ok((flight, held + shared_wait))
    }
}
