//! A reply as Responses sends it.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    request::{list, text},
    wire::{Reply, fragments, named_event},
};

/// Ends the id of an item that came with reasoning.
pub(super) const AFTER_REASONING: &str = "_r";

pub(crate) fn whole(reply: &Reply<'_>) -> Value {
    let (nth, mark, mut output) =
        (reply.nth, reply.thinking.map_or("", |_| AFTER_REASONING), Vec::new());
    if let Some(thinking) = reply.thinking {
        let (id, summary) =
            (format!("rs_{nth}"), json!([{"type": "summary_text", "text": thinking}]));
        output.push(json!({"type": "reasoning", "encrypted_content": super::encrypted(&id), "id": id, "summary": summary}));
    }
    if reply.calls.is_empty() || !reply.text.is_empty() {
        let content = json!([{"type": "output_text", "text": reply.text, "annotations": []}]);
        output.push(json!({"type": "message", "id": format!("msg_{nth}{mark}"), "role": "assistant", "status": "completed", "content": content}));
    }
    output.extend(reply.calls.iter().enumerate().map(|(index, (name, arguments))| {
        let (id, call_id) = (format!("fc_{nth}_{index}{mark}"), format!("call_{nth}_{index}"));
        json!({"type": "function_call", "id": id, "call_id": call_id, "name": name, "arguments": arguments, "status": "completed"})
    }));
    let usage = reply.bill.map(|bill| {
        json!({
            "input_tokens": bill.input, "output_tokens": bill.output, "total_tokens": bill.input.saturating_add(bill.output),
            "input_tokens_details": {"cached_tokens": bill.cache_read, "cache_write_tokens": bill.cache_write},
            "output_tokens_details": {"reasoning_tokens": bill.reasoning},
        })
    });
    json!({
        "id": format!("resp_{nth}"), "object": "response", "model": reply.request.body["model"], "status": "completed",
        "error": null, "incomplete_details": null, "output": output, "usage": usage,
    })
}

/// The events of the reply, and the one that ends it.
pub(crate) fn chunks(reply: &Reply<'_>) -> [Vec<Bytes>; 2] {
    let response = whole(reply);
    let begun = json!({"id": response["id"], "model": response["model"], "status": "in_progress", "output": []});
    let mut events = vec![json!({"type": "response.created", "response": begun})];
    for (index, item) in list(&response["output"]).iter().enumerate() {
        let (kind, all) = match text(&item["type"]) {
            "reasoning" => {
                ("response.reasoning_summary_text.delta", reply.thinking.unwrap_or_default())
            }
            "message" => ("response.output_text.delta", reply.text),
            _ => ("response.function_call_arguments.delta", text(&item["arguments"])),
        };
        let begun =
            json!({"type": item["type"], "id": item["id"], "encrypted_content": "unfinished"});
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": begun}),
        );
        events.extend(fragments(all).map(|delta| json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": delta})));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    [events, vec![json!({"type": "response.completed", "response": response})]]
        .map(|events| events.iter().map(named_event).collect())
}
