//! One call of an earlier session, as far as it got.

use std::sync::Arc;

use remuda_policy::{Facts, Policy, Recalled, RunState};
use remuda_types::{
    Answer, ApprovalRequest, CallResult, CallStatus, EventKind, Text, ToolId, Verdict,
};

/// A call, and what became of it.
#[derive(Default)]
pub(crate) struct PastCall {
    pub(crate) name: Text,
    pub(crate) arguments: Text,
    /// Its arguments as the task wrote them, where those name handles.
    pub(crate) written: Option<Text>,
    /// The tool, if it started and is not known to have been let start again.
    pub(crate) started: Option<ToolId>,
    /// Its open request, and the answer to that if it has not been used up.
    pub(crate) request: Option<Arc<ApprovalRequest>>,
    pub(crate) answer: Option<Answer>,
    pub(crate) result: Option<CallResult>,
    /// Whether the tool has started since the gate last decided on it.
    pub(super) running: bool,
    /// The size of its result, where the model was shown only a page of that.
    pub(super) whole_bytes: Option<usize>,
}

impl PastCall {
    /// Whether it started, and running it again could do its work twice.
    pub(crate) fn in_doubt(&self, policy: &Policy) -> bool {
        self.started.is_some_and(|tool| !policy.contract(tool).idempotent)
    }

    /// Whether it started, and running it again counts as the same call.
    pub(crate) fn is_repeat(&self, policy: &Policy) -> bool {
        self.started.is_some() && !self.in_doubt(policy)
    }

    /// Says how many bytes the event moved, and by how much it changed the tools under way.
    pub(super) fn apply(
        &mut self,
        kind: &EventKind,
        policy: &Policy,
        state: &mut RunState,
        facts: Facts<'_>,
    ) -> (usize, i32) {
        match kind {
            EventKind::ApprovalRequested { request, .. } => {
                (self.request, self.answer) = (Some(request.clone()), None)
            }
            EventKind::CallDecided { tool, verdict, rule, .. } => {
                self.running = false;
                if *verdict == Verdict::Allow {
                    policy.recall_rule(state, facts.input, *tool, rule);
                }
            }
            EventKind::ApprovalWithdrawn { .. } => self.request = None,
            EventKind::ApprovalDecided { answer, .. } => {
                if answer.approved && self.in_doubt(policy) {
                    self.recall(policy, state, facts, false);
                    self.started = None;
                }
                if let Some(tool) = policy.tool_named(&self.name).filter(|_| answer.approved) {
                    policy.recall(state, facts, tool, &self.arguments, Recalled::Approved);
                }
                self.request.iter().for_each(|request| state.endorse(answer.endorsed(request)));
                self.answer = Some(answer.clone());
            }
            &EventKind::ToolStarted { tool, .. } => {
                self.started = Some(tool);
                let is_first = !std::mem::replace(&mut self.running, true);
                if self.in_doubt(policy) {
                    (self.request, self.answer) = (None, None);
                }
                return (self.arguments.len(), is_first.into());
            }
            EventKind::Opened { arguments: Some(opened), .. } => {
                self.written.get_or_insert(std::mem::replace(&mut self.arguments, opened.clone()));
            }
            EventKind::Sealed { sealed, .. } => self.whole_bytes = Some(sealed.content.len()),
            EventKind::Paged { whole, .. } => self.whole_bytes = Some(whole.len()),
            EventKind::CallFinished { result, .. } => {
                self.result = Some(result.clone());
                let unknown = result.status == CallStatus::Unknown && self.in_doubt(policy);
                self.recall(policy, state, facts, unknown);
                let images: usize = result.images.iter().map(|image| image.data.len()).sum();
                let bytes = self.whole_bytes.unwrap_or(result.content.len()) + images;
                return if self.running { (bytes, -1) } else { (0, 0) };
            }
            _ => {}
        }
        (0, 0)
    }

    /// Tells the policy that it ran, if it did, and whether with an `unknown` outcome.
    pub(super) fn recall(
        &self,
        policy: &Policy,
        state: &mut RunState,
        facts: Facts<'_>,
        unknown: bool,
    ) {
        let Some(tool) = self.started else { return };
        policy.recall(state, facts, tool, &self.arguments, Recalled::Ran);
        if unknown {
            policy.recall(state, facts, tool, &self.arguments, Recalled::Unknown);
        }
    }
}
