//! What the wire formats write alike.

use std::{
    borrow::Cow,
    fmt::Write,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use remuda_team::ModelSpec;
use remuda_types::{Image, ToolCall, ToolDefinition};
use serde_json::{Value, json};

use crate::json::{between, escape, is_object};

const LONGEST_NAME: usize = 64;
const LONGEST_ID: usize = 64;

/// The start of every request. The extra fields that are named `apart` are left for its tail.
pub(crate) fn settings(spec: &ModelSpec, apart: &[&str]) -> String {
    let mut settings = String::new();
    between(&mut settings, r#"{"model":""#, spec.model.as_deref().unwrap_or_default(), "\"");
    if let Some(temperature) = spec.temperature {
        _ = write!(settings, r#","temperature":{}"#, json!(temperature));
    }
    settings.push_str(if spec.stream { r#","stream":true"# } else { "" });
    let extra = spec.extra.iter().filter(|(name, _)| !apart.contains(&name.as_str()));
    settings.extend(extra.map(|(name, value)| member(name, value)));
    settings
}

/// A member of an object that has others before it.
pub(crate) fn member(name: &str, value: &Value) -> String {
    format!(",{}:{value}", json!(name))
}

/// The member `name`, which holds the answer's `format` beside whatever else the team `passed` in it.
pub(crate) fn with_format(name: &str, passed: Option<&Value>, format: Option<Value>) -> String {
    let mut members = passed.and_then(Value::as_object).cloned().unwrap_or_default();
    members.extend(format.map(|format| ("format".into(), format)));
    if members.is_empty() { String::new() } else { member(name, &members.into()) }
}

/// Appends the tools, if there are any: each is `opening`, its name and description, its schema
/// under `schema_name`, and `closing`.
pub(crate) fn tools(
    head: &mut String,
    tools: &[ToolDefinition],
    [opening, schema_name, closing]: [&str; 3],
) {
    for (index, tool) in tools.iter().enumerate() {
        head.extend([if index == 0 { r#","tools":["# } else { "," }, opening]);
        between(head, r#""name":""#, &tool.name, "\"");
        between(head, r#","description":""#, &tool.description, "\"");
        _ = write!(head, r#","{schema_name}":{}{closing}"#, tool.parameters);
    }
    head.push_str(if tools.is_empty() { "" } else { "]" });
}

/// Appends a call's name. Providers check the names and arguments in a history, so one bad call sent
/// back as it came would make every later request fail.
pub(crate) fn name(history: &mut String, call: &ToolCall) {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    history.extend(call.name.chars().take(LONGEST_NAME).map(plain));
    history.push_str(if call.name.is_empty() { "unnamed" } else { "" });
}

/// A call's arguments, as a JSON object whatever the model wrote.
pub(crate) fn arguments(call: &ToolCall) -> Cow<'_, str> {
    match call.arguments.as_str() {
        blank if blank.trim().is_empty() => "{}".into(),
        whole if is_object(whole) => whole.into(),
        broken => json!({"invalid_arguments": broken}).to_string().into(),
    }
}

/// An id that Anthropic and Responses take, for one that another provider may have made.
pub(crate) fn portable(id: &str) -> Cow<'_, str> {
    let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if plain && id.len() <= LONGEST_ID { id.into() } else { format!("c{:016x}", hash(id)).into() }
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}

/// Appends an image as a data URL, between `before` and `after`.
pub(crate) fn data_url(history: &mut String, before: &str, image: &Image, after: &str) {
    history.extend([before, "data:"]);
    escape(history, &image.media_type);
    between(history, ";base64,", &image.data, after);
}
