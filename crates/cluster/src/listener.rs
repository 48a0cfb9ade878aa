//! A node's copy of what has been said to one run, for all of that run's inputs.

use parking_lot::Mutex;
use remuda_types::RunId;
use tokio::sync::Notify;

use crate::{Cluster, Result, subjects, tape::SharedTape, words::Said};

pub(crate) struct Listener {
    tape: SharedTape,
    pub(crate) said: Mutex<Said>,
    pub(crate) heard: Notify,
}

impl Listener {
    pub(crate) fn new(cluster: &Cluster, run: &RunId) -> Self {
        let tape = SharedTape::new(cluster, subjects::of_run(run, "words"));
        Self { tape, said: Mutex::default(), heard: Notify::new() }
    }

    /// Ends once it has all that was said before this call.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let hear = |seq, word| {
            self.said.lock().apply(seq, word);
            self.heard.notify_waiters();
        };
        self.tape.catch_up(hear).await
    }
}
