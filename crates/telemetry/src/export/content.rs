//! What people, models and tools wrote. Only this module lets any of it out, and only when asked to.

use remuda_types::{Label, Reply, Sensitivity, Text};
use serde_json::{Value, json};

use super::{
    encode::{Attributes, Terms, finish_reason, identifier},
    names::{gen_ai, own},
};
use crate::{Span, Subject};

/// The most content in one span, so that no request outgrows what a receiver takes.
const SPAN_BYTES: usize = 256 << 10;

/// One span's allowance of content.
pub(super) struct Content<'a> {
    terms: &'a Terms,
    longest: usize,
    left: usize,
}

/// A backend is not among the destinations that a team clears for more.
fn may_leave(label: Label) -> bool {
    label.sensitivity <= Sensitivity::Private
}

impl<'a> Content<'a> {
    pub(super) fn new(terms: &'a Terms) -> Option<Self> {
        terms.content.map(|longest| Self { terms, longest, left: SPAN_BYTES })
    }

    pub(super) fn words(&mut self, text: Option<&str>, label: Label) -> Option<String> {
        text.filter(|_| may_leave(label)).map(|text| self.text(text))
    }

    /// Masks before it cuts, since half a secret is not recognised.
    fn text(&mut self, text: &str) -> String {
        let masked = self.terms.roster.masker.mask(text);
        self.cut(&masked)
    }

    fn cut(&mut self, text: &str) -> String {
        let kept = &text[..text.floor_char_boundary(self.longest.min(self.left))];
        self.left -= kept.len();
        [kept, if kept.len() < text.len() { "…" } else { "" }].concat()
    }

    /// Arguments are masked as JSON where they are that, which also finds secrets by their names.
    fn arguments(&mut self, text: &str) -> String {
        match serde_json::from_str(text) {
            Ok(value) => self.cut(&self.terms.roster.masker.mask_json(&value).to_string()),
            Err(_) => self.text(text),
        }
    }

    fn part(&mut self, text: &str) -> Value {
        json!({"type": "text", "content": self.text(text)})
    }

    fn heard(&mut self, call: Option<&Text>, text: &str) -> Value {
        let Some(id) = call else { return json!({"role": "user", "parts": [self.part(text)]}) };
        let part = json!({"type": "tool_call_response", "id": identifier(id), "response": self.text(text)});
        json!({"role": "tool", "parts": [part]})
    }

    fn reply(&mut self, reply: &Reply) -> Value {
        let mut parts = Vec::from_iter((!reply.text.is_empty()).then(|| self.part(&reply.text)));
        for call in reply.calls.iter().take(256) {
            let (id, name) = (identifier(&call.id), self.text(identifier(&call.name)));
            let arguments = self.arguments(&call.arguments);
            let arguments = serde_json::from_str(&arguments).unwrap_or(Value::String(arguments));
            parts
                .push(json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments}));
        }
        json!([{"role": "assistant", "parts": parts, "finish_reason": finish_reason(reply)}])
    }

    pub(super) fn add(&mut self, span: &Span, all: &mut Attributes<'_>) {
        if !may_leave(span.label) {
            return all.flag(own::WITHHELD, true);
        }
        let (asked, answer) = (span.asked.as_deref(), span.answer.as_deref());
        match &span.subject {
            Subject::Batch(_) => {}
            Subject::Call(_) => {
                asked
                    .into_iter()
                    .for_each(|text| all.text(gen_ai::ARGUMENTS, self.arguments(text)));
                answer.into_iter().for_each(|text| all.text(gen_ai::RESULT, self.text(text)));
            }
            Subject::Request(facts) => {
                facts
                    .reply
                    .iter()
                    .for_each(|reply| all.text(gen_ai::OUTPUT, self.reply(reply).to_string()));
                let heard = facts.prompt.iter().map(|(call, text)| self.heard(call.as_ref(), text));
                all.text(gen_ai::INPUT, heard.collect::<Value>().to_string());
            }
            Subject::Input(_) | Subject::Task(_) => {
                if let Some(agent) = self.terms.agent(span).filter(|agent| !agent.prompt.is_empty())
                {
                    all.text(gen_ai::INSTRUCTIONS, json!([self.part(&agent.prompt)]).to_string());
                }
                if let Some(text) = asked {
                    all.text(gen_ai::INPUT, json!([self.heard(None, text)]).to_string());
                }
                if let Some(text) = answer {
                    let said = json!([{"role": "assistant", "parts": [self.part(text)], "finish_reason": "stop"}]);
                    all.text(gen_ai::OUTPUT, said.to_string());
                }
            }
        }
    }
}
