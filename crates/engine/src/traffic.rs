//! The limits on one input's messages, as plain state: live tasks, fan-out, quotas and duplicates.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use remuda_team::LimitsSpec;
use remuda_types::{AgentId, EdgeId, Origin, TaskId, Text};

/// The limit that keeps a message from being sent.
pub(crate) enum Jam {
    LiveTasks,
    FanOut,
    Messages,
    Duplicate,
}

/// A notification, by what would make another one its duplicate.
pub(crate) struct Notice<'a> {
    pub(crate) edge: EdgeId,
    pub(crate) text: &'a Text,
    pub(crate) now: Duration,
    pub(crate) dedupe: Duration,
}

#[derive(Default)]
pub(crate) struct Traffic {
    /// Tasks that were sent and have not ended, in all and by their sender.
    live: u32,
    live_from: BTreeMap<TaskId, u32>,
    sent_by: BTreeMap<AgentId, u32>,
    /// When each notification was last sent. The limit on messages bounds it.
    notified: HashMap<(EdgeId, Text), Duration>,
}

impl Traffic {
    /// The traffic of an input whose agents sent so many messages in earlier sessions.
    pub(crate) fn after(sent_by: BTreeMap<AgentId, u32>) -> Self {
        Self { sent_by, ..Self::default() }
    }

    /// Counts a task as live, and says whether its sender has others under way.
    pub(crate) fn begin(&mut self, sender: TaskId) -> bool {
        let siblings = self.live_from(sender);
        self.live += 1;
        self.live_from.insert(sender, siblings + 1);
        siblings > 0
    }

    /// Counts a message from `sender` if every limit allows it, and says whether that sender has
    /// other tasks under way.
    pub(crate) fn send(
        &mut self,
        limits: &LimitsSpec,
        sender: Origin,
        notice: Option<Notice<'_>>,
    ) -> Result<bool, Jam> {
        let key = notice.as_ref().map(|notice| (notice.edge, notice.text.clone()));
        let last = key.as_ref().and_then(|key| self.notified.get(key));
        if last
            .zip(notice.as_ref())
            .is_some_and(|(&last, notice)| notice.now.saturating_sub(last) < notice.dedupe)
        {
            return Err(Jam::Duplicate);
        }
        let (siblings, sent) =
            (self.live_from(sender.task), self.sent_by.entry(sender.agent).or_default());
        if *sent >= limits.messages {
            return Err(Jam::Messages);
        }
        // The input's first task is sent by nobody, and takes one place.
        if self.live + 1 >= limits.live_tasks {
            return Err(Jam::LiveTasks);
        }
        if siblings >= limits.fan_out {
            return Err(Jam::FanOut);
        }
        *sent += 1;

        self.notified.extend(key.zip(notice.map(|notice| notice.now)));
        Ok(self.begin(sender.task))
    }

    /// How many of the tasks that `sender` sent have not ended.
    pub(crate) fn live_from(&self, sender: TaskId) -> u32 {
        self.live_from.get(&sender).copied().unwrap_or(0)
    }

    /// Notes the end of a task that `sender` sent.
    pub(crate) fn end(&mut self, sender: TaskId) {
        self.live = self.live.saturating_sub(1);
        if let Some(left @ 1..) = self.live_from.remove(&sender).map(|live| live - 1) {
            self.live_from.insert(sender, left);
        }
    }
}
