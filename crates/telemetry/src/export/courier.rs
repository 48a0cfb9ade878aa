//! The thread that sends. It has a runtime of its own, so it keeps real time under a run on virtual
//! time, and can still flush when the program's runtime is gone.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::{
    metrics::v1::ExportMetricsServiceResponse, trace::v1::ExportTraceServiceResponse,
};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Shared,
    encode::Envelope,
    logs,
    queue::{Batch, Queue, State},
    settings::SettingError,
    transport::{Miss, MissKind, Transport},
};

/// How long work is held back for a receiver that has yet to answer, and for one that has before.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
/// The backlog is kept to what the receiver takes in this time, so that a flush can end in its own.
const BACKLOG: Duration = Duration::from_secs(2);
const BACKOFF: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// A flush tries a receiver that cannot be reached this often, so that a dead one does not delay an exit.
const LAST_TRIES: u32 = 3;

pub(super) fn start(shared: &Arc<Shared>) -> Result<(), SettingError> {
    let settings = &shared.settings;
    let Some(receiver) = settings.traces.as_ref().or(settings.metrics.as_ref()) else {
        return Ok(());
    };
    let traces = settings.traces.as_ref().map(Transport::new).transpose()?;
    let metrics = settings.metrics.as_ref().map(Transport::new).transpose()?;
    let no_thread = |error| receiver.endpoint.error(format!("cannot start the exporter: {error}"));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
    let shared = shared.clone();
    let serve = move || {
        runtime.block_on(async {
            tokio::select! {
                () = shared.queue.until(|state| state.is_closed) => {}
                _ = async { tokio::join!(send_spans(&shared, traces), send_metrics(&shared, metrics)) } => {}
            }
        });
        runtime.shutdown_background();
    };
    std::thread::Builder::new().name("telemetry".into()).spawn(serve).map(drop).map_err(no_thread)
}

async fn send_spans(Shared { settings, queue, metrics }: &Shared, transport: Option<Transport>) {
    let Some(transport) = transport else { return };
    let envelope = Envelope::new(&settings.resource);
    let (mut courier, mut counted) = (Courier { queue, transport, has_answered: false }, (0, 0));
    loop {
        queue.until(State::has_spans).await;
        let _ = timeout(settings.batch_delay, queue.until(State::is_ripe)).await;
        let (batch, round) = queue.change(|state| (state.take(), state.abandoned));
        let Some(Batch { bytes, spans, marks }) = batch else { continue };
        let (body, size) = (courier.transport.pack(envelope.around(&bytes)), bytes.len());
        drop(bytes);
        let delivered = async {
            // A resume ends what the journal has as under way, so no span may be ahead of the journal.
            for (cursor, _) in marks.values() {
                let _ = cursor.journal.acknowledge(&cursor.run).await;
            }
            courier.deliver(body, size, spans.into()).await
        };
        let accepted = tokio::select! {
            biased;
            () = queue.until(|state| state.abandoned != round) => 0,
            accepted = delivered => accepted,
        };
        for (cursor, seq) in marks.values().filter(|_| accepted > 0) {
            cursor.journal.note_exported(&cursor.run, *seq);
        }
        let delivery = queue.change(|state| {
            if state.abandoned == round {
                state.settle(accepted, u64::from(spans) - accepted);
            }
            state.delivery.clone()
        });
        let (delivered, lost) = (delivery.delivered - counted.0, delivery.lost - counted.1);
        counted = (delivery.delivered, delivery.lost);
        metrics.iter().for_each(|metrics| metrics.exported(delivered, lost));
        if lost > 0 {
            logs::lost(lost, delivery.why.as_deref());
        }
    }
}

struct Courier<'a> {
    queue: &'a Queue,
    transport: Transport,
    has_answered: bool,
}

impl Courier<'_> {
    /// Says how many of the `spans` were accepted.
    async fn deliver(&mut self, body: Bytes, size: usize, spans: u64) -> u64 {
        let (queue, began) = (self.queue, Instant::now());
        let impatient = async {
            sleep(if self.has_answered { PATIENCE.1 } else { PATIENCE.0 }).await;
            queue.change(State::mark_down);
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = self.insist(body) => answer,
            never = impatient => never,
        };
        let Some(answer) = answer else { return 0 };
        self.has_answered = true;
        let answer = ExportTraceServiceResponse::decode(answer).unwrap_or_default();
        let partial = answer.partial_success.unwrap_or_default();
        let rejected = (partial.rejected_spans.max(0) as u64).min(spans);
        let pace = size as f64 / began.elapsed().as_secs_f64();
        queue.change(|state| {
            state.mark_up((pace * BACKLOG.as_secs_f64()) as usize);
            if rejected > 0 {
                state.delivery.why = Some(self.transport.rejection(&partial.error_message).why);
            } else if state.delivery.lost == 0 {
                state.delivery.why = None;
            }
        });
        spans - rejected
    }

    /// Tries until the receiver takes the request, refuses it for good, or is given up on.
    async fn insist(&self, body: Bytes) -> Option<Bytes> {
        let (queue, mut backoff, mut last_tries) = (self.queue, BACKOFF.0, 0);
        loop {
            let Miss { kind, why } = match self.transport.send(body.clone()).await {
                Ok(answer) => return Some(answer),
                Err(miss) => miss,
            };
            let flushing = queue.change(|state| {
                state.delivery.why = Some(why);
                if !matches!(kind, MissKind::Busy(_)) {
                    state.mark_down();
                }
                state.flushing > 0
            });
            match kind {
                MissKind::Refused | MissKind::Unsupported => return None,
                MissKind::Busy(after) => {
                    sleep(after.unwrap_or_default().clamp(backoff, LONGEST_RETRY_AFTER)).await
                }
                MissKind::Down if flushing => {
                    last_tries += 1;
                    if last_tries == LAST_TRIES {
                        queue.change(State::abandon);
                        return None;
                    }
                    sleep(BACKOFF.0).await;
                }
                MissKind::Down => {
                    drop(timeout(backoff, queue.until(|state| state.flushing > 0)).await)
                }
            }
            backoff = (backoff * 2).min(BACKOFF.1);
        }
    }
}

/// Sends the metrics in `body`, and again a few times if the receiver is briefly busy.
async fn offer(transport: &Transport, body: Bytes) -> Result<(), Miss> {
    let mut answer = transport.send(body.clone()).await;
    for tries in 1..LAST_TRIES {
        match answer {
            Err(Miss { kind: MissKind::Busy(after), .. }) if after <= Some(BACKOFF.1) => {
                sleep(after.unwrap_or_default().max(BACKOFF.0 * tries)).await;
                answer = transport.send(body.clone()).await;
            }
            _ => break,
        }
    }
    // With none rejected, its words are only a warning.
    let answer = ExportMetricsServiceResponse::decode(answer?).unwrap_or_default();
    let partial = answer.partial_success.filter(|partial| partial.rejected_data_points > 0);
    partial.map_or(Ok(()), |partial| Err(transport.rejection(&partial.error_message)))
}

async fn send_metrics(Shared { settings, queue, metrics }: &Shared, transport: Option<Transport>) {
    let Some((transport, metrics)) = transport.zip(metrics.as_ref()) else { return };
    let mut is_taken = true;
    loop {
        if timeout(settings.metric_interval, queue.until(State::are_metrics_due)).await.is_ok() {
            // The last spans are counted in the last metrics, unless that would cost the metrics.
            let _ = timeout(BACKLOG, queue.until(|state| state.delivery.queued == 0)).await;
        }
        // A flush that begins after this may have more than is collected now.
        let (asked, mut why) = (queue.read(|state| state.metrics_asked), None);
        for request in if is_taken { metrics.collect() } else { Vec::new() } {
            let Err(miss) = offer(&transport, transport.pack(request)).await else { continue };
            // Many receivers take only traces, and say so once.
            is_taken = miss.kind != MissKind::Unsupported;
            why = is_taken.then_some(miss.why);
            if miss.kind != MissKind::Refused {
                break;
            }
        }
        queue.change(|state| {
            state.metrics_settled = state.metrics_settled.max(asked);
            // A later total makes up for one that was lost, but nothing does for a delta.
            let earlier = state.delivery.metrics_lost.take().filter(|_| settings.delta_metrics);
            state.delivery.metrics_lost = why.or(earlier);
        });
    }
}
