//! OpenAI's Chat Completions, as OpenAI and compatible servers speak it.

mod calls;
mod fields;
mod reader;

use std::{fmt::Write, ops::Range};

use remuda_team::{CapField, ModelSpec, Preset};
use remuda_types::{Image, Opaque, Reply, ToolDefinition};
use serde_json::{Value, json};

use crate::{
    format::{Format, Last, Outcome, Reader, Terms},
    json::between,
    parts::{BLOCKS, ITEMS},
    wire,
};

/// Gemini refuses a call that has no signature, and takes this for one that it did not write.
const UNSIGNED: &str =
    r#","extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;
const MESSAGE_END: &str = r#""}"#;

pub(crate) struct Chat {
    /// The start of every request, up to its tools.
    settings: String,
    cap_field: &'static str,
    wants_signatures: bool,
}

impl Chat {
    pub(crate) fn new(spec: &ModelSpec) -> Self {
        let mut settings = wire::settings(spec, &[]);
        settings.push_str(if spec.stream {
            r#","stream_options":{"include_usage":true}"#
        } else {
            ""
        });
        // OpenAI's newer models refuse `max_tokens`, which is all that many other servers know.
        let cap_field = match (spec.cap_field, spec.vendor()) {
            (Some(CapField::MaxCompletionTokens), _)
            | (None, Some(Preset::Openai | Preset::Azure)) => "max_completion_tokens",
            _ => "max_tokens",
        };
        Self { settings, cap_field, wants_signatures: spec.vendor() == Some(Preset::Gemini) }
    }
}

impl Format for Chat {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn head(&self, system: &str, tools: &[ToolDefinition]) -> String {
        let mut head = self.settings.clone();
        wire::tools(&mut head, tools, [r#"{"type":"function","function":{"#, "parameters", "}}"]);
        between(&mut head, r#","messages":[{"role":"system","content":""#, system, MESSAGE_END);
        head
    }

    fn user(&self, history: &mut String, text: &str, last: Last) -> Range<usize> {
        let joins = last == Last::User;
        if joins {
            history.truncate(history.len().saturating_sub(MESSAGE_END.len()));
        }
        let opening = if joins { r"\n\n" } else { r#",{"role":"user","content":""# };
        between(history, opening, text, MESSAGE_END)
    }

    fn reply(&self, history: &mut String, reply: &Reply, model: &str, _: Last) {
        history.push_str(r#",{"role":"assistant","content":"#);
        if reply.text.is_empty() && !reply.calls.is_empty() {
            history.push_str("null");
        } else {
            between(history, "\"", &reply.text, "\"");
        }
        for (index, call) in reply.calls.iter().enumerate() {
            history.push_str(if index == 0 { r#","tool_calls":["# } else { "," });
            between(history, r#"{"id":""#, &call.id, r#"","type":"function","function":{"name":""#);
            wire::name(history, call);
            between(history, r#"","arguments":""#, &wire::arguments(call), MESSAGE_END);
            let own = own_members(call.opaque.as_ref(), model);
            history.push_str(if self.wants_signatures && index == 0 && own.is_none() {
                UNSIGNED
            } else {
                ""
            });
            close(history, own);
        }
        history.push_str(if reply.calls.is_empty() { "" } else { "]" });
        close(history, own_members(reply.opaque.as_ref(), model));
    }

    fn result(&self, history: &mut String, result: Outcome<'_>, _: Last) -> [Range<usize>; 2] {
        let Outcome { call, content, .. } = result;
        [
            between(history, r#",{"role":"tool","tool_call_id":""#, call, "\""),
            between(history, r#","content":""#, content, MESSAGE_END),
        ]
    }

    fn after_results(&self, history: &mut String, shown: &[(&str, &[Image])]) {
        for (index, (call, images)) in shown.iter().enumerate() {
            history.push_str(if index == 0 { r#",{"role":"user","content":["# } else { "," });
            between(
                history,
                r#"{"type":"text","text":"The images in the result of call "#,
                call,
                r#":"}"#,
            );
            for image in *images {
                wire::data_url(
                    history,
                    r#",{"type":"image_url","image_url":{"url":""#,
                    image,
                    r#""}}"#,
                );
            }
        }
        history.push_str("]}");
    }

    fn answer_form(&self, schema: Option<Value>) -> String {
        let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}});
        schema.map(|schema| wire::member("response_format", &format(schema))).unwrap_or_default()
    }

    fn tail(&self, Terms { output_cap, forbid_tools, answer_form, .. }: Terms<'_>) -> String {
        let choice = if forbid_tools { r#","tool_choice":"none""# } else { "" };
        let mut tail = String::with_capacity(64);
        _ = write!(tail, r#"],"{}":{output_cap}{choice}{answer_form}}}"#, self.cap_field);
        tail
    }

    fn reader(&self, _output_cap: u64) -> Box<dyn Reader> {
        Box::<reader::ChatReader>::default()
    }
}

/// The members of `opaque`, if `model` wrote them in this format.
fn own_members<'a>(opaque: Option<&'a Opaque>, model: &str) -> Option<&'a str> {
    let fields = &opaque.filter(|opaque| &*opaque.model == model)?.fields;
    let members = fields.trim().strip_prefix('{')?.strip_suffix('}')?;
    let is_foreign = [BLOCKS, ITEMS].contains(&members.split('"').nth(1)?);
    (!is_foreign).then_some(members)
}

/// Ends an object, with these further members.
fn close(history: &mut String, members: Option<&str>) {
    history.extend(members.into_iter().flat_map(|members| [",", members]));
    history.push('}');
}
