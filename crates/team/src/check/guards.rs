//! The guards: their lists, and the models that they ask.

use std::{collections::BTreeMap, env, path::Path};

use remuda_policy::{
    Condition, Contract, Grants, Profile, WebScope,
    guard::{Guards, Incoming, OnInjection, OnLeak, Outgoing, Phrases, Secrets},
};
use remuda_types::{Effect, ModelId, ToolId};

use super::{Checker, agents::Matches, servers::looks_secret};
use crate::{
    IntentSpec, Provider, bounds,
    problem::quoted,
    report::At,
    team::{Intent, Watch, Watches},
};

const GUARDS: At<'_> = At::top("guards");

impl<'a> Checker<'a> {
    pub(super) fn guards(&mut self, folder: &Path) -> Guards {
        use OnLeak::{Allow, Ask, Deny, Redact};
        let spec = &self.spec.guards;
        let exempt = self.matching(&GUARDS.key("except"), &spec.except, &mut Matches::new());
        let words = self.phrases(&GUARDS.key("forbid"), &spec.forbid);
        for (index, pattern) in spec.hosts.iter().enumerate() {
            if let Some(why) = WebScope::fault(pattern) {
                self.report.secret(&GUARDS.key("hosts").index(index), why);
            }
        }
        let mut markings = BTreeMap::<_, Vec<_>>::new();
        for (phrase, &sensitivity) in &spec.results.markings {
            self.findable(&GUARDS.key("results").key("markings").key(phrase), phrase);
            markings.entry(sensitivity).or_default().push(phrase.clone());
        }
        self.within(&GUARDS.key("points"), spec.points, 1..=bounds::MANY);
        let secrets = Secrets::new(self.secrets(), &folder.to_string_lossy());
        if !spec.enabled {
            return Guards::default();
        }
        Guards {
            incoming: Incoming {
                injections: spec.results.injections,
                mask: spec.results.mask,
                secrets: Some(spec.results.secrets),
                personal: Some(spec.results.personal),
                markings: markings.iter().rev().map(|(to, all)| (*to, Phrases::new(all))).collect(),
            },
            outgoing: Outgoing {
                secrets,
                personal: spec.personal.clone(),
                words,
                hosts: spec.hosts.clone(),
            },
            outbound: spec.outbound.or([Deny, Ask, Deny, Ask, Ask]),
            answer: spec.answer.or([Redact, Allow, Redact, Allow, Redact]),
            exempt,
        }
    }

    /// The values of the team's secrets, as far as they are set here.
    fn secrets(&mut self) -> Vec<String> {
        let listed = &self.spec.guards.secrets_env;
        for (index, name) in listed.iter().enumerate() {
            let section = GUARDS.key("secrets_env");
            self.variable(&section.index(index), name);
            if super::models::is_variable(name) && env::var_os(name).is_none() {
                let message =
                    format!("the variable {name} is not set, so its value is not guarded");
                self.report.warning(&section.index(index), message);
            }
        }
        let spec = self.spec;
        let keys = spec.models.values().filter_map(|model| model.key_env());
        let tokens = spec.servers.values().filter_map(|server| server.token_env.as_ref());
        let remotes = spec.agents.values().filter_map(|it| it.a2a.as_ref()?.token_env.as_ref());
        let sure = keys.chain(tokens.chain(remotes).chain(listed).map(String::as_str));
        // A tool may be given a setting, too. A header's name can tell where its variable's does not.
        let headers = (spec.models.values().flat_map(|model| &model.headers_env))
            .chain(spec.tools.values().flat_map(|tool| &tool.headers_env))
            .chain(spec.servers.values().flat_map(|server| &server.headers_env))
            .map(|(header, variable)| (header.as_str(), variable.as_str()));
        let named = spec.secret_variables().map(|variable| (variable, variable)).chain(headers);
        let likely = |(name, variable)| env::var(variable).ok().filter(|it| looks_secret(name, it));
        sure.filter_map(|variable| env::var(variable).ok())
            .chain(named.filter_map(likely))
            .collect()
    }

    fn phrases(&mut self, at: &At<'_>, phrases: &[String]) -> Phrases {
        phrases.iter().enumerate().for_each(|(index, it)| self.findable(&at.index(index), it));
        Phrases::new(phrases)
    }

    fn findable(&mut self, at: &At<'_>, phrase: &str) {
        if !Phrases::is_findable(phrase) {
            self.report.error(at, format!("{} has no letter or digit to find", quoted(phrase)));
        }
    }

    /// The guards that ask a model, or go by an input's task.
    pub(super) fn watches(&mut self, contracts: &[Contract]) -> Watches {
        let spec = &self.spec.guards;
        let (input, drift, judge) = (GUARDS.key("input"), GUARDS.key("drift"), GUARDS.key("judge"));
        let intents = spec.input.intents.iter().map(|(name, it)| self.intent(name, it)).collect();
        let classifier = spec.input.model.as_ref().and_then(|model| {
            if spec.input.intents.values().all(|intent| intent.description.is_none()) {
                let added =
                    self.report.error(&input.key("model"), "this model has no intent to choose");
                added.hint("give `guards.input.intents`, each with a `description`");
            }
            self.guard_model(&input, model, false)
        });
        let drift = spec.drift.as_ref().and_then(|it| {
            self.within(&drift.key("below"), it.below, -1.0..=1.0);
            self.watch(&drift, (&it.model, true), it.tools.as_deref(), contracts)
        });
        let judge = spec.judge.as_ref().and_then(|it| {
            self.within(&judge.key("pause"), it.pause, 1..=100);
            self.within(&judge.key("tighten"), it.tighten, 1..=100);
            self.watch(&judge, (&it.model, false), it.tools.as_deref(), contracts)
        });
        if let Some(it) = spec.baselines {
            let at = GUARDS.key("baselines");
            self.within(&at.key("runs"), it.runs, 1..=10_000);
            self.within(&at.key("min_tasks"), it.min_tasks, 2..=bounds::MANY);
            self.within(&at.key("factor"), it.factor, 1.0..=1_000.0);
        }
        let scorers = [
            ("drift", spec.drift.is_some()),
            ("judge", spec.judge.is_some()),
            ("baselines", spec.baselines.is_some_and(|it| it.tighten)),
            ("results", spec.results.injections == OnInjection::Risk),
        ];
        for (key, _) in scorers.iter().filter(|(_, is_set)| *is_set && !self.spec.risk.enabled) {
            let added = self
                .report
                .error(&GUARDS.key(key), "this guard acts by the risk score, which is off");
            added.hint("remove `risk.enabled: false`");
        }
        if spec.enabled {
            Watches { intents, classifier, drift, judge }
        } else {
            Watches::default()
        }
    }

    fn intent(&mut self, name: &str, spec: &IntentSpec) -> Intent {
        let input = GUARDS.key("input");
        let section = input.key("intents");
        let at = section.key(name);
        self.name(&at, name);
        let when = spec.when.as_ref().and_then(|source| {
            let compiled = Condition::new(source, Profile::VARIABLES);
            compiled.map_err(|why| _ = self.report.error(&at.key("when"), why)).ok()
        });
        let is_described = spec.description.is_some() && self.spec.guards.input.model.is_some();
        if spec.words.is_empty() && spec.when.is_none() && !is_described && !self.report.doubts(&at)
        {
            let added =
                self.report.error(&at, format!("no task can have the intent {}", quoted(name)));
            added.hint("give it `words` or `when`, or a `description` and `guards.input.model`");
        }
        if let Some(profile) =
            spec.profile.as_ref().filter(|it| !self.spec.profiles.contains_key(*it))
        {
            self.report.unknown(&at.key("profile"), "profiles", profile, self.spec.profiles.keys());
        }
        Intent { name: name.into(), words: self.phrases(&at.key("words"), &spec.words), when }
    }

    fn watch(
        &mut self,
        at: &At<'_>,
        (model, embeds): (&str, bool),
        tools: Option<&'a [String]>,
        contracts: &[Contract],
    ) -> Option<Watch> {
        let acts =
            |at: &usize| !matches!(contracts[*at].effect, Some(Effect::Compute | Effect::Read));
        let tools: Grants = match tools {
            Some(list) => self.matching(&at.key("tools"), list, &mut Matches::new()),
            None => (0..contracts.len()).filter(acts).map(ToolId::at).collect(),
        };
        Some(Watch { model: self.guard_model(at, model, embeds)?, tools })
    }

    fn guard_model(&mut self, guard: &At<'_>, name: &str, embeds: bool) -> Option<ModelId> {
        let (models, at) = (&self.spec.models, guard.key("model"));
        let Some((index, _, model)) = models.get_full(name) else {
            if !self.report.doubts(&at) {
                self.report.unknown(&at, "models", name, models.keys());
            }
            return None;
        };
        if (model.provider == Provider::OpenaiEmbeddings) != embeds {
            let must = if embeds { "must" } else { "cannot" };
            self.report.error(&at, format!("this model {must} have `provider: openai-embeddings`"));
        }
        Some(ModelId::at(index))
    }

    /// An embedding model cannot do a task, or stand in for one that can.
    pub(super) fn embedders(&mut self) {
        let models = &self.spec.models;
        let embeds =
            |name: &str| models.get(name).map(|it| it.provider == Provider::OpenaiEmbeddings);
        for (name, agent) in self.spec.agents.iter().filter(|(_, agent)| !agent.native) {
            if embeds(agent.model.as_deref().unwrap_or("default")) == Some(true) {
                let message = "an embedding model cannot do an agent's tasks";
                self.report.error(&At::top("agents").key(name).key("model"), message);
            }
        }
        for (name, model) in models {
            let other = model.fallback.as_deref().and_then(embeds);
            if other.is_some_and(|other| other || embeds(name) == Some(true)) {
                let message =
                    "an embedding model has no fallback and is none: each has its own scale";
                self.report.error(&At::top("models").key(name).key("fallback"), message);
            }
        }
    }
}
