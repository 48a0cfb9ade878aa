//! Models, and the scripts of the simulated one.

use std::time::Duration;

use indexmap::IndexMap;
use remuda_types::{Price, Rate, Share, Usd};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{BreakerSpec, Preset};
use crate::load::written::{Items, Money, Pace, Part, Time};

/// The wire format of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// OpenAI's Chat Completions, and servers that are compatible with it.
    #[default]
    OpenaiChat,
    /// OpenAI's Responses, and servers that are compatible with it.
    OpenaiResponses,
    /// Anthropic's Messages, and servers that are compatible with it.
    Anthropic,
    /// OpenAI's embeddings, and servers that are compatible with them. Only `guards.drift` uses one.
    OpenaiEmbeddings,
    /// The simulated model, which needs no key or server.
    Sim,
}

/// The request field that carries the output cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CapField {
    /// `max_tokens`.
    MaxTokens,
    /// `max_completion_tokens`.
    MaxCompletionTokens,
}

/// How long Anthropic keeps a prompt in its cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Cache {
    /// Not at all.
    #[serde(rename = "none")]
    Off,
    /// Five minutes.
    #[default]
    #[serde(rename = "5m")]
    Minutes,
    /// An hour.
    #[serde(rename = "1h")]
    Hour,
}

/// A model, and the endpoint that serves it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSpec {
    /// The wire format. Default: `openai-chat`.
    pub provider: Provider,
    /// The provider's name for the model. Required, except for `sim`.
    pub model: Option<String>,
    /// The service or server, for its address, its key and its habits.
    pub preset: Option<Preset>,
    /// The endpoint, up to `/chat/completions`, `/responses` or `/messages`. Default: the preset's,
    /// or else that of the format's maker.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. Default: the service's usual one where
    /// `base_url` is left out, and otherwise no key.
    pub api_key_env: Option<String>,
    /// Headers for every request, with their values.
    pub headers: IndexMap<String, String>,
    /// Headers for every request, with the environment variables that hold their values.
    pub headers_env: IndexMap<String, String>,
    /// The environment variable that holds the URL of this model's proxy. Default: `HTTPS_PROXY`,
    /// `HTTP_PROXY` or `ALL_PROXY`.
    pub proxy_env: Option<String>,
    /// Further fields for every request, such as `{reasoning_effort: low}`.
    pub extra: Map<String, Value>,
    /// The cap on each reply, reasoning included. Default: 4,096.
    pub max_output_tokens: u32,
    /// The tokens that it can hold, input and output together. Without this, a conversation is
    /// compacted only once the provider has refused it.
    pub context_window: Option<u32>,
    /// The most of a result that the model is shown at a time. Default: 65,536, or about a quarter
    /// of `context_window` if that is less.
    pub page_bytes: Option<u32>,
    /// The tokens that are reserved for one image. With 0, the model is sent none. Default: 5,000
    /// for `anthropic`, and otherwise 50,000.
    pub image_tokens: Option<u32>,
    /// Whether the provider is asked to hold an answer to its `returns`. Default: for an agent with
    /// no tools or edges, and on OpenAI, Azure and Anthropic for any.
    pub structured_output: Option<bool>,
    /// For `anthropic`: how long prompts are cached. Default: `5m`.
    pub cache: Option<Cache>,
    /// For `openai-chat`: the field that carries the output cap. Default: `max_completion_tokens` on
    /// OpenAI and Azure, and otherwise `max_tokens`.
    pub cap_field: Option<CapField>,
    /// The sampling temperature. Default: the provider's.
    pub temperature: Option<f64>,
    /// Whether replies are streamed. Default: true.
    pub stream: bool,
    /// Requests in flight, over all agents and runs. Default: 64.
    pub concurrency: u32,
    /// Further attempts after a failure that may pass. Default: 2.
    pub retries: u32,
    /// Retries by all agents together, as a share of their first attempts. Default: 100%.
    #[serde(deserialize_with = "Part::read")]
    #[schemars(with = "Part")]
    pub retry_share: Share,
    /// Requests in any period, over all agents and runs, such as `500/min`.
    #[serde(deserialize_with = "Pace::read")]
    #[schemars(with = "Pace")]
    pub rate: Option<Rate>,
    /// Tokens in any period, over all agents and runs, such as `200k/min`.
    #[serde(deserialize_with = "Pace::read")]
    #[schemars(with = "Pace")]
    pub token_rate: Option<Rate>,
    /// The model that takes a task over when this one's breaker is open or its retries are used up.
    pub fallback: Option<String>,
    /// Its circuit breaker, which counts the faults of its endpoint.
    pub breaker: Option<Box<BreakerSpec>>,
    /// US dollars for a million tokens.
    #[serde(deserialize_with = "PriceSpec::read")]
    #[schemars(with = "PriceSpec")]
    pub price: Option<Price>,
    /// For `sim`: how long each reply takes. Default: no time.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub latency: Duration,
    /// For `sim`: the steps that each agent's tasks take, one a turn.
    pub script: IndexMap<String, Vec<StepSpec>>,
}

impl Default for ModelSpec {
    fn default() -> Self {
        Self {
            provider: Provider::default(),
            model: None,
            base_url: None,
            api_key_env: None,
            preset: None,
            headers: IndexMap::new(),
            headers_env: IndexMap::new(),
            proxy_env: None,
            extra: Map::new(),
            context_window: None,
            page_bytes: None,
            image_tokens: None,
            structured_output: None,
            cache: None,
            max_output_tokens: 4_096,
            cap_field: None,
            temperature: None,
            stream: true,
            concurrency: 64,
            retries: 2,
            retry_share: Share::percent(100.0),
            rate: None,
            token_rate: None,
            fallback: None,
            breaker: None,
            price: None,
            latency: Duration::ZERO,
            script: IndexMap::new(),
        }
    }
}

/// US dollars for a million tokens.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PriceSpec {
    /// For input.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    input: Usd,
    /// For output, reasoning included.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    output: Usd,
    /// For input that is read from the provider's cache. Default: as other input.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    cache_read: Option<Usd>,
    /// For input that is written to it. Default: 1.25 times `input` for `anthropic` and on OpenAI,
    /// Azure and OpenRouter, twice with `cache: 1h`, and otherwise as other input.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    cache_write: Option<Usd>,
}

impl PriceSpec {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Price>, D::Error> {
        let Self { input, output, cache_read, cache_write } = Self::deserialize(from)?;
        Ok(Some(Price { input, output, cache_read, cache_write }))
    }
}

/// One reply of the simulated model. Text may hold `{{task}}`, `{{result}}`, `{{results}}`,
/// `{{links}}`, `{{turn}}` and, within `each`, `{{item}}`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StepSpec {
    /// The step is taken only in tasks whose text holds these words, in any letter case.
    pub when: Option<String>,
    /// The reply's text. With no calls, it is the answer.
    pub say: Option<String>,
    /// The calls that the reply proposes.
    pub calls: Vec<CallSpec>,
    /// Makes the request fail with this HTTP status instead.
    pub fail: Option<u16>,
    /// Takes this step again on every later turn.
    pub repeat: bool,
}

/// A call that the simulated model proposes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CallSpec {
    /// The name of the tool or edge, as a model sees it.
    pub tool: String,
    /// The arguments.
    pub arguments: Map<String, Value>,
    /// Makes one call for each item.
    #[serde(deserialize_with = "Items::read")]
    #[schemars(with = "Items")]
    pub each: Option<Each>,
}

/// The items that a scripted call is repeated for.
#[derive(Clone, Debug)]
pub enum Each {
    /// The numbers from 1 to this one.
    Count(u32),
    /// The lines of this text, such as `{{result}}`, that are not blank.
    Lines(String),
}
