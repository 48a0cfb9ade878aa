//! What results and endorsements add to the other team's memory of the run.

use std::{collections::HashMap, sync::Arc};

use remuda_journal::history::{CallId, CallRecord, TaskRecord};
use remuda_types::{
    ApprovalRequest, CallResult, CallStatus, EventKind, Guarding, Label, Text, ToolId, Verdict,
};

use super::{Judgement, Replayer};

/// What later events of a call refer to.
#[derive(Default)]
pub(super) struct Seen {
    requests: HashMap<CallId, Arc<ApprovalRequest>>,
    /// The results of which a model was shown only a page.
    wholes: HashMap<CallId, Text>,
}

impl Replayer<'_> {
    pub(super) fn remember(&mut self, task: &TaskRecord, event: &EventKind) -> Option<()> {
        let (policy, input) = (self.team.policy(), task.origin.input);
        let id = |&call: &u32| CallId { task: task.origin.task, call };
        match event {
            EventKind::ApprovalRequested { call, request } => {
                self.gate.seen.requests.insert(id(call), request.clone());
            }
            EventKind::ApprovalDecided { call, answer, .. } => {
                let request = self.gate.seen.requests.remove(&id(call))?;
                self.gate.note(|state| state.endorse(answer.endorsed(&request)));
            }
            EventKind::Paged { call, whole, .. } => {
                self.gate.seen.wholes.insert(id(call), whole.clone());
            }
            EventKind::Inherited { label, .. }
            | EventKind::Guarded { guarding: Guarding { label: Some(label), .. }, .. } => {
                self.gate.note(|state| state.may_read(input, label.sensitivity));
            }
            EventKind::Found { call, findings, .. } if self.is_same => {
                let tool = policy.tool_named(&task.call(*call)?.name)?;
                self.gate.note(|state| policy.recall_result(state, input, tool, findings));
            }
            _ => {}
        }
        Some(())
    }

    /// Takes in a tool's result under the other team's contract, and gives its label.
    pub(super) fn receive(
        &mut self,
        task: &TaskRecord,
        call: &CallRecord,
        tool: ToolId,
        result: &CallResult,
    ) -> Label {
        let (policy, input) = (self.team.policy(), task.origin.input);
        let whole = self.gate.seen.wholes.remove(&call.id);
        let (content, label) = match &call.sealed {
            Some(sealed) => (&sealed.content, sealed.label),
            None => (whole.as_ref().unwrap_or(&result.content), result.label),
        };
        let arguments = policy.arguments_of(self.history.facts(input), tool, &call.arguments);
        let Some(watch) = policy.watch(input, tool, &arguments) else {
            return policy.contract(tool).result;
        };
        // The run's own findings have been taken in, at the moment when they were made.
        if self.is_same {
            return label;
        }
        let is_data = result.status == CallStatus::Ok && result.images.is_empty();
        let reading = policy.read(&watch, content, is_data, call.inherited);
        let withheld = std::cell::Cell::new(None);
        self.gate.note(|state| withheld.set(policy.receive(state, &reading).err()));
        let Some((ruling, last)) = withheld.take().zip(call.decisions.last()) else {
            return reading.label;
        };
        let was = Judgement::allow(last.rule.clone(), last.label);
        self.compare(
            task,
            Some(call),
            &call.name,
            was,
            Judgement::of(Verdict::Deny, ruling, last.label),
        );
        Label::CLEAN
    }
}
