//! Where data can get to in a team, and by which way.
//!
//! A worse label never allows more, so data is most exposed in a task that has read nothing else. Each
//! source is therefore followed alone, breadth first. A place is visited once for each label and for
//! each of a few sources, so the work is linear in the team's edges and grants.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use remuda_policy::{Grants, Outlook};
use remuda_types::{AgentId, EdgeId, EdgeKind, Effect, Label, Rights, ToolId, Trust};

use super::Hazard;
use crate::Team;

/// How many sources are followed to one place. Their number, like that of paths, could be vast.
pub(super) const SOURCES: usize = 3;

/// What of a team can come into play.
pub(super) struct Map<'a> {
    team: &'a Team,
    /// The tools that each agent can use. One that no task reaches has none.
    pub(super) tools: Vec<Grants>,
    /// The agents that read each tool's results, those of their `until` included.
    holders: Vec<FixedBitSet>,
    from: Vec<Vec<EdgeId>>,
    to: Vec<Vec<EdgeId>>,
    /// Whether each edge has a `returns` that lets no distrust through.
    closed: Vec<bool>,
    /// The stores that each tool writes, as positions in `readers`.
    writes: Vec<Vec<usize>>,
    writers: Grants,
    /// The tools whose results may come from each store.
    readers: IndexMap<String, Vec<ToolId>>,
}

impl<'a> Map<'a> {
    pub(super) fn of(team: &'a Team) -> Self {
        let (graph, policy) = (team.graph(), team.policy());
        let hops = graph.distances(team.entry());
        let mut from = vec![Vec::new(); hops.len()];
        let mut to = from.clone();
        for (id, edge) in graph.edges() {
            if hops[edge.from.index()].is_some_and(|hops| hops < graph.max_hops()) {
                from[edge.from.index()].push(id);
                to[edge.to.index()].push(id);
            }
        }
        let contracts = || team.tools().map(|(tool, _)| (tool, policy.contract(tool)));
        let runs = contracts().filter(|(_, it)| it.outlook() != Outlook::Denied);
        let runs = policy.privileges().left_of(&runs.map(|(tool, _)| tool).collect());
        let tools = graph.nodes().map(|(agent, _)| {
            let edges = || to[agent.index()].iter().map(|&edge| graph.edge(edge));
            let own = policy.grants(agent).intersect(&runs);
            if agent == team.entry() || edges().any(|edge| edge.rights == Rights::Own) {
                return own;
            }
            let capped = edges().map(|edge| own.intersect(policy.grants(edge.from)));
            capped.fold(Grants::default(), |all, tools| all.union(&tools))
        });
        let tools: Vec<Grants> = tools.collect();
        let mut holders = vec![FixedBitSet::new(); team.tools().len()];
        for (agent, _) in graph.nodes() {
            let is_reached = agent == team.entry() || !to[agent.index()].is_empty();
            let check = team.agent(agent).until.as_ref().filter(|_| is_reached).map(|it| it.tool);
            for tool in tools[agent.index()].iter().chain(check) {
                holders[tool.index()].grow(hops.len());
                holders[tool.index()].insert(agent.index());
            }
        }
        let closed = graph.edges().map(|(edge, _)| {
            team.edge(edge)
                .returns
                .as_ref()
                .is_some_and(|schema| team.sheds(edge, schema).is_some())
        });
        let (mut readers, mut writes) = (IndexMap::<_, Vec<_>>::new(), Vec::new());
        for (tool, contract) in contracts() {
            let stores = team.stores(tool);
            if !matches!(contract.effect, Some(Effect::Send | Effect::Spend)) {
                stores
                    .reads
                    .into_iter()
                    .for_each(|store| readers.entry(store).or_default().push(tool));
            }
            let position = |store| {
                let entry = readers.entry(store);
                let position = entry.index();
                entry.or_default();
                position
            };
            writes.push(stores.writes.into_iter().map(position).collect::<Vec<_>>());
        }
        let writers =
            contracts().map(|(tool, _)| tool).filter(|tool| !writes[tool.index()].is_empty());
        let (closed, writers) = (closed.collect(), writers.collect());
        Self { team, tools, holders, from, to, closed, writes, writers, readers }
    }
}

/// How a task holds the data, which decides where it can send it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hold {
    /// It read the data, or had it from a delegate.
    Found,
    /// Its sender gave it the data. Tasks are apart, so no other caller of its agent gets that back.
    Given,
    /// The data is the answer to its handoff, which goes on as its own answer would.
    Adopted,
    /// The data is the answer from over its `next` edge, which only goes back.
    Returning,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Task(AgentId, Hold),
    Store(usize),
    Result(ToolId),
}

/// How data got to a place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Move {
    Input,
    /// The edge's ceiling made it untrusted.
    Ceiling(EdgeId),
    /// A tool gave it.
    Gave(ToolId),
    Read,
    Down(EdgeId),
    Up(EdgeId),
    Wrote(ToolId),
}

#[derive(Clone, Copy)]
struct Visit {
    place: Place,
    label: Label,
    source: Move,
    by: Move,
    before: Option<usize>,
}

/// Every place that the data of one hazard gets to, nearest first.
pub(super) struct Trails<'a> {
    map: &'a Map<'a>,
    hazard: Hazard,
    /// The label of the input, which every task has at least.
    floor: Label,
    visits: Vec<Visit>,
    seen: HashMap<(Place, Label), [Option<Move>; SOURCES]>,
}

impl<'a> Trails<'a> {
    /// Follows each source of `hazard`, of which the input is one if it `counts`.
    pub(super) fn of(map: &'a Map<'a>, hazard: Hazard, floor: Label, counts: bool) -> Self {
        let mut trails = Self { map, hazard, floor, visits: Vec::new(), seen: HashMap::new() };
        let team = map.team;
        let mut start = |source, place, label: Label| {
            if hazard.is_in(label) {
                trails.visit(Visit { place, label, source, by: source, before: None });
            }
        };
        if counts {
            start(Move::Input, Place::Task(team.entry(), Hold::Given), floor);
        }
        for (tool, _) in team.tools() {
            start(
                Move::Gave(tool),
                Place::Result(tool),
                team.policy().contract(tool).worst_result(),
            );
        }
        for &id in map.from.iter().flatten() {
            let edge = team.graph().edge(id);
            let label = Label::CLEAN.capped(edge.trust);
            start(Move::Ceiling(id), Place::Task(edge.to, Hold::Given), label);
            if let Some((place, label)) = back(map, id, label) {
                start(Move::Ceiling(id), place, label);
            }
        }
        let mut next = 0;
        while let Some(&visit) = trails.visits.get(next) {
            trails.spread(next, visit);
            next += 1;
        }
        trails
    }

    fn visit(&mut self, mut visit: Visit) {
        visit.label = visit.label.join(self.floor);
        let sources = self.seen.entry((visit.place, visit.label)).or_default();
        if let Some(free @ None) =
            sources.iter_mut().find(|it| it.is_none_or(|it| it == visit.source))
        {
            *free = Some(visit.source);
            self.visits.push(visit);
        }
    }

    fn spread(&mut self, at: usize, Visit { place, label, source, .. }: Visit) {
        let (map, team) = (self.map, self.map.team);
        let mut go = |by, place, label| {
            if self.hazard.is_in(label) {
                self.visit(Visit { place, label, source, by, before: Some(at) });
            }
        };
        match place {
            Place::Result(tool) => {
                for agent in map.holders[tool.index()].ones().map(AgentId::at) {
                    go(Move::Read, Place::Task(agent, Hold::Found), label);
                }
            }
            Place::Store(written) => {
                let Some((written, _)) = map.readers.get_index(written) else { return };
                let overlaps =
                    |store: &str| store.starts_with(written) || written.starts_with(store);
                for &tool in
                    map.readers.iter().filter(|(store, _)| overlaps(store)).flat_map(|it| it.1)
                {
                    let own = team.policy().contract(tool).result;
                    go(Move::Gave(tool), Place::Result(tool), label.join(own));
                }
            }
            Place::Task(agent, hold) => {
                let acts = matches!(hold, Hold::Found | Hold::Given);
                for &id in &map.from[agent.index()] {
                    let edge = team.graph().edge(id);
                    let sends = acts || hold == Hold::Adopted && edge.kind == EdgeKind::Next;
                    if sends && label.sensitivity <= edge.clearance {
                        go(
                            Move::Down(id),
                            Place::Task(edge.to, Hold::Given),
                            label.capped(edge.trust),
                        );
                    }
                }
                // Rust code may remember one task in the next.
                if hold != Hold::Given || team.agent(agent).model.is_none() {
                    for &id in &map.to[agent.index()] {
                        back(map, id, label)
                            .into_iter()
                            .for_each(|(to, label)| go(Move::Up(id), to, label));
                    }
                }
                for tool in map.tools[agent.index()].intersect(&map.writers).iter().filter(|_| acts)
                {
                    for &store in &map.writes[tool.index()] {
                        go(Move::Wrote(tool), Place::Store(store), label);
                    }
                }
            }
        }
    }

    /// Each agent that can make a call with the data: the number of its visit, its label and its source.
    pub(super) fn arrivals(&self) -> impl Iterator<Item = (usize, AgentId, Label, Move)> {
        self.visits.iter().enumerate().filter_map(|(at, visit)| match visit.place {
            Place::Task(agent, Hold::Found | Hold::Given) => {
                Some((at, agent, visit.label, visit.source))
            }
            _ => None,
        })
    }

    /// The moves that lead to a visit, each with the agent that it ends at, if any.
    pub(super) fn path(&self, at: usize) -> Vec<(Move, Option<AgentId>)> {
        let visits =
            std::iter::successors(self.visits.get(at), |visit| self.visits.get(visit.before?));
        let agent = |place| if let Place::Task(agent, _) = place { Some(agent) } else { None };
        let mut path: Vec<_> = visits.map(|visit| (visit.by, agent(visit.place))).collect();
        path.reverse();
        path
    }
}

/// Where an answer with `label` gets to over an edge, and with which label.
fn back(map: &Map<'_>, id: EdgeId, label: Label) -> Option<(Place, Label)> {
    let edge = map.team.graph().edge(id);
    let trust = if map.closed[id.index()] { Trust::Trusted } else { label.trust };
    let sender = map.team.agent(edge.from);
    let hold = match edge.kind {
        EdgeKind::Notify => return None,
        EdgeKind::Next => Hold::Returning,
        EdgeKind::Handoff if sender.until.is_none() && sender.model.is_some() => Hold::Adopted,
        EdgeKind::Delegate | EdgeKind::Handoff => Hold::Found,
    };
    Some((Place::Task(edge.from, hold), edge.reply(Label { trust, ..label }).ok()?))
}
