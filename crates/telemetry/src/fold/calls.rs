//! The spans of a task's calls. Each begins with the first event that names it.

use remuda_types::{CallStatus, Cast, CastEdge, EdgeKind, Event, EventKind, SpanOf, Text};

use super::{
    Sink, Stage, named, note,
    task::{Sent, Task},
};
use crate::{CallFacts, Ending, NoteKind, Span, Subject};

const EDGE_CALLS: [(EdgeKind, &str); 3] = [
    (EdgeKind::Delegate, "delegate_to_"),
    (EdgeKind::Handoff, "handoff_to_"),
    (EdgeKind::Notify, "notify_"),
];

/// The calls that are neither a tool's nor an edge's.
const OWN_CALLS: [&str; 3] = ["read_more", "declare_plan", "check_call"];

impl Task {
    /// Takes in an event if it is about a call, and says whether it was.
    pub(super) fn apply_to_call(
        &mut self,
        stage: &Stage,
        event: &Event,
        sink: &mut impl Sink,
    ) -> bool {
        let (EventKind::CallProposed { call, .. }
        | EventKind::CallDecided { call, .. }
        | EventKind::ApprovalRequested { call, .. }
        | EventKind::ApprovalDecided { call, .. }
        | EventKind::ApprovalWithdrawn { call, .. }
        | EventKind::ToolStarted { call, .. }
        | EventKind::CallFinished { call, .. }) = event.kind
        else {
            return false;
        };
        // A pause is noted on its task.
        if call >= remuda_types::HELD_ANSWER {
            return false;
        }
        if let EventKind::CallDecided { label, .. } = event.kind {
            self.span.label = self.span.label.join(label);
        }
        let span = self.call(stage, call);
        let Subject::Call(facts) = &mut span.subject else { return true };
        match &event.kind {
            EventKind::CallProposed { name, arguments, .. } => {
                span.asked = Some(arguments.clone());
                span.name = name.clone();
            }
            EventKind::CallDecided { tool, verdict, rule, label, .. } => {
                (facts.tool, facts.decision) = (Some(*tool), Some((*verdict, rule.clone())));
                span.label = span.label.join(*label);
            }
            EventKind::ToolStarted { .. } => span.usage += event.kind.usage().unwrap_or_default(),
            EventKind::CallFinished { result, .. } => {
                let id = facts.id.clone();
                span.conclude_call(result);
                (self.ready, self.span.label) = (stage.now, self.span.label.join(result.label));
                self.hears(stage, id.as_ref(), &result.content);
                self.finish_call(stage, call, result.status, sink);
                return true;
            }
            _ => {}
        }
        note(span, event, &stage.cast, sink);
        true
    }

    fn finish_call(&mut self, stage: &Stage, call: u32, status: CallStatus, sink: &mut impl Sink) {
        let Some(mut span) = self.calls.remove(&call) else { return };
        let Subject::Call(facts) = &mut span.subject else { return };
        if status == CallStatus::Refused && facts.tool.is_none() {
            // The router's refusal comes first, and does not say which call it is for.
            let said = span.answer.as_deref().unwrap_or_default();
            let refusal = self.span.notes.pop_if(|note| {
                note.kind == NoteKind::Undelivered
                    && note.why.as_deref().is_some_and(|why| said.contains(why))
            });
            span.notes.extend(refusal);
        }
        // A model's handoff has its result before its task is sent, and lasts as long as that task.
        let is_unsent = status == CallStatus::Ok && facts.edge.is_none() && facts.tool.is_none();
        if is_unsent && span.name.starts_with(EDGE_CALLS[1].1) {
            self.calls.insert(call, span);
            return;
        }
        end(stage, *span, sink);
    }

    /// Ends `call` as the task that it sent did, if that is all that it waits for.
    pub(super) fn end_handoff(
        &mut self,
        stage: &Stage,
        call: u32,
        ending: Ending,
        sink: &mut impl Sink,
    ) {
        if self.calls.get(&call).is_some_and(|span| span.answer.is_some()) {
            let span = self.calls.remove(&call).map(|span| Span { ending, ..*span });
            span.into_iter().for_each(|span| end(stage, span, sink));
        }
    }

    /// The span that is the parent of a task that this one sends, or sends again.
    pub(super) fn cause_of(&mut self, stage: &Stage, sent: &Sent) -> u64 {
        let Some((call, edge)) = sent.call.zip(sent.edge) else { return self.span.context.span };
        if let Some((cause, _)) = sent.spans.filter(|_| edge.kind == EdgeKind::Notify) {
            return cause;
        }
        let span = self.call(stage, call);
        span.label = span.label.join(sent.label);
        if let Subject::Call(facts) = &mut span.subject {
            facts.edge = Some(edge);
        }
        span.context.span
    }

    fn call(&mut self, stage: &Stage, call: u32) -> &mut Span {
        let Self { origin, sent, span, calls, .. } = self;
        calls.entry(call).or_insert_with(|| {
            let made = sent
                .reply
                .as_ref()
                .and_then(|(reply, first)| reply.calls.get(call.checked_sub(*first)? as usize));
            let facts =
                CallFacts { id: made.map(|made| made.id.as_str().into()), ..CallFacts::default() };
            let name = made.map_or("", |made| &made.name).into();
            let opened = stage.open(
                SpanOf::Call(*origin, call),
                Some(span.context.span),
                name,
                Subject::Call(facts),
            );
            let asked = made.map(|made| made.arguments.as_str().into());
            Box::new(Span { asked, label: span.label, ..opened })
        })
    }
}

/// Ends a call under the team's name for it. One that a model made up could be anything.
pub(super) fn end(stage: &Stage, mut span: Span, sink: &mut impl Sink) {
    let cast = &*stage.cast;
    if let Subject::Call(facts) = &span.subject {
        // Rust code can raise its label at any time, and only a decision or a message says to what.
        span.asked
            .take_if(|_| facts.id.is_none() && facts.decision.is_none() && facts.edge.is_none());
        let tool = facts.tool.and_then(|tool| cast.tools.get(tool.index()));
        let is_known = |name: &str| {
            let mut targets = EDGE_CALLS.iter().filter_map(|(_, verb)| name.strip_prefix(verb));
            targets.any(|target| cast.agents.iter().any(|agent| **agent == *target))
                || cast.tools.iter().any(|(tool, _)| **tool == *name)
                || OWN_CALLS.contains(&name)
        };
        span.name = match (tool, facts.edge) {
            (Some((name, _)), _) => name.clone(),
            (_, Some(edge)) => edge_call(edge, cast),
            _ if is_known(&span.name) => span.name,
            _ => "unknown".into(),
        };
    }
    stage.end(span, sink);
}

fn edge_call(edge: CastEdge, cast: &Cast) -> Text {
    let verb = EDGE_CALLS.iter().find(|(kind, _)| *kind == edge.kind).map_or("", |(_, verb)| verb);
    format!("{verb}{}", named(&cast.agents, edge.to.index())).into()
}
