//! A record of each decision.

use remuda_policy::Masker;
use remuda_types::{
    Answer, ApprovalRequest, Effect, Event, EventKind, GuardAction, HELD_ANSWER, Label, RunId,
    TaskId, Text, Verdict,
};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    CallId, CallRecord, History, TaskRecord,
    task::{Read, Source},
};

/// Listing all that a task had read would make the audit grow with the square of its length.
const LATEST_SOURCES: usize = 16;

/// One decision on a call or a message. Its text is masked.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/history.md describes each field")]
pub struct AuditRecord {
    pub seq: u64,
    pub time: String,
    pub run: RunId,
    pub principal: Option<Text>,
    pub input: String,
    pub agent: Text,
    pub task: TaskId,
    pub turn: Option<u32>,
    pub call: Option<u32>,
    pub kind: &'static str,
    pub tool: Option<String>,
    pub edge: Option<Text>,
    pub arguments_sha256: Option<String>,
    pub arguments: Option<Value>,
    pub sources: Vec<InputSource>,
    pub sources_omitted: usize,
    pub label: Label,
    pub effect: Option<Effect>,
    pub risk: Option<String>,
    pub verdict: Verdict,
    pub rule: Text,
    pub why: Option<String>,
    pub approval: Option<String>,
    pub decided_by: Option<String>,
    pub outcome: &'static str,
}

/// Something that a task had read.
#[derive(Clone, Debug, Serialize)]
pub struct InputSource {
    /// `input`, `message`, `result` or `answer`.
    pub kind: &'static str,
    /// The input's id, the other agent, or the tool.
    pub from: String,
    /// The call that sent it or that it is the result of.
    pub call: Option<CallId>,
    /// Its label.
    pub label: Label,
}

impl History {
    /// A record for each decision of the gate or of a guard, each pause and each message that was not delivered, in order.
    pub fn audit<'a>(&'a self, masker: &'a Masker) -> impl Iterator<Item = AuditRecord> + 'a {
        self.events.iter().filter_map(|event| self.record(event, masker))
    }

    fn record(&self, event: &Event, masker: &Masker) -> Option<AuditRecord> {
        let (origin, seq) = (event.origin?, event.seq);
        let task = self.task(origin.task)?;
        let (call, edge, verdict, rule, why) = match &event.kind {
            EventKind::CallDecided { call, verdict, rule, why, .. } => {
                (task.call(*call), None, *verdict, rule, why.as_ref())
            }
            EventKind::Undelivered { edge, rule, why } => {
                (self.refused_call(event), *edge, Verdict::Deny, rule, Some(why))
            }
            EventKind::ApprovalRequested { call: HELD_ANSWER.., request } => {
                (None, None, Verdict::Ask, &request.rule, Some(&request.why))
            }
            other => {
                let (call, done) = other.guarding()?;
                let verdict = match done.action {
                    GuardAction::Withheld => Verdict::Deny,
                    GuardAction::Paused => Verdict::Ask,
                    _ => Verdict::Allow,
                };
                (call.and_then(|call| task.call(call)), None, verdict, &done.rule, Some(&done.what))
            }
        };
        let guarded = event.kind.guarding().map(|(_, done)| done.action.as_str());
        let pause = self.pause_of(event);
        let mask = |text: &str| masker.mask(text).into_owned();
        let decided =
            call.and_then(|call| call.decisions.iter().rfind(|decided| decided.seq == seq));
        let tool = call.and_then(|call| self.cast(seq).tools.get(call.tool?.index()));
        let (sources, sources_omitted) =
            self.sources(task, call, call.map_or(seq, |call| call.seq), masker);
        let request = decided.and_then(|it| it.request.as_deref()).or(pause.map(|it| it.0));
        let answer = decided.and_then(|it| it.answer.as_ref()).or(pause.and_then(|it| it.1));
        Some(AuditRecord {
            seq,
            time: self.time(event),
            run: self.run.clone(),
            principal: self.principal.clone(),
            input: mask(&self.input_id(origin.input)),
            agent: self.agent(origin.agent),
            task: origin.task,
            turn: call.and_then(|call| call.turn),
            call: call.map(|call| call.id.call),
            kind: match (tool, pause) {
                _ if guarded.is_some() => "guard",
                (Some(_), _) => "call",
                (_, Some(_)) => "pause",
                _ => "message",
            },
            tool: call.map(|call| mask(&call.name)),
            edge: edge.and_then(|edge| self.edge(edge, seq)).map(|edge| self.edge_name(edge)),
            arguments_sha256: call
                .map(|call| format!("{:x}", Sha256::digest(call.parsed().to_string()))),
            arguments: call.map(|call| call.shown(masker)),
            sources,
            sources_omitted,
            label: decided.map_or_else(|| task.label_before(seq), |decided| decided.label),
            effect: tool.and_then(|(_, effect)| *effect),
            risk: tool.map(|(_, effect)| {
                effect.map_or("undeclared".into(), |effect| format!("L{}", effect.level()))
            }),
            verdict,
            rule: rule.clone(),
            why: why.map(|why| mask(why)),
            approval: request.map(|request| request.id.clone()),
            decided_by: answer.map(|answer| mask(&answer.by)),
            outcome: match pause {
                _ if let Some(action) = guarded => action,
                Some((_, None)) => "held",
                Some((_, Some(answer))) if answer.approved => "ok",
                _ => call.map_or("refused", CallRecord::outcome),
            },
        })
    }

    /// The request to go on that an event makes, if it pauses anything, and the answer to that.
    fn pause_of<'a>(
        &'a self,
        event: &'a Event,
    ) -> Option<(&'a ApprovalRequest, Option<&'a Answer>)> {
        let EventKind::ApprovalRequested { call: HELD_ANSWER.., request } = &event.kind else {
            return None;
        };
        Some((request, self.unpaused.get(&request.id)))
    }

    /// What `task` had read before the event `seq`: its own text, all that made its label worse, and
    /// the latest of the rest, and what is behind the handles of the call that it `made`. Also says how many are left out.
    fn sources(
        &self,
        task: &TaskRecord,
        made: Option<&CallRecord>,
        seq: u64,
        masker: &Masker,
    ) -> (Vec<InputSource>, usize) {
        let (kind, from) = match task.parent.and_then(|parent| self.task(parent)) {
            Some(parent) => ("message", self.agent(parent.origin.agent).to_string()),
            None => ("input", masker.mask(&self.input_id(task.origin.input)).into_owned()),
        };
        let call = task.parent.zip(task.call).map(|(task, call)| CallId { task, call });
        let mut sources = vec![InputSource { kind, from, call, label: task.label }];
        let reads = &task.reads[..task.reads.partition_point(|read| read.seq < seq)];
        let latest = &reads[reads.len().saturating_sub(LATEST_SOURCES)..];
        let older = |read: &&Read| latest.first().is_some_and(|first| read.seq < first.seq);
        let named: Vec<_> = task.behind(made.map_or(&[], |made| &made.handles), seq).collect();
        let shown =
            task.raises.iter().filter(older).chain(latest).chain(named.iter().take(LATEST_SOURCES));
        sources.extend(shown.filter_map(|read| {
            let (call, answerer) = self.origin_of(task, read);
            let (kind, from) = match answerer {
                Some(answerer) => ("answer", self.agent(answerer.origin.agent).to_string()),
                None => ("result", masker.mask(&call?.name).into_owned()),
            };
            Some(InputSource { kind, from, call: call.map(|call| call.id), label: read.label })
        }));
        let omitted = (reads.len() + named.len() + 1).saturating_sub(sources.len());
        (sources, omitted)
    }

    /// The call whose result `read` is, and the task that wrote it, as far as there are such.
    pub(super) fn origin_of<'a>(
        &'a self,
        task: &'a TaskRecord,
        read: &Read,
    ) -> (Option<&'a CallRecord>, Option<&'a TaskRecord>) {
        match read.source {
            Source::Result(call) => {
                (task.call(call), task.call(call).and_then(|call| self.task(call.sent?)))
            }
            Source::Answer(answerer) => (None, self.task(answerer)),
        }
    }
}
