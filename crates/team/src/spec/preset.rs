//! Well-known services and servers, and the defaults that a model takes from them.

use http::Uri;
use remuda_types::{Price, Usd};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Cache, ModelSpec, Provider};

/// A service or server whose address, key and habits are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// OpenAI.
    Openai,
    /// Anthropic.
    Anthropic,
    /// Azure OpenAI, at the resource that `base_url` names.
    Azure,
    /// Gemini's OpenAI-compatible endpoint.
    Gemini,
    /// OpenRouter.
    Openrouter,
    /// Ollama.
    Ollama,
    /// vLLM.
    Vllm,
    /// The server of llama.cpp.
    LlamaCpp,
}

const HOSTS: [(&str, Preset); 7] = [
    (".openai.com", Preset::Openai),
    (".anthropic.com", Preset::Anthropic),
    (".openai.azure.com", Preset::Azure),
    (".cognitiveservices.azure.com", Preset::Azure),
    (".services.ai.azure.com", Preset::Azure),
    (".generativelanguage.googleapis.com", Preset::Gemini),
    (".openrouter.ai", Preset::Openrouter),
];

impl Preset {
    /// Its endpoint, where it has just one, and the usual variable for its key.
    fn defaults(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Openai => ("https://api.openai.com/v1", Some("OPENAI_API_KEY")),
            Self::Anthropic => ("https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY")),
            Self::Azure => ("", Some("AZURE_OPENAI_API_KEY")),
            Self::Gemini => {
                ("https://generativelanguage.googleapis.com/v1beta/openai", Some("GEMINI_API_KEY"))
            }
            Self::Openrouter => ("https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY")),
            Self::Ollama => ("http://127.0.0.1:11434/v1", None),
            Self::Vllm => ("http://127.0.0.1:8000/v1", None),
            Self::LlamaCpp => ("http://127.0.0.1:8080/v1", None),
        }
    }

    pub(crate) fn speaks(self, format: Provider) -> bool {
        match self {
            Self::Openai | Self::Azure => format != Provider::Anthropic,
            Self::Anthropic => format == Provider::Anthropic,
            Self::Gemini => matches!(format, Provider::OpenaiChat | Provider::OpenaiEmbeddings),
            Self::Openrouter | Self::Ollama | Self::Vllm | Self::LlamaCpp => true,
        }
    }
}

impl ModelSpec {
    /// The service that it is on where `base_url` names no other.
    fn home(&self) -> Preset {
        let maker =
            if self.provider == Provider::Anthropic { Preset::Anthropic } else { Preset::Openai };
        self.preset.unwrap_or(maker)
    }

    /// The endpoint, up to the format's own path.
    pub fn url(&self) -> &str {
        self.base_url.as_deref().unwrap_or(self.home().defaults().0)
    }

    /// Who serves it, by its preset or else by its host.
    pub fn vendor(&self) -> Option<Preset> {
        let by_host = || {
            let host = format!(".{}", self.url().parse::<Uri>().ok()?.host()?).to_ascii_lowercase();
            HOSTS.into_iter().find_map(|(end, vendor)| host.ends_with(end).then_some(vendor))
        };
        self.preset.or_else(by_host).filter(|_| self.provider != Provider::Sim)
    }

    /// The environment variable that holds the key, if one is needed. A service's usual key goes to
    /// no other host unasked.
    pub fn key_env(&self) -> Option<&str> {
        let is_home = self.base_url.is_none() || self.preset == Some(Preset::Azure);
        let usual = self.home().defaults().1.filter(|_| is_home && self.provider != Provider::Sim);
        self.api_key_env.as_deref().or(usual)
    }

    /// Every environment variable whose value it sends.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let named = self.headers_env.values().chain(&self.proxy_env).map(String::as_str);
        self.key_env().into_iter().chain(named)
    }

    /// Its price, with what its provider is known to add for a cache write where the team does not say.
    pub fn rates(&self) -> Option<Price> {
        let price = self.price?;
        let quarters = match (self.provider, self.cache.unwrap_or_default()) {
            (Provider::Anthropic, Cache::Hour) => 8,
            (Provider::Anthropic, Cache::Minutes) => 5,
            (Provider::Anthropic, Cache::Off) => 4,
            _ if matches!(
                self.vendor(),
                Some(Preset::Openai | Preset::Azure | Preset::Openrouter)
            ) =>
            {
                5
            }
            _ => 4,
        };
        let usual = Usd { nanos: price.input.nanos.saturating_mul(quarters).div_ceil(4) };
        Some(Price { cache_write: price.cache_write.or((quarters > 4).then_some(usual)), ..price })
    }
}
