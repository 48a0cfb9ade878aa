//! OpenAI's Chat Completions, as OpenAI and compatible servers speak it.

mod calls;
mod fields;
mod reader;

use std::{fmt::Write, ops::Range};

use hyper::{
    Uri,
    header::{AUTHORIZATION, HeaderName},
};
use remuda_team::{CapField, ModelSpec};
use remuda_types::{Opaque, Reply, ToolCall, ToolDefinition};
use serde_json::json;

use crate::{
    format::{Format, Reader},
    json::{between, is_object},
};

/// Hosts whose newer models refuse `max_tokens`, which is all that many other servers know.
const FIRST_PARTY: [&str; 4] =
    [".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
const LONGEST_NAME: usize = 64;
const MESSAGE_END: &str = r#""}"#;

pub(crate) struct Chat {
    /// The start of every request, up to its tools.
    settings: String,
    cap_field: &'static str,
}

impl Chat {
    pub(crate) fn new(spec: &ModelSpec) -> Self {
        let mut settings = String::new();
        between(&mut settings, r#"{"model":""#, spec.model.as_deref().unwrap_or_default(), "\"");
        if let Some(temperature) = spec.temperature {
            _ = write!(settings, r#","temperature":{}"#, json!(temperature));
        }
        if spec.stream {
            settings.push_str(r#","stream":true,"stream_options":{"include_usage":true}"#);
        }
        let url = spec.url().parse::<Uri>().unwrap_or_default();
        let host = url.host().unwrap_or_default().to_ascii_lowercase();
        let cap_field = match spec.cap_field {
            Some(CapField::MaxCompletionTokens) => "max_completion_tokens",
            None if FIRST_PARTY.iter().any(|end| host.ends_with(end)) => "max_completion_tokens",
            Some(CapField::MaxTokens) | None => "max_tokens",
        };
        Self { settings, cap_field }
    }
}

impl Format for Chat {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn key_header(&self) -> (HeaderName, &'static str) {
        (AUTHORIZATION, "Bearer ")
    }

    fn head(&self, system: &str, tools: &[ToolDefinition]) -> String {
        let mut head = self.settings.clone();
        for (index, tool) in tools.iter().enumerate() {
            head.push_str(if index == 0 { r#","tools":["# } else { "," });
            between(&mut head, r#"{"type":"function","function":{"name":""#, &tool.name, "\"");
            between(&mut head, r#","description":""#, &tool.description, "\"");
            _ = write!(head, r#","parameters":{}}}}}"#, tool.parameters);
        }
        head.push_str(if tools.is_empty() { "" } else { "]" });
        between(&mut head, r#","messages":[{"role":"system","content":""#, system, MESSAGE_END);
        head
    }

    fn user(&self, history: &mut String, text: &str, joins: bool) -> Range<usize> {
        if joins {
            history.truncate(history.len().saturating_sub(MESSAGE_END.len()));
        }
        let opening = if joins { r"\n\n" } else { r#",{"role":"user","content":""# };
        between(history, opening, text, MESSAGE_END)
    }

    fn reply(&self, history: &mut String, reply: &Reply, model: &str) {
        history.push_str(r#",{"role":"assistant","content":"#);
        if reply.text.is_empty() && !reply.calls.is_empty() {
            history.push_str("null");
        } else {
            between(history, "\"", &reply.text, "\"");
        }
        for (index, call) in reply.calls.iter().enumerate() {
            history.push_str(if index == 0 { r#","tool_calls":["# } else { "," });
            write_call(history, call);
            close(history, call.opaque.as_ref(), model);
        }
        history.push_str(if reply.calls.is_empty() { "" } else { "]" });
        close(history, reply.opaque.as_ref(), model);
    }

    fn result(&self, history: &mut String, call: &str, content: &str) -> [Range<usize>; 2] {
        [
            between(history, r#",{"role":"tool","tool_call_id":""#, call, "\""),
            between(history, r#","content":""#, content, MESSAGE_END),
        ]
    }

    fn tail(&self, output_cap: u64, forbid_tools: bool) -> String {
        let choice = if forbid_tools { r#","tool_choice":"none""# } else { "" };
        let mut tail = String::with_capacity(64);
        _ = write!(tail, r#"],"{}":{output_cap}{choice}}}"#, self.cap_field);
        tail
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<reader::ChatReader>::default()
    }
}

/// Writes a call, all but its closing brace. Providers check the names and arguments in a history,
/// so one bad call sent back as it came would make every later request fail.
fn write_call(history: &mut String, call: &ToolCall) {
    between(history, r#"{"id":""#, &call.id, r#"","type":"function","function":{"name":""#);
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    history.extend(call.name.chars().take(LONGEST_NAME).map(plain));
    history.push_str(if call.name.is_empty() { "unnamed" } else { "" });
    let arguments = match call.arguments.as_str() {
        blank if blank.trim().is_empty() => "{}",
        whole if is_object(whole) => whole,
        broken => &json!({"invalid_arguments": broken}).to_string(),
    };
    between(history, r#"","arguments":""#, arguments, MESSAGE_END);
}

/// Ends an object, with the opaque fields if `model` wrote them.
fn close(history: &mut String, opaque: Option<&Opaque>, model: &str) {
    let own = opaque.filter(|opaque| &*opaque.model == model);
    let members = own.and_then(|opaque| opaque.fields.trim().strip_prefix('{')?.strip_suffix('}'));
    if let Some(members) = members.filter(|members| !members.trim().is_empty()) {
        history.extend([",", members]);
    }
    history.push('}');
}
