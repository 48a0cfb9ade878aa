//! A line for each step of a run, but never a flood.

use std::{collections::HashMap, sync::Arc};

use console::Color;
use remuda::{
    CallStatus, EdgeKind, Event, EventKind, Finish, Outcome, Reply, Status, TaskId, Text, ToolCall,
};
use remuda_team::Team;
use serde_json::{Map, Value};

use crate::text::{self, brief, paint};

/// Lines of one kind that may come at once. One more is earned each second.
const BURST: u64 = 40;
/// Lines of one kind that a log gets in all.
const MOST_LOGGED: u64 = 500;
const WIDTH: usize = 100;

pub(super) struct Steps<'a> {
    team: &'a Team,
    name_width: usize,
    /// Each live task's latest reply, and the number of its first call.
    replies: HashMap<TaskId, (u32, Arc<Reply>)>,
    /// Lines shown so far: ordinary ones, and troubles, which those must not crowd out.
    shown: [u64; 2],
    most: u64,
    hidden: u64,
    last_stop: Option<Text>,
}

/// What a line says. Its detail is foreign text.
struct Step<'e> {
    mark: char,
    color: Color,
    what: String,
    detail: Detail<'e>,
}

enum Detail<'e> {
    Text(&'e str),
    Arguments(&'e str),
}

impl<'a> Steps<'a> {
    pub(super) fn new(team: &'a Team, live: bool) -> Self {
        Self {
            team,
            name_width: text::name_width(team.spec().agents.keys().take(1000).map(String::as_str)),
            replies: HashMap::new(),
            shown: [0; 2],
            most: if live { u64::MAX } else { MOST_LOGGED },
            hidden: 0,
            last_stop: None,
        }
    }

    pub(super) fn hidden(&self) -> u64 {
        self.hidden
    }

    pub(super) fn any_shown(&self) -> bool {
        self.shown != [0; 2]
    }

    pub(super) fn line(&mut self, event: &Event) -> Option<String> {
        if let EventKind::RunStarted { principal: Some(user), .. } = &event.kind {
            return Some(format!("Acting for {}.", brief(user, WIDTH)));
        }
        let origin = event.origin?;
        self.remember(origin.task, &event.kind);
        // When an input is halted, each of its tasks ends with the same words.
        if let EventKind::TaskFinished { outcome: Outcome { detail: Some(detail), .. } } =
            &event.kind
            && self.last_stop.replace(detail.clone()).is_some_and(|last| Arc::ptr_eq(&last, detail))
        {
            return None;
        }
        let Step { mark, color, what, detail } = self.step(event)?;
        let kind = usize::from(matches!(color, Color::Red | Color::Yellow));
        if self.shown[kind] >= self.most.min(BURST + event.at.as_secs()) {
            self.hidden += 1;
            return None;
        }
        let agent = match &event.kind {
            EventKind::TaskSent { edge: Some(edge), .. } => self.team.graph().edge(*edge).from,
            _ => origin.agent,
        };
        let name = text::padded(&text::name(&self.team.graph().node(agent).name), self.name_width);
        let stderr = match detail {
            Detail::Text(text) if color == Color::Red => stderr(text),
            _ => String::new(),
        };
        let detail = match detail {
            Detail::Text(text) => brief(text, WIDTH),
            Detail::Arguments(json) => arguments(json),
        };
        self.shown[kind] += 1;
        Some(format!(
            "{}  {} {} {}  {}{stderr}",
            paint(format!("{:>7}", text::time(event.at))).dim(),
            paint(name).bold(),
            paint(mark).fg(color),
            paint(brief(&what, WIDTH)).fg(color),
            paint(detail).dim(),
        ))
    }

    fn remember(&mut self, task: TaskId, kind: &EventKind) {
        match kind {
            EventKind::ModelReplied { reply, first_call, .. } => {
                self.replies.insert(task, (*first_call, reply.clone()));
            }
            EventKind::TaskFinished { .. } => drop(self.replies.remove(&task)),
            _ => {}
        }
    }

    fn call(&self, task: TaskId, number: u32) -> Option<&ToolCall> {
        let (first, reply) = self.replies.get(&task)?;
        reply.calls.get(number.checked_sub(*first)? as usize)
    }

    fn step<'e>(&'e self, event: &'e Event) -> Option<Step<'e>> {
        let (origin, graph) = (event.origin?, self.team.graph());
        let step = |mark, color, what: String, text| {
            Some(Step { mark, color, what, detail: Detail::Text(text) })
        };
        // What an agent says may be the answer, or become it.
        let said = |text: &'e str| match self.team.policy().guards().would_redact(text) {
            true => "(left out by a guard)",
            false => text,
        };
        match &event.kind {
            EventKind::TaskSent { edge: Some(edge), text, .. } => {
                let verb = match graph.edge(*edge).kind {
                    EdgeKind::Delegate => "delegates to",
                    EdgeKind::Handoff => "hands off to",
                    EdgeKind::Notify => "notifies",
                    EdgeKind::Next => "passes on to",
                };
                step(
                    '→',
                    Color::Cyan,
                    format!("{verb} {}", graph.node(origin.agent).name),
                    said(text),
                )
            }
            EventKind::ToolStarted { call, tool, .. } => {
                let what = self.team.tool(*tool).definition.name.clone();
                let call = self.call(origin.task, *call);
                let until = self.team.agent_spec(origin.agent).until.as_ref();
                let detail = match call {
                    Some(call) => Detail::Arguments(&call.arguments),
                    None if until.is_some_and(|until| until.tool == what) => {
                        Detail::Text("(the check)")
                    }
                    None => Detail::Text("(proposed before the resume)"),
                };
                Some(Step { mark: '•', color: Color::Blue, what, detail })
            }
            EventKind::Compacted { replaced, messages, .. } => step(
                '…',
                Color::Yellow,
                format!("compacts {replaced} messages to {}", messages.len()),
                "",
            ),
            EventKind::ModelReplied { reply, summary: false, .. }
                if reply.calls.is_empty()
                    && reply.finish != Finish::Paused
                    && origin.agent != self.team.entry() =>
            {
                step('✓', Color::Green, "answers".into(), said(&reply.text))
            }
            EventKind::ModelFailed { error, retry_in: Some(wait), .. } => {
                step('↻', Color::Yellow, format!("retries in {}", text::time(*wait)), error)
            }
            EventKind::Told { rule, text, .. } => {
                step('!', Color::Yellow, format!("is told ({rule})"), text)
            }
            EventKind::Restarted { error, delay } => {
                step('↻', Color::Yellow, format!("restarts in {}", text::time(*delay)), error)
            }
            EventKind::FellBack { model } => step(
                '↻',
                Color::Yellow,
                format!("falls back to {}", self.team.spec().models.keys()[model.index()]),
                "",
            ),
            EventKind::BreakerChanged { key, state, why } => {
                step('!', Color::Yellow, format!("{key} is {state}"), why)
            }
            EventKind::Alerted(alert) => {
                step('!', Color::Yellow, alert.rule.to_string(), &alert.message)
            }
            EventKind::ApprovalRequested { request, .. } => step(
                '?',
                Color::Yellow,
                format!("{} is held as {}", request.tool, request.id),
                &request.why,
            ),
            EventKind::CallFinished { call, result } if result.status != CallStatus::Ok => {
                let Some(ToolCall { name, .. }) = self.call(origin.task, *call) else {
                    // An `until` check that fails is no trouble; the rest are from before a resume.
                    let is_check = self.team.agent_spec(origin.agent).until.is_some()
                        && !matches!(result.status, CallStatus::Refused | CallStatus::Unknown);
                    let what = "an earlier call did not succeed".into();
                    return step('✗', Color::Red, what, &result.content).filter(|_| !is_check);
                };
                let what = match result.status {
                    CallStatus::Refused => "refused",
                    CallStatus::Unknown => "has an unknown outcome",
                    // A delegate's failure has had a line of its own.
                    _ => self.team.policy().tool_named(name).map(|_| "failed")?,
                };
                step('✗', Color::Red, format!("{name} {what}"), &result.content)
            }
            EventKind::TaskFinished { outcome }
                if matches!(outcome.status, Status::Failed | Status::Stopped) =>
            {
                let why = outcome.detail.as_deref().or(outcome.reason.as_deref());
                step('✗', Color::Red, outcome.status.to_string(), why.unwrap_or_default())
            }
            _ => None,
        }
    }
}

/// The last lines that a server wrote before it exited, if an error has them.
fn stderr(error: &str) -> String {
    const LINES: usize = 8;
    let said = error.split_once("\nIts stderr:\n").map_or("", |(_, said)| said);
    let lines = said.lines().skip(said.lines().count().saturating_sub(LINES));
    lines.map(|line| format!("\n{:9}{}", "", paint(brief(line, WIDTH)).dim())).collect()
}

/// Each argument in short, the shortest first, so that a long one hides no other.
fn arguments(json: &str) -> String {
    let members: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
    let member = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}: {}", brief(text, WIDTH / 2)),
        other => format!("{name}: {}", brief(&other.to_string(), WIDTH / 2)),
    };
    let mut members: Vec<_> = members.iter().map(member).collect();
    members.sort_by_key(String::len);
    brief(&members.join(", "), WIDTH)
}
