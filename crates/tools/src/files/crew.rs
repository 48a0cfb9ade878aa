//! The threads that work on files.
//!
//! Waking a thread costs more than reading a small file. So calls that come together are done by one
//! thread in turn, and a call gets its own only when it has waited behind a slow one.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    task::{spawn_blocking, yield_now},
    time::timeout,
};

/// How many calls may work on files at once, each with a few descriptors.
const PLACES: usize = 16;
/// How long a call waits behind others.
const PATIENCE: Duration = Duration::from_millis(5);

/// Its caller owns it until a thread takes it out, so one that is cancelled in line never starts.
type Job = Mutex<Option<Box<dyn FnOnce() + Send>>>;

#[derive(Default)]
struct Line {
    jobs: VecDeque<Weak<Job>>,
    /// Whether a thread has been sent for, and has yet to find the line empty.
    is_served: bool,
}

pub(crate) struct Crew {
    places: Arc<Semaphore>,
    line: Arc<Mutex<Line>>,
}

/// Why work gave no result.
#[derive(Debug, PartialEq)]
pub(super) enum Unfinished {
    Interrupted,
    TimedOut,
}

impl Crew {
    pub(crate) fn new() -> Self {
        Self { places: Arc::new(Semaphore::new(PLACES)), line: Arc::default() }
    }

    /// Leave to work on files, for as long as it is kept.
    pub(crate) async fn place(&self) -> Option<OwnedSemaphorePermit> {
        self.places.clone().acquire_owned().await.ok()
    }

    /// Does `work` on another thread. Its time starts when it has a place.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Unfinished> {
        let (place, (done, mut result)) = (self.place().await, oneshot::channel());
        let job: Arc<Job> = Arc::new(Mutex::new(Some(Box::new(move || {
            let _place = place;
            let _ = done.send(work());
        }))));
        self.queue(&job);
        let mut ended = timeout(PATIENCE.min(limit), &mut result).await;
        if ended.is_err() && limit > PATIENCE {
            if job.lock().is_some() {
                serve(self.line.clone(), Some(Arc::downgrade(&job)));
            }
            ended = timeout(limit - PATIENCE, result).await;
        }
        ended.map_err(|_| Unfinished::TimedOut)?.map_err(|_| Unfinished::Interrupted)
    }

    fn queue(&self, job: &Arc<Job>) {
        let mut line = self.line.lock();
        line.jobs.push_back(Arc::downgrade(job));
        if !std::mem::replace(&mut line.is_served, true) {
            let line = self.line.clone();
            tokio::spawn(async move {
                // The other tasks that are ready may have calls to add.
                yield_now().await;
                serve(line, None);
            });
        }
    }
}

/// Starts a thread that does the job that is to be `first`, and then whatever is in line.
fn serve(line: Arc<Mutex<Line>>, first: Option<Weak<Job>>) {
    let next = move || {
        let mut line = line.lock();
        line.is_served = !line.jobs.is_empty();
        line.jobs.pop_front()
    };
    let take = |job: Weak<Job>| job.upgrade()?.lock().take();
    let jobs = first.into_iter().chain(std::iter::from_fn(next));
    spawn_blocking(move || jobs.filter_map(take).for_each(|work| work()));
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::{FutureExt, future::join_all};

    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[tokio::test]
    async fn a_call_that_hangs_holds_up_no_other() {
        let (crew, (release, released)) = (Crew::new(), mpsc::channel());
        let hangs = crew.run(LONG, move || released.recv().unwrap());
        let frees = crew.run(LONG, move || release.send(7).unwrap());
        assert_eq!(tokio::join!(biased; hangs, frees), (Ok(7), Ok(())));
    }

    #[tokio::test]
    async fn a_call_that_panics_fails_alone() {
        let crew = Crew::new();
        let calls = (0..100).map(|nth| crew.run(LONG, move || assert_ne!(nth, 3)));
        for (nth, ended) in join_all(calls).await.into_iter().enumerate() {
            assert_eq!(ended.err(), (nth == 3).then_some(Unfinished::Interrupted));
        }
    }

    #[tokio::test]
    async fn a_call_that_is_dropped_in_line_never_starts_and_frees_its_place() {
        let (crew, (started, starts)) = (Crew::new(), mpsc::channel());
        for _ in 0..2 * PLACES {
            let started = started.clone();
            assert!(crew.run(LONG, move || started.send(())).now_or_never().is_none());
        }
        assert_eq!(crew.run(LONG, || 7).await, Ok(7));
        assert!(starts.try_recv().is_err());
    }
}
