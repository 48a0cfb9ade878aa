//! The team as a tree, for a terminal.

use remuda_team::Team;
use remuda_types::{AgentId, EdgeId};

use crate::caption;

/// The levels of one block. A deeper tree goes on in a new block, so that lines stay short.
const LEVELS: usize = 12;

/// The team as a tree from its entry agent, then the agents that cannot be reached. Each agent is
/// expanded once.
pub fn terminal(team: &Team) -> String {
    let mut tree =
        Tree { team, seen: vec![Seen::No; team.graph().nodes().len()], blocks: Vec::new() };
    tree.draw(team.entry());
    let reachable = tree.blocks.len();
    for (agent, _) in team.graph().nodes() {
        if tree.seen[agent.index()] == Seen::No {
            tree.draw(agent);
        }
    }
    let mut out = tree.blocks[..reachable].join("\n");
    if tree.blocks.len() > reachable {
        out += "\nUnreachable:\n";
        out += &tree.blocks[reachable..].concat();
    }
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    No,
    /// It is on the way from the root to the line being drawn.
    Above,
    Done,
}

struct Tree<'a> {
    team: &'a Team,
    seen: Vec<Seen>,
    blocks: Vec<String>,
}

/// An agent whose edges are being drawn.
struct Branch {
    agent: AgentId,
    edges: std::vec::IntoIter<EdgeId>,
    block: usize,
    indent: String,
}

impl Tree<'_> {
    fn draw(&mut self, root: AgentId) {
        let graph = self.team.graph();
        let mut open = vec![self.start_block(root)];
        loop {
            let full = open.len() % LEVELS == 0;
            let Some(branch) = open.last_mut() else { return };
            let Some(edge) = branch.edges.next() else {
                self.seen[branch.agent.index()] = Seen::Done;
                open.pop();
                continue;
            };
            let (fork, stem) =
                if branch.edges.len() == 0 { ("└─", "   ") } else { ("├─", "│  ") };
            let (to, block) = (graph.edge(edge).to, branch.block);
            let name = &graph.node(to).name;
            let (target, next) = match self.seen[to.index()] {
                Seen::Above => (format!("{name} (cycle)"), None),
                Seen::Done => (format!("{name} (shown elsewhere)"), None),
                Seen::No if full && !graph.edges_from(to).is_empty() => {
                    (format!("{name} (continued below)"), Some(self.start_block(to)))
                }
                Seen::No => {
                    (self.described(to), Some(self.branch(to, block, branch.indent.clone() + stem)))
                }
            };
            self.blocks[block] +=
                &format!("{}{fork} {} → {target}\n", branch.indent, caption::edge(self.team, edge));
            open.extend(next);
        }
    }

    fn start_block(&mut self, agent: AgentId) -> Branch {
        self.blocks.push(self.described(agent) + "\n");
        self.branch(agent, self.blocks.len() - 1, String::new())
    }

    fn branch(&mut self, agent: AgentId, block: usize, indent: String) -> Branch {
        self.seen[agent.index()] = Seen::Above;
        Branch { agent, edges: self.team.graph().edges_from(agent).into_iter(), block, indent }
    }

    fn described(&self, agent: AgentId) -> String {
        let tools = caption::tools(self.team, agent).map(|tools| format!(" [{tools}]"));
        caption::agent(self.team, agent) + &tools.unwrap_or_default()
    }
}
