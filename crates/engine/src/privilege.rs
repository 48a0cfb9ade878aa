//! The run's warrants, as its tasks consult them and add to them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use remuda_policy::{Asked, Occasion, Pause, Proposal, Ruling, Warrants};
use remuda_team::Team;
use remuda_types::{Assignment, EventKind, InputId, Verdict};

use crate::{
    Part,
    drive::RunCore,
    frame::Frame,
    gate::{Asker, Proposed},
    pause::Lines,
    worker::Worker,
};

/// A team that narrows nothing takes this lock only for a refusal, and once risk has run high.
pub(crate) struct Warden {
    pub(crate) warrants: Mutex<Warrants>,
    is_wary: AtomicBool,
    /// Of a part: whether the other nodes take its input for risky.
    pub(crate) was_risky: AtomicBool,
    pub(crate) lines: Lines,
}

impl Warden {
    pub(crate) fn after(
        mut warrants: Warrants,
        team: &Team,
        principal: Option<&str>,
        part: Option<&Part>,
    ) -> Self {
        warrants.act_for(team.policy(), principal);
        Self {
            is_wary: warrants.is_wary().into(),
            was_risky: part.is_some_and(|part| warrants.is_risky(part.input)).into(),
            warrants: warrants.into(),
            lines: Lines::default(),
        }
    }

    pub(crate) fn is_wary(&self) -> bool {
        self.is_wary.load(Relaxed)
    }
}

impl RunCore {
    fn narrows(&self) -> bool {
        self.engine.team.policy().privileges().narrows()
    }

    pub(crate) fn open_warrant(
        &self,
        input: InputId,
        assignment: &Assignment,
        intent: Option<&str>,
    ) {
        if self.narrows() {
            let (policy, now) = (self.engine.team.policy(), self.clock.elapsed());
            let warrants = &mut *self.warden.warrants.lock();
            warrants.start(policy, input, now);
            let (given, intended) = (
                Occasion::of(assignment, self.principal.as_deref()),
                self.engine.team.intended(intent),
            );
            warrants.choose(policy, input, Occasion { intended, ..given });
        }
    }

    pub(crate) fn close_warrant(&self, input: InputId) {
        self.warden.warrants.lock().close(input);
        self.warden.lines.close(input);
    }
}

impl Frame {
    /// Puts a task that is being sent under the warrant of its input.
    pub(crate) fn inherit(&self) {
        let (run, team) = (&self.tree.run, &self.engine().team);
        if run.narrows() {
            let parent = self.parent().map(|parent| parent.origin.task);
            run.warden.warrants.lock().sent(
                team.policy(),
                self.origin,
                parent,
                team.is_capped(self.edge),
            );
        }
    }

    /// Emits an event that the warrants are a fold of, in the order in which they take it in.
    pub(crate) fn attest(&self, kind: EventKind) {
        let run = &self.tree.run;
        if matches!(kind, EventKind::CallDecided { verdict: Verdict::Allow | Verdict::Ask, .. })
            && !run.narrows()
        {
            return self.emit(kind);
        }
        let warrants = &mut *run.warden.warrants.lock();
        warrants.apply(self.engine().team.policy(), self.origin, &kind);
        run.warden.is_wary.store(warrants.is_wary(), Relaxed);
        self.emit(kind);
    }
}

impl Worker {
    /// Refuses a call to a tool that the task has no right to at this moment.
    pub(crate) fn admit(&self, Proposed { call, tool, asker, .. }: Proposed) -> Result<(), Ruling> {
        let Frame { tree, origin, terms, .. } = &*self.frame;
        if !tree.run.narrows() {
            return Ok(());
        }
        let (check, cap, now) =
            (asker == Asker::Check, terms.cap.as_ref(), tree.run.clock.elapsed());
        let asked = Asked { origin: *origin, call, tool, check, cap, now };
        tree.run.warden.warrants.lock().admit(self.team().policy(), asked)
    }

    pub(crate) fn owes_plan(&self) -> bool {
        let (policy, warden) = (self.team().policy(), &self.frame.tree.run.warden);
        policy.privileges().plans(self.agent())
            && warden.warrants.lock().owes_plan(policy, self.frame.origin)
    }

    /// The same proposal, to be held if its input's risk is high.
    pub(crate) fn tightened(&self, proposed: Proposed, proposal: Proposal) -> Proposal {
        let (policy, input) = (self.team().policy(), self.frame.origin.input);
        let warden = &self.frame.tree.run.warden;
        let tightened = || warden.warrants.lock().tightened(policy, input, proposed.tool);
        match warden.is_wary().then(tightened).flatten() {
            Some(ruling) => proposal.hold(ruling),
            None => proposal,
        }
    }

    /// The pause that the task has to wait out before it does any more.
    pub(crate) fn paused(&self) -> Option<Pause> {
        let (run, input) = (&self.frame.tree.run, self.frame.origin.input);
        (run.compare_risk(input) || run.warden.is_wary())
            .then(|| run.warden.warrants.lock().pause(self.team().policy(), input))?
    }
}
