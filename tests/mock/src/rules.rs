//! What real providers refuse.

use std::collections::{BTreeSet, VecDeque};

use serde_json::Value;

use crate::{
    Request, anthropic,
    request::{Format, list, text},
    responses,
    schema::check_strict,
};

pub(crate) type Checked = Result<(), String>;

pub(crate) fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// Why `request` would be refused, if it would.
pub(crate) fn check(request: &Request) -> Checked {
    let has = |field: &str| request.body.get(field).is_some();
    let tools = request.tools();
    let rules = [
        (request.body.is_object(), "the body is not a JSON object"),
        (request.body["model"].is_string(), "no model is named"),
        (request.cap() > 0, "there is no output cap"),
        (request.streamed() || !has("stream_options"), "stream_options needs stream"),
        (!has("tools") || !tools.is_empty(), "tools is empty"),
        (has("tools") || !has("tool_choice"), "tool_choice needs tools"),
        (BTreeSet::from_iter(&tools).len() == tools.len(), "two tools have one name"),
        (!request.messages().is_empty(), "there are no messages"),
    ];
    rules.into_iter().try_for_each(|(holds, otherwise)| require(holds, || otherwise.into()))?;
    tools.into_iter().try_for_each(check_name)?;
    request.parameters().into_iter().try_for_each(check_parameters)?;
    match request.format {
        Format::Chat => request.schema().map_or(Ok(()), check_strict),
        Format::Responses => responses::check(request),
        Format::Anthropic => anthropic::check(request),
    }?;
    check_history(request.messages())
}

/// Refuses a member of `object` that is none of these `names`.
pub(crate) fn only(object: &Value, names: &str) -> Checked {
    let mut given = object.as_object().into_iter().flat_map(|members| members.keys());
    let unknown = given.find(|name| names.split(' ').all(|known| known != *name));
    unknown.map_or(Ok(()), |name| Err(format!("{name}: extra inputs are not permitted")))
}

pub(crate) fn check_data_url(url: &str) -> Checked {
    let (media_type, data) =
        url.trim_start_matches("data:").split_once(";base64,").unwrap_or_default();
    check_image(media_type, data)
}

pub(crate) fn check_image(media_type: &str, data: &str) -> Checked {
    let starts = [
        ("image/png", "iVBORw0KGg"),
        ("image/jpeg", "/9j/"),
        ("image/gif", "R0lGOD"),
        ("image/webp", "UklGR"),
    ];
    let matches =
        starts.iter().any(|(known, start)| *known == media_type && data.starts_with(start));
    require(matches, || format!("the data is not of the type {media_type:?}"))
}

fn check_name(name: &str) -> Checked {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    require(plain && (1..=64).contains(&name.len()), || format!("bad tool name {name:?}"))
}

fn check_parameters(schema: &Value) -> Checked {
    let branching = ["allOf", "anyOf", "oneOf"].into_iter().find(|word| schema.get(word).is_some());
    branching.map_or(Ok(()), |word| Err(format!("a tool's schema has {word} at the top level")))
}

fn check_history(messages: &[Value]) -> Checked {
    let mut seen = BTreeSet::new();
    let mut open = VecDeque::new();
    for message in messages {
        let role = text(&message["role"]);
        let known = ["system", "developer", "user", "assistant", "tool"].contains(&role);
        require(known, || format!("unknown role {role:?}"))?;
        let calls = list(&message["tool_calls"]);
        let parts = if role == "user" { list(&message["content"]) } else { &[] };
        parts
            .iter()
            .filter_map(|part| part["image_url"]["url"].as_str())
            .try_for_each(check_data_url)?;
        let filled = message["content"].is_string() || !calls.is_empty() || !parts.is_empty();
        require(filled, || format!("a message of role {role} has no content"))?;
        if role == "tool" {
            let id = text(&message["tool_call_id"]);
            require(open.pop_front() == Some(id), || format!("result {id:?} is out of place"))?;
            continue;
        }
        all_answered(&open)?;
        let listed = message.get("tool_calls").is_none() || !calls.is_empty();
        require(listed, || "tool_calls is empty".into())?;
        for call in calls {
            let id = text(&call["id"]);
            require(!id.is_empty() && seen.insert(id), || format!("empty or duplicate id {id:?}"))?;
            check_call(id, call)?;
            open.push_back(id);
        }
    }
    all_answered(&open)
}

fn check_call(id: &str, call: &Value) -> Checked {
    require(call["type"] == "function", || format!("call {id:?} has no type"))?;
    check_name(text(&call["function"]["name"]))?;
    let arguments = serde_json::from_str::<Value>(text(&call["function"]["arguments"]));
    require(arguments.is_ok_and(|value| value.is_object()), || {
        format!("the arguments of call {id:?} are not a JSON object")
    })
}

fn all_answered(open: &VecDeque<&str>) -> Checked {
    require(open.is_empty(), || format!("calls {open:?} have no result"))
}
