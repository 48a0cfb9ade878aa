//! A node's copy of what has been said to one run, for all of that run's inputs.

use parking_lot::Mutex;
use remuda_types::RunId;
use tokio::{sync::Notify, time::Instant};

use crate::{Cluster, Result, subjects, tape::Tape, words::Said};

pub(crate) struct Listener {
    /// With when the last read of it that succeeded began.
    tape: tokio::sync::Mutex<(Tape, Option<Instant>)>,
    pub(crate) said: Mutex<Said>,
    pub(crate) heard: Notify,
}

impl Listener {
    pub(crate) fn new(cluster: &Cluster, run: &RunId) -> Self {
        let tape = cluster.tape(subjects::of_run(run, "words"), 0);
        Self { tape: (tape, None).into(), said: Mutex::default(), heard: Notify::new() }
    }

    /// Ends once it has all that was said before this call. One read serves all who wait for it.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let asked = Instant::now();
        let (tape, read_at) = &mut *self.tape.lock().await;
        if read_at.is_none_or(|read_at| read_at <= asked) {
            let began = Instant::now();
            let hear = |seq, word| {
                self.said.lock().apply(seq, word);
                self.heard.notify_waiters();
            };
            tape.visit(hear).await?;
            *read_at = Some(began);
        }
        Ok(())
    }
}
