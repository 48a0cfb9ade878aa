//! A run's delegation tree, with what each task spent and said.

use std::collections::BTreeMap;

use remuda_policy::Masker;
use remuda_types::{EdgeKind, Label, Message, Opaque, Reply, RunId, Status, TaskId, Text, Usage};
use serde::Serialize;
use serde_json::Value;

use super::{
    CallId, History, TaskRecord, cut,
    task::{Entry, numbered},
};
use crate::JournalError;

/// How much of a task's text, or of why it ended, a line of the tree has.
const LINE_BYTES: usize = 200;

/// Which part of a run to show.
#[derive(Clone, Copy, Debug)]
pub struct Showing<'a> {
    /// Only the tasks of the input with this id.
    pub input: Option<&'a str>,
    /// Only this task, with its conversation, and those beneath it.
    pub task: Option<TaskId>,
    /// Whether every task has its conversation.
    pub transcripts: bool,
    /// The most tasks, and the most entries of each conversation: its latest.
    pub limit: usize,
}

/// A run, its agents and its tasks.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/history.md describes each field")]
pub struct Overview {
    pub run: RunId,
    pub team: Text,
    /// `None` until its latest session has ended.
    #[serde(skip)]
    pub status: Option<Status>,
    pub reason: Option<String>,
    pub output: Option<String>,
    pub principal: Option<Text>,
    pub started: Option<String>,
    pub seconds: f64,
    pub sessions: usize,
    pub inputs: usize,
    pub held: usize,
    pub simulated: bool,
    pub usage: Usage,
    pub agents: indexmap::IndexMap<Text, AgentLine>,
    /// Each task comes before those that it sent.
    pub tasks: Vec<TaskLine>,
    pub tasks_omitted: usize,
}

/// What one agent's tasks took, over the whole run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AgentLine {
    /// How many it had.
    pub tasks: u64,
    /// The sum of their times.
    pub seconds: f64,
    /// What they spent themselves.
    pub usage: Usage,
}

/// One task of the tree.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/history.md describes each field")]
pub struct TaskLine {
    pub task: TaskId,
    pub parent: Option<TaskId>,
    pub depth: usize,
    pub input: String,
    pub agent: Text,
    pub edge: Option<EdgeKind>,
    pub text: String,
    pub status: Option<Status>,
    pub reason: Option<String>,
    pub label: Label,
    pub seconds: f64,
    pub usage: Usage,
    /// With all tasks beneath it.
    pub subtree: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript: Option<Vec<Said>>,
    pub transcript_omitted: usize,
}

/// One entry of a conversation.
#[derive(Clone, Debug, Serialize)]
pub struct Said {
    /// `task`, `note`, `reasoning`, `reply`, `call`, `result` or `answer`.
    pub kind: &'static str,
    /// The call that it is, or is the result of, unless that was another task's.
    pub call: Option<CallId>,
    /// A call's tool, or a result's status.
    pub name: Option<String>,
    /// The words.
    pub text: String,
}

impl History {
    /// The run, with as much of its tree as `showing` asks for.
    pub fn show(&self, showing: Showing<'_>, masker: &Masker) -> Result<Overview, JournalError> {
        let (tasks, tasks_omitted) = self.tree(showing, masker)?;
        let report = self.summary.report(self.run.clone());
        let cast = &self.session().cast;
        let mut agents: indexmap::IndexMap<_, _> =
            cast.agents.iter().map(|name| (name.clone(), AgentLine::default())).collect();
        for task in self.tasks.values() {
            if let Some((_, agent)) = agents.get_index_mut(task.origin.agent.index()) {
                agent.tasks += 1;
                agent.seconds += task.time.as_secs_f64();
                agent.usage += task.usage;
            }
        }
        let mask = |text: Text| masker.mask(&text).into_owned();
        Ok(Overview {
            run: report.run,
            team: cast.team.clone(),
            status: self.summary.is_finished().then_some(report.status),
            reason: report.reason.map(mask),
            output: report.output.map(mask),
            principal: self.principal.clone(),
            started: self.events.first().map(|first| self.time(first)),
            seconds: report.elapsed.as_secs_f64(),
            sessions: self.sessions.len(),
            inputs: self.inputs.len(),
            held: report.approvals.len(),
            simulated: self.sessions.iter().any(|(.., session)| session.simulated),
            usage: report.usage,
            agents,
            tasks,
            tasks_omitted,
        })
    }

    fn tree(
        &self,
        showing: Showing<'_>,
        masker: &Masker,
    ) -> Result<(Vec<TaskLine>, usize), JournalError> {
        let lacks = |what: String| JournalError(format!("the run {} has no {what}", self.run));
        let input = showing.input.map(|id| {
            let found = self.inputs.iter().find(|(_, input)| &*input.id == id);
            found.map(|(input, _)| *input).ok_or_else(|| lacks(format!("input `{id}`")))
        });
        let input = input.transpose()?;
        let is_top = |task: &&TaskRecord| {
            showing.task.map_or(task.parent.is_none(), |only| task.origin.task == only)
                && input.is_none_or(|input| task.origin.input == input)
        };
        let mut stack: Vec<_> =
            self.tasks.values().rev().filter(is_top).map(|task| (task, 0)).collect();
        if let Some(task) = showing.task.filter(|_| stack.is_empty()) {
            return Err(lacks(format!(
                "task {}{}",
                task.0,
                input.map_or("", |_| " in that input")
            )));
        }
        // A task's id is above its sender's, so each total is whole before it is passed up.
        let mut subtrees = BTreeMap::<TaskId, Usage>::new();
        for (id, task) in self.tasks.iter().rev() {
            let total = subtrees.entry(*id).or_default();
            *total += task.usage;
            let total = *total;
            task.parent
                .into_iter()
                .for_each(|parent| *subtrees.entry(parent).or_default() += total);
        }
        let (mut lines, mut omitted) = (Vec::new(), 0);
        while let Some((task, depth)) = stack.pop() {
            stack.extend(
                task.children
                    .iter()
                    .rev()
                    .filter_map(|&child| Some((self.task(child)?, depth + 1))),
            );
            if lines.len() >= showing.limit {
                omitted += 1;
                continue;
            }
            let (id, brief) = (task.origin.task, |text: &str| cut(&masker.mask(text), LINE_BYTES));
            let said = (showing.transcripts || showing.task == Some(id))
                .then(|| task.transcript(showing.limit, masker));
            let (transcript, left_out) = said.unzip();
            let outcome = task.outcome.as_ref();
            lines.push(TaskLine {
                task: id,
                parent: task.parent,
                depth,
                input: brief(&self.input_id(task.origin.input)),
                agent: self.agent(task.origin.agent),
                edge: task.edge.and_then(|edge| Some(self.edge(edge, task.seq)?.kind)),
                text: brief(&task.text),
                status: outcome.map(|outcome| outcome.status),
                reason: outcome.and_then(|outcome| outcome.reason.as_deref()).map(brief),
                label: task
                    .label_before(u64::MAX)
                    .join(outcome.map_or(Label::CLEAN, |outcome| outcome.label)),
                seconds: task.time.as_secs_f64(),
                usage: task.usage,
                subtree: subtrees.get(&id).copied().unwrap_or_default(),
                transcript,
                transcript_omitted: left_out.unwrap_or(0),
            });
        }
        Ok((lines, omitted))
    }
}

impl Said {
    fn new(kind: &'static str, text: &str) -> Self {
        Self { kind, call: None, name: None, text: text.into() }
    }
}

impl TaskRecord {
    /// The latest `limit` entries of its conversation, and how many come before them.
    fn transcript(&self, limit: usize, masker: &Masker) -> (Vec<Said>, usize) {
        let mut said = Vec::new();
        for message in &self.history {
            match message {
                Message::User(text) => said.push(Said::new("task", text)),
                Message::Assistant(reply) => self.tell_reply(reply, None, &mut said),
                Message::Result { content, .. } => said.push(Said::new("result", content)),
            }
        }
        said.push(Said::new("task", &self.text));
        for entry in &self.entries {
            match entry {
                Entry::Reply(reply, first) => self.tell_reply(reply, *first, &mut said),
                Entry::Told(text) => said.push(Said::new("note", text)),
                // The task comes first, and then the note on what was taken out, if anything was.
                Entry::Compacted(messages) => said.push(match messages.get(1) {
                    Some(Message::User(note)) => Said::new("compacted", note),
                    _ => Said::new("compacted", "The latest results were cut."),
                }),
                Entry::Call(call) => {
                    self.call(*call).into_iter().for_each(|made| {
                        self.tell_call(Some(*call), &made.name, &made.arguments, &mut said)
                    });
                }
            }
        }
        let answer = self.outcome.as_ref().and_then(|outcome| outcome.output.as_deref());
        let is_new = |answer: &&str| {
            said.last().is_none_or(|last| last.kind != "reply" || last.text != *answer)
        };
        said.extend(answer.filter(is_new).map(|answer| Said::new("answer", answer)));
        let omitted = said.len().saturating_sub(limit);
        let masked = |said: Said| Said {
            text: masker.mask(&said.text).into_owned(),
            name: said.name.map(|name| masker.mask(&name).into_owned()),
            ..said
        };
        (said.into_iter().skip(omitted).map(masked).collect(), omitted)
    }

    fn tell_reply(&self, reply: &Reply, first: Option<u32>, said: &mut Vec<Said>) {
        said.extend(
            reply.opaque.iter().flat_map(reasoning).map(|text| Said::new("reasoning", &text)),
        );
        said.extend((!reply.text.is_empty()).then(|| Said::new("reply", &reply.text)));
        for (at, call) in reply.calls.iter().enumerate() {
            self.tell_call(numbered(first, at), &call.name, &call.arguments, said);
        }
    }

    fn tell_call(&self, number: Option<u32>, name: &str, arguments: &str, said: &mut Vec<Said>) {
        let call = number.map(|call| CallId { task: self.origin.task, call });
        said.push(Said { call, name: Some(name.into()), ..Said::new("call", arguments) });
        let result = number.and_then(|call| self.result(call));
        said.extend(result.map(|result| Said {
            call,
            name: Some(result.status.to_string()),
            ..Said::new("result", &result.content)
        }));
    }
}

/// The readable reasoning among a provider's own fields, without signatures or encrypted blocks.
fn reasoning(opaque: &Opaque) -> Vec<String> {
    fn gather(name: &str, value: &Value, found: &mut Vec<String>) {
        let is_prose = ["reasoning", "think", "thought", "text", "summary"]
            .iter()
            .any(|word| name.contains(word))
            && !["signature", "encrypted", "opaque"].iter().any(|word| name.contains(word));
        match value {
            Value::String(text) if is_prose && !text.is_empty() => found.push(text.clone()),
            Value::Array(items) => items.iter().for_each(|item| gather(name, item, found)),
            Value::Object(members) => {
                members.iter().for_each(|(name, value)| gather(name, value, found))
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    gather("", &serde_json::from_str(&opaque.fields).unwrap_or_default(), &mut found);
    // Some servers give the same words under two names.
    found.dedup();
    found
}
