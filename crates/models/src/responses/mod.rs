//! OpenAI's Responses, as OpenAI and compatible servers speak it. The provider stores nothing: each
//! request carries the whole conversation.

mod reader;

use std::{fmt::Write, ops::Range};

use remuda_team::ModelSpec;
use remuda_types::{Reply, ToolDefinition};
use serde_json::{Value, json};

use crate::{
    format::{Format, Last, Outcome, Reader, Terms},
    json::between,
    parts::{ITEMS, Part, parts},
    wire,
};

const TEXT: &str = "text";

pub(crate) struct Responses {
    settings: String,
    text: Option<Value>,
}

impl Responses {
    pub(crate) fn new(spec: &ModelSpec) -> Self {
        let mut settings = wire::settings(spec, &[TEXT]) + r#","store":false"#;
        // Older deployments give reasoning back only if they are asked to.
        if spec.extra.contains_key("reasoning") && !spec.extra.contains_key("include") {
            settings.push_str(r#","include":["reasoning.encrypted_content"]"#);
        }
        Self { settings, text: spec.extra.get(TEXT).cloned() }
    }
}

impl Format for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn head(&self, system: &str, tools: &[ToolDefinition]) -> String {
        let mut head = self.settings.clone();
        // A tool is otherwise made strict, which turns its optional arguments into required ones.
        wire::tools(
            &mut head,
            tools,
            [r#"{"type":"function","#, "parameters", r#","strict":false}"#],
        );
        between(&mut head, r#","instructions":""#, system, r#"","input":["#);
        head
    }

    fn user(&self, history: &mut String, text: &str, last: Last) -> Range<usize> {
        history.push_str(if last == Last::Nothing { "" } else { "," });
        between(history, r#"{"role":"user","content":""#, text, r#""}"#)
    }

    fn reply(&self, history: &mut String, reply: &Reply, model: &str, last: Last) {
        let mut parts = parts(reply, model, ITEMS);
        if parts.is_empty() {
            parts.push(Part::Text { text: "", members: String::new() });
        }
        for (index, part) in parts.into_iter().enumerate() {
            history.push_str(if index == 0 && last == Last::Nothing { "" } else { "," });
            match part {
                Part::Own(item) => history.push_str(item),
                Part::Text { text, members } if members.is_empty() => {
                    between(
                        history,
                        r#"{"type":"message","role":"assistant","content":""#,
                        text,
                        r#""}"#,
                    );
                }
                Part::Text { text, members } => {
                    history.extend([
                        r#"{"type":"message","role":"assistant","status":"completed""#,
                        &members,
                    ]);
                    between(
                        history,
                        r#","content":[{"type":"output_text","annotations":[],"text":""#,
                        text,
                        r#""}]}"#,
                    );
                }
                Part::Call { call, members } => {
                    let id = wire::portable(&call.id);
                    history.extend([
                        r#"{"type":"function_call""#,
                        &members,
                        r#","call_id":""#,
                        &id,
                        r#"","name":""#,
                    ]);
                    wire::name(history, call);
                    between(history, r#"","arguments":""#, &wire::arguments(call), r#""}"#);
                }
            }
        }
    }

    fn result(&self, history: &mut String, result: Outcome<'_>, _: Last) -> [Range<usize>; 2] {
        let Outcome { call, content, images, .. } = result;
        let id = between(
            history,
            r#",{"type":"function_call_output","call_id":""#,
            &wire::portable(call),
            "\"",
        );
        if images.is_empty() {
            return [id, between(history, r#","output":""#, content, r#""}"#)];
        }
        let content =
            between(history, r#","output":[{"type":"input_text","text":""#, content, r#""}"#);
        for image in images {
            wire::data_url(history, r#",{"type":"input_image","image_url":""#, image, r#""}"#);
        }
        history.push_str("]}");
        [id, content]
    }

    fn answer_form(&self, schema: Option<Value>) -> String {
        let format = |schema| json!({"type": "json_schema", "name": "answer", "strict": true, "schema": schema});
        wire::with_format(TEXT, self.text.as_ref(), schema.map(format))
    }

    fn tail(&self, Terms { output_cap, forbid_tools, answer_form, .. }: Terms<'_>) -> String {
        let choice = if forbid_tools { r#","tool_choice":"none""# } else { "" };
        let mut tail = String::with_capacity(64);
        _ = write!(tail, r#"],"max_output_tokens":{output_cap}{choice}{answer_form}}}"#);
        tail
    }

    fn reader(&self, output_cap: u64) -> Box<dyn Reader> {
        Box::new(reader::ResponseReader::new(output_cap))
    }
}
