//! Models, built in code.

use std::sync::Arc;

use remuda_team::{ModelSpec, Preset, Provider};

use crate::{Price, Script, Usd};

/// A model and the endpoint that serves it.
#[must_use]
pub struct Model {
    pub(crate) spec: ModelSpec,
    pub(crate) script: Option<Arc<dyn Script>>,
}

impl Model {
    /// A model on OpenAI's Chat Completions or, with [`base_url`](Self::base_url), a compatible server.
    pub fn openai_chat(model: impl Into<String>) -> Self {
        Self::served(Provider::OpenaiChat, model.into())
    }

    /// A model on OpenAI's Responses or a compatible server.
    pub fn openai_responses(model: impl Into<String>) -> Self {
        Self::served(Provider::OpenaiResponses, model.into())
    }

    /// A model on Anthropic's Messages or a compatible server.
    pub fn anthropic(model: impl Into<String>) -> Self {
        Self::served(Provider::Anthropic, model.into())
    }

    fn served(provider: Provider, model: String) -> Self {
        ModelSpec { provider, model: Some(model), ..ModelSpec::default() }.into()
    }

    /// The simulated model, which delegates over each edge and then answers.
    pub fn sim() -> Self {
        ModelSpec { provider: Provider::Sim, ..ModelSpec::default() }.into()
    }

    /// A simulated model whose every reply comes from `script`: the model for tests.
    pub fn scripted(script: impl Script) -> Self {
        Self { script: Some(Arc::new(script)), ..Self::sim() }
    }

    /// Puts it on a well-known service or server.
    pub fn preset(self, preset: Preset) -> Self {
        self.edit(|spec| spec.preset = Some(preset))
    }

    /// Sets the tokens that it can hold, so that a conversation is compacted in time.
    pub fn context_window(self, tokens: u32) -> Self {
        self.edit(|spec| spec.context_window = Some(tokens))
    }

    /// Sets the endpoint, up to the format's own path.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        self.edit(|spec| spec.base_url = Some(url.into()))
    }

    /// Names the environment variable that holds the key.
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        self.edit(|spec| spec.api_key_env = Some(variable.into()))
    }

    /// Sets the cap on each reply.
    pub fn max_output_tokens(self, tokens: u32) -> Self {
        self.edit(|spec| spec.max_output_tokens = tokens)
    }

    /// Sets whether replies are streamed.
    pub fn stream(self, stream: bool) -> Self {
        self.edit(|spec| spec.stream = stream)
    }

    /// Sets how many requests may be in flight, over all agents and runs.
    pub fn concurrency(self, requests: u32) -> Self {
        self.edit(|spec| spec.concurrency = requests)
    }

    /// Sets the US dollars that a million tokens of input, and of output, cost.
    pub fn price(self, input: f64, output: f64) -> Self {
        self.edit(|spec| spec.price = Some(Price::new(Usd::new(input), Usd::new(output))))
    }

    /// Changes any key that a team file can set on a model.
    pub fn edit(mut self, change: impl FnOnce(&mut ModelSpec)) -> Self {
        change(&mut self.spec);
        self
    }
}

impl From<ModelSpec> for Model {
    fn from(spec: ModelSpec) -> Self {
        Self { spec, script: None }
    }
}
