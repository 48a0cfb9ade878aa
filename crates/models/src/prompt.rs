//! What is the same in every request of one agent, and of one model.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use remuda_team::{ModelSpec, Preset, Provider};
use remuda_types::{Text, ToolDefinition};
use serde_json::Value;

use crate::{format::Format, parameters, shape};

/// Tokens for what a provider's template puts around a first request, and for the tail.
const FIRST_ALLOWANCE: u64 = 256;
/// Anthropic adds instructions of its own on how to call tools, and on an answer's form.
const HIDDEN_PROMPT_ALLOWANCE: u64 = 1024;
const ANTHROPIC_IMAGE_TOKENS: u32 = 5_000;
/// OpenAI's small models bill a large image at many times what the others do.
const IMAGE_TOKENS: u32 = 50_000;

/// What a model's provider does that its wire format does not show.
pub(crate) struct Habits {
    pub(crate) image_tokens: u64,
    /// Whether it bills an image by its bytes, as the simulated model does.
    pub(crate) counts_image_bytes: bool,
    has_hidden_prompt: bool,
    /// Whether it may end its turn without a word after results, and go on when it is told to.
    pub(crate) falls_silent: bool,
    /// Whether it refuses a list with no `items`. Others get none, as llama.cpp's grammar would put
    /// it in the place of `prefixItems`.
    needs_items: bool,
    /// Whether to send an answer's schema, for an agent without and with tools. Most servers let a
    /// model that is held to a schema make no calls.
    shapes: [bool; 2],
    /// Whether the team has asked for that, so that a refusal is an error.
    insists: bool,
    has_refused_schema: AtomicBool,
}

impl Habits {
    pub(crate) fn new(spec: &ModelSpec, simulated: bool) -> Self {
        let (vendor, anthropic) = (spec.vendor(), spec.provider == Provider::Anthropic);
        let beside_tools =
            matches!(vendor, Some(Preset::Openai | Preset::Azure | Preset::Anthropic));
        let usual_image = if anthropic { ANTHROPIC_IMAGE_TOKENS } else { IMAGE_TOKENS };
        Self {
            image_tokens: spec.image_tokens.unwrap_or(usual_image).into(),
            counts_image_bytes: simulated,
            has_hidden_prompt: anthropic || vendor == Some(Preset::Openrouter),
            falls_silent: anthropic && !simulated,
            needs_items: matches!(
                vendor,
                Some(Preset::Openai | Preset::Azure | Preset::Gemini | Preset::Openrouter)
            ),
            shapes: [true, beside_tools]
                .map(|usual| !simulated && spec.structured_output.unwrap_or(usual)),
            insists: spec.structured_output.is_some(),
            has_refused_schema: AtomicBool::new(false),
        }
    }
}

/// The fixed head of every request of one agent, serialised once.
pub struct Prompt {
    pub(crate) format: Arc<dyn Format>,
    pub(crate) habits: Arc<Habits>,
    pub(crate) model: Text,
    pub(crate) agent: String,
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolDefinition>,
    pub(crate) head: Bytes,
    /// What its answer has to match.
    pub(crate) schema: Option<Value>,
    /// The members of a tail that leave the answer's form free, and those that hold it to the schema.
    free: String,
    shaped: Option<String>,
}

impl Prompt {
    pub(crate) fn new(
        (format, habits, model): (Arc<dyn Format>, Arc<Habits>, Text),
        agent: &str,
        system: &str,
        tools: Vec<ToolDefinition>,
        schema: Option<Value>,
    ) -> Arc<Self> {
        let mut shown = tools.clone();
        for tool in &mut shown {
            parameters::adapt(&mut tool.parameters, habits.needs_items);
        }
        let sent = schema.as_ref().filter(|_| habits.shapes[usize::from(!tools.is_empty())]);
        Arc::new(Self {
            head: format.head(system, &shown).into(),
            free: format.answer_form(None),
            shaped: sent.and_then(shape::strict).map(|strict| format.answer_form(Some(strict))),
            agent: agent.into(),
            system: system.into(),
            format,
            habits,
            model,
            tools,
            schema,
        })
    }

    fn shaped(&self) -> Option<&str> {
        self.shaped.as_deref().filter(|_| !self.habits.has_refused_schema.load(Relaxed))
    }

    /// The members that set the form of a reply, which need not be an answer to the task.
    pub(crate) fn answer_form(&self, may_answer: bool) -> &str {
        self.shaped().filter(|_| may_answer).unwrap_or(&self.free)
    }

    /// Whether the schema is sent without the team having asked for that.
    pub(crate) fn tries_schema(&self) -> bool {
        self.shaped().is_some() && !self.habits.insists
    }

    /// From now on, no agent sends this model a schema.
    pub(crate) fn give_up_schema(&self) {
        self.habits.has_refused_schema.store(true, Relaxed);
    }

    /// The most tokens that a request can cost besides its messages.
    pub(crate) fn bound(&self) -> u64 {
        let prompts = u64::from(!self.tools.is_empty()) + u64::from(self.shaped.is_some());
        let hidden =
            if self.habits.has_hidden_prompt { prompts * HIDDEN_PROMPT_ALLOWANCE } else { 0 };
        (self.head.len() + self.answer_form(true).len()) as u64 + FIRST_ALLOWANCE + hidden
    }
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Prompt({} on {})", self.agent, self.model)
    }
}
