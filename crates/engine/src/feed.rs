//! A run whose inputs come one by one and whose results are not kept, as a load test needs.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use remuda_types::{Event, ModelId, Origin, TaskId};

use crate::Input;

/// The inputs of a run whose memory does not grow with their number.
pub struct Feed {
    /// Asked for the next input whenever the run could start one, until it ends or the run is halted.
    pub inputs: BoxStream<'static, Input>,
    /// The most that there will be. The run's pool is paced for so many.
    pub count: u64,
    /// The id of the run's first task, so that several runs can keep theirs apart.
    pub first_task: TaskId,
    /// What takes the place of the run's results.
    pub probe: Arc<dyn Probe>,
}

/// Measures a run from within. Unlike a subscriber it cannot lag, so it must not block.
pub trait Probe: Send + Sync + 'static {
    /// Takes each event, in order and under the run's lock.
    fn event(&self, event: &Event);

    /// A task stands in `line` from now until its next event or wait. No event says this, since a
    /// crowded run would fill its journal with it.
    fn waits(&self, task: Origin, line: Line);
}

/// What a task can have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// A replica of its agent.
    Replica,
    /// Budget that others have reserved, or are likely to need.
    Budget,
    /// One of a model's `concurrency` requests.
    Slot(ModelId),
    /// A model's `rate` or `token_rate`, or its cool-down after a 429.
    Throttle(ModelId),
    /// An open circuit breaker.
    Breaker,
}
