//! An answer's schema, in the part of JSON Schema that providers can hold a model to.
//!
//! Bounds and patterns are left out, since no provider takes them all. The answer is checked against
//! the whole schema afterwards either way.

use serde_json::{Map, Value};

/// The most levels that OpenAI takes.
const DEEPEST: usize = 10;
const KEPT: [&str; 4] = ["type", "description", "enum", "const"];
/// Without these, a model would be held to a form that is not the one meant.
const STRUCTURAL: [&str; 9] = [
    "$ref",
    "$dynamicRef",
    "allOf",
    "if",
    "prefixItems",
    "patternProperties",
    "dependentSchemas",
    "unevaluatedProperties",
    "unevaluatedItems",
];

/// The strict form of `schema`, if it has one that changes no answer's meaning.
pub(crate) fn strict(schema: &Value) -> Option<Value> {
    narrow(schema, DEEPEST).filter(|schema| schema["type"] == "object")
}

fn narrow(schema: &Value, depth: usize) -> Option<Value> {
    let (keywords, depth) = (schema.as_object()?, depth.checked_sub(1)?);
    if STRUCTURAL.iter().any(|keyword| keywords.contains_key(*keyword)) {
        return None;
    }
    let kept = keywords.iter().filter(|(keyword, _)| KEPT.contains(&keyword.as_str()));
    let mut strict: Map<_, _> =
        kept.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
    if let Some(choices) = keywords.get("anyOf").or(keywords.get("oneOf")) {
        let choices = choices.as_array()?.iter().map(|choice| narrow(choice, depth));
        strict.insert("anyOf".into(), choices.collect::<Option<_>>()?);
        return (!strict.contains_key("type")).then(|| strict.into());
    }
    if schema["enum"].as_array().is_some_and(|words| words.iter().all(Value::is_string)) {
        strict.entry("type").or_insert("string".into());
    }
    if allows(schema, "array") {
        strict.insert("items".into(), narrow(&schema["items"], depth)?);
    }
    if allows(schema, "object") {
        let properties = closed(schema, depth)?;
        strict.insert("required".into(), properties.keys().cloned().collect());
        strict.insert("properties".into(), properties.into());
        strict.insert("additionalProperties".into(), false.into());
    }
    strict.contains_key("type").then(|| strict.into())
}

/// The properties of an object that can do without others, and with all of its own.
fn closed(schema: &Value, depth: usize) -> Option<Map<String, Value>> {
    let listed = schema["properties"].as_object().filter(|listed| !listed.is_empty())?;
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let is_listed = |name: &Value| name.as_str().is_some_and(|name| listed.contains_key(name));
    if schema["additionalProperties"].is_object() || !required.iter().all(is_listed) {
        return None;
    }
    // A model that has to give an optional property would make a value up, unless null will do.
    let property = |(name, schema): (&String, &Value)| {
        let can_be_given = allows(schema, "null") || required.iter().any(|other| other == name);
        Some((name.clone(), narrow(schema, depth).filter(|_| can_be_given)?))
    };
    listed.iter().map(property).collect()
}

fn allows(schema: &Value, kind: &str) -> bool {
    let among = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    schema["type"] == kind
        || among("type").any(|other| other == kind)
        || among("anyOf").any(|choice| choice["type"] == kind)
}
