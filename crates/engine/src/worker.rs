//! A task that has started. Models and Rust code act through this alike.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use remuda_runtime::Stamp;
use remuda_team::{AgentSpec, LimitsSpec, Team};
use remuda_types::{AgentId, CallResult, CallStatus, Label, Outcome};

use crate::{
    bank::Purse,
    deadline::Deadline,
    drive::journal_failed,
    engine::Shared,
    frame::Frame,
    pacer::Pacer,
    quota::AgentQuota,
    resume::Unfinished,
    role::{Kit, Role},
    seat::Seat,
};

pub(crate) struct Worker {
    pub(crate) frame: Arc<Frame>,

    pub(crate) seat: Seat,
    pub(crate) quota: Option<Arc<AgentQuota>>,
    /// Its funds, and its agent's quota, which the tasks that it sends do not draw from.
    pub(crate) purse: Arc<Purse>,
    pub(crate) deadline: Deadline,
    /// Paces the tasks that it sends out side by side.
    pub(crate) pacer: OnceLock<Box<Pacer>>,
    /// How many of the tasks that it waited for were stopped for going in circles.
    pub(crate) looped_delegates: AtomicU32,
    /// Whether its latest tool call was a side effect that succeeded.
    pub(crate) changed: AtomicBool,
    pub(crate) unfinished: Mutex<Option<Box<Unfinished>>>,
    stamp: Mutex<Stamp>,
}

impl Worker {
    /// A task that starts now, having `ran` for so long in earlier sessions.
    pub(crate) fn new(frame: Arc<Frame>, stamp: Stamp, ran: Duration) -> Self {
        let (agent, terms) = (frame.origin.agent, &frame.terms);
        let quota = frame.tree.run.quotas.of(frame.engine(), agent);
        let purse = quota.as_ref().map_or_else(
            || terms.funds.purse.clone(),
            |quota| terms.funds.purse.joined(&quota.purse),
        );
        let time =
            frame.engine().team.agent_spec(agent).task_quota.as_ref().and_then(|quota| quota.time);
        let deadline = time.map_or(terms.deadline, |time| {
            terms.deadline.within_quota(frame.tree.clock().elapsed(), agent, time, ran)
        });
        let (seat, pacer, unfinished, looped_delegates, changed) = Default::default();
        let worker = Self {
            frame,
            seat,
            pacer,
            unfinished,
            quota,
            purse,
            deadline,
            looped_delegates,
            changed,
            stamp: Mutex::new(stamp),
        };
        worker.read(stamp.label());
        worker
    }

    pub(crate) fn engine(&self) -> &Shared {
        self.frame.engine()
    }

    pub(crate) fn team(&self) -> &Team {
        &self.engine().team
    }

    pub(crate) fn limits(&self) -> &LimitsSpec {
        &self.team().spec().limits
    }

    pub(crate) fn spec(&self) -> &AgentSpec {
        self.team().agent_spec(self.agent())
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
        self.engine().kit(self.agent())
    }

    pub(crate) fn stamp(&self) -> Stamp {
        *self.stamp.lock()
    }

    pub(crate) fn label(&self) -> Label {
        self.stamp().label()
    }

    /// Whether another node may have taken its input over, which only a write to the journal can tell.
    pub(crate) fn may_be_stale(&self) -> bool {
        self.frame.tree.run.part.is_some()
    }

    /// Whether its run starts no more requests or tools.
    pub(crate) fn winds_down(&self) -> bool {
        self.frame.tree.run.winds_down.load(SeqCst)
    }

    /// Waits to be stopped, off the task's clocks.
    pub(crate) async fn stand_still<T>(&self) -> T {
        let _idle = self.idle();
        std::future::pending().await
    }

    /// Ends when the journal has every event so far. If it cannot have them, the whole run ends.
    pub(crate) async fn journalled(&self) -> Result<(), Outcome> {
        let run = &self.frame.tree.run;
        run.log
            .acknowledged()
            .await
            .map_err(|error| journal_failed(&error))
            .inspect_err(|failure| run.halt.throw(failure.clone()))
    }

    /// Takes on the label of something that the task has read. An agent with state keeps it for good.
    pub(crate) fn read(&self, mut label: Label) {
        if let Some(memory) = self.role().memory() {
            let mut remembered = memory.lock();
            // What it remembers may have come from any input.
            self.frame.tree.may_read(remembered.sensitivity);
            *remembered = remembered.join(label);
            label = *remembered;
        }
        self.stamp.lock().read(label);
    }
}

/// The result of a call that did not run, in Remuda's own words.
pub(crate) fn refused(why: impl std::fmt::Display) -> CallResult {
    CallResult::new(CallStatus::Refused, format!("Refused: {why}"), Label::CLEAN)
}
