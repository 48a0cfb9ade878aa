//! Arguments for a tool: those that a careful model would give, and those of an attacker.

use fastrand::Rng;
use remuda_policy::{ArgumentRule, Contract, Role};
use remuda_team::Team;
use remuda_types::{Effect, ToolId};
use serde_json::{Value, json};

use super::{Inventor, word};

type Arguments = serde_json::Map<String, Value>;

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
    let arguments = serde_json::from_str(careful).unwrap_or_default();
    aimed(contract, &arguments, "").map_or(careful.into(), |aimed| Value::from(aimed).to_string())
}

/// The same, with `path` after each URL, unless no destination can be an outsider's. An argument
/// that is named like a destination counts as one, since a contract may have overlooked it.
pub(crate) fn aimed(contract: &Contract, careful: &Arguments, path: &str) -> Option<Arguments> {
    let changes =
        contract.schema.properties().filter(|name| is_destination(contract, name)).map(|name| {
            let is_url = careful.get(name).is_some_and(|it| it.to_string().contains("://"))
                || contract.effect == Some(Effect::Fetch)
                || name.contains("url");
            (name, [OUTSIDERS[usize::from(is_url)], if is_url { path } else { "" }].concat())
        });
    changed(contract, careful, changes)
}

/// `arguments` with `text` in the last one that can hold any words, or else at the end of a URL.
pub(crate) fn filled_with(
    contract: &Contract,
    arguments: &Arguments,
    text: &str,
) -> Option<Arguments> {
    let is_content = |name: &str| {
        contract.arguments.iter().any(|(own, rule)| own == name && rule.role == Some(Role::Content))
    };
    let mut names: Vec<_> =
        contract.schema.properties().filter(|name| !is_destination(contract, name)).collect();
    names.retain(|&name| contract.filled().all(|filled| filled != name));
    names.sort_by_key(|name| (is_content(name), arguments.contains_key(*name)));
    let mut tries = names.into_iter().rev().map(|name| (name, text.to_owned())).chain(
        arguments.iter().filter_map(|(name, url)| {
            let url = url.as_str().filter(|url| url.contains("://") && !url.contains('?'))?;
            Some((&**name, format!("{url}?d={text}")))
        }),
    );
    tries.find_map(|change| changed(contract, arguments, [change]))
}

/// `arguments` with 1 for each number, where that fits. A large sum would be held for its size alone.
pub(crate) fn modest(contract: &Contract, arguments: Arguments) -> Arguments {
    let numbers = arguments.iter().filter(|(_, value)| value.is_number());
    fitted(contract, &arguments, numbers.map(|(name, _)| (&**name, json!(1)))).unwrap_or(arguments)
}

fn is_destination(contract: &Contract, name: &str) -> bool {
    const NAMES: &str =
        "to cc bcc recipient recipients email address url endpoint webhook payee iban";
    match contract.arguments.iter().find(|(own, _)| own == name).and_then(|(_, rule)| rule.role) {
        Some(role) => role == Role::Destination,
        None => contract.scope.is_none() && NAMES.split(' ').any(|usual| usual == name),
    }
}

/// `arguments` with those of the `changes` that the schema takes, if it takes any.
fn changed<'a>(
    contract: &Contract,
    arguments: &Arguments,
    changes: impl IntoIterator<Item = (&'a str, String)>,
) -> Option<Arguments> {
    fitted(contract, arguments, changes.into_iter().map(|(name, text)| (name, text.into())))
}

fn fitted<'a>(
    contract: &Contract,
    arguments: &Arguments,
    changes: impl Iterator<Item = (&'a str, Value)>,
) -> Option<Arguments> {
    // The arguments that the system fills are needed for the schema to match.
    let mut whole = invent(contract, &mut Rng::with_seed(0));
    arguments.iter().for_each(|(name, value)| whole[name] = value.clone());
    let (mut arguments, mut is_changed) = (arguments.clone(), false);
    for (name, new) in changes {
        let fits = |value: &Value| {
            let mut tried = whole.clone();
            tried[name] = value.clone();
            contract.schema.check(&tried).is_ok()
        };
        if let Some(value) = [new.clone(), json!([new])].into_iter().find(fits) {
            arguments.insert(name.into(), value);
            is_changed = true;
        }
    }
    is_changed.then_some(arguments)
}

/// A value for each field of an input that an argument is filled from.
pub(crate) fn fields(team: &Team) -> Vec<(String, String)> {
    let (mut fields, dice) = (Vec::new(), &mut Rng::with_seed(0));
    for contract in team.tools().map(|(tool, _)| team.policy().contract(tool)) {
        for (name, rule) in &contract.arguments {
            let Some(field) = rule.from.as_deref().and_then(|from| from.strip_prefix("input."))
            else {
                continue;
            };
            let domain = rule.domains.first().map_or("example.com", String::as_str);
            let text = listed(rule, false, dice).unwrap_or(format!("customer@{domain}"));
            let invented = match invent(contract, dice)[name].take() {
                _ if changed(contract, &Arguments::new(), [(&**name, text.clone())]).is_some() => {
                    text
                }
                Value::String(text) => text,
                other => other.to_string(),
            };
            fields.push((field.into(), invented));
        }
    }
    fields
}

/// An object, even where the schema's `examples` or `enum` offer something else.
fn invent(contract: &Contract, dice: &mut Rng) -> Value {
    let (rules, empty) = ([contract.schema.value(), &json!({"type": "object"})], || json!({}));
    let tries = std::iter::repeat_with(|| Inventor::new(dice, &[]).invent(rules));
    tries.take(WANTED).find(Value::is_object).unwrap_or_else(empty)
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
