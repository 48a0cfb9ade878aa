//! What spans say of a team that its events do not.

use hyper::Uri;
use opentelemetry::KeyValue;
use remuda_policy::{Fingerprint, Masker};
use remuda_team::{ModelSpec, Preset, Provider, Team};
use remuda_types::{AgentId, ModelId, Text};

use super::names::{self, gen_ai};

/// A team, as far as spans and metrics describe it.
pub struct Roster {
    models: Vec<Model>,
    agents: Vec<Agent>,
    pub(super) masker: Masker,
}

pub(super) struct Model {
    pub(super) operation: &'static str,
    /// The provider's name for it.
    pub(super) name: Text,
    /// What both its spans and its metrics have.
    pub(super) identity: Vec<KeyValue>,
    pub(super) stream: bool,
    pub(super) temperature: Option<f64>,
    pub(super) is_priced: bool,
}

pub(super) struct Agent {
    pub(super) name: Text,
    pub(super) description: Option<String>,
    pub(super) prompt: String,
}

impl Roster {
    pub(super) fn of(team: &Team, earlier_secrets: &[Fingerprint]) -> Self {
        let spec = team.spec();
        let secrets = spec.secret_variables().filter_map(|name| std::env::var(name).ok());
        let agent = |(name, agent): (&String, &remuda_team::AgentSpec)| Agent {
            name: name.as_str().into(),
            description: agent.description.clone(),
            prompt: agent.prompt.clone(),
        };
        Self {
            models: spec.models.iter().map(|(name, model)| Model::of(name, model)).collect(),
            agents: spec.agents.iter().map(agent).collect(),
            masker: Masker::new(secrets).recognising(earlier_secrets),
        }
    }

    pub(super) fn model(&self, model: ModelId) -> Option<&Model> {
        self.models.get(model.index())
    }

    pub(super) fn agent(&self, agent: AgentId) -> Option<&Agent> {
        self.agents.get(agent.index())
    }
}

impl Model {
    fn of(name: &str, spec: &ModelSpec) -> Self {
        let name: Text = spec.model.as_deref().unwrap_or(name).into();
        let embeds = spec.provider == Provider::OpenaiEmbeddings;
        let operation = if embeds { names::EMBEDDINGS } else { names::CHAT };
        let mut identity = vec![
            KeyValue::new(gen_ai::OPERATION, operation),
            KeyValue::new(gen_ai::PROVIDER, provider(spec)),
            KeyValue::new(gen_ai::REQUEST_MODEL, name.clone()),
        ];
        let is_remote = spec.provider != Provider::Sim;
        if let Some(url) = spec.url().parse::<Uri>().ok().filter(|_| is_remote) {
            let port =
                url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 });
            identity.extend(
                url.host().map(|host| KeyValue::new(names::SERVER_ADDRESS, Text::from(host))),
            );
            identity.push(KeyValue::new(names::SERVER_PORT, i64::from(port)));
        }
        let (stream, temperature) = (is_remote && !embeds && spec.stream, spec.temperature);
        Self { operation, name, identity, stream, temperature, is_priced: spec.price.is_some() }
    }
}

/// As the conventions name it. A server that is no known vendor's goes by the format that it speaks.
fn provider(spec: &ModelSpec) -> &'static str {
    match (spec.vendor(), spec.provider) {
        (_, Provider::Sim) => "remuda.sim",
        (Some(Preset::Azure), _) => "azure.ai.openai",
        (Some(Preset::Gemini), _) => "gcp.gemini",
        (Some(Preset::Openrouter), _) => "openrouter",
        (Some(Preset::Ollama), _) => "ollama",
        (Some(Preset::Vllm), _) => "vllm",
        (Some(Preset::LlamaCpp), _) => "llama.cpp",
        (_, Provider::Anthropic) => "anthropic",
        _ => "openai",
    }
}
