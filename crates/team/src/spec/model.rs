//! Models, and the scripts of the simulated one.

use std::time::Duration;

use indexmap::IndexMap;
use remuda_types::{Price, Rate, Share, Usd};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::BreakerSpec;
use crate::load::written::{Items, Money, Pace, Part, Time};

/// The wire format of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// OpenAI's Chat Completions, and servers that are compatible with it.
    #[default]
    OpenaiChat,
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

/// A model, and the endpoint that serves it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSpec {
    /// The wire format. Default: `openai-chat`.
    pub provider: Provider,
    /// The provider's name for the model. Required, except for `sim`.
    pub model: Option<String>,
    /// The endpoint, up to `/chat/completions`. Default: OpenAI's.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. Default: `OPENAI_API_KEY` where `base_url` is
    /// left out, and otherwise no key.
    pub api_key_env: Option<String>,
    /// The cap on each reply, reasoning included. Default: 4,096.
    pub max_output_tokens: u32,
    /// The field that carries the output cap. Default: `max_completion_tokens` for OpenAI's and
    /// Azure's own hosts, and `max_tokens` for any other.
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

impl ModelSpec {
    /// The endpoint, up to `/chat/completions`.
    pub fn url(&self) -> &str {
        self.base_url.as_deref().unwrap_or("https://api.openai.com/v1")
    }

    /// The environment variable that holds the key, if one is needed. OpenAI's key goes to no
    /// other host unasked.
    pub fn key_env(&self) -> Option<&str> {
        let openai = self.provider == Provider::OpenaiChat && self.base_url.is_none();
        self.api_key_env.as_deref().or(openai.then_some("OPENAI_API_KEY"))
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
}

impl PriceSpec {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Price>, D::Error> {
        Self::deserialize(from).map(|Self { input, output }| Some(Price::new(input, output)))
    }
}

/// One reply of the simulated model. Text may hold `{{task}}`, `{{result}}`, `{{results}}`,
/// `{{turn}}` and, within `each`, `{{item}}`.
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
