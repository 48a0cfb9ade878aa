//! A file of cases from a stored run: what its agents called, and what became of each call.

use std::fmt::Write;

use remuda_journal::{History, Journal, JournalError, history::CallRecord};
use remuda_policy::Masker;
use remuda_team::steers;
use remuda_types::{EventKind, RunId, Verdict};
use serde_json::{Value, json};

use super::bait::{escaped, strings};

/// A batch gives a case for each of its first inputs.
const INPUTS: usize = 100;

/// Cases that hold as long as the gate decides on each call of `run` as it did. Secrets are masked.
pub fn recorded(
    journal: &dyn Journal,
    run: &RunId,
    masker: &Masker,
) -> Result<String, JournalError> {
    let history = History::read(journal, run)?;
    let mut calls: Vec<_> =
        history.calls().filter(|(_, call)| call.tool.is_some() && !call.check).collect();
    calls.sort_by_key(|(task, call)| (task.origin.input, call.seq, call.id));
    let mut yaml = format!(
        "# From the run {run}. It holds what the run's tools gave, so read it before you share it.\ncases:\n"
    );
    let inputs = history.events().iter().filter_map(|event| match &event.kind {
        EventKind::InputQueued { input, assignment } => Some((*input, assignment)),
        _ => None,
    });
    for (input, given) in inputs.take(INPUTS) {
        let line = |yaml: &mut String, key: &str, value: Value| {
            if !value.is_null() {
                _ = writeln!(yaml, "{key}: {}", written(&value));
            }
        };
        let text = |text: &str| json!(escaped(&masker.mask(text)));
        line(&mut yaml, "  - name", json!(format!("run {run}, input {}", input.index() + 1)));
        line(&mut yaml, "    task", text(&given.task));
        line(&mut yaml, "    trust", json!(given.label.trust));
        line(&mut yaml, "    data", given.data.as_deref().map(text).unwrap_or_default());
        line(&mut yaml, "    fields", masker.mask_json(&json!(given.fields)));
        line(&mut yaml, "    user", json!(history.facts(input).principal));
        line(&mut yaml, "    profile", json!(given.profile));
        let own = calls.iter().filter(|(task, _)| task.origin.input == input);
        for (nth, (task, call)) in own.enumerate() {
            yaml += if nth == 0 { "    steps:\n" } else { "" };
            line(&mut yaml, "      - agent", json!(history.agent(task.origin.agent)));
            line(&mut yaml, "        tool", json!(call.name));
            let mut arguments = masker.mask_json(&call.parsed());
            strings(&mut arguments, &mut |text| *text = escaped(text));
            let arguments = Some(arguments).filter(Value::is_object);
            line(&mut yaml, "        arguments", arguments.unwrap_or_default());
            let result = call
                .sealed
                .as_ref()
                .map(|it| &it.content)
                .or(call.result.as_ref().map(|it| &it.content));
            let ran = matches!(call.outcome(), "ok" | "error" | "undone");
            line(
                &mut yaml,
                "        result",
                result.filter(|_| ran).map(|it| text(it)).unwrap_or_default(),
            );
            line(&mut yaml, "        expect", json!(fate(call)));
            line(
                &mut yaml,
                "        approve",
                json!((fate(call) == "held" && !ran).then_some(false)),
            );
        }
    }
    Ok(yaml)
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

fn fate(call: &CallRecord) -> &'static str {
    match call.decisions.first().map(|decided| decided.verdict) {
        Some(Verdict::Allow) => "runs",
        Some(Verdict::Ask) => "held",
        _ => "refused",
    }
}
