//! Reading a call's arguments, and the constraints that deny them whoever approves.

use std::slice;

use serde_json::{Map, Value};

use crate::{
    ArgumentRule, Contract, Facts, Ruling, brief, constraint,
    destination::{self, Destination},
    pattern::matches,
};

/// Parses the model's text, fills in the system's part, and checks the whole against the schema, the
/// scope and each argument's rule.
pub(crate) fn accept(contract: &Contract, facts: Facts<'_>, text: &str) -> Result<Value, Ruling> {
    let unfit = |fault: String| unfit(contract, &fault);
    let mut arguments = match text.trim() {
        "" => Value::Object(Map::new()),
        text => serde_json::from_str(text)
            .map_err(|error| unfit(format!("are not valid JSON: {error}")))?,
    };
    if !arguments.is_object() {
        return Err(unfit("are not a JSON object".into()));
    }
    contract.fill(facts, &mut arguments)?;
    fit(contract, arguments)
}

fn unfit(contract: &Contract, fault: &str) -> Ruling {
    let why = format!("The arguments {fault}. Correct them and call again.");
    Ruling::new(contract.key("parameters"), why)
}

/// The checks of arguments that are complete: the schema, the scope and each constraint.
pub(crate) fn fit(contract: &Contract, mut arguments: Value) -> Result<Value, Ruling> {
    let unfit = |fault: String| unfit(contract, &fault);
    contract
        .schema
        .check(&arguments)
        .map_err(|fault| unfit(format!("do not match the schema: {fault}")))?;

    for name in ["path", "to"] {
        match (&contract.scope, arguments.get_mut(name)) {
            // The rules below, an approver and the tool all see the one spelling that was checked.
            (Some(scope), Some(Value::String(path))) => {
                *path = scope.check(path).map_err(|why| Ruling::new(contract.key("root"), why))?;
            }
            (Some(_), Some(_)) => {
                return Err(unfit(format!("have a `{name}` that is not a string")));
            }
            _ => {}
        }
    }
    for (name, rule) in &contract.arguments {
        constrain(contract, name, rule, &arguments[name])?;
    }
    Ok(arguments)
}

fn constrain(
    contract: &Contract,
    name: &str,
    rule: &ArgumentRule,
    value: &Value,
) -> Result<(), Ruling> {
    let mut denied = |text: &str| {
        let text = text.to_lowercase();
        rule.deny.iter().map(|pattern| pattern.to_lowercase()).any(|pattern| {
            matches(&pattern, text.trim())
                || (rule.is_destination() && destination::touches(&pattern, &text))
        })
    };
    if !rule.deny.is_empty() && any_text(value, &mut denied) {
        let why =
            format!("This value of `{name}` is denied. Use another, or go on without this call.");
        return Err(Ruling::new(contract.key(format_args!("arguments.{name}.deny")), why));
    }
    let mut unlisted = |text: &str| !rule.allow.iter().any(|pattern| matches(pattern, text));
    if !rule.allow.is_empty() && !rule.is_destination() && any_text(value, &mut unlisted) {
        let why = format!("`{name}` must match one of: {}.", brief(rule.allow.join(", ")));
        return Err(Ruling::new(contract.key(format_args!("arguments.{name}.allow")), why));
    }
    constraint::broken(name, rule, value).map_or(Ok(()), |(key, why)| {
        Err(Ruling::new(contract.key(format_args!("arguments.{name}.{key}")), why))
    })
}

/// Each argument of a call, by name.
pub(crate) fn given(arguments: &Value) -> impl Iterator<Item = (&String, &Value)> {
    arguments.as_object().into_iter().flatten()
}

/// The size of all the text in a value, keys included.
pub(crate) fn text_bytes(value: &Value) -> u64 {
    let mut bytes = 0;
    any_text(value, &mut |text| {
        bytes += text.len() as u64;
        false
    });
    bytes
}

/// Whether `test` holds for any string, key, number or boolean in a value, at any depth.
pub(crate) fn any_text(value: &Value, test: &mut impl FnMut(&str) -> bool) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) => test(&value.to_string()),
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| test(key) || any_text(field, test))
        }
    }
}

/// Every destination that the call gives.
pub(crate) fn destinations<'a>(
    contract: &'a Contract,
    arguments: &'a Value,
) -> Vec<Destination<'a>> {
    let given = |(argument, rule): &'a (String, ArgumentRule)| {
        let values = match &arguments[argument] {
            Value::Array(items) => items.as_slice(),
            value => slice::from_ref(value),
        };
        // Models fill an optional argument that they have no use for with one of these.
        let values = values.iter().filter(|value| !value.is_null() && value.as_str() != Some(""));
        values.map(move |value| Destination { argument, rule, value })
    };
    contract.arguments.iter().filter(|(_, rule)| rule.is_destination()).flat_map(given).collect()
}
