//! Where the guards meet a run: its inputs, what its agents read, and its answers. Those on a call's
//! arguments are part of the gate, and those that watch a model's course are in `llm/vet`.

mod answer;
mod input;
mod reading;

use remuda_policy::guard::{Guards, INJECTIONS, OnInjection};
use remuda_types::{EventKind, Guarding};

pub(crate) use self::input::Opening;
use crate::frame::Frame;

impl Frame {
    pub(crate) fn guards(&self) -> &Guards {
        self.engine().team.policy().guards()
    }

    /// Records what a guard did, about `call` if about any, and the risk that goes with that.
    pub(crate) fn guarded(&self, call: Option<u32>, guarding: Guarding) {
        let spec = &self.engine().team.spec().guards;
        let action = match &*guarding.rule {
            INJECTIONS => spec.results.injections,
            input::INJECTIONS => spec.input.injections,
            _ => OnInjection::Allow,
        };
        if action == OnInjection::Risk {
            self.attest(EventKind::RiskRaised { rule: guarding.rule.clone(), points: spec.points });
        }
        guarding.label.into_iter().for_each(|label| self.tree.may_read(label.sensitivity));
        self.emit(EventKind::Guarded { call, guarding });
    }
}
