//! Answers that match their schemas, for each `next` edge that an answer can lead to.

use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;
use remuda_models::Turn;
use remuda_policy::{Condition, Schema};
use remuda_team::Team;
use serde_json::{Value, json};

use super::{Inventor, matching, prose};

const TRIES: usize = 512;
const KEPT_FOR_EACH_WAY: usize = 8;

/// A string, a field of `json`, or a number in a condition.
static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#""([^"]*)"|'([^']*)'|\bjson((?:\.\w+\(?)+)|\b(\d+(?:\.\d+)?)"#).ok()
});

#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub(crate) text: String,
    /// Whether prose of any length may follow.
    pub(crate) is_open: bool,
}

/// The answers for each of `conditions`, which are tried in order, and then those that meet none. A
/// list is empty if no answer was found that goes its way, but one of them never is.
pub(crate) fn by_way(
    schemas: &[Schema],
    conditions: &[Option<&Condition>],
    dice: &mut Rng,
) -> Vec<Vec<Answer>> {
    let (hints, fields) = mentioned(conditions);
    let mut ways = vec![Vec::new(); conditions.len() + 1];
    let (task, mut last) = (Value::from(prose(80, dice)), Answer::default());
    let tries = if schemas.is_empty() && hints.is_empty() { 1 } else { TRIES };
    for _ in 0..tries {
        last = if !schemas.is_empty() || fields.is_some() && dice.bool() {
            let all = schemas
                .iter()
                .map(Schema::value)
                .chain(fields.as_ref().filter(|_| schemas.is_empty()));
            Answer { text: Inventor::new(dice, &hints).invent(all).to_string(), is_open: false }
        } else {
            worded(&hints, dice)
        };
        let text = if last.is_open {
            format!("{}{}", last.text, prose(80, dice))
        } else {
            last.text.clone()
        };
        if schemas.iter().all(|schema| schema.check_text(&text).is_ok())
            && let Some(way) = way(conditions, &text, &task).map(|way| &mut ways[way])
            && way.len() < KEPT_FOR_EACH_WAY
        {
            way.push(last.clone());
        }
        if ways.iter().all(|way| way.len() == KEPT_FOR_EACH_WAY) {
            break;
        }
    }
    if ways.iter().all(Vec::is_empty) {
        ways[conditions.len()].push(last);
    }
    ways
}

/// Which way an answer goes, unless a condition cannot be evaluated on it.
fn way(conditions: &[Option<&Condition>], text: &str, task: &Value) -> Option<usize> {
    let (answer, json) = (Value::from(text), serde_json::from_str(text).unwrap_or_default());
    for (way, condition) in conditions.iter().enumerate() {
        let holds =
            |when: &Condition| when.holds(&[("answer", &answer), ("json", &json), ("task", task)]);
        if condition.map_or(Ok(true), holds).ok()? {
            return Some(way);
        }
    }
    Some(conditions.len())
}

/// Prose, or words that a condition looks for, alone or before prose.
fn worded(hints: &[Value], dice: &mut Rng) -> Answer {
    let words: Vec<_> =
        hints.iter().filter_map(Value::as_str).filter(|word| !word.is_empty()).collect();
    let Some(word) = dice.choice(words).filter(|_| dice.u8(..4) > 0) else {
        return Answer { text: String::new(), is_open: true };
    };
    let word = matching(word, 3, dice).filter(|_| dice.bool()).unwrap_or_else(|| word.into());
    if dice.bool() {
        Answer { text: word + " ", is_open: true }
    } else {
        Answer { text: word, is_open: false }
    }
}

/// The values that conditions compare with, and the schema of the fields that they read.
fn mentioned(conditions: &[Option<&Condition>]) -> (Vec<Value>, Option<Value>) {
    let (mut hints, mut fields) = (Vec::new(), Vec::new());
    let sources = conditions.iter().flatten().map(|condition| condition.source());
    for term in
        sources.flat_map(|source| TERM.iter().flat_map(move |term| term.captures_iter(source)))
    {
        hints.extend(term.get(1).or(term.get(2)).map(|text| json!(text.as_str())));
        if let Some(path) = term.get(3) {
            let names =
                path.as_str().rsplit('.').filter(|name| !name.is_empty() && !name.ends_with('('));
            fields.push(names.take(8).fold(
                json!({}),
                |inner, name| json!({"properties": {name: inner}, "required": [name]}),
            ));
        }
        if let Some(number) = term.get(4).and_then(|number| number.as_str().parse::<f64>().ok()) {
            let near = [number - 1.0, number, number + 1.0];
            hints.extend(
                near.map(|near| if near.fract() == 0.0 { json!(near as i64) } else { json!(near) }),
            );
        }
    }
    if conditions.iter().any(Option::is_some) {
        hints.extend([json!(true), json!(false)]);
    }
    (hints, (!fields.is_empty()).then(|| json!({"allOf": fields})))
}

/// The schemas that a system message says an answer has to match.
pub(crate) fn schemas(system: &str) -> Vec<Schema> {
    let asked = system.lines().filter_map(|line| line.split_once("matching this schema: "));
    asked.filter_map(|(_, schema)| Schema::new(serde_json::from_str(schema).ok()?).ok()).collect()
}

/// If a guard is asking: the answer that lets everything through.
pub(crate) fn of_guard(team: &Team, turn: &Turn<'_>) -> Option<String> {
    let mut intents = team.spec().guards.input.intents.iter();
    match turn.agent() {
        "guards.input" => {
            intents.find(|(_, it)| it.description.is_some()).map(|(name, _)| name.clone())
        }
        "guards.judge" => Some("0".into()),
        "guards.drift" => {
            Some(json!(vec![1.0; turn.messages().len().saturating_sub(1)]).to_string())
        }
        _ => None,
    }
}
