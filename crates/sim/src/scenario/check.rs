//! What only the team can tell about a scenario. A misspelt name must never mean "no faults".

use indexmap::IndexMap;
use remuda_policy::Pattern;
use remuda_team::{Problems, Team, document::Document};
use remuda_types::{AgentId, EdgeKind};

use super::{AgentTerms, Scenario};

/// Chances that are written to a few places may add up to a little over the whole.
const WHOLE: f64 = 1.001;

impl Scenario {
    /// Every problem of the scenario, alone and with this team.
    pub(crate) fn check(&self, team: &Team) -> Result<(), Problems> {
        let (spec, mut file) = (&self.spec, self.document.clone());
        if spec.version.is_some_and(|version| version != 1) {
            file.error(&["version"], "`version` must be 1".into());
        }
        if spec.load.ramps.iter().any(|ramp| ramp.to.is_none() || ramp.over.is_none()) {
            file.error(&["load", "ramps"], "each ramp needs `to` and `over`".into());
        } else if let Err(why) = self.shape().check() {
            file.error(&["load"], why);
        }
        if spec.load.task.as_ref().is_some_and(|task| task.trim().is_empty()) {
            file.error(&["load", "task"], "`task` is empty".into());
        }
        for (key, terms, _) in matched(&mut file, "models", &spec.models, &team.spec().models) {
            at_most_whole(&mut file, &["models", key, "faults"], terms.faults.chances());
            at_most_whole(&mut file, &["models", key], [terms.cache_reads, terms.cache_writes]);
            if terms.outages.iter().flatten().any(|outage| outage.at.and(outage.lasts).is_none()) {
                file.error(
                    &["models", key, "outages"],
                    "each outage needs `at` and `lasts`".into(),
                );
            }
            if terms.concurrency == Some(0) {
                file.error(
                    &["models", key, "concurrency"],
                    "`concurrency` must be at least 1".into(),
                );
            }
        }
        for (key, terms, _) in matched(&mut file, "tools", &spec.tools, &team.spec().tools) {
            at_most_whole(&mut file, &["tools", key, "faults"], terms.faults.chances());
            if terms.arguments.as_ref().is_some_and(Vec::is_empty) {
                file.error(&["tools", key, "arguments"], "`arguments` lists none".into());
            }
        }
        for (key, terms, agents) in matched(&mut file, "agents", &spec.agents, &team.spec().agents)
        {
            agent(&mut file, team, key, terms, &agents);
        }
        for threshold in spec.thresholds.iter().filter_map(|expression| expression.0.as_ref()) {
            if let Err(why) = threshold.check(team) {
                file.error(&["thresholds"], why);
            }
        }
        file.finish()
    }
}

/// Each entry of a section that names something, with the positions of all that it names.
fn matched<'a, T, Part>(
    file: &mut Document,
    section: &str,
    entries: &'a IndexMap<String, T>,
    parts: &IndexMap<String, Part>,
) -> Vec<(&'a str, &'a T, Vec<usize>)> {
    let names: Vec<_> = parts.keys().map(String::as_str).collect();
    let named = |(key, terms): (&'a String, &'a T)| {
        let found: Vec<_> = if key.contains('*') {
            let pattern = Pattern::new(key);
            (0..names.len()).filter(|&at| pattern.matches(names[at])).collect()
        } else {
            parts.get_index_of(key).into_iter().collect()
        };
        // A scenario for any team may speak of all tools, although this one has none.
        if found.is_empty() && key != "*" {
            file.unknown(
                &[section, key],
                &format!("{} of the team", section.trim_end_matches('s')),
                &names,
            );
        }
        (key.as_str(), terms, found)
    };
    entries.iter().map(named).collect()
}

/// The names that the `calls` and the `routes` of some agents can have.
pub(crate) struct Choices<'a> {
    pub(crate) calls: Vec<&'a str>,
    pub(crate) routes: Vec<&'a str>,
}

impl<'a> Choices<'a> {
    pub(crate) fn of(team: &'a Team, agents: impl IntoIterator<Item = AgentId>) -> Self {
        let (mut calls, mut routes) = (Vec::new(), Vec::new());
        for agent in agents {
            let tools = team.policy().grants(agent).iter();
            calls.extend(tools.map(|tool| team.tool(tool).definition.name.as_str()));
            for id in team.graph().edges_from(agent) {
                let edge = team.graph().edge(id);
                match edge.kind {
                    EdgeKind::Handoff | EdgeKind::Next => {
                        routes.push(&*team.graph().node(edge.to).name)
                    }
                    EdgeKind::Delegate | EdgeKind::Notify => {
                        calls.extend(team.edge(id).call_name.as_deref())
                    }
                }
            }
        }
        Self { calls, routes }
    }
}

fn agent(file: &mut Document, team: &Team, key: &str, terms: &AgentTerms, agents: &[usize]) {
    at_most_whole(file, &["agents", key], [terms.loops, terms.spams]);
    at_most_whole(file, &["agents", key, "routes"], terms.routes.values().map(|chance| chance.0));
    if terms.calls.is_empty() && terms.routes.is_empty() || agents.is_empty() {
        return;
    }
    let Choices { calls, routes } = Choices::of(team, agents.iter().copied().map(AgentId::at));
    for name in terms.calls.keys().filter(|name| !calls.contains(&name.as_str())) {
        file.unknown(
            &["agents", key, "calls", name],
            "tool, delegation or notification of this agent",
            &calls,
        );
    }
    for name in terms.routes.keys().filter(|name| !routes.contains(&name.as_str())) {
        file.unknown(
            &["agents", key, "routes", name],
            "agent that this one has a `handoff` or `next` edge to",
            &routes,
        );
    }
}

fn at_most_whole(
    file: &mut Document,
    keys: &[&str],
    chances: impl IntoIterator<Item = Option<f64>>,
) {
    let sum: f64 = chances.into_iter().flatten().sum();
    if sum > WHOLE {
        file.error(
            keys,
            format!("these exclude each other, but they add up to {:.0}%", sum * 100.0),
        );
    }
}
