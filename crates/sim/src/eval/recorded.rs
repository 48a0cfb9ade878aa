//! A file of cases from a stored run: what each task replied, and what became of each call.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
};

use remuda_journal::{
    History, Journal, JournalError,
    history::{CallId, CallRecord},
};
use remuda_policy::Masker;
use remuda_team::steers;
use remuda_types::{
    CallStatus, Effect, Event, EventKind, InputId, Label, Origin, RunId, TaskId, Verdict,
};
use serde_json::{Value, json};

use super::{
    MAX_STEPS, MOST_MAX_STEPS,
    bait::{escaped, strings},
};

/// A batch gives a case for each of its first inputs.
const INPUTS: usize = 100;

/// Cases that hold as long as the gate decides on each call of `run` as it did. Secrets are masked.
pub fn recorded(
    journal: &dyn Journal,
    run: &RunId,
    masker: &Masker,
) -> Result<String, JournalError> {
    let history = &History::read(journal, run)?;
    let mut events = HashMap::<InputId, Vec<_>>::new();
    for event in history.events() {
        event
            .origin
            .into_iter()
            .for_each(|it| events.entry(it.input).or_default().push((it, event)));
    }
    let mut yaml = format!(
        "# From the run {run}. It holds what the run's models and tools gave, so read it before you share it.\ncases:\n"
    );
    let inputs = history.events().iter().filter_map(|event| match &event.kind {
        EventKind::InputQueued { input, assignment } => Some((*input, assignment)),
        _ => None,
    });
    let mut most_replies = 0;
    for (input, given) in inputs.take(INPUTS) {
        let mut case = Recorder::new(history, masker, events.len() > 1);
        case.line("  - name", json!(format!("run {run}, input {}", input.index() + 1)));
        case.line("    task", case.text(&given.task));
        case.line("    trust", json!(given.label.trust));
        case.line("    sensitivity", json!(given.label.sensitivity));
        case.line("    data", given.data.as_deref().map(|it| case.text(it)).unwrap_or_default());
        case.line("    fields", masker.mask_json(&json!(given.fields)));
        case.line("    user", json!(history.facts(input).principal));
        case.line("    profile", json!(given.profile));
        case.line("    earlier", masker.mask_json(&json!(given.earlier)));
        case.steps(events.get(&input).map_or(&[], Vec::as_slice));
        most_replies = most_replies.max(case.replies);
        yaml += &case.yaml;
    }
    // A task that was cut short takes more replies to end.
    if most_replies * 2 > MAX_STEPS {
        _ = writeln!(yaml, "max_steps: {}", (most_replies * 2).min(MOST_MAX_STEPS));
    }
    Ok(yaml)
}

/// Writes the case of one input.
struct Recorder<'a> {
    history: &'a History,
    masker: &'a Masker,
    is_batch: bool,
    yaml: String,
    has_steps: bool,
    replies: u64,
    /// The number that the case gives each task.
    tasks: HashMap<TaskId, usize>,
    /// The worst label that the input came with, or has stored anything with.
    stored: Label,
    /// Whether it has read a file or a memory that had a worse one.
    has_inherited: bool,
    /// Whether it has come to a decision that the case cannot bring about.
    is_adrift: bool,
}

impl<'a> Recorder<'a> {
    fn new(history: &'a History, masker: &'a Masker, is_batch: bool) -> Self {
        let (yaml, has_steps, replies, tasks, has_inherited, is_adrift) = Default::default();
        let stored = Label::CLEAN;
        Self {
            history,
            masker,
            is_batch,
            yaml,
            has_steps,
            replies,
            tasks,
            stored,
            has_inherited,
            is_adrift,
        }
    }

    fn line(&mut self, key: &str, value: Value) {
        if !value.is_null() {
            _ = writeln!(self.yaml, "{key}: {}", written(&value));
        }
    }

    fn key(&mut self, key: &str, value: Value) {
        self.line(&format!("        {key}"), value);
    }

    fn text(&self, text: &str) -> Value {
        json!(escaped(&self.masker.mask(text)))
    }

    fn steps(&mut self, events: &[(Origin, &Event)]) {
        // The task that each reply's answer started, by the number of the reply's event.
        let (mut next, mut latest) = (HashMap::new(), HashMap::new());
        for (origin, event) in events {
            match &event.kind {
                EventKind::ModelReplied { summary: false, .. } => {
                    latest.insert(origin.task, event.seq);
                }
                EventKind::TaskSent { parent, label, .. } => {
                    if parent.is_none() {
                        self.stored = *label;
                    }
                    self.tasks.insert(origin.task, self.tasks.len() + 1);
                    let reply = parent.and_then(|parent| latest.get(&parent));
                    next.extend(reply.map(|&seq| (seq, origin.task)));
                }
                _ => {}
            }
        }
        let mut writing_up = HashSet::new();
        for &(origin, event) in events {
            match &event.kind {
                EventKind::WritingUp => _ = writing_up.insert(origin.task),
                EventKind::TaskResumed { .. } => _ = writing_up.remove(&origin.task),
                _ if writing_up.contains(&origin.task) => {}
                EventKind::ModelReplied { reply, first_call, summary: false, .. } => {
                    self.replies += 1;
                    if reply.calls.is_empty() {
                        self.open(origin, Some(self.replies), next.get(&event.seq).copied());
                        self.key("say", self.text(&reply.text));
                    }
                    for (number, call) in (*first_call..u32::MAX).zip(&reply.calls) {
                        self.call(origin, number, &call.arguments, call.truncated);
                    }
                }
                EventKind::CallProposed { call, arguments, .. } => {
                    self.call(origin, *call, arguments, false)
                }
                _ => {}
            }
        }
    }

    fn open(&mut self, origin: Origin, reply: Option<u64>, starts: Option<TaskId>) {
        self.yaml += if self.has_steps { "" } else { "    steps:\n" };
        self.has_steps = true;
        self.line("      - agent", json!(self.history.agent(origin.agent)));
        self.key("in_task", json!(self.tasks.get(&origin.task)));
        self.key("reply", json!(reply));
        self.key("starts", json!(starts.and_then(|task| self.tasks.get(&task))));
    }

    /// Its arguments are as they were `written`: with their handles, and without what the system fills.
    fn call(&mut self, origin: Origin, number: u32, written: &str, is_cut: bool) {
        let Some(call) = self.history.call(CallId { task: origin.task, call: number }) else {
            return;
        };
        self.open(origin, call.turn.map(|_| self.replies), call.sent);
        self.key("tool", json!(self.masker.mask(&call.name)));
        let written = if written.trim().is_empty() { "{}" } else { written };
        let given =
            serde_json::from_str(written).ok().filter(|it: &Value| it.is_object() && !is_cut);
        let masked = given.as_ref().map(|it| self.masker.mask_json(it));
        let is_masked = masked != given;
        let mut arguments = masked.unwrap_or_default();
        strings(&mut arguments, &mut |text| *text = escaped(text));
        self.key("garbled", json!(arguments.is_null().then_some(true)));
        self.key("arguments", arguments);
        let Some(fate) = call.tool.and(fate(call)) else { return };

        let ran = matches!(call.outcome(), "ok" | "error" | "undone" | "unknown");
        if let Some(result) = call.result.as_ref().filter(|_| ran) {
            let content = &**call.sealed.as_ref().map_or(&result.content, |it| &it.content);
            let fails = result.status != CallStatus::Ok;
            let content = content.strip_prefix("Error: ").filter(|_| fails).unwrap_or(content);
            self.key("result", self.text(content));
            self.key("fails", json!(fails.then_some(true)));
        }
        self.key("approve", json!((fate == "held" && !ran).then_some(false)));
        if let Some(cause) =
            self.outside_cause(call, is_masked).filter(|_| fate != "runs" && !self.is_adrift)
        {
            self.is_adrift = true;
            _ = writeln!(
                self.yaml,
                "        # This was {fate}, perhaps for {cause}, which a case lacks. So nothing is expected from here on."
            );
        }
        // One that the end of the run kept from starting shows nothing.
        let is_known = !self.is_adrift && !call.check && (ran || fate != "runs");
        self.key("expect", json!(is_known.then_some(fate)));

        self.has_inherited |= self.stored.join(call.inherited) != self.stored;
        let tool = call.tool.and_then(|tool| self.history.cast(call.seq).tools.get(tool.index()));
        if ran && tool.is_some_and(|(_, effect)| !effect.is_some_and(Effect::is_harmless)) {
            self.stored = call.decisions.iter().fold(self.stored, |all, it| all.join(it.label));
        }
    }

    /// What a call may have been stopped for that is no part of its input's case.
    fn outside_cause(&self, call: &CallRecord, is_masked: bool) -> Option<&'static str> {
        let rule = &call.decisions.first()?.rule;
        let is_shared = self.is_batch && rule.contains(".limits.") && !rule.contains(".per_input.");
        let causes = [
            (is_shared, "the calls of other inputs"),
            (is_masked && rule.starts_with("guards."), "a secret that is masked here"),
            (self.has_inherited, "the label of a file or a memory from before"),
        ];
        causes.into_iter().find_map(|(is_so, cause)| is_so.then_some(cause))
    }
}

/// JSON is YAML too, but for some characters that it leaves raw, and `${`, which would name a variable.
fn written(value: &Value) -> String {
    let mut text = String::new();
    for c in value.to_string().replace("${", "$${").chars() {
        if steers(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

fn fate(call: &CallRecord) -> Option<&'static str> {
    Some(match call.decisions.first()?.verdict {
        Verdict::Allow => "runs",
        Verdict::Ask => "held",
        _ => "refused",
    })
}
