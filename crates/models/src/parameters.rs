//! A tool's schema, as providers take it. One that they refuse would fail every request of its agent.
//!
//! What is sent may allow more than the tool's own schema, which is the one that the gate checks.

use serde_json::{Map, Value, json};

const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// OpenAI refuses these at the top too.
const NARROWING: [&str; 2] = ["enum", "not"];
/// Where what is taken from the top goes, for the references that point into it.
const MOVED: &str = "top_level_rules";

/// Makes `schema` that of a plain object. With `needs_items`, each list says what it holds.
pub(crate) fn adapt(schema: &mut Value, needs_items: bool) {
    flatten(schema);
    if needs_items {
        each_part(schema, &mut |part| {
            let kinds =
                part.get("type").map(|kind| kind.as_array().map_or(vec![kind], Vec::from_iter));
            if kinds.is_some_and(|kinds| kinds.iter().any(|kind| **kind == "array")) {
                part.entry("items").or_insert(json!({}));
            }
        });
    }
}

/// Lists the properties of all branches at the top, and leaves their rules to the description.
fn flatten(schema: &mut Value) {
    let offered = branch_properties(schema);
    let Some(top) = schema.as_object_mut() else { return };
    top.entry("type").or_insert("object".into());
    if let Value::Object(properties) = top.entry("properties").or_insert(json!({})) {
        for (name, forms) in offered {
            let only = forms.as_array().filter(|forms| forms.len() == 1).map(|forms| &forms[0]);
            properties.entry(name).or_insert(only.cloned().unwrap_or(json!({"anyOf": forms})));
        }
    }
    let keywords = BRANCHING.iter().chain(&NARROWING);
    let rules: Map<_, _> = keywords.filter_map(|keyword| top.remove_entry(*keyword)).collect();
    if rules.is_empty() {
        return;
    }
    let said = top.get("description").and_then(Value::as_str).unwrap_or_default();
    let said = format!("{said} The arguments must also match {}", json!(rules));
    top.insert("description".into(), said.trim_start().into());

    let places: Vec<_> = rules.keys().map(|keyword| format!("#/{keyword}/")).collect();
    if places.iter().any(|place| said.contains(place) || json!(top).to_string().contains(place)) {
        if let Value::Object(definitions) = top.entry("$defs").or_insert(json!({})) {
            definitions.insert(MOVED.into(), rules.into());
        }
        each_part(schema, &mut |part| {
            if let Some(Value::String(target)) = part.get_mut("$ref")
                && places.iter().any(|place| target.starts_with(place))
            {
                *target = format!("#/$defs/{MOVED}{}", &target[1..]);
            }
        });
    }
}

/// Each property that a branch has, with the list of its forms.
fn branch_properties(schema: &Value) -> Map<String, Value> {
    let mut found = Map::new();
    let branches = BRANCHING.iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let mut followed = std::collections::HashSet::new();
    for branch in branches {
        let place = branch["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        let target = place.filter(|place| followed.insert(*place));
        let branch = target.and_then(|place| schema.pointer(place)).unwrap_or(branch);
        for (name, form) in branch["properties"].as_object().into_iter().flatten() {
            if let Value::Array(forms) = found.entry(name).or_insert(json!([]))
                && forms.last() != Some(form)
            {
                forms.push(form.clone());
            }
        }
    }
    found
}

/// Visits a schema and those within it, but no data such as a `default`.
fn each_part(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let mut left = vec![schema];
    while let Some(next) = left.pop() {
        let part = match next {
            Value::Array(parts) => {
                left.extend(parts);
                continue;
            }
            Value::Object(part) => part,
            _ => continue,
        };
        visit(part);
        for (keyword, inner) in part {
            match &**keyword {
                "properties" | "patternProperties" | "$defs" | "definitions" => {
                    left.extend(inner.as_object_mut().into_iter().flat_map(Map::values_mut));
                }
                "items"
                | "prefixItems"
                | "additionalProperties"
                | "allOf"
                | "anyOf"
                | "oneOf"
                | "not" => left.push(inner),
                _ => {}
            }
        }
    }
}
