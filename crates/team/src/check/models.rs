//! Models: endpoints, keys, scripts and prices.

use std::{collections::BTreeSet, time::Duration};

use http::Uri;
use remuda_types::ModelId;

use super::{Checker, control::chain};
use crate::{Each, ModelSpec, Preset, Provider, StepSpec, bounds, problem::quoted, report::At};

const MODELS: At<'_> = At::top("models");

impl Checker<'_> {
    pub(super) fn models(&mut self) {
        for (name, model) in &self.spec.models {
            let at = MODELS.key(name);
            self.name(&at, name);
            self.within(&at.key("max_output_tokens"), model.max_output_tokens, 1..=bounds::MANY);
            self.within(&at.key("concurrency"), model.concurrency, 1..=bounds::MANY);
            self.within(&at.key("retries"), model.retries, 0..=100);
            self.breaker(&at.key("breaker"), model.breaker.as_deref());
            self.window(&at, model);
            match model.provider {
                _ if self.report.doubts(&at.key("provider")) => {}
                Provider::Sim => self.simulated(&at, model),
                _ => self.served(&at, model),
            }
        }
    }

    /// A limit on money could not hold on a model whose cost is unknown.
    pub(super) fn prices(&mut self, named: BTreeSet<ModelId>, fallbacks: &[Option<ModelId>]) {
        let mut quotas =
            self.spec.agents.values().flat_map(|agent| [&agent.quota, &agent.task_quota]).flatten();
        let limit = if self.spec.budget.usd.is_some()
            && !self.report.doubts(&At::top("budget").key("usd"))
        {
            "`budget.usd`"
        } else if quotas.any(|quota| quota.usd.is_some()) {
            "a quota's `usd`"
        } else {
            return;
        };
        self.costs(limit);
        let used: BTreeSet<_> =
            named.into_iter().flat_map(|model| chain(fallbacks, model)).collect();
        let used = used.into_iter().filter_map(|model| self.spec.models.get_index(model.index()));
        for (name, _) in used.filter(|(_, model)| model.price.is_none()) {
            let message = format!("{limit} is set, but the model {} has no `price`", quoted(name));
            let added = self.report.error(&MODELS.key(name).key("price"), message);
            added.hint("add `price: {input: 0.25, output: 2.00}`, with its US dollars for a million tokens");
        }
    }

    fn served(&mut self, at: &At<'_>, model: &ModelSpec) {
        let keys =
            [("script", !model.script.is_empty()), ("latency", model.latency != Duration::ZERO)];
        self.stray(at, "a real model, only to `sim`", &keys);
        self.format(at, model);
        self.passed(at, model);
        if model.model.as_deref().is_none_or(|name| name.trim().is_empty()) {
            let added = self.report.error(&at.key("model"), "`model` is missing");
            added.hint("give the provider's name for the model, or use `provider: sim`");
        }
        if let Some(temperature) = model.temperature {
            self.within(&at.key("temperature"), temperature, 0.0..=2.0);
        }
        if let Some((message, hint)) = model.base_url.as_deref().and_then(url_fault) {
            self.report.secret(&at.key("base_url"), message).hint(hint);
        }
        for (key, name) in [("api_key_env", &model.api_key_env), ("proxy_env", &model.proxy_env)] {
            name.iter().for_each(|name| self.variable(&at.key(key), name));
        }
    }

    pub(super) fn variable(&mut self, at: &At<'_>, name: &str) {
        if !is_variable(name) {
            let message = format!(
                "{} must be the name of an environment variable, not the key itself",
                at.name()
            );
            let added = self.report.secret(at, message);
            added.hint("put the key in a variable such as MY_KEY, and write MY_KEY here");
        }
    }

    /// What only some wire formats and services take.
    fn format(&mut self, at: &At<'_>, model: &ModelSpec) {
        let is = |provider| model.provider == provider;
        let keys = [
            ("cap_field", model.cap_field.is_some() && !is(Provider::OpenaiChat)),
            ("cache", model.cache.is_some() && !is(Provider::Anthropic)),
        ];
        self.stray(at, "this `provider`", &keys);
        match model.preset {
            Some(preset) if !preset.speaks(model.provider) => {
                let spoken = if preset == Preset::Anthropic { "anthropic" } else { "openai-chat" };
                let added = self
                    .report
                    .error(&at.key("preset"), "this preset does not serve this `provider`");
                added.hint(format!("use `provider: {spoken}`"));
            }
            Some(Preset::Azure) if model.base_url.is_none() => {
                let added =
                    self.report.error(&at.key("base_url"), "`preset: azure` needs a `base_url`");
                added.hint("write it like https://RESOURCE.openai.azure.com");
            }
            _ => {}
        }
        let thinking =
            model.extra.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        let least = match model.provider {
            Provider::OpenaiResponses => Some((16, "the least that Responses takes")),
            Provider::Anthropic => thinking
                .map(|most| (most.saturating_add(1), "since it includes `thinking.budget_tokens`")),
            _ => None,
        };
        if let Some((least, why)) =
            least.filter(|(least, _)| u64::from(model.max_output_tokens) < *least)
        {
            let message = format!("`max_output_tokens` must be at least {least}, {why}");
            self.report.error(&at.key("max_output_tokens"), message);
        }
    }

    fn window(&mut self, at: &At<'_>, model: &ModelSpec) {
        if let Some(bytes) = model.page_bytes {
            self.within(&at.key("page_bytes"), bytes, 512..=bounds::MANY);
        }
        if model.context_window.is_some_and(|window| window / 2 < model.max_output_tokens) {
            let message = format!(
                "`context_window` must be at least twice `max_output_tokens`, which is {}",
                model.max_output_tokens
            );
            self.report.error(&at.key("context_window"), message).hint("lower `max_output_tokens`");
        }
    }

    fn simulated(&mut self, at: &At<'_>, model: &ModelSpec) {
        let keys = [
            ("base_url", model.base_url.is_some()),
            ("api_key_env", model.api_key_env.is_some()),
            ("cap_field", model.cap_field.is_some()),
            ("temperature", model.temperature.is_some()),
            ("preset", model.preset.is_some()),
            ("headers", !model.headers.is_empty()),
            ("headers_env", !model.headers_env.is_empty()),
            ("proxy_env", model.proxy_env.is_some()),
            ("extra", !model.extra.is_empty()),
            ("structured_output", model.structured_output.is_some()),
            ("cache", model.cache.is_some()),
        ];
        self.stray(at, "a `sim` model", &keys);
        self.time(&at.key("latency"), Some(model.latency).filter(|latency| !latency.is_zero()));
        let script = at.key("script");
        for (agent, steps) in &model.script {
            let at = script.key(agent);
            if !["guards.input", "guards.judge"].contains(&agent.as_str()) {
                self.agent_named(&at, agent);
            }
            for (index, step) in steps.iter().enumerate() {
                self.step(&at.index(index), step);
            }
        }
    }

    fn step(&mut self, at: &At<'_>, step: &StepSpec) {
        if let Some(status) = step.fail {
            self.within(&at.key("fail"), status, 400..=599);
            self.stray(
                at,
                "a step that fails",
                &[("say", step.say.is_some()), ("calls", !step.calls.is_empty())],
            );
        }
        for (index, call) in step.calls.iter().enumerate() {
            if let Some(Each::Count(count)) = call.each {
                self.within(&at.key("calls").index(index).key("each"), count, 0..=1_000_000);
            }
        }
    }
}

/// What is wrong with an endpoint and what would mend it, in words that quote none of it.
pub(super) fn url_fault(url: &str) -> Option<(&'static str, &'static str)> {
    let uri =
        url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let query = uri.as_ref().and_then(Uri::query).unwrap_or_default().to_ascii_lowercase();
    let keyed = query.split('&').filter_map(|pair| pair.split_once('=')).any(|(name, _)| {
        ["key", "token", "secret", "password"].iter().any(|word| name.ends_with(word))
    });
    let authority = uri.as_ref().and_then(Uri::authority);
    if keyed || authority.is_some_and(|authority| authority.as_str().contains('@')) {
        let hint = "put the key in an environment variable, and name that in `api_key_env`";
        return Some(("`base_url` must not hold credentials", hint));
    }
    // `Uri` passes over a port that is no number, and the request would go to the default one.
    let sound = authority.is_some_and(|authority| {
        !authority.host().is_empty()
            && (authority.port().is_some() || authority.as_str() == authority.host())
    });
    (!sound || url.contains('#')).then_some((
        "`base_url` must be an http or https URL",
        "write it like http://127.0.0.1:8080/v1",
    ))
}

/// Whether this is a variable's name. Many keys are made of the same characters, but have a long
/// run that mixes digits with letters.
pub(super) fn is_variable(name: &str) -> bool {
    let random = |run: &str| run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit());
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.split('_').any(random)
}
