//! What each agent may do.

use remuda::{AgentId, ToolId};
use remuda_team::{Team, printable};
use serde_json::{Map, Value, json};

use crate::text;

/// The tools that an agent's model can call, and the one that checks its answers.
fn tools(team: &Team, agent: AgentId) -> impl Iterator<Item = ToolId> {
    let grants = team.policy().grants(agent);
    let check = team.agent(agent).until.as_ref().map(|until| until.tool);
    grants.iter().chain(check.filter(|&tool| !grants.contains(tool)))
}

fn edges(team: &Team, agent: AgentId) -> impl Iterator<Item = (&'static str, &str)> {
    let graph = team.graph();
    let edges = graph.edges_from(agent).into_iter().map(|edge| graph.edge(edge));
    edges.map(|edge| (edge.kind.as_str(), &*graph.node(edge.to).name))
}

pub(super) fn json(team: &Team) -> Map<String, Value> {
    let agent = |(id, name): (AgentId, &str)| {
        let tool = |tool| {
            let (spec, contract) = (team.tool_spec(tool), team.policy().contract(tool));
            json!({
                "name": spec.granted_as(&contract.name),
                "shown_as": team.policy().grants(id).contains(tool).then_some(&contract.name),
                "server": spec.served.as_ref().map(|served| &served.server),
                "effect": contract.effect,
                "calls": contract.outlook().as_str(),
                "max_calls": contract.max_calls(),
                "limits": spec.limits,
                "root": team.tool(tool).root.as_ref().map(|root| root.to_string_lossy()),
                "arguments": spec.arguments,
                "result": contract.result,
                "result_fields": spec.result_fields,
                "pinned": spec.pin.is_some(),
            })
        };
        let edges = edges(team, id).map(|(kind, to)| json!({"kind": kind, "to": to}));
        let (tools, edges): (Vec<_>, Vec<_>) =
            (tools(team, id).map(tool).collect(), edges.collect());
        (name.to_owned(), json!({"tools": tools, "edges": edges}))
    };
    team.graph().nodes().map(|(id, node)| agent((id, &node.name))).collect()
}

pub(super) fn text(team: &Team) -> Vec<String> {
    let mut lines = Vec::new();
    for (agent, node) in team.graph().nodes() {
        let rows: Vec<_> = tools(team, agent).map(|tool| row(team, agent, tool)).collect();
        let table = match rows.is_empty() {
            true => vec!["no tools".into()],
            false => text::table(["tool", "effect", "calls", "terms"], &rows, 4),
        };
        let edges = edges(team, agent).map(|(kind, to)| format!("{kind} to {to}"));
        lines.push(node.name.to_string());
        lines.extend(table.into_iter().chain(edges).map(|line| format!("  {line}")));
        lines.push(String::new());
    }
    lines
}

fn row(team: &Team, agent: AgentId, tool: ToolId) -> [String; 4] {
    let (spec, contract) = (team.tool_spec(tool), team.policy().contract(tool));
    let listed = contract.arguments.iter().filter(|(_, rule)| !rule.allow.is_empty());
    let uncontracted = spec.served.as_ref().is_some_and(|served| !served.contracted);
    let terms = [
        spec.root.as_ref().map(|root| format!("in {}", root.display())),
        contract.max_calls().map(|most| format!("at most {}", text::counted(most, "call"))),
        spec.pin.as_ref().map(|_| "pinned".into()),
        uncontracted.then(|| "no contract".into()),
        (!team.policy().grants(agent).contains(tool)).then(|| "only as its `until`".into()),
    ];
    let listed =
        listed.map(|(name, rule)| format!("{name}: {}", text::brief(&rule.allow.join(", "), 60)));
    [
        spec.granted_as(&contract.name),
        contract.effect.map_or("undeclared", |effect| effect.as_str()).into(),
        contract.outlook().as_str().into(),
        listed.chain(terms.into_iter().flatten()).collect::<Vec<_>>().join("; "),
    ]
    .map(|cell| printable(&cell))
}
