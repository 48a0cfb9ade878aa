//! Which of an input's earlier tasks go on, and which outcomes stand.

use std::collections::BTreeMap;

use remuda_team::{OnFailure, Team};
use remuda_types::{EdgeKind, Outcome, Status};

use super::PastTask;

impl PastTask {
    /// Takes in a task that it sent, if that has to be taken up again or leads to one that does.
    pub(super) fn adopt(&mut self, mut task: Self, team: &Team, retry_failed: bool) {
        self.spent = self.spent + task.spent;
        let kind = task.edge.map(|edge| team.graph().edge(edge).kind);
        let has_result = task
            .call
            .and_then(|call| self.calls.get(&call))
            .is_some_and(|call| call.result.is_some());
        // A model's handoff has its result at once, and is over only if the model went on after it.
        let handed_off =
            kind == Some(EdgeKind::Handoff) && team.agent(self.origin.agent).model.is_some();
        let is_past =
            task.call.is_some_and(|call| call < self.first_of_round) || self.is_completed();
        let awaited = !is_past && (!has_result || handed_off);
        task.settle(team, awaited || kind == Some(EdgeKind::Notify), retry_failed);
        if awaited {
            self.awaited.insert(task.call, task);
        } else if !task.settled || !task.detached.is_empty() {
            self.detached.push(task);
        }
    }

    /// Decides whether it goes on. One that is not `wanted` has nobody left to work for.
    pub(super) fn settle(&mut self, team: &Team, wanted: bool, retry_failed: bool) {
        self.forget_lost_pages();
        let failed = self.ended.as_ref().is_some_and(|outcome| outcome.status == Status::Failed);
        // A failure that ends the whole input has to happen again to do so.
        let ends_input = team.agent_spec(self.origin.agent).on_failure == OnFailure::Stop;
        self.retry = failed && retry_failed;
        self.settled = !wanted || self.is_completed() || failed && !retry_failed && !ends_input;
        if self.settled && self.ended.as_ref().is_some_and(ends_all_beneath) {
            (self.awaited, self.detached) = Default::default();
        } else if self.settled {
            self.abandon_awaited();
        }
    }

    /// Keeps of the tasks that it waited for only those that lead to one which goes on.
    fn abandon_awaited(&mut self) {
        let mut abandoned = BTreeMap::new();
        let mut next: Vec<_> = std::mem::take(&mut self.awaited).into_values().collect();
        while let Some(mut task) = next.pop() {
            next.extend(std::mem::take(&mut task.awaited).into_values());
            task.settled = true;
            abandoned.insert(task.origin.task, task);
        }
        while let Some((_, task)) = abandoned.pop_last() {
            let sender = task.parent.and_then(|sender| abandoned.get_mut(&sender));
            let kept = sender.map_or(&mut self.detached, |sender| &mut sender.detached);
            kept.extend((!task.detached.is_empty()).then_some(task));
        }
    }

    /// Its outcome, if that stands.
    pub(crate) fn standing(&self) -> Option<Outcome> {
        self.settled.then(|| self.ended.clone().unwrap_or(Outcome::bare(Status::Cancelled)))
    }

    fn is_completed(&self) -> bool {
        self.ended.as_ref().is_some_and(|outcome| outcome.status == Status::Completed)
    }
}

/// Whether a task that ended so took with it all that it had sent, notices included.
fn ends_all_beneath(outcome: &Outcome) -> bool {
    let timed_out = outcome.reason.as_ref().is_some_and(|key| key.ends_with(".time"));
    outcome.status == Status::Cancelled || outcome.status == Status::Stopped && timed_out
}

impl Drop for PastTask {
    /// Lets go of a long chain of tasks one by one, where recursion could overflow the stack.
    fn drop(&mut self) {
        let mut beneath = std::mem::take(&mut self.detached);
        beneath.extend(std::mem::take(&mut self.awaited).into_values());
        while let Some(mut task) = beneath.pop() {
            beneath.append(&mut task.detached);
            beneath.extend(std::mem::take(&mut task.awaited).into_values());
        }
    }
}
