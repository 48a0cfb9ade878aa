//! Agents, and the tools that each may call.

use std::collections::{BTreeSet, HashMap};

use remuda_policy::{Access, Grants};
use remuda_topology::Node;
use remuda_types::{ModelId, ToolId};

use super::Checker;
use crate::{Agent, AgentSpec, bounds, problem::quoted, report::At};

pub(super) const AGENTS: At<'_> = At::top("agents");

/// Who may call what.
pub(super) struct Granted {
    pub(super) access: Vec<Access>,
    pub(super) denied: Grants,
    /// For each agent, how many tools it may call.
    pub(super) counts: Vec<usize>,
    /// The tools that some agent is granted.
    pub(super) used: BTreeSet<ToolId>,
}

/// The tools that each pattern matches, as a grant and as a denial.
pub(super) type Matches<'a> = HashMap<(&'a str, bool), Vec<ToolId>>;

impl<'a> Checker<'a> {
    pub(super) fn agents(&mut self) -> (Vec<Agent>, Vec<Node>) {
        let agents = &self.spec.agents;
        let compile = |(name, spec): (&String, &AgentSpec)| {
            let at = AGENTS.key(name);
            self.name(&at, name);
            self.within(&at.key("replicas"), spec.replicas, 1..=bounds::MANY);
            self.within(&at.key("mailbox"), spec.mailbox, 1..=bounds::MANY);
            let returns =
                spec.returns.as_ref().and_then(|schema| self.schema(&at.key("returns"), schema));
            let node =
                Node { name: name.as_str().into(), replicas: spec.replicas, mailbox: spec.mailbox };
            self.supervision(&at, spec);
            spec.a2a.iter().for_each(|remote| self.remote(&at, name, spec, remote));
            (Agent { model: self.model_of(&at, spec), returns, until: self.until(&at, spec) }, node)
        };
        agents.iter().map(compile).unzip()
    }

    fn model_of(&mut self, agent: &At<'_>, spec: &AgentSpec) -> Option<ModelId> {
        if spec.a2a.is_some() || self.report.doubts(&agent.key("a2a")) {
            return None;
        }
        if spec.native {
            self.stray(
                agent,
                "an agent written in Rust",
                &[("model", spec.model.is_some()), ("turns", spec.turns.is_some())],
            );
            return None;
        }
        let (models, at) = (&self.spec.models, agent.key("model"));
        let model = models.get_index_of(spec.model.as_deref().unwrap_or("default"));
        let default = At::top("models");
        let default = default.key("default");
        match (model, &spec.model) {
            (None, Some(name)) => self.report.unknown(&at, "models", name, models.keys()),
            (None, None) if !self.report.doubts(&at) => {
                let message = format!(
                    "the agent {} names no `model`, and none is called `default`",
                    agent.name()
                );
                self.report
                    .error(&default, message)
                    .hint("declare `default` under `models`, or name another");
                // Once is enough, however many agents there are.
                if !self.report.doubts(&default) {
                    self.report.doubt(&default);
                }
            }
            _ => {}
        }
        model.map(ModelId::at)
    }

    pub(super) fn grants(&mut self, agents: &[Agent]) -> Granted {
        let spec = self.spec;
        let mut matches = Matches::new();
        let mut denied = self.matching(&At::top("deny_tools"), &spec.deny_tools, &mut matches);
        denied.extend(
            self.served_tools().filter(|(.., served)| served.fault.is_some()).map(|(id, ..)| id),
        );
        let mut used = BTreeSet::new();
        // Workers mostly have the same lists, which are then matched once.
        let mut seen = HashMap::new();
        let compile = |(name, agent): (&String, &'a AgentSpec)| {
            let relayed = spec.remote_tool(name);
            let compiled =
                seen.entry((&agent.tools, &agent.deny_tools, relayed)).or_insert_with(|| {
                    let at = AGENTS.key(name);
                    let mut granted = self.matching(&at.key("tools"), &agent.tools, &mut matches);
                    // The only way to a remote agent is an edge.
                    granted.retain(|tool| spec.tools[tool.index()].remote.is_none());
                    granted.extend(relayed);
                    let own = self.matching(&at.key("deny_tools"), &agent.deny_tools, &mut matches);
                    let count =
                        granted.difference(&own).filter(|tool| !denied.contains(tool)).count();
                    used.extend(&granted);
                    (
                        Access {
                            granted: granted.into_iter().collect(),
                            denied: own.into_iter().collect(),
                            check: None,
                        },
                        count,
                    )
                });
            compiled.clone()
        };
        let (mut access, counts): (Vec<Access>, _) = spec.agents.iter().map(compile).unzip();
        for (access, agent) in access.iter_mut().zip(agents) {
            access.check = agent.until.as_ref().map(|until| until.tool);
            used.extend(access.check);
        }
        Granted { access, denied: denied.into_iter().collect(), counts, used }
    }

    /// The tools that a list names. An item that names none is an error: a misspelt denial must
    /// never mean no denial.
    pub(super) fn matching(
        &mut self,
        at: &At<'_>,
        list: &'a [String],
        matches: &mut Matches<'a>,
    ) -> BTreeSet<ToolId> {
        let (tools, denial) = (&self.spec.tools, matches!(at, At::Key(_, "deny_tools")));
        let mut found = BTreeSet::new();
        for (index, item) in list.iter().enumerate() {
            let at = at.index(index);
            let shown = || tools.get_index_of(item).filter(|_| denial);
            if let Some(tool) = self.spec.tool_index(item).or_else(shown) {
                found.insert(ToolId::at(tool));
            } else if !item.contains('*') {
                if !self.foresees(item, denial) {
                    self.unknown_tool(&at, item);
                }
            } else if matches.len() >= bounds::PATTERNS
                && !matches.contains_key(&(item.as_str(), denial))
            {
                let message = format!(
                    "a team may have at most {} different patterns with `*`",
                    bounds::PATTERNS
                );
                self.report.error(&at, message);
            } else {
                let matched =
                    matches.entry((item, denial)).or_insert_with(|| self.matches(item, denial));
                if matched.is_empty()
                    && !self.report.doubts(&At::top("tools"))
                    && !self.foresees(item, denial)
                {
                    let added = self
                        .report
                        .error(&at, format!("the pattern {} matches no tool", quoted(item)));
                    added.suggest(item, tools.keys().map(String::as_str));
                }
                found.extend(&*matched);
            }
        }
        found
    }
}
