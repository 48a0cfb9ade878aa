//! Anthropic's Messages: what it refuses, and a request in the terms of Chat Completions.

mod cache;
mod reply;

use serde_json::{Value, json};

pub(crate) use self::{
    cache::Cache,
    reply::{chunks, whole},
};
use crate::{
    Request,
    request::{list, text},
    rules::{Checked, check_image, only, require},
    schema::check_strict,
};

const FIELDS: &str = "model max_tokens messages system tools tool_choice stream temperature top_p top_k \
    stop_sequences thinking metadata service_tier output_config";
const MOST_BREAKPOINTS: usize = 4;

pub(crate) fn check(request: &Request) -> Checked {
    let body = &request.body;
    only(body, FIELDS)?;
    require(
        request.headers.get("anthropic-version").is_some_and(|version| version == "2023-06-01"),
        || "anthropic-version: header is required".into(),
    )?;
    require(body.get("tool_choice").is_none_or(|choice| choice["type"].is_string()), || {
        "tool_choice: an object is required".into()
    })?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    require(budget.is_none_or(|budget| (1024..request.cap()).contains(&budget)), || {
        "budget_tokens must be from 1024 to below max_tokens".into()
    })?;
    for tool in list(&body["tools"]) {
        only(tool, "name description input_schema cache_control")?;
        require(tool["input_schema"]["type"] == "object", || {
            "input_schema.type: `object` is required".into()
        })?;
    }
    if let Some(format) = body["output_config"].get("format") {
        only(format, "type schema")?;
        check_strict(&format["schema"])?;
    }
    list(&body["system"]).iter().try_for_each(check_block)?;
    let marked = cache::blocks(body).filter(|block| block.get("cache_control").is_some());
    require(marked.count() <= MOST_BREAKPOINTS, || "too many blocks have cache_control".into())?;
    check_turns(body)
}

fn check_turns(body: &Value) -> Checked {
    let messages = list(&body["messages"]);
    let mut role = "user";
    for (at, message) in messages.iter().enumerate() {
        only(message, "role content")?;
        let blocks = list(&message["content"]);
        require(message["role"] == role, || {
            match messages[..at].last().filter(|it| is_paused(it)) {
                Some(_) => format!("messages.{at}: a tool use with id `srvtoolu_…` has no result"),
                None => format!("messages.{at}: expected the role {role}"),
            }
        })?;
        role = if role == "user" || is_paused(message) { "assistant" } else { "user" };
        require(!blocks.is_empty(), || format!("messages.{at}: content must not be empty"))?;
        blocks.iter().try_for_each(check_block)?;
        let mut after_results = blocks.iter().skip_while(|block| block["type"] == "tool_result");
        require(after_results.all(|block| block["type"] != "tool_result"), || {
            "tool_result blocks must come first".into()
        })?;
        for (place, block) in
            blocks.iter().enumerate().filter(|(_, block)| block["type"] == "thinking")
        {
            require(
                text(&block["signature"]) == signature(body, at, place, text(&block["thinking"])),
                || {
                    "Invalid `signature` in `thinking` block: it is bound to a different conversation".into()
                },
            )?;
        }
    }
    let [.., reply, results] = messages else { return Ok(()) };
    require(results["role"] == "user" || is_paused(results), || {
        "the conversation must end with a user message".into()
    })?;
    let has = |message: &Value, kind: &str| {
        list(&message["content"]).iter().any(|block| block["type"] == kind)
    };
    let had_thought = list(&reply["content"])
        .iter()
        .any(|block| text(&block["id"]).ends_with(&reply::after_thought(body)));
    require(!had_thought || has(reply, "thinking") || has(results, "text"), || {
        "a turn under way must keep its first block".into()
    })
}

/// Whether it ends in a call of the provider's own, which the next reply has the result of.
fn is_paused(message: &Value) -> bool {
    list(&message["content"]).last().is_some_and(|block| block["type"] == "server_tool_use")
}

fn check_block(block: &Value) -> Checked {
    match text(&block["type"]) {
        "text" => {
            only(block, "type text cache_control")?;
            require(!text(&block["text"]).trim().is_empty(), || {
                "text content blocks must contain non-whitespace text".into()
            })
        }
        "image" => {
            check_image(text(&block["source"]["media_type"]), text(&block["source"]["data"]))
        }
        "tool_use" => {
            only(block, "type id name input cache_control")?;
            let plain = text(&block["id"])
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            require(plain, || "tool_use.id: it should match ^[a-zA-Z0-9_-]+$".into())
        }
        "tool_result" => {
            only(block, "type tool_use_id content is_error cache_control")?;
            let (content, is_error) = (&block["content"], block["is_error"] == true);
            require(!is_error || *content != "", || {
                "content cannot be empty if `is_error` is true".into()
            })?;
            require(!is_error || list(content).iter().all(|part| part["type"] == "text"), || {
                "all content must be type `text` if `is_error` is true".into()
            })?;
            list(content).iter().try_for_each(check_block)
        }
        "server_tool_use" => only(block, "type id name input"),
        "web_search_tool_result" => only(block, "type tool_use_id content"),
        "thinking" => only(block, "type thinking signature"),
        "redacted_thinking" => only(block, "type data"),
        other => Err(format!("unknown block {other:?}")),
    }
}

/// It holds only for this text, at this `place` of message `at`, after the same tools, system and messages.
fn signature(body: &Value, at: usize, place: usize, thinking: &str) -> String {
    let before =
        list(&body["messages"]).iter().take(at).flat_map(|message| list(&message["content"]));
    let blocks = list(&body["tools"]).iter().chain(list(&body["system"])).chain(before);
    let bound: Vec<_> = blocks.map(cache::unmarked).collect();
    format!("sig/{:x}+=", crate::wire::hash(&(bound, place, thinking)))
}

pub(crate) fn as_chat(body: &Value) -> Value {
    let words = |content: &Value| {
        let texts = list(content).iter().filter_map(|block| block["text"].as_str());
        content.as_str().into_iter().chain(texts).collect::<Vec<_>>().join("\n\n")
    };
    let mut messages = vec![json!({"role": "system", "content": words(&body["system"])})];
    for message in list(&body["messages"]) {
        let of = |kind: &'static str| {
            list(&message["content"]).iter().filter(move |block| block["type"] == kind)
        };
        messages.extend(of("tool_result").map(|block| json!({"role": "tool", "tool_call_id": block["tool_use_id"], "content": words(&block["content"])})));
        let call = |block: &Value| json!({"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": block["input"].to_string()}});
        let mut chat = json!({"role": message["role"], "content": words(&message["content"])});
        if of("tool_use").next().is_some() {
            chat["tool_calls"] = of("tool_use").map(call).collect();
        }
        messages.extend(
            (message["role"] == "assistant" || of("text").next().is_some()).then_some(chat),
        );
    }
    messages.into()
}
