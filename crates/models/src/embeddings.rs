//! OpenAI's embeddings, as a format whose reply says how alike its texts are.
//!
//! Each user message is one text. The reply is a JSON list with the cosine of each but the first to the
//! first, so an embedding is budgeted, retried and journalled like any call, and no vector is kept.

use std::ops::Range;

use remuda_team::ModelSpec;
use remuda_types::{Finish, Reply, Text, Tokens, ToolDefinition};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Completion, Failure,
    format::{Format, Last, Outcome, Reader, Stage, State, Terms},
    json::between,
    wire,
};

pub(crate) struct Embeddings {
    settings: String,
}

impl Embeddings {
    pub(crate) fn new(spec: &ModelSpec) -> Self {
        Self { settings: wire::settings(&ModelSpec { stream: false, ..spec.clone() }, &[]) }
    }
}

impl Format for Embeddings {
    fn path(&self) -> &'static str {
        "/embeddings"
    }

    fn head(&self, _: &str, _: &[ToolDefinition]) -> String {
        format!(r#"{},"encoding_format":"float","input":["#, self.settings)
    }

    fn user(&self, history: &mut String, text: &str, last: Last) -> Range<usize> {
        between(history, if last == Last::Nothing { "\"" } else { ",\"" }, text, "\"")
    }

    fn reply(&self, _: &mut String, _: &Reply, _: &str, _: Last) {}

    fn result(&self, _: &mut String, _: Outcome<'_>, _: Last) -> [Range<usize>; 2] {
        [0..0, 0..0]
    }

    fn answer_form(&self, _: Option<Value>) -> String {
        String::new()
    }

    fn tail(&self, _: Terms<'_>) -> String {
        "]}".into()
    }

    fn reader(&self, _: u64) -> Box<dyn Reader> {
        Box::<Cosines>::default()
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedded>,
    usage: Option<Billed>,
}

#[derive(Deserialize)]
struct Embedded {
    #[serde(default)]
    index: usize,
    embedding: Vec<f64>,
}

#[derive(Deserialize)]
struct Billed {
    prompt_tokens: Option<u64>,
    total_tokens: Option<u64>,
}

#[derive(Default)]
struct Cosines {
    cosines: Vec<f64>,
    tokens: Option<u64>,
}

fn cosine(one: &[f64], other: &[f64]) -> Option<f64> {
    let dot = |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
    let cosine = dot(one, other) / (dot(one, one) * dot(other, other)).sqrt();
    (one.len() == other.len() && cosine.is_finite()).then(|| (cosine * 1e4).round() / 1e4)
}

impl Reader for Cosines {
    fn event(&mut self, _: &str, _: &str) -> Result<(), Failure> {
        Err(Failure::broken("the answer is a stream, and not a list of embeddings"))
    }

    fn whole(&mut self, json: &str) -> Result<(), Failure> {
        let Answer { mut data, usage } = serde_json::from_str(json)
            .map_err(|error| Failure::broken(format!("the answer has no embeddings: {error}")))?;
        data.sort_by_key(|embedded| embedded.index);
        let cosines = data.split_first().and_then(|(first, others)| {
            others.iter().map(|other| cosine(&first.embedding, &other.embedding)).collect()
        });
        self.cosines =
            cosines.ok_or_else(|| Failure::broken("the embeddings cannot be compared"))?;
        self.tokens = usage.and_then(|usage| usage.prompt_tokens.or(usage.total_tokens));
        Ok(())
    }

    fn state(&self) -> State {
        State { stage: Stage::Writing, ..State::default() }
    }

    fn text(&self) -> &str {
        ""
    }

    fn finish(self: Box<Self>, _: &Text) -> Completion {
        let text = json!(self.cosines).to_string();
        Completion {
            reply: Reply { text, calls: Vec::new(), finish: Finish::Done, opaque: None },
            tokens: self.tokens.filter(|&tokens| tokens > 0).map(|input| Tokens::new(input, 0)),
        }
    }
}
