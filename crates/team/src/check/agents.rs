//! Agents, and the tools that each may call.

use std::collections::HashMap;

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
    pub(super) used: Grants,
    /// Those of them that are not denied to that agent itself.
    pub(super) callable: Grants,
}

/// The tools that each pattern matches, as a grant and as a denial.
pub(super) type Matches<'a> = HashMap<(&'a str, bool), Grants>;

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
        let tools = || spec.tools.values().enumerate().map(|(at, tool)| (ToolId::at(at), tool));
        let faulty = self.served_tools().filter(|(.., served)| served.fault.is_some());
        let denied = self.matching(&At::top("deny_tools"), &spec.deny_tools, &mut matches);
        let denied = denied.union(&faulty.map(|(id, ..)| id).collect());
        // The only way to a remote agent is an edge.
        let remote: Grants =
            tools().filter(|(_, tool)| tool.remote.is_some()).map(|(id, _)| id).collect();
        let (mut used, mut callable) = (Grants::default(), Grants::default());
        // Workers mostly have the same lists, which are then matched once.
        let mut seen = HashMap::new();
        let compile = |((name, lists), agent): ((&String, &'a AgentSpec), &Agent)| {
            let (relayed, check) = (spec.remote_tool(name), agent.until.as_ref().map(|it| it.tool));
            let compiled = seen.entry((&lists.tools, &lists.deny_tools, relayed, check));
            let compiled = compiled.or_insert_with(|| {
                let at = AGENTS.key(name);
                let granted = self.matching(&at.key("tools"), &lists.tools, &mut matches);
                let granted = granted.without(&remote).union(&relayed.into_iter().collect());
                let own = self.matching(&at.key("deny_tools"), &lists.deny_tools, &mut matches);
                let count = granted.without(&own).without(&denied).len();
                let usable = granted.union(&check.into_iter().collect());
                (used, callable) = (used.union(&usable), callable.union(&usable.without(&own)));
                (Access { granted, denied: own, check }, count)
            });
            compiled.clone()
        };
        let (access, counts) = spec.agents.iter().zip(agents).map(compile).unzip();
        Granted { access, denied, counts, used, callable }
    }

    /// The tools that a list names. An item that names none is an error: a misspelt denial must
    /// never mean no denial.
    pub(super) fn matching(
        &mut self,
        at: &At<'_>,
        list: &'a [String],
        matches: &mut Matches<'a>,
    ) -> Grants {
        let (tools, denial) = (&self.spec.tools, matches!(at, At::Key(_, "deny_tools")));
        let (mut named, mut found) = (Vec::new(), Grants::default());
        for (index, item) in list.iter().enumerate() {
            let at = at.index(index);
            let shown = || tools.get_index_of(item).filter(|_| denial);
            if let Some(tool) = self.spec.tool_index(item).or_else(shown) {
                named.push(ToolId::at(tool));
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
                found = found.union(matched);
            }
        }
        found.union(&named.into_iter().collect())
    }
}
