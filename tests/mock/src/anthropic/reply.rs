//! A reply as Anthropic sends it.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    request::{list, text},
    wire::{Reply, fragments, named_event},
};

/// Ends the id of a call that came with thinking, from the model that `body` names.
pub(super) fn after_thought(body: &Value) -> String {
    format!("_{:x}", crate::wire::hash(&text(&body["model"])))
}

pub(crate) fn whole(reply: &Reply<'_>) -> Value {
    let (Reply { nth, request, .. }, mut blocks) = (reply, Vec::new());
    if let Some(thinking) = reply.thinking {
        let signature =
            super::signature(&request.body, list(&request.body["messages"]).len(), 0, thinking);
        blocks.push(json!({"type": "thinking", "thinking": thinking, "signature": signature}));
    }
    blocks.extend((!reply.text.is_empty()).then(|| json!({"type": "text", "text": reply.text})));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let id = format!(
            "toolu_{nth}_{index}{}",
            reply.thinking.map(|_| after_thought(&request.body)).unwrap_or_default()
        );
        let input = serde_json::from_str(arguments).unwrap_or(json!({}));
        blocks.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
    }
    let usage = reply.bill.map(|bill| {
        json!({
            "input_tokens": bill.input - bill.cache_read - bill.cache_write, "output_tokens": bill.output,
            "cache_read_input_tokens": bill.cache_read, "cache_creation_input_tokens": bill.cache_write,
            "output_tokens_details": {"thinking_tokens": bill.reasoning},
        })
    });
    json!({
        "id": format!("msg_{nth}"), "type": "message", "role": "assistant", "model": request.body["model"],
        "content": blocks, "stop_reason": if reply.calls.is_empty() { "end_turn" } else { "tool_use" },
        "stop_sequence": null, "usage": usage,
    })
}

/// The events of the reply, and those that end it.
pub(crate) fn chunks(reply: &Reply<'_>) -> [Vec<Bytes>; 2] {
    let mut message = whole(reply);
    let (blocks, stop_reason) =
        (std::mem::replace(&mut message["content"], json!([])), message["stop_reason"].take());
    let mut usage = message["usage"].clone();
    if usage.is_object() {
        // The first count of output is only a beginning, and the last need not repeat all of the input.
        (message["usage"]["output_tokens"], usage["input_tokens"]) = (1.into(), Value::Null);
    }
    let mut events =
        vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    let mut arguments = reply.calls.iter().map(|(_, arguments)| arguments.as_str());
    for (index, block) in list(&blocks).iter().enumerate() {
        let (kind, field, all, start) = match text(&block["type"]) {
            "thinking" => (
                "thinking_delta",
                "thinking",
                text(&block["thinking"]),
                json!({"type": "thinking", "thinking": "", "signature": ""}),
            ),
            "text" => ("text_delta", "text", reply.text, json!({"type": "text", "text": ""})),
            _ => (
                "input_json_delta",
                "partial_json",
                arguments.next().unwrap_or_default(),
                json!({"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}}),
            ),
        };
        let signed = block
            .get("signature")
            .map(|signature| json!({"type": "signature_delta", "signature": signature}));
        let deltas = fragments(all).map(|piece| json!({"type": kind, field: piece})).chain(signed);
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let closing = vec![
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    [events, closing].map(|events| events.iter().map(named_event).collect())
}
