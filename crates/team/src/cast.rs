//! A team as a run's events name it, and fitting another team to those names.

use std::collections::{BTreeMap, HashMap, VecDeque};

use indexmap::IndexMap;
use remuda_types::{Cast, CastEdge, Text};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Draft, Team};

impl Team {
    /// What the ids of this team stand for.
    pub fn cast(&self) -> Cast {
        let (spec, graph) = (self.spec(), self.graph());
        let edge = |(_, edge): (_, &remuda_topology::Edge)| {
            let remuda_topology::Edge { from, to, kind, trust, reply_trust, .. } = *edge;
            CastEdge { from, to, kind, trust, reply_trust }
        };
        Cast {
            team: spec.name.as_str().into(),
            policy: format!("{:x}", Sha256::digest(self.rights().to_string())).into(),
            agents: graph.nodes().map(|(_, node)| node.name.clone()).collect(),
            models: spec.models.keys().map(|name| name.as_str().into()).collect(),
            tools: self
                .tools()
                .map(|(id, tool)| {
                    (tool.definition.name.as_str().into(), self.policy().contract(id).effect)
                })
                .collect(),
            edges: graph.edges().map(edge).collect(),
            servers: self.listings.clone(),
        }
    }

    /// All that decides what agents may do. Stored runs hold its hash, so a new key may be added only
    /// where it is set.
    fn rights(&self) -> Value {
        let spec = self.spec();
        let tools = spec
            .tools
            .iter()
            .filter(|(_, tool)| tool.served.is_none())
            .map(|(name, tool)| (name.clone(), tool));
        let tools = tools.chain(spec.contracts()).map(|(name, tool)| {
            let mut runs = json!([
                tool.builtin.map(|builtin| builtin as u8),
                tool.command,
                tool.env,
                tool.parameters,
                tool.idempotent
            ]);
            if let Some(pin) = &tool.pin {
                runs = json!([runs, pin]);
            }
            if tool.is_memory() {
                runs = json!([runs, tool.scope, tool.expire]);
            }
            if let Some(undo) = &tool.undo {
                runs = json!([runs, undo]);
            }
            if let Some(sandbox) = &tool.sandbox {
                runs = json!([runs, sandbox.rights()]);
            }
            if !tool.hosts.is_empty() || tool.endpoint.is_some() || tool.clearance.is_some() {
                runs = json!([
                    runs,
                    tool.hosts,
                    tool.addresses,
                    tool.endpoint,
                    tool.headers_env,
                    tool.clearance
                ]);
            }
            if tool.store.is_some() || tool.handle || tool.follow_links > 0 {
                let store = tool.store.as_ref().map(|folders| {
                    folders.iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>()
                });
                runs = json!([runs, store, tool.handle, tool.follow_links]);
            }
            let scope = json!([
                tool.root.as_ref().map(|root| root.to_string_lossy()),
                tool.deny,
                tool.allow_secrets,
                tool.max_depth,
                tool.max_file_bytes
            ]);
            let arguments: BTreeMap<_, _> = tool.arguments.iter().collect();
            (
                name,
                json!([
                    runs,
                    scope,
                    tool.effect,
                    tool.approval,
                    arguments,
                    tool.result.trust,
                    tool.result.sensitivity,
                    tool.result_fields,
                    tool.min_trust,
                    [&tool.when, &tool.ask_when],
                    tool.limits
                ]),
            )
        });
        let agents = spec.agents.iter().map(|(name, agent)| {
            (
                name,
                json!([
                    agent.tools,
                    agent.deny_tools,
                    agent.expire,
                    [agent.plan, agent.self_check],
                    agent.returns,
                    agent.until.as_ref().map(|until| (&until.tool, &until.arguments))
                ]),
            )
        });
        let edges = spec.edges.iter().map(|edge| {
            json!([
                edge.from,
                edge.to,
                edge.kind,
                edge.trust,
                edge.reply_trust,
                edge.clearance,
                edge.rights,
                edge.returns,
                edge.handle,
                edge.history,
                edge.when,
                edge.rate.map(|rate| (rate.count, rate.period))
            ])
        });
        let (tools, agents): (BTreeMap<_, _>, BTreeMap<_, _>) = (tools.collect(), agents.collect());
        let rights = json!([
            spec.entry,
            spec.limits.max_hops,
            [spec.limits.reply_bits, spec.limits.input_bits],
            spec.approvals.per_input,
            spec.approvals.expire,
            spec.input.trust,
            spec.input.sensitivity,
            spec.deny_tools,
            spec.privileges(),
            tools,
            agents,
            edges.collect::<Vec<_>>()
        ]);
        let is_usual = spec.guards == crate::GuardsSpec::default();
        let rights = if is_usual { rights } else { json!([rights, spec.guards]) };
        let servers = spec.servers.iter().filter(|(name, _)| spec.uses_server(name));
        let servers: BTreeMap<_, _> =
            servers.map(|(name, server)| (name, server.rights())).collect();
        if servers.is_empty() { rights } else { json!([rights, servers]) }
    }
}

impl Draft {
    /// Puts the parts that `cast` names first and in its order, so that a stored run's ids still hold.
    /// What the cast has and this lacks is left for the engine to refuse.
    pub fn align(&mut self, cast: &Cast) {
        self.recall(cast);
        self.catalog.order = cast.tools.iter().map(|(name, _)| name.clone()).collect();
        let spec = &mut self.spec;
        sort(&mut spec.agents, cast.agents.iter());
        sort(&mut spec.models, cast.models.iter());
        sort(&mut spec.tools, cast.tools.iter().map(|(name, _)| name));
        let mut places = HashMap::<_, VecDeque<_>>::new();
        for (at, edge) in cast.edges.iter().enumerate() {
            places
                .entry((Some(edge.from.index()), Some(edge.to.index()), edge.kind))
                .or_default()
                .push_back(at);
        }
        spec.edges.sort_by_cached_key(|edge| {
            let key = (
                spec.agents.get_index_of(&edge.from),
                spec.agents.get_index_of(&edge.to),
                edge.kind,
            );
            places.get_mut(&key).and_then(VecDeque::pop_front).unwrap_or(usize::MAX)
        });
    }
}

pub(crate) fn sort<'a, T>(parts: &mut IndexMap<String, T>, names: impl Iterator<Item = &'a Text>) {
    let places: HashMap<&str, usize> = names.map(|name| &**name).zip(0..).collect();
    parts.sort_by_cached_key(|name, _| places.get(name.as_str()).copied().unwrap_or(usize::MAX));
}
