//! Checks a draft and compiles it. Each part reports what is wrong and goes on, so that one pass
//! finds every error.

mod agents;
mod builtins;
pub(crate) mod control;
mod edges;
mod guards;
mod models;
mod passed;
mod privilege;
mod remote;
pub(crate) mod roots;
mod sandbox;
pub(crate) mod servers;
mod shape;
mod terms;
pub(crate) mod tools;

use std::{collections::HashMap, fmt::Display, ops::RangeInclusive, sync::Arc, time::Duration};

use remuda_policy::{Policy, Schema};
use remuda_topology::Graph;
use remuda_types::AgentId;
use serde_json::Value;

use crate::{
    Draft, Problems, Team, TeamSpec, bounds,
    problem::{quoted, steers},
    report::{At, Report},
    served,
};

pub(crate) fn team(draft: Draft) -> Result<Team, Problems> {
    let Draft { mut spec, folder, file, mut report, catalog } = draft;
    if spec.name.is_empty() {
        spec.name = "team".into();
    }
    served::import::servers(&mut spec, &folder, &mut report);
    remote::expand(&mut spec);
    served::expand(&mut spec, &catalog, &mut report);
    let mut checker = Checker { spec: &spec, report: &mut report, schemas: HashMap::new() };
    let Some(folder) = checker.sizes().and_then(|()| checker.folder(&folder)) else {
        return Err(report.finish());
    };
    checker.header();
    checker.limits();
    checker.models();
    let entry = checker.agent_named(&At::top("entry"), &spec.entry);
    checker.servers();
    let (tools, contracts) = checker.tools(&folder);
    checker.roots(&folder, &tools);
    let (agents, nodes) = checker.agents();
    checker.until_arguments(&agents, &tools);
    let fallbacks = checker.fallbacks();
    let (guards, watches) = (checker.guards(&folder), checker.watches(&contracts));
    checker.embedders();
    let models = agents.iter().filter_map(|agent| agent.model).chain(watches.models());
    checker.prices(models.collect(), &fallbacks);
    let grants = checker.grants(&agents);
    let privileges = checker.privileges(&grants);
    let (edges, links) = checker.edges();

    let graph = Graph::new(nodes, links, spec.limits.max_hops);
    let Some((entry, graph)) = entry.zip(graph).filter(|_| !checker.report.failed()) else {
        return Err(report.finish());
    };
    let listings = checker.served_grants(&grants);
    checker.shape(&graph, entry, &agents, &grants);
    if report.failed() {
        return Err(report.finish());
    }
    let policy =
        Policy::new(contracts, grants.access, grants.denied).narrowed(privileges).guarded(guards);
    let (graph, warnings) = (Arc::new(graph), report.finish().0);
    Ok(Team {
        spec,
        graph,
        policy,
        entry,
        folder,
        file,
        agents,
        edges,
        tools,
        fallbacks,
        watches,
        listings,
        warnings,
    })
}

struct Checker<'a> {
    spec: &'a TeamSpec,
    report: &'a mut Report,
    /// Through an alias or a loop, a thousand workers often share one schema.
    schemas: HashMap<Value, Result<Schema, String>>,
}

impl Checker<'_> {
    /// Refuses a team that is past the stated limits, before any work is spent on it.
    fn sizes(&mut self) -> Option<()> {
        let spec = self.spec;
        let sizes = [
            ("agents", spec.agents.len(), bounds::AGENTS),
            ("edges", spec.edges.len(), bounds::EDGES),
            ("tools", spec.tools.len(), bounds::TOOLS),
            ("models", spec.models.len(), bounds::MODELS),
            ("servers", spec.servers.len(), bounds::SERVERS),
        ];
        let Some((key, has, most)) = sizes.into_iter().find(|(_, has, most)| has > most) else {
            return Some(());
        };
        self.report
            .error(&At::top(key), format!("a team may have at most {most} {key}; this has {has}"));
        None
    }

    fn header(&mut self) {
        if self.spec.version != 1 {
            let message = format!("unknown version {}", self.spec.version);
            self.report.error(&At::top("version"), message).hint("this Remuda reads `version: 1`");
        }
        self.name(&At::top("name"), &self.spec.name);
    }

    fn limits(&mut self) {
        let (limits, at) = (&self.spec.limits, At::top("limits"));
        self.within(&at.key("max_hops"), limits.max_hops, 0..=bounds::MANY);
        self.within(&at.key("turns"), limits.turns, 1..=bounds::MANY);
        self.within(&at.key("calls_per_turn"), limits.calls_per_turn, 1..=bounds::MANY);
        self.within(&at.key("live_tasks"), limits.live_tasks, 1..=bounds::MANY);
        self.within(&at.key("live_inputs"), limits.live_inputs, 1..=bounds::MANY);
        self.time(&at.key("stall"), Some(limits.stall));
        self.time(&at.key("first_token"), limits.first_token);
        self.time(&at.key("reply_time"), limits.reply_time);
        self.time(&at.key("heartbeat"), Some(limits.heartbeat));
        self.time(&At::top("approvals").key("expire"), Some(self.spec.approvals.expire));
        self.within(&at.key("repeats"), limits.repeats, 2..=bounds::MANY);
        self.within(&at.key("messages"), limits.messages, 1..=bounds::MANY);
        self.within(&at.key("reply_bits"), limits.reply_bits, 0..=1_000);
        self.within(&at.key("fan_out"), limits.fan_out, 1..=bounds::MANY);
        self.share(&at.key("task_share"), Some(limits.task_share));
        self.breaker(&At::top("breakers"), Some(&self.spec.breakers));
        self.time(&At::top("budget").key("time"), self.spec.budget.time);
    }

    fn agent_named(&mut self, at: &At<'_>, name: &str) -> Option<AgentId> {
        let agent = self.spec.agents.get_index_of(name).map(AgentId::at);
        if agent.is_none() && name.is_empty() {
            self.report.error(at, format!("{} must name an agent", at.name()));
        } else if agent.is_none() {
            self.report.unknown(at, "agents", name, self.spec.agents.keys());
        }
        agent
    }

    /// Names go into logs, tables and drawings, where each must be a short line of text.
    fn name(&mut self, at: &At<'_>, name: &str) {
        if name.trim().is_empty()
            || name.chars().count() > bounds::NAME_CHARS
            || name.contains(steers)
        {
            let added = self.report.error(at, format!("{} cannot be a name", quoted(name)));
            added.hint(format!(
                "a name is 1 to {} characters, with no control characters",
                bounds::NAME_CHARS
            ));
        }
    }

    fn within<T: PartialOrd + Display>(&mut self, at: &At<'_>, value: T, range: RangeInclusive<T>) {
        if !range.contains(&value) {
            let (least, most) = range.into_inner();
            self.report
                .error(at, format!("{} must be from {least} to {most}, not {value}", at.name()));
        }
    }

    fn time(&mut self, at: &At<'_>, time: Option<Duration>) {
        if time.is_some_and(|time| time.is_zero() || time > bounds::DURATION) {
            self.report.error(at, format!("{} must be above zero and at most a year", at.name()));
        }
    }

    /// Refuses each of the `keys` that is set, since it would do nothing on this kind of thing.
    fn stray(&mut self, at: &At<'_>, what: &str, keys: &[(&str, bool)]) {
        for (key, _) in keys.iter().filter(|(_, set)| *set) {
            self.report
                .error(&at.key(key), format!("`{key}` does not apply to {what}"))
                .hint("remove it");
        }
    }

    fn schema(&mut self, at: &At<'_>, schema: &Value) -> Option<Schema> {
        let compiled =
            self.schemas.entry(schema.clone()).or_insert_with(|| Schema::new(schema.clone()));
        if let Err(why) = compiled {
            self.report.error(at, format!("{} is not a valid JSON Schema: {why}", at.name()));
        }
        compiled.as_ref().ok().cloned()
    }
}
