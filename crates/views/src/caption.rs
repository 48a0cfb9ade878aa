//! What every drawing says about an agent or an edge.

use remuda_team::{Team, printable};
use remuda_topology::Edge;
use remuda_types::{AgentId, EdgeId};

/// An agent's name, and how many of its tasks may work at once.
pub(crate) fn agent(team: &Team, agent: AgentId) -> String {
    let node = team.graph().node(agent);
    format!("{} ×{}", node.name, node.replicas)
}

/// The tools that an agent is granted, if any.
pub(crate) fn tools(team: &Team, agent: AgentId) -> Option<String> {
    let spec = team.agent_spec(agent);
    if spec.a2a.is_some() {
        return Some("remote, over A2A".into());
    }
    let denied: Vec<_> = spec
        .deny_tools
        .iter()
        .chain(&team.spec().deny_tools)
        .take(CHARS)
        .map(String::as_str)
        .collect();
    let but = if denied.is_empty() {
        String::new()
    } else {
        format!("; never {}", short(&denied.join(", ")))
    };
    (!spec.tools.is_empty()).then(|| format!("{}{but}", short(&spec.tools.join(", "))))
}

/// An edge's kind, and those of its terms that are not the defaults.
pub(crate) fn edge(team: &Team, id: EdgeId) -> String {
    let (edge, spec) = (team.graph().edge(id), &team.spec().edges[id.index()]);
    let usual = Edge::new(edge.from, edge.to, edge.kind);
    let terms = [
        Some(edge.kind.to_string()),
        spec.when.as_ref().map(|when| format!("when {}", short(when))),
        edge.rate.map(|rate| rate.to_string()),
        (edge.burst != usual.burst).then(|| format!("burst {}", edge.burst)),
        (edge.trust != usual.trust).then(|| format!("sends {}", edge.trust)),
        (edge.reply_trust != usual.reply_trust).then(|| format!("replies {}", edge.reply_trust)),
        (edge.clearance != usual.clearance).then(|| format!("up to {}", edge.clearance)),
        (edge.rights != usual.rights).then(|| format!("rights of {}", edge.rights)),
        spec.history.then(|| "with history".into()),
        spec.returns.is_some().then(|| "typed answer".into()),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The characters of a list or condition that are shown.
const CHARS: usize = 120;

fn short(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = line.chars();
    let start: String = rest.by_ref().take(CHARS).collect();
    printable(&start) + if rest.next().is_some() { "…" } else { "" }
}
