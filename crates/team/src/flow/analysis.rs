//! The ways by which untrusted text reaches a side effect, or sensitive data leaves, with no person.

use std::collections::BTreeMap;

use remuda_policy::Grants;
use remuda_types::{AgentId, EdgeId, EdgeKind, Label, Sensitivity, ToolId, Trust};
use serde::Serialize;

use super::{
    outlet::{Outlet, vouched},
    trails::{Map, Move, SOURCES, Trails},
};
use crate::{Draft, Problem, Team, bounds, problem::quoted, report::At};

/// A path shows this many steps at each end.
const ENDS: usize = 10;

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    /// Untrusted text can reach a side effect.
    Untrusted,
    /// Data above `public` can leave.
    Sensitive,
}

impl Hazard {
    pub(super) fn is_in(self, label: Label) -> bool {
        match self {
            Self::Untrusted => label.trust == Trust::Untrusted,
            Self::Sensitive => label.sensitivity > Sensitivity::Public,
        }
    }

    /// Its key under a tool's `accepted`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Untrusted => "untrusted",
            Self::Sensitive => "sensitive",
        }
    }
}

/// What following labels over a team has found.
#[derive(Clone, Debug, Serialize)]
pub struct Flows {
    /// The label that the input was taken to have.
    pub input: Label,
    /// The first findings.
    pub findings: Vec<Finding>,
    /// How many more there are.
    pub omitted: usize,
    /// Those for which the team states a reason.
    pub accepted: Vec<Acceptance>,
}

/// One agent's call to one tool, which can run with no person although a hazard has reached it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What reaches it.
    pub hazard: Hazard,
    /// The agent.
    pub agent: String,
    /// The tool.
    pub tool: String,
    /// The label that the call has, by the first of its paths.
    pub label: Label,
    /// A shortest path from each of up to three sources.
    pub paths: Vec<Vec<Stop>>,
    /// Changes to the team, any of which ends the first path.
    pub remedies: Vec<String>,
    #[serde(skip)]
    id: ToolId,
}

/// A step of a path.
#[derive(Clone, Debug, Serialize)]
pub struct Stop {
    /// `input`, `edge`, `tool`, `agent`, `store`, or `gap` for the middle of a long path.
    pub kind: &'static str,
    /// Its name.
    pub name: String,
}

/// The findings on one tool that its `accepted` covers.
#[derive(Clone, Debug, Serialize)]
pub struct Acceptance {
    /// What reaches the tool.
    pub hazard: Hazard,
    /// The tool.
    pub tool: String,
    /// In the hands of how many agents.
    pub agents: usize,
    /// The team's reason.
    pub reason: String,
}

impl Team {
    /// Follows labels over the team. Unless the team says otherwise, its input is taken for a typed
    /// task, or for `untrusted` if that is asked for or an argument is filled from its fields.
    pub fn flows(&self, untrusted: bool) -> Flows {
        let rules = self.spec.tools.values().flat_map(|tool| tool.arguments.values());
        let is_filled =
            rules.filter_map(|rule| rule.from.as_deref()).any(|from| from.starts_with("input."));
        let trust = if is_filled { Trust::Untrusted } else { Trust::Trusted };
        let mut input = self.spec.input.or(Label { trust, ..Label::UNKNOWN });
        input = input.capped(if untrusted { Trust::Untrusted } else { Trust::Trusted });
        let mut flows = Flows { input, findings: Vec::new(), omitted: 0, accepted: Vec::new() };
        let map = Map::of(self);
        for hazard in [Hazard::Untrusted, Hazard::Sensitive] {
            self.follow(&map, hazard, &mut flows);
        }
        flows
    }

    fn follow(&self, map: &Map<'_>, hazard: Hazard, flows: &mut Flows) {
        let vouched = vouched(self);
        let outlets: BTreeMap<_, _> = self
            .tools()
            .filter_map(|(tool, _)| Some((tool, Outlet::of(self, tool, hazard, &vouched)?)))
            .collect();
        let risky: Grants = outlets.keys().copied().collect();
        // Every input is private by default, which says nothing of this team.
        let counts = hazard == Hazard::Untrusted || self.spec.input.sensitivity.is_some();
        let trails = Trails::of(map, hazard, flows.input, counts);
        let mut arrivals = BTreeMap::<_, Vec<_>>::new();
        for (at, agent, label, source) in trails.arrivals() {
            arrivals.entry(agent).or_default().push((at, label, source));
        }
        let mut accepted = BTreeMap::<_, usize>::new();
        for (agent, mut arrivals) in arrivals {
            for tool in map.tools[agent.index()].intersect(&risky).iter() {
                let outlet = &outlets[&tool];
                // That a tool's own results can reach it says the least, so that path comes last.
                arrivals.sort_by_key(|&(at, _, source)| (source == Move::Gave(tool), at));
                let mut admitted =
                    arrivals.iter().filter(|(_, label, _)| outlet.admits(hazard, *label));
                let Some(&first) = admitted.next() else { continue };
                if self.tool_spec(tool).accepted.of(hazard).is_some() {
                    *accepted.entry(tool).or_default() += 1;
                } else if flows.findings.len() >= bounds::PROBLEMS {
                    flows.omitted += 1;
                } else {
                    let mut shown = vec![first];
                    for &next in admitted {
                        if shown.len() < SOURCES && shown.iter().all(|known| known.2 != next.2) {
                            shown.push(next);
                        }
                    }
                    let paths: Vec<_> = shown.iter().map(|(at, ..)| trails.path(*at)).collect();
                    flows.findings.push(Finding {
                        hazard,
                        agent: self.name_of(agent),
                        tool: self.tool(tool).definition.name.clone(),
                        label: first.1,
                        remedies: self.remedies(hazard, (agent, tool, outlet), first.1, &paths[0]),
                        paths: paths.iter().map(|path| self.stops(path, tool)).collect(),
                        id: tool,
                    });
                }
            }
        }
        flows.accepted.extend(accepted.into_iter().map(|(tool, agents)| Acceptance {
            hazard,
            tool: self.tool(tool).definition.name.clone(),
            agents,
            reason: self.tool_spec(tool).accepted.of(hazard).unwrap_or_default().into(),
        }));
    }

    fn name_of(&self, agent: AgentId) -> String {
        self.graph.node(agent).name.to_string()
    }

    fn ends(&self, edge: EdgeId) -> String {
        let edge = &self.spec.edges[edge.index()];
        format!("the edge from {} to {}", quoted(&edge.from), quoted(&edge.to))
    }

    fn stops(&self, path: &[(Move, Option<AgentId>)], last: ToolId) -> Vec<Stop> {
        let stop = |kind, name: String| Stop { kind, name };
        let tool = |tool| stop("tool", self.tool(tool).definition.name.clone());
        let mut stops = Vec::new();
        for &(by, agent) in path {
            match by {
                Move::Input => stops.push(stop("input", "the input".into())),
                Move::Ceiling(edge) => stops.push(stop("edge", self.ends(edge))),
                Move::Gave(giver) => stops.push(tool(giver)),
                Move::Wrote(writer) => {
                    stops.extend([tool(writer), stop("store", "its files".into())])
                }
                Move::Read | Move::Down(_) | Move::Up(_) => {}
            }
            stops.extend(agent.map(|agent| stop("agent", self.name_of(agent))));
        }
        stops.push(tool(last));
        if stops.len() > 2 * ENDS + 1 {
            let middle = ENDS..stops.len() - ENDS;
            stops.splice(middle.clone(), [stop("gap", format!("({} more)", middle.len()))]);
        }
        stops
    }

    fn remedies(
        &self,
        hazard: Hazard,
        (agent, tool, outlet): (AgentId, ToolId, &Outlet<'_>),
        label: Label,
        path: &[(Move, Option<AgentId>)],
    ) -> Vec<String> {
        let key = |under: &str| quoted(&self.policy.contract(tool).key(under));
        let mut moves = path.iter().rev().map(|(by, _)| *by);
        let mut remedies = Vec::new();
        if hazard == Hazard::Untrusted {
            let answered = moves.find_map(|by| match by {
                Move::Up(edge) if self.graph.edge(edge).reply_trust != Trust::Untrusted => {
                    (self.graph.edge(edge).kind == EdgeKind::Delegate).then_some(edge)
                }
                _ => None,
            });
            remedies.extend(answered.map(|edge| {
                let and =
                    if self.spec.edges[edge.index()].handle { " and no `handle`" } else { "" };
                format!(
                    "give {} a closed `returns`, such as {{type: boolean}}{and}",
                    self.ends(edge)
                )
            }));
            if let Some(&(Move::Gave(source), _)) = path.first() {
                let key = quoted(&self.policy.contract(source).key("result.trust"));
                remedies.push(format!(
                    "set {key} to `internal`, if outsiders write no part of that result"
                ));
            }
            remedies.push(format!("set {} to `internal`", key("min_trust")));
        } else {
            let crossed = moves.find_map(|by| match by {
                Move::Up(edge) | Move::Down(edge) => Some(edge),
                _ => None,
            });
            let level = label.sensitivity;
            remedies.extend(
                crossed
                    .map(|edge| format!("give {} a `clearance` below `{level}`", self.ends(edge))),
            );
            let is_misled = label.trust == Trust::Untrusted;
            if is_misled && outlet.follows_links && level > outlet.clearance {
                remedies.push(format!(
                    "remove {}, since the choice of a link says a little",
                    key("follow_links")
                ));
            } else if level <= outlet.clearance && (is_misled || outlet.is_send) {
                remedies.push(format!("clear the tool's destinations for less than `{level}`"));
            }
        }
        remedies.push(format!("set {} to `always`", key("approval")));
        if self.agent_spec(agent).a2a.is_none() {
            remedies.push(format!("take the tool from {}", quoted(&self.name_of(agent))));
        }
        remedies
    }
}

impl Draft {
    /// Each finding as a warning at its tool's place in this draft, from which `team` was made.
    pub fn warn_of(self, team: &Team, flows: &Flows) -> Vec<Problem> {
        let mut report = self.report.emptied();
        for Finding { hazard, agent, tool, label, paths, remedies, id } in &flows.findings {
            let (agent, name) = (quoted(agent), quoted(tool));
            let what = match hazard {
                Hazard::Untrusted => format!("untrusted text can reach {name}"),
                Hazard::Sensitive => format!("{} data can leave by {name}", label.sensitivity),
            };
            let path = |path: &Vec<Stop>| {
                path.iter().map(|stop| &*stop.name).collect::<Vec<_>>().join(" -> ")
            };
            let paths = paths.iter().map(path).collect::<Vec<_>>().join("; ");
            let served = team.tool_spec(*id).served.as_deref();
            let (servers, tools) = (At::top("servers"), At::top("tools"));
            let server = servers.key(served.map_or("", |served| &served.server));
            let contracts = server.key("tools");
            let (agents, remote) = (At::top("agents"), team.tool_spec(*id).remote.as_deref());
            let holder = agents.key(remote.map_or("", |(name, _)| name));
            let own = if remote.is_some() { holder.key("a2a") } else { tools.key(tool) };
            let at = served.map_or(own, |served| contracts.key(&served.tool));
            report
                .warning(&at, format!("{what}, which {agent} may call with no person: {paths}"))
                .hint(format!(
                    "{}. If it is meant, give the tool `accepted: {{{}: WHY}}`",
                    remedies.join("; or "),
                    hazard.as_str()
                ));
        }
        report.finish().0
    }
}
