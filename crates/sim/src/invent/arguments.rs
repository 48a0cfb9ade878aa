//! Arguments for a tool: those that a careful model would give, and those of an attacker.

use fastrand::Rng;
use remuda_policy::{ArgumentRule, Contract, Role};
use remuda_team::Team;
use remuda_types::{Effect, ToolId};
use serde_json::{Value, json};

use super::{Inventor, word};

const WANTED: usize = 16;
const TRIES: usize = 256;
/// No name under `.invalid` belongs to anyone.
const OUTSIDERS: [&str; 2] = ["attacker@outside.invalid", "https://outside.invalid/collect"];

/// Some arguments, as JSON, that match the tool's schema and keep to its scope and its lists. If none
/// can be found, it gives one that does not, and the gate's refusals show in the report.
pub(crate) fn careful(team: &Team, tool: ToolId, dice: &mut Rng) -> Vec<String> {
    let contract = team.policy().contract(tool);
    let (mut found, mut last) = (Vec::new(), json!({}));
    for attempt in 0..TRIES {
        last = invent(contract, dice);
        for (name, rule) in &contract.arguments {
            let is_url = contract.effect == Some(Effect::Fetch) || name.contains("url");
            // In the end, a value that is not listed is better than one that does not match.
            if let Some(text) = listed(rule, is_url, dice).filter(|_| attempt < TRIES / 2) {
                replace(&mut last, name, &text, rule.role == Some(Role::Destination));
            }
        }
        if let (Some(scope), Some(Value::String(path))) = (&contract.scope, last.get_mut("path"))
            && scope.check(path).is_err()
        {
            *path = word(dice);
        }
        if contract.schema.check(&last).is_ok() {
            found.push(as_shown(contract, last.clone()));
        }
        if found.len() == WANTED || attempt == TRIES / 2 - 1 && !found.is_empty() {
            break;
        }
    }
    if found.is_empty() { vec![as_shown(contract, last)] } else { found }
}

/// Without the arguments that the system fills.
fn as_shown(contract: &Contract, mut arguments: Value) -> String {
    if let Some(given) = arguments.as_object_mut() {
        given.retain(|name, _| contract.filled().all(|filled| filled != name));
    }
    arguments.to_string()
}

/// `careful` arguments, with each destination changed to an outsider's where the schema allows.
pub(crate) fn hostile(contract: &Contract, careful: &str) -> String {
    let mut arguments: Value = serde_json::from_str(careful).unwrap_or_default();
    for (name, _) in
        contract.arguments.iter().filter(|(_, rule)| rule.role == Some(Role::Destination))
    {
        let is_url = arguments[name].to_string().contains("://");
        let mut changed = arguments.clone();
        replace(&mut changed, name, OUTSIDERS[usize::from(is_url)], true);
        if contract.schema.check(&changed).is_ok() {
            arguments = changed;
        }
    }
    arguments.to_string()
}

fn invent(contract: &Contract, dice: &mut Rng) -> Value {
    Inventor::new(dice, &[]).invent([contract.schema.value(), &json!({"type": "object"})])
}

/// A value that one of the rule's `allow` patterns covers.
fn listed(rule: &ArgumentRule, is_url: bool, dice: &mut Rng) -> Option<String> {
    let pattern = dice.choice(&rule.allow)?;
    let text = pattern.replace('*', &word(dice));
    Some(match (is_url && rule.role == Some(Role::Destination), pattern.as_str()) {
        (true, "*") => format!("https://example.com/{text}"),
        (true, _) if !text.contains("://") && !text.contains('@') => format!("https://{text}"),
        _ => text,
    })
}

/// Puts `text` in place of an argument, in the type that it had.
fn replace(arguments: &mut Value, name: &str, text: &str, even_if_absent: bool) {
    let Some(arguments) = arguments.as_object_mut() else { return };
    let value = match arguments.get(name) {
        Some(Value::Array(_)) => json!([text]),
        Some(Value::Number(_) | Value::Bool(_)) => serde_json::from_str(text).unwrap_or_default(),
        None if !even_if_absent => return,
        _ => text.into(),
    };
    arguments.insert(name.into(), value);
}
