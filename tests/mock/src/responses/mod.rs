//! OpenAI's Responses: what it refuses, and a request in the terms of Chat Completions.

mod reply;

use serde_json::{Value, json};

pub(crate) use self::reply::{chunks, whole};
use crate::{
    Request,
    request::{list, text},
    rules::{Checked, check_data_url, only, require},
    schema::check_strict,
};

const FIELDS: &str = "model input instructions max_output_tokens tools tool_choice stream store include \
    temperature top_p reasoning text metadata service_tier parallel_tool_calls prompt_cache_key";
const LEAST_CAP: u64 = 16;

pub(crate) fn check(request: &Request) -> Checked {
    let body = &request.body;
    only(body, FIELDS)?;
    require(request.cap() >= LEAST_CAP, || "max_output_tokens: expected a value >= 16".into())?;
    for tool in list(&body["tools"]) {
        only(tool, "type name description parameters strict")?;
        require(tool["type"] == "function" && tool["strict"].is_boolean(), || {
            "a tool needs its type and strict".into()
        })?;
    }
    if let Some(format) = body["text"].get("format") {
        require(format["name"].is_string(), || "text.format.name is required".into())?;
        check_strict(&format["schema"])?;
    }
    let items = list(&body["input"]);
    for (at, item) in items.iter().enumerate() {
        check_item(item)?;
        // The ids of one reply's items share a number.
        let reply = |item: Option<&Value>| {
            item.and_then(|item| text(&item["id"]).split('_').nth(1).map(String::from))
        };
        if item["type"] == "reasoning" {
            require(item["encrypted_content"] == encrypted(text(&item["id"])), || {
                "the encrypted content could not be verified".into()
            })?;
            require(reply(items.get(at + 1)) == reply(Some(item)), || {
                "a reasoning item was provided without its required following item".into()
            })?;
        } else if text(&item["id"]).ends_with(reply::AFTER_REASONING) {
            require(reply(items[..at].last()) == reply(Some(item)), || {
                "an item was provided without its required reasoning item".into()
            })?;
        }
    }
    Ok(())
}

fn check_item(item: &Value) -> Checked {
    let fields = match item["type"].as_str() {
        None | Some("message") => "type role content id status phase",
        Some("function_call") => "type id call_id name arguments status",
        Some("function_call_output") => "type call_id output",
        Some("reasoning") => "type id summary encrypted_content",
        Some(other) => return Err(format!("unknown item {other:?}")),
    };
    only(item, fields)?;
    require(text(&item["call_id"]).len() <= 64, || "call_id is too long".into())?;
    let written = if item["role"] == "assistant" { "output_text" } else { "input_text" };
    list(&item["content"]).iter().chain(list(&item["output"])).try_for_each(|part| {
        match text(&part["type"]) {
            "input_image" => check_data_url(text(&part["image_url"])),
            kind => require(kind == written, || format!("a part of type {kind:?} is out of place")),
        }
    })
}

fn encrypted(id: &str) -> String {
    format!("gAAAA{:x}==", crate::wire::hash(&id))
}

pub(crate) fn as_chat(body: &Value) -> Value {
    let words = |content: &Value| -> String {
        content
            .as_str()
            .into_iter()
            .chain(list(content).iter().map(|part| text(&part["text"])))
            .collect()
    };
    let mut messages = vec![json!({"role": "system", "content": text(&body["instructions"])})];
    for item in list(&body["input"]) {
        match text(&item["type"]) {
            "reasoning" => {}
            "function_call_output" => messages.push(json!({"role": "tool", "tool_call_id": item["call_id"], "content": words(&item["output"])})),
            "function_call" => {
                let call = json!({"id": item["call_id"], "type": "function", "function": {"name": item["name"], "arguments": item["arguments"]}});
                let mut reply = messages.pop_if(|last| last["role"] == "assistant").unwrap_or(json!({"role": "assistant"}));
                reply["tool_calls"] = list(&reply["tool_calls"]).iter().cloned().chain([call]).collect();
                messages.push(reply);
            }
            _ => messages.push(json!({"role": item["role"], "content": words(&item["content"])})),
        }
    }
    messages.into()
}
