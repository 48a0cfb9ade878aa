//! Keeping a model on course between its turns: its limits, warnings and loops.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use remuda_budget::{Amount, Resource};
use remuda_types::{Label, Outcome, Text};

use super::{Llm, loops::Course};
use crate::{deadline::Deadline, ending::Ending, permission::REPEATS, supervise::Doer, words};

/// A pause before a model that repeats itself goes on, in case it waits for something to change.
const COOL_DOWN: Duration = Duration::from_secs(1);
/// A model that is refused at the hop limit in this many turns is going in circles.
const TURNS_AT_HOP_LIMIT: u32 = 3;
/// With fewer turns than this, a warning would come before the work has begun.
const FEWEST_TURNS_WARNED: u32 = 8;

#[derive(Default)]
pub(super) struct Warnings {
    /// The limit that the model was told is running low, unless that has been taken back.
    pub(super) low: Option<Text>,
    /// Whether that was in an earlier session, whose budget may have been smaller.
    pub(super) low_before: bool,
    turns_at_hop_limit: u32,
    /// This turn's refusal at the hop limit.
    pub(super) at_hop_limit: Option<Box<Outcome>>,
}

impl Llm<'_> {
    pub(super) fn most_turns(&self) -> u32 {
        self.worker.spec().turns.unwrap_or(self.worker.limits().turns)
    }

    pub(super) fn before_turn(&mut self) -> Result<(), Box<Ending>> {
        let (worker, turns) = (self.worker, self.state.turns());
        let most = self.most_turns();
        let turns_key = || {
            worker
                .spec()
                .turns
                .map_or("limits.turns".into(), |_| format!("agents.{}.turns", worker.name()))
        };
        if turns >= most {
            let detail = format!(
                "`{}` took {most} turns, which is the limit, without an answer",
                worker.name()
            );
            return Err(Outcome::stopped(turns_key(), detail).into());
        }
        // A model that answers at once would otherwise go on until the task next has to wait.
        worker.frame.halt.cause().cloned().map_or(Ok(()), Err)?;
        worker.within_share()?;
        let look_again = std::mem::take(&mut self.warnings.low_before);
        if turns == 0 || self.warnings.low.is_some() && !look_again {
            return Ok(());
        }
        let call = self.claim(0).amount() + Amount::only(Resource::ToolCalls, 1);
        let spend = || {
            worker.purse.running_low(call).map(|(key, resource, left)| (key, resource.count(left)))
        };
        let time = || {
            let left = worker.deadline.running_low(worker.frame.tree.clock().elapsed())?;
            Some((worker.deadline.key(worker.engine()), format!("{} seconds", left.as_secs())))
        };
        let agent_time = || {
            let (quota, limit) = worker.quota.as_ref().zip(worker.spec().quota.as_ref()?.time)?;
            let left = Deadline::of_budget(limit).running_low(quota.clock.elapsed())?;
            Some((
                format!("agents.{}.quota.time", worker.name()),
                format!("{} seconds", left.as_secs()),
            ))
        };
        let last_turn = || {
            (most >= FEWEST_TURNS_WARNED && turns + 1 == most)
                .then(|| (turns_key(), "one turn".into()))
        };
        match (
            spend().or_else(time).or_else(agent_time).or_else(last_turn),
            self.warnings.low.clone(),
        ) {
            (Some((rule, left)), None) => self.tell(rule, words::running_low(&left), Label::CLEAN),
            (None, Some(rule)) => self.tell(rule, words::RAISED, Label::CLEAN),
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn after_turn(&mut self) -> Result<(), Box<Ending>> {
        let worker = self.worker;
        // Where a caller would only send the task round again, the whole input stops.
        let stop_input = |stop: Outcome| {
            worker.frame.tree.stop(stop.clone());
            Err(stop.into())
        };
        if let Some(stop) = self.warnings.at_hop_limit.take() {
            self.warnings.turns_at_hop_limit += 1;
            if self.warnings.turns_at_hop_limit >= TURNS_AT_HOP_LIMIT {
                return stop_input(*stop);
            }
        }
        let (agent, delegate_looped) =
            (worker.name(), worker.looped_delegates.swap(0, Relaxed) > 0);
        match self.loops.end_turn(worker.limits().repeats, delegate_looped) {
            Course::Onward => Ok(()),
            Course::Circling => {
                self.tell(REPEATS, words::replan(), Label::CLEAN);
                Box::pin(worker.pause(COOL_DOWN)).await;
                Ok(())
            }
            Course::Stuck if delegate_looped => stop_input(Outcome::stopped(
                REPEATS,
                format!("`{agent}` keeps sending out tasks that go round in circles"),
            )),
            Course::Stuck => {
                let detail = format!(
                    "`{agent}` kept making the same calls with the same outcome, although it was told so"
                );
                Err(Outcome::stopped(REPEATS, detail).into())
            }
        }
    }
}
