//! Anthropic's Messages, as Anthropic and compatible servers speak it.
//!
//! A user's last block is left open in the history. Whatever comes next closes it, so the tail can
//! put the cache's breakpoint on the newest block without a byte of the history changing.

mod reader;
mod usage;

use std::{fmt::Write, ops::Range};

use remuda_team::{Cache, ModelSpec};
use remuda_types::{Image, Reply, ToolDefinition};
use serde_json::{Value, json};

use crate::{
    format::{Format, Last, Outcome, Reader, Terms},
    json::between,
    parts::{BLOCKS, Part, parts},
    wire,
};

const OUTPUT: &str = "output_config";
const THINKING: &str = "thinking";
const LEAST_THINKING_TOKENS: u64 = 1024;
/// Stands where there is no text, since a blank block is refused.
const BLANK: &str = "(empty)";

pub(crate) struct Anthropic {
    settings: String,
    /// The member that marks a breakpoint, or nothing.
    breakpoint: &'static str,
    output: Option<Value>,
    thinking: Option<Value>,
}

impl Anthropic {
    pub(crate) fn new(spec: &ModelSpec) -> Self {
        let breakpoint = match spec.cache.unwrap_or_default() {
            Cache::Off => "",
            Cache::Minutes => r#","cache_control":{"type":"ephemeral"}"#,
            Cache::Hour => r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#,
        };
        let [output, thinking] = [OUTPUT, THINKING].map(|name| spec.extra.get(name).cloned());
        Self { settings: wire::settings(spec, &[OUTPUT, THINKING]), breakpoint, output, thinking }
    }

    /// A budget for thinking has to stay below the cap, which a low pool lowers.
    fn thinking(&self, cap: u64) -> Option<Value> {
        let mut thinking = self.thinking.clone()?;
        if thinking["budget_tokens"].as_u64().is_some_and(|budget| budget >= cap) {
            let lowered = Some((cap / 2).max(LEAST_THINKING_TOKENS)).filter(|&budget| budget < cap);
            thinking["budget_tokens"] = lowered?.into();
        }
        Some(thinking)
    }
}

impl Format for Anthropic {
    fn path(&self) -> &'static str {
        "/messages"
    }

    fn head(&self, system: &str, tools: &[ToolDefinition]) -> String {
        let mut head = self.settings.clone();
        wire::tools(&mut head, tools, ["{", "input_schema", "}"]);
        if !system.trim().is_empty() {
            // This breakpoint lets all of an agent's tasks share its tools and its prompt.
            between(&mut head, r#","system":[{"type":"text","text":""#, system, "\"");
            head.extend([self.breakpoint, "}]"]);
        }
        head + r#","messages":["#
    }

    fn user(&self, history: &mut String, text: &str, last: Last) -> Range<usize> {
        history.extend([next_block(last), r#"{"type":"text","text":""#]);
        between(history, if text.trim().is_empty() { BLANK } else { "" }, text, "\"")
    }

    fn reply(&self, history: &mut String, reply: &Reply, model: &str, last: Last) {
        history.push_str(match last {
            Last::Nothing => "",
            Last::Reply => ",",
            Last::User | Last::Result => "}]},",
        });
        history.push_str(r#"{"role":"assistant","content":["#);
        let mut parts = parts(reply, model, BLOCKS);
        let ends_in_hosted = matches!(parts.last(), Some(Part::Own(_)));
        parts.retain(|part| !matches!(part, Part::Text { text, .. } if text.trim().is_empty()));
        if !ends_in_hosted && matches!(parts.last(), None | Some(Part::Own(_))) {
            parts.push(Part::Text { text: BLANK, members: String::new() });
        }
        for (index, part) in parts.into_iter().enumerate() {
            history.push_str(if index == 0 { "" } else { "," });
            match part {
                Part::Own(block) => history.push_str(block),
                Part::Text { text, .. } => {
                    _ = between(history, r#"{"type":"text","text":""#, text, r#""}"#)
                }
                Part::Call { call, .. } => {
                    let id = wire::portable(&call.id);
                    history.extend([r#"{"type":"tool_use","id":""#, &id, r#"","name":""#]);
                    wire::name(history, call);
                    history.extend([r#"","input":"#, &wire::arguments(call), "}"]);
                }
            }
        }
        history.push_str("]}");
    }

    fn resumes(&self, reply: &Reply, model: &str) -> bool {
        matches!(parts(reply, model, BLOCKS).last(), Some(Part::Own(_)))
    }

    fn result(&self, history: &mut String, result: Outcome<'_>, last: Last) -> [Range<usize>; 2] {
        let Outcome { call, content, images, failed } = result;
        history.push_str(next_block(last));
        let id = between(
            history,
            r#"{"type":"tool_result","tool_use_id":""#,
            &wire::portable(call),
            "\"",
        );
        let filler = if content.trim().is_empty() { BLANK } else { "" };
        // An error may be neither blank nor more than text, so one with images goes unmarked.
        if images.is_empty() {
            history.extend([r#","content":""#, if failed { filler } else { "" }]);
            let closing = if failed { r#"","is_error":true"# } else { "\"" };
            return [id, between(history, "", content, closing)];
        }
        history.push_str(r#","content":[{"type":"text","text":""#);
        let content = between(history, filler, content, r#""}"#);
        for Image { media_type, data } in images {
            between(
                history,
                r#",{"type":"image","source":{"type":"base64","media_type":""#,
                media_type,
                "\"",
            );
            between(history, r#","data":""#, data, r#""}}"#);
        }
        history.push(']');
        [id, content]
    }

    fn answer_form(&self, schema: Option<Value>) -> String {
        let format = schema.map(|schema| json!({"type": "json_schema", "schema": schema}));
        wire::with_format(OUTPUT, self.output.as_ref(), format)
    }

    fn tail(&self, Terms { output_cap, forbid_tools, answer_form, last }: Terms<'_>) -> String {
        let mut tail = String::with_capacity(96);
        if matches!(last, Last::User | Last::Result) {
            tail.extend([self.breakpoint, "}]}"]);
        }
        let choice = if forbid_tools { r#","tool_choice":{"type":"none"}"# } else { "" };
        _ = write!(tail, r#"],"max_tokens":{output_cap}{choice}{answer_form}"#);
        tail.extend(self.thinking(output_cap).map(|thinking| wire::member(THINKING, &thinking)));
        tail + "}"
    }

    fn reader(&self, _output_cap: u64) -> Box<dyn Reader> {
        Box::<reader::MessageReader>::default()
    }
}

/// What stands before a user's block.
fn next_block(last: Last) -> &'static str {
    match last {
        Last::Nothing => r#"{"role":"user","content":["#,
        Last::Reply => r#",{"role":"user","content":["#,
        Last::User | Last::Result => "},",
    }
}
