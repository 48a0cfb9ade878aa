//! A task that has started. Models and Rust code act through this alike.

use std::sync::Arc;

use parking_lot::Mutex;
use remuda_runtime::Stamp;
use remuda_team::Team;
use remuda_types::{AgentId, CallResult, CallStatus, Label, Text};

use crate::{
    engine::Shared,
    frame::Frame,
    role::{Kit, Role},
    seat::Seat,
};

pub(crate) struct Worker {
    pub(crate) frame: Arc<Frame>,
    pub(crate) task: Text,
    pub(crate) seat: Seat,
    stamp: Mutex<Stamp>,
}

impl Worker {
    pub(crate) fn new(frame: Arc<Frame>, stamp: Stamp, task: Text) -> Self {
        let worker = Self { frame, task, seat: Seat::default(), stamp: Mutex::new(stamp) };
        worker.read(stamp.label());
        worker
    }

    pub(crate) fn engine(&self) -> &Shared {
        self.frame.engine()
    }

    pub(crate) fn team(&self) -> &Team {
        &self.engine().team
    }

    pub(crate) fn agent(&self) -> AgentId {
        self.frame.origin.agent
    }

    pub(crate) fn name(&self) -> &str {
        self.engine().name(self.agent())
    }

    pub(crate) fn role(&self) -> &Role {
        self.engine().role(self.agent())
    }

    pub(crate) fn kit(&self) -> &Kit {
        self.role().kit(self.team(), self.agent())
    }

    pub(crate) fn stamp(&self) -> Stamp {
        *self.stamp.lock()
    }

    pub(crate) fn label(&self) -> Label {
        self.stamp().label()
    }

    /// Takes on the label of something that the task has read. An agent with state keeps it for good.
    pub(crate) fn read(&self, mut label: Label) {
        if let Some(memory) = self.role().memory() {
            let mut remembered = memory.lock();
            *remembered = remembered.join(label);
            label = *remembered;
        }
        self.stamp.lock().read(label);
    }
}

/// The result of a call that did not run, in Remuda's own words.
pub(crate) fn refused(why: impl std::fmt::Display) -> CallResult {
    CallResult {
        status: CallStatus::Refused,
        content: format!("Refused: {why}").into(),
        label: Label::CLEAN,
    }
}
