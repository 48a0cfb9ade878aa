//! Mermaid and Graphviz. Nodes have ids of their own, so a name appears only within a label.

use remuda_team::Team;
use remuda_types::{AgentId, EdgeKind};

use crate::caption;

/// The team as a Mermaid flowchart. The entry agent has round ends.
pub fn mermaid(team: &Team) -> String {
    let mut out = String::from("flowchart TD\n");
    for (agent, _) in team.graph().nodes() {
        let (open, close) = if agent == team.entry() { ("([", "])") } else { ("[", "]") };
        let label = label(team, agent, for_mermaid, "<br>");
        out += &format!("    a{}{open}\"{label}\"{close}\n", agent.0);
    }
    for (id, edge) in team.graph().edges() {
        let arrow = match edge.kind {
            EdgeKind::Delegate | EdgeKind::Handoff => "-->",
            EdgeKind::Notify => "-.->",
            EdgeKind::Next => "==>",
        };
        let label = for_mermaid(&caption::edge(team, id));
        out += &format!("    a{} {arrow}|\"{label}\"| a{}\n", edge.from.0, edge.to.0);
    }
    out
}

/// The team in Graphviz's DOT language. The entry agent has a double border.
pub fn dot(team: &Team) -> String {
    let mut out = format!("digraph \"{}\" {{\n    node [shape=box];\n", for_dot(&team.spec().name));
    for (agent, _) in team.graph().nodes() {
        let border = if agent == team.entry() { ", peripheries=2" } else { "" };
        out += &format!(
            "    a{} [label=\"{}\"{border}];\n",
            agent.0,
            label(team, agent, for_dot, "\\n")
        );
    }
    for (id, edge) in team.graph().edges() {
        let style = match edge.kind {
            EdgeKind::Delegate | EdgeKind::Handoff => "",
            EdgeKind::Notify => ", style=dashed",
            EdgeKind::Next => ", style=bold",
        };
        let label = for_dot(&caption::edge(team, id));
        out += &format!("    a{} -> a{} [label=\"{label}\"{style}];\n", edge.from.0, edge.to.0);
    }
    out + "}\n"
}

fn label(team: &Team, agent: AgentId, escape: fn(&str) -> String, newline: &str) -> String {
    let name = escape(&caption::agent(team, agent));
    match caption::tools(team, agent) {
        Some(tools) => format!("{name}{newline}{}", escape(&tools)),
        None => name,
    }
}

/// Mermaid reads HTML, Markdown and directives within labels, so ASCII punctuation becomes an entity
/// unless it is known to be harmless.
fn for_mermaid(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let in_word = |at: usize| {
        [at.wrapping_sub(1), at + 1]
            .iter()
            .all(|at| chars.get(*at).is_some_and(|c| c.is_alphanumeric()))
    };
    let escape = |(at, c): (usize, &char)| match c {
        '_' | '-' | '.' if in_word(at) => c.to_string(),
        _ if c.is_ascii_punctuation() && !matches!(c, ',' | '/') => format!("#{};", u32::from(*c)),
        _ => c.to_string(),
    };
    chars.iter().enumerate().map(escape).collect()
}

/// Graphviz reads backslash escapes and HTML entities within labels.
fn for_dot(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
