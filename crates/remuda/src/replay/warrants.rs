//! What is left of the grants for each input, and its risk, under the other team.

use std::time::Duration;

use remuda_journal::history::{CallRecord, TaskRecord};
use remuda_policy::{Asked, Occasion, Ruling};
use remuda_types::{Event, EventKind, InputId, Origin, Verdict};

use super::{Judgement, Replayer};

impl Replayer<'_> {
    /// A task, with the id that the other team has for its agent.
    fn origin(&self, task: &TaskRecord) -> Option<Origin> {
        Some(Origin { agent: self.tasks.get(&task.origin.task)?.agent?, ..task.origin })
    }

    /// Takes in what an event says of plans, pauses and risk, which no team would decide otherwise.
    pub(super) fn follow_warrants(&mut self, task: &TaskRecord, event: &Event) -> Option<()> {
        let (policy, origin) = (self.team.policy(), self.origin(task)?);
        match event.kind {
            EventKind::TaskSent { parent, .. } => {
                let input = origin.input;
                if parent.is_none() {
                    self.warrants.act_for(policy, self.history.facts(input).principal);
                    self.warrants.start(policy, input, event.at);
                    self.choose_profile(input, None);
                }
                let capped = self.team.is_capped(self.tasks.get(&origin.task)?.edge);
                self.warrants.sent(policy, origin, parent, capped);
            }
            EventKind::CallChecked { call, tool, verdict, ref rule } => {
                let tool =
                    policy.tool_named(&self.history.cast(event.seq).tools.get(tool.index())?.0)?;
                let checked = EventKind::CallChecked { call, tool, verdict, rule: rule.clone() };
                self.warrants.apply(policy, origin, &checked);
            }
            EventKind::Classified { ref intent } => {
                self.choose_profile(origin.input, Some(intent))?
            }
            EventKind::Planned { .. }
            | EventKind::RiskRaised { .. }
            | EventKind::ApprovalDecided { .. } => {
                self.warrants.apply(policy, origin, &event.kind);
            }
            _ => {}
        }
        Some(())
    }

    fn choose_profile(&mut self, input: InputId, intent: Option<&str>) -> Option<()> {
        let given = Occasion::of(self.history.input(input)?, self.history.facts(input).principal);
        let declared = self.team.spec().input.trust.filter(|_| !self.is_same);
        let (trust, intended) = (declared.unwrap_or(given.trust), self.team.intended(intent));
        self.warrants.choose(self.team.policy(), input, Occasion { trust, intended, ..given });
        Some(())
    }

    /// Sets the clock for a decision. Events do not show the time that a run spent waiting for a person,
    /// so under the run's own team a grant has run out just where it `was` found to have.
    pub(super) fn decide_at(&mut self, seq: u64, was: &Judgement) {
        let ran_out = was.verdict == Verdict::Deny
            && was.rule.starts_with("agents.")
            && was.rule.ends_with(".after");
        self.now = match (self.is_same, ran_out) {
            (true, true) => Duration::MAX,
            (true, false) => Duration::ZERO,
            (false, _) => {
                self.history.events().get(seq as usize).map_or(self.now, |event| event.at)
            }
        };
    }

    pub(super) fn admit(&self, task: &TaskRecord, call: &CallRecord) -> Result<(), Ruling> {
        let policy = self.team.policy();
        let Some((origin, tool)) = self.origin(task).zip(policy.tool_named(&call.name)) else {
            return Ok(());
        };
        let cap = self.tasks.get(&origin.task).and_then(|task| task.cap.as_ref());
        self.warrants.admit(
            policy,
            Asked { origin, call: call.id.call, tool, check: call.check, cap, now: self.now },
        )
    }

    /// Takes in what the other team has decided on a call.
    pub(super) fn attest(
        &mut self,
        call: &CallRecord,
        Judgement { verdict, rule, label, .. }: Judgement,
    ) -> Option<()> {
        let (policy, origin) = (self.team.policy(), self.origin(self.history.task(call.id.task)?)?);
        let (call, tool) = (call.id.call, policy.tool_named(&call.name)?);
        self.warrants.apply(
            policy,
            origin,
            &EventKind::CallDecided { call, tool, verdict, rule, label, why: None },
        );
        Some(())
    }
}
