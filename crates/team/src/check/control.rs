//! Quotas, checks, supervision, breakers and fallbacks.

use remuda_types::{ModelId, Share, ToolId};

use super::{Checker, agents::AGENTS};
use crate::{
    Agent, AgentSpec, BreakerSpec, OnFailure, Tool, Until, bounds, problem::quoted, report::At,
};

impl Checker<'_> {
    pub(super) fn share(&mut self, at: &At<'_>, share: Option<Share>) {
        if let Some(share) =
            share.filter(|share| share.of(1) == 0 || *share > Share::percent(100.0))
        {
            self.report
                .error(at, format!("{} must be above 0% and at most 100%, not {share}", at.name()));
        }
    }

    pub(super) fn breaker(&mut self, at: &At<'_>, breaker: Option<&BreakerSpec>) {
        let Some(breaker) = breaker else { return };
        self.within(&at.key("failures"), breaker.failures.unwrap_or(1), 1..=bounds::MANY);
        self.within(&at.key("window"), breaker.window.unwrap_or(1), 1..=1_000_000);
        self.share(&at.key("rate"), breaker.rate);
        self.time(&at.key("cooldown"), breaker.cooldown);
    }

    pub(super) fn supervision(&mut self, at: &At<'_>, spec: &AgentSpec) {
        self.within(&at.key("turns"), spec.turns.unwrap_or(1), 1..=bounds::MANY);
        self.within(&at.key("restarts"), spec.restarts.unwrap_or(0), 0..=1_000);
        if spec.on_failure != OnFailure::Restart && !self.report.doubts(&at.key("on_failure")) {
            self.stray(
                at,
                "an agent without `on_failure: restart`",
                &[("restarts", spec.restarts.is_some())],
            );
        }
        for (key, quota) in [("quota", &spec.quota), ("task_quota", &spec.task_quota)] {
            self.time(&at.key(key).key("time"), quota.as_ref().and_then(|quota| quota.time));
        }
        self.breaker(&at.key("breaker"), spec.breaker.as_deref());
    }

    pub(super) fn until(&mut self, agent: &At<'_>, spec: &AgentSpec) -> Option<Box<Until>> {
        let (until, at) = (spec.until.as_ref()?, agent.key("until"));
        self.within(&at.key("max_rounds"), until.max_rounds, 1..=bounds::MANY);
        let Some(tool) = self.spec.tool_index(&until.tool) else {
            self.unknown_tool(&at.key("tool"), &until.tool);
            return None;
        };
        let arguments = serde_json::Value::from(until.arguments.clone()).to_string();
        Some(Box::new(Until { tool: ToolId::at(tool), arguments, max_rounds: until.max_rounds }))
    }

    /// Arguments that do not fit would fail each check, after its answer has been paid for.
    pub(super) fn until_arguments(&mut self, agents: &[Agent], tools: &[Tool]) {
        for ((name, spec), agent) in self.spec.agents.iter().zip(agents) {
            let Some((written, until)) = spec.until.as_ref().zip(agent.until.as_ref()) else {
                continue;
            };
            let shown = &tools[until.tool.index()].definition.parameters;
            let compiled = self.schemas.get(shown).and_then(|schema| schema.as_ref().ok());
            if let Some(Err(why)) = compiled.map(|it| it.check(&written.arguments.clone().into())) {
                let message =
                    format!("these arguments do not fit {}: {why}", quoted(&written.tool));
                self.report.error(&AGENTS.key(name).key("until").key("arguments"), message);
            }
        }
    }

    /// Each model's fallback. A chain of them has to end.
    pub(super) fn fallbacks(&mut self) -> Vec<Option<ModelId>> {
        let (models, section) = (&self.spec.models, At::top("models"));
        let mut fallbacks = vec![None; models.len()];
        for (index, (name, model)) in models.iter().enumerate() {
            let Some(fallback) = &model.fallback else { continue };
            let at = section.key(name);
            let at = at.key("fallback");
            let Some(next) = models.get_index_of(fallback).map(ModelId::at) else {
                self.report.unknown(&at, "models", fallback, models.keys());
                continue;
            };
            if chain(&fallbacks, next).any(|model| model.index() == index) {
                let message =
                    format!("falling back to {} leads back to {}", quoted(fallback), quoted(name));
                self.report
                    .error(&at, message)
                    .hint("remove `fallback` from the last model of the chain");
            } else if models[next.index()].provider == crate::Provider::Sim
                && model.provider != crate::Provider::Sim
            {
                self.report.error(&at, "a simulated model cannot stand in for a real one");
            } else {
                fallbacks[index] = Some(next);
            }
        }
        fallbacks
    }
}

/// A model, and then each that stands in for the one before.
pub(crate) fn chain(
    fallbacks: &[Option<ModelId>],
    first: ModelId,
) -> impl Iterator<Item = ModelId> {
    std::iter::successors(Some(first), |model| fallbacks[model.index()])
}
