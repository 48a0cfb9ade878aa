//! The star, the ring and idle actors: what each actor does with a message, on any runtime.
//!
//! Each delivery reads a byte of a shared payload of ones, and the sum of those bytes proves how
//! many deliveries there were.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{Figure, Job, Sample, meter};

/// A side that loses a message would otherwise wait for ever.
const PATIENCE: Duration = Duration::from_secs(600);

/// The size of what a request or a token points to.
pub const PAYLOAD_BYTES: usize = 256;

/// What a request or a token carries.
#[derive(Clone, Debug)]
pub struct Payload(Arc<[u8; PAYLOAD_BYTES]>);

impl Default for Payload {
    fn default() -> Self {
        Self(Arc::new([1; PAYLOAD_BYTES]))
    }
}

impl Payload {
    /// A worker's whole job, which gives its reply.
    #[inline]
    pub fn read(&self) -> u8 {
        self.0[PAYLOAD_BYTES / 2]
    }
}

/// Adds up the deliveries that so many parties report.
#[derive(Debug)]
pub struct Tally {
    parties: AtomicU32,
    deliveries: AtomicU64,
    done: Notify,
}

impl Tally {
    /// Waits for one report from each of `parties`.
    pub fn new(parties: u32) -> Arc<Self> {
        Arc::new(Self { parties: parties.into(), deliveries: 0.into(), done: Notify::new() })
    }

    /// Takes one party's report.
    pub fn report(&self, deliveries: u64) {
        self.deliveries.fetch_add(deliveries, SeqCst);
        if self.parties.fetch_sub(1, SeqCst) == 1 {
            self.done.notify_one();
        }
    }

    /// Ends the wait early, as a message could not be sent.
    #[cold]
    pub fn abandon(&self) {
        self.done.notify_one();
    }

    /// Waits for all reports, and verifies their sum.
    pub async fn reaches(&self, due: u64) -> Result<()> {
        timeout(PATIENCE, self.done.notified()).await.context("a message was lost")?;
        let counted = self.deliveries.load(SeqCst);
        ensure!(counted == due, "{counted} messages were delivered, not {due}");
        Ok(())
    }

    /// The rate of `due` deliveries, which `start` sets off.
    pub async fn rate(&self, due: u64, start: impl FnOnce()) -> Result<Sample> {
        let since = Instant::now();
        start();
        self.reaches(due).await?;
        let millions = due as f64 / since.elapsed().as_secs_f64() / 1e6;
        Ok(Sample::from([(Figure::MillionMessagesPerSecond, millions)]))
    }
}

/// The messages of a star: a request and a reply, for each worker in each round.
pub fn star_messages(job: Job) -> u64 {
    2 * ring_messages(job)
}

/// The messages of a ring: one for each stop of each token.
pub fn ring_messages(job: Job) -> u64 {
    u64::from(job.agents()) * u64::from(job.repeats())
}

/// The supervisor of a star, which is set off by a reply of zero.
#[derive(Debug)]
pub struct Supervisor {
    workers: u32,
    rounds_left: u32,
    replies_due: u32,
    deliveries: u64,
    payload: Payload,
    tally: Arc<Tally>,
}

impl Supervisor {
    /// A supervisor that reports to `tally` after its last round.
    pub fn new(job: Job, tally: Arc<Tally>) -> Self {
        let (workers, rounds_left, payload) = (job.agents(), job.repeats(), Payload::default());
        Self { workers, rounds_left, replies_due: 1, deliveries: 0, payload, tally }
    }

    /// Takes a reply. If that ends a round and another is left, gives what to send each worker.
    #[inline]
    pub fn take(&mut self, reply: u8) -> Option<&Payload> {
        self.deliveries += 2 * u64::from(reply);
        self.replies_due -= 1;
        if self.replies_due > 0 {
            return None;
        }
        if self.rounds_left == 0 {
            self.tally.report(self.deliveries);
            return None;
        }
        (self.rounds_left, self.replies_due) = (self.rounds_left - 1, self.workers);
        Some(&self.payload)
    }
}

/// What goes round a ring.
#[derive(Debug)]
pub struct Token {
    stops_left: u32,
    deliveries: u32,
    payload: Payload,
}

impl Token {
    /// A token for each actor. Those of the idle workload make one stop, to show that it is alive.
    pub fn all(job: Job) -> impl Iterator<Item = Self> {
        let (stops_left, payload) = (job.repeats(), Payload::default());
        (0..job.agents()).map(move |_| Self { stops_left, deliveries: 0, payload: payload.clone() })
    }

    /// Makes a stop, and gives the token back unless that was its last.
    #[inline]
    pub fn stop(mut self, tally: &Tally) -> Option<Self> {
        self.deliveries += u32::from(self.payload.read());
        self.stops_left -= 1;
        if self.stops_left == 0 {
            tally.report(self.deliveries.into());
            return None;
        }
        Some(self)
    }
}

/// Builds the job's agents, and measures the memory that this took. What was freed along the way
/// counts too, unless the allocator has used it again or given it back.
pub async fn weigh<T>(job: Job, build: impl AsyncFnOnce() -> Result<T>) -> Result<(T, Sample)> {
    let before = meter::resident_bytes()?;
    let agents = build().await?;
    let each = (meter::resident_bytes()? - before) / f64::from(job.agents());
    Ok((agents, Sample::from([(Figure::BytesPerAgent, each)])))
}
