//! The JSON Schema of a team file, for editors. It is generated from the spec's types, then widened
//! to the spellings that the loader takes.

use serde_json::{Value, json};

use crate::{TeamSpec, spec};

/// Any value may be, or hold, a variable.
const VARIABLE: &str = r"\$\{";

/// The JSON Schema of a team file.
pub fn schema() -> Value {
    let mut root = plain();
    visit(&mut root, &widen);
    root["patternProperties"] =
        json!({"^x-": {"description": "Ignored: a place for YAML anchors."}});
    root["properties"]["variables"]["additionalProperties"] =
        json!({"type": ["string", "number", "boolean", "null"]});
    root
}

/// The schema in which each key has its one proper type.
pub(crate) fn plain() -> Value {
    let mut root = schemars::schema_for!(TeamSpec).to_value();
    root["title"] = "Remuda team".into();
    root["required"] = spec::required("TeamSpec").into();
    for (name, definition) in root["$defs"].as_object_mut().into_iter().flatten() {
        if name == "AgentSpec" {
            definition["if"] = json!({"required": ["a2a"]});
            definition["else"] = json!({"required": spec::required(name)});
        } else if !spec::required(name).is_empty() {
            definition["required"] = spec::required(name).into();
        }
    }
    visit(&mut root, &tidy);
    root
}

/// The words that an enum's schema allows, each with its description.
pub(crate) fn words(schema: &Value) -> impl Iterator<Item = (&str, &str)> {
    let choices = schema["oneOf"].as_array().into_iter().flatten();
    choices.filter_map(|choice| choice["const"].as_str().zip(choice["description"].as_str()))
}

/// Edits the schema of every key and item, and of every definition.
fn visit(schema: &mut Value, edit: &impl Fn(&mut Value)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "$defs", Value::Object(schemas)) => {
                schemas.values_mut().for_each(|schema| visit(schema, edit));
            }
            ("items" | "additionalProperties", schema) => visit(schema, edit),
            _ => {}
        }
    }
    if schema.is_object() {
        edit(schema);
    }
}

/// Removes what is true of the Rust types but not of files, where a key is left out and not null.
fn tidy(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Array(mut choices)) = keywords.remove("anyOf") {
        keywords.append(choices[0].as_object_mut().unwrap_or(&mut Default::default()));
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            keywords["type"] = only.clone();
        }
    }
    keywords.retain(|keyword, value| {
        keyword != "format" && (keyword != "default" || value.is_number())
    });
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn widen(schema: &mut Value) {
    let spellings: Vec<_> = words(schema).map(|(word, _)| any_case(word)).collect();
    if !spellings.is_empty() {
        let other =
            json!({"type": "string", "pattern": format!("^({})$|{VARIABLE}", spellings.join("|"))});
        let proper = schema.as_object_mut().and_then(|keywords| keywords.remove("oneOf"));
        schema["anyOf"] =
            proper.iter().filter_map(Value::as_array).flatten().cloned().chain([other]).collect();
    }
    if let Some(description) = schema.pointer_mut("/properties/description") {
        description["type"] = json!(["string", "number", "boolean", "null"]);
    }
    // In a list of text, `null` is a word like any other.
    if let Some(Value::Array(types)) = schema.pointer_mut("/items/type")
        && types.contains(&"boolean".into())
    {
        types.push("null".into());
    }
    let (types, pattern) = match schema["type"].take() {
        Value::String(name) => match name.as_str() {
            "string" if schema.get("pattern").is_none() => {
                (json!(["string", "number", "boolean"]), None)
            }
            "integer" | "number" => (json!([name, "string"]), Some(r"^\s*[+0-9.]".to_owned())),
            "boolean" => {
                let words = ["true", "false", "yes", "no", "on", "off"].map(any_case);
                (json!([name, "string"]), Some(format!("^({})$", words.join("|"))))
            }
            "object" | "array" if schema.get("required").is_none() => (json!([name, "null"]), None),
            _ => (name.into(), None),
        },
        types => (types, None),
    };
    schema["type"] = types;
    if let Some(pattern) = pattern {
        schema["pattern"] = format!("{pattern}|{VARIABLE}").into();
    }
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|_, value| !value.is_null());
    }
}

/// A pattern for a word in any letter case, since JSON Schema has no flag for that.
fn any_case(word: &str) -> String {
    let class = |c: char| match c {
        '-' | '_' => "[_-]".to_owned(),
        _ => format!("[{c}{}]", c.to_ascii_uppercase()),
    };
    word.chars().map(class).collect()
}
