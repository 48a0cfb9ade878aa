//! The script of a team file, and what an agent does that has none.

use std::cell::OnceCell;

use indexmap::IndexMap;
use remuda_team::{CallSpec, Each, ModelSpec, StepSpec};
use serde_json::{Map, Value, json};

use super::{Script, Step, Turn};

/// The `script` of a model in a team file.
pub struct Steps(IndexMap<String, Vec<StepSpec>>);

impl Steps {
    /// The script that `spec` has.
    pub fn new(spec: &ModelSpec) -> Self {
        let mut script = spec.script.clone();
        for when in script.values_mut().flatten().filter_map(|step| step.when.as_mut()) {
            *when = when.to_lowercase();
        }
        Self(script)
    }
}

impl Script for Steps {
    fn reply(&self, turn: &Turn<'_>) -> Step {
        let Some(steps) = self.0.get(turn.agent()) else { return improvise(turn) };
        let (number, task) = (turn.number(), OnceCell::new());
        let applies = |step: &&StepSpec| {
            let holds =
                |words: &str| task.get_or_init(|| turn.task().to_lowercase()).contains(words);
            step.when.as_deref().is_none_or(holds)
        };
        let mut steps = steps.iter().filter(applies).enumerate();
        match steps.find(|(place, step)| *place == number || step.repeat) {
            Some((_, step)) => take(step, turn),
            None if turn.results().is_empty() => Step::say(turn.summary()),
            None => Step::say(turn.results().join("\n")),
        }
    }
}

/// Passes the task on at the first turn, if there is anyone to pass it to, and then answers.
fn improvise(turn: &Turn<'_>) -> Step {
    let edges = |kind| turn.tools().iter().filter(move |tool| tool.name.starts_with(kind));
    let mut step = Step::default();
    if turn.number() == 0 {
        let handoff =
            edges("handoff_to_").next().filter(|_| edges("delegate_to_").next().is_none());
        for edge in edges("delegate_to_").chain(handoff) {
            step = step.and_call(&edge.name, json!({"task": turn.task()}));
        }
    }
    if step.calls.is_empty() { Step::say(turn.summary()) } else { step }
}

fn take(spec: &StepSpec, turn: &Turn<'_>) -> Step {
    if let Some(status) = spec.fail {
        return Step::fail(status);
    }
    let blanks = Blanks { turn, item: None };
    let mut step = Step::say(blanks.text(spec.say.as_deref().unwrap_or_default()));
    let mut written = 0usize;
    for CallSpec { tool, arguments, each } in &spec.calls {
        for item in blanks.items(each.as_ref()) {
            // What is past the output cap would be cut anyway, however large `each` is.
            if written > turn.room {
                return step;
            }
            let arguments = Blanks { turn, item: item.as_deref() }.object(arguments).to_string();
            written += tool.len() + arguments.len();
            step.calls.push((tool.clone(), arguments));
        }
    }
    step
}

/// Fills in `{{name}}`. What is filled in is not read again, so a result cannot add blanks or JSON.
struct Blanks<'a> {
    turn: &'a Turn<'a>,
    item: Option<&'a str>,
}

impl Blanks<'_> {
    fn items(&self, each: Option<&Each>) -> Box<dyn Iterator<Item = Option<String>>> {
        match each {
            None => Box::new([None].into_iter()),
            Some(Each::Count(count)) => Box::new((1..=*count).map(|n| Some(n.to_string()))),
            Some(Each::Lines(template)) => {
                let text = self.text(template);
                let lines = text.lines().filter(|line| !line.trim().is_empty());
                Box::new(lines.map(|line| Some(line.into())).collect::<Vec<_>>().into_iter())
            }
        }
    }

    fn object(&self, members: &Map<String, Value>) -> Value {
        members.iter().map(|(name, value)| (name.clone(), self.value(value))).collect()
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(template) => self.text(template).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(members) => self.object(members),
            other => other.clone(),
        }
    }

    fn text(&self, template: &str) -> String {
        let mut text = String::new();
        for piece in template.split_inclusive("}}") {
            let blank = piece.strip_suffix("}}").and_then(|piece| piece.rsplit_once("{{"));
            match blank.and_then(|(before, name)| Some((before, self.look_up(name.trim())?))) {
                Some((before, filling)) => text.extend([before, &filling]),
                None => text.push_str(piece),
            }
        }
        text
    }

    fn look_up(&self, name: &str) -> Option<String> {
        Some(match name {
            "task" => self.turn.task().into(),
            "result" => self.turn.results().join("\n"),
            "results" => self.turn.all_results().join("\n"),
            "links" => {
                let words = self
                    .turn
                    .results()
                    .iter()
                    .flat_map(|result| result.split([' ', '\n', '(', ')']));
                let is_link =
                    |word: &&str| word.starts_with("http://") || word.starts_with("https://");
                let links = words.filter(is_link).map(|link| link.trim_end_matches(']'));
                links.collect::<Vec<_>>().join("\n")
            }
            "turn" => (self.turn.number() + 1).to_string(),
            "item" => self.item?.into(),
            _ => return None,
        })
    }
}
