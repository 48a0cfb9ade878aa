//! A team at work. An agent is one box however many replicas it has, and so is a family of agents
//! whose names differ only in a number.

use std::cmp::Reverse;

use indexmap::IndexMap;
use remuda_team::Team;
use remuda_types::{
    AgentId, BreakerState, Cast, EdgeId, EdgeKind, Label, Sensitivity, Text, Trust,
};

use super::{
    Traffic,
    board::{Flow, Load},
};
use crate::{
    figure::{counted, number, short, tally},
    html,
    layout::{Grid, Point},
    page::{Html, Tone, badge, table},
};

const GRID: Grid = Grid { size: (208.0, 98.0), pitch: (290.0, 120.0) };
/// A larger team has its families drawn as one.
const FEW_AGENTS: usize = 12;
const MOST_BOXES: usize = 24;
const MOST_LABELS: usize = 16;
const MOST_ROWS: usize = 200;
/// With more replicas than this, each cell stands for several.
const CELLS: u64 = 20;
const NAME_CHARS: usize = 17;

/// What to draw.
pub struct Scene<'a> {
    /// The team as it is now, which knows the entry and the replicas.
    pub team: &'a Team,
    /// What the ids in the traffic stand for.
    pub cast: &'a Cast,
    /// The work.
    pub traffic: &'a Traffic,
    /// The breakers that are not closed.
    pub breakers: &'a [(Text, BreakerState)],
    /// Whether an agent with work in hand has a button that names it in `data-stop`.
    pub can_stop: bool,
}

#[derive(Default)]
struct Node {
    name: String,
    members: u64,
    replicas: u64,
    is_entry: bool,
    breaker: Option<BreakerState>,
    load: Load,
}

impl Load {
    fn in_hand(&self) -> u64 {
        self.working + self.waiting + self.queued
    }

    fn doing(&self) -> String {
        let Self { working, waiting, queued, held, .. } = *self;
        let waiting = waiting.saturating_sub(held);
        tally([(held, "held"), (working, "working"), (queued, "queued"), (waiting, "waiting")])
    }

    fn done(&self) -> String {
        tally([(self.completed, "done"), (self.unfinished, "cut short")])
    }
}

/// The class and the word for what a label has that is worth a look.
fn taints(label: Option<Label>) -> impl Iterator<Item = (&'static str, &'static str)> {
    let Label { trust, sensitivity } = label.unwrap_or(Label::CLEAN);
    let distrust = (trust != Trust::Trusted).then_some(("c3", trust.as_str()));
    distrust
        .into_iter()
        .chain((sensitivity > Sensitivity::Private).then_some(("c2", sensitivity.as_str())))
}

impl Scene<'_> {
    fn node(&self, agent: usize, name: &str) -> Node {
        let (own, key) = (self.team.agent_named(name), format!("agents.{name}.breaker"));
        Node {
            name: name.into(),
            members: 1,
            replicas: own.map_or(1, |own| self.team.graph().node(own).replicas.into()),
            is_entry: own == Some(self.team.entry()),
            breaker: self.breakers.iter().find(|(of, _)| **of == key).map(|(_, state)| *state),
            load: self.traffic.agents.get(&AgentId::at(agent)).copied().unwrap_or_default(),
        }
    }

    /// The boxes by the names of their families, with the entry first, and each agent's family.
    fn nodes(&self) -> (IndexMap<&str, Node>, Vec<&str>) {
        let (mut nodes, mut families) = (IndexMap::<_, Node>::new(), Vec::new());
        for (agent, name) in self.cast.agents.iter().enumerate() {
            let one = self.node(agent, name);
            let family = match self.cast.agents.len() > FEW_AGENTS && !one.is_entry {
                true => name.trim_end_matches(|c: char| c.is_ascii_digit()),
                false => name,
            };
            families.push(family);
            let all = nodes.entry(family).or_default();
            all.name = if all.members == 0 { one.name } else { format!("{family}*") };
            (all.members, all.replicas) = (all.members + 1, all.replicas + one.replicas);
            (all.is_entry, all.breaker) =
                (all.is_entry || one.is_entry, all.breaker.or(one.breaker));
            all.load += one.load;
        }
        nodes.sort_by_cached_key(|_, node| !node.is_entry);
        (nodes, families)
    }

    /// The drawing, with its key.
    pub fn graph(&self) -> Html {
        let (mut nodes, families) = self.nodes();
        let left_out = nodes.len().saturating_sub(MOST_BOXES);
        if left_out > 0 {
            let worth =
                |node: &Node| (node.is_entry, node.breaker, node.load.held, node.load.tokens);
            nodes.sort_by_cached_key(|_, node| Reverse(worth(node)));
            nodes.truncate(MOST_BOXES);
        }
        let mut edges = IndexMap::<_, (EdgeKind, Flow)>::new();
        for (at, edge) in self.cast.edges.iter().enumerate() {
            let place = |agent: AgentId| nodes.get_index_of(families.get(agent.index())?);
            let Some(ends) = place(edge.from).zip(place(edge.to)) else { continue };
            let flow = self.traffic.edges.get(&EdgeId::at(at)).copied().unwrap_or_default();
            edges.entry(ends).or_insert((edge.kind, Flow::default())).1 += flow;
        }
        let edges: Vec<_> = edges.into_iter().collect();
        let (places, (width, height)) = GRID.lay_out(nodes.len(), &edges);
        let most = edges.iter().map(|(_, (_, flow))| flow.sent).max().unwrap_or(0).max(1) as f64;
        let (mut lines, mut labels) = (Html::default(), Html::default());
        for &((from, to), (kind, flow)) in &edges {
            let curve = GRID.curve(places[from], places[to]);
            let words = tally([(flow.sent, "sent"), (flow.refused, "refused")]);
            let title = format!("{} → {} ({kind}) {words}", nodes[from].name, nodes[to].name);
            let class = taints(flow.label)
                .last()
                .map_or(if flow.sent > 0 { "c0" } else { "unused" }, |it| it.0);
            let arrow = curve.arrow(&title, kind, 0.6 * flow.sent as f64 / most);
            lines += html!(
                "<g class=\"edge {} {}\">{}</g>",
                class,
                if flow.open > 0 { "flowing" } else { "" },
                arrow
            );
            if edges.len() <= MOST_LABELS && flow.sent + flow.refused > 0 {
                let refused =
                    (flow.refused > 0).then(|| format!(" · {} ✕", short(flow.refused as f64)));
                labels += curve.label(&(short(flow.sent as f64) + &refused.unwrap_or_default()));
            }
        }
        let boxes: Html =
            nodes.values().zip(places).map(|(node, at)| self.draw(node, at)).collect();
        let left_out =
            (left_out > 0).then(|| format!("Not drawn: {} less busy.", number(left_out as u64)));
        html!(
            "<div class=\"scroll\"><svg class=\"team live\" viewBox=\"0 8 {width} {}\" width=\"{width}\" style=\"min-width:{}px\" role=\"group\" aria-label=\"The team\">{}{}{}</svg></div>\
             <p><span class=\"key c0\">working</span> <span class=\"key warn\">held</span> <span class=\"key bad\">breaker</span> \
             <span class=\"key c3\">not trusted</span> <span class=\"key c2\">sensitive</span> {}<small class=\"muted\">{}</small></p>",
            height - 28.0, width * 0.64, lines, boxes, labels, self.other_breakers(), left_out.unwrap_or_default(); width = width
        )
    }

    /// Those of models and tools, which have no box.
    fn other_breakers(&self) -> Html {
        let others = self.breakers.iter().filter(|(key, _)| !key.starts_with("agents."));
        others
            .map(|(key, state)| html!("{} ", badge(Tone::Bad, format_args!("{key} {state}"))))
            .collect()
    }

    fn draw(&self, node: &Node, (x, y): Point) -> Html {
        let (Node { name, load, replicas, .. }, (width, height)) = (node, GRID.size);
        let (class, doing) = match (node.breaker, load.doing()) {
            (Some(state), _) => ("bad", format!("breaker {state}")),
            (_, doing) if load.held > 0 => ("warn", doing),
            (_, doing) if !doing.is_empty() => ("c0 busy", doing),
            _ if load.done().is_empty() => ("plain idle", "idle".into()),
            _ => ("plain", load.done()),
        };
        let doing = doing.split(", ").take(2).collect::<Vec<_>>().join(", ");
        let (cells, inner) = (CELLS.min(*replicas).max(1), width - 28.0);
        let (lit, pitch) =
            ((load.working * cells).div_ceil((*replicas).max(1)), (inner + 2.0) / cells as f64);
        let cells = (0..cells).map(|at| {
            let class = if at < lit { "cell lit" } else { "cell" };
            html!(
                "<rect class=\"{}\" x=\"{:.1}\" y=\"53\" width=\"{:.1}\" height=\"8\" rx=\"2\"/>",
                class,
                14.0 + at as f64 * pitch,
                pitch - 2.0
            )
        });
        let size = match node.members {
            1 => counted(*replicas, "replica"),
            members => counted(members, "agent"),
        };
        let taints: Html = taints(load.label)
            .map(|(class, word)| html!("<tspan class=\"{}\"> {}</tspan>", class, word))
            .collect();
        let stop = (self.can_stop && node.members == 1 && load.in_hand() > 0).then(|| {
            html!(
                "<g class=\"stop\" role=\"button\" tabindex=\"0\" aria-label=\"Stop {name}\" data-stop=\"{name}\" transform=\"translate({} 20)\">\
                 <title>Stop {name}</title><circle r=\"11\"/><path d=\"M-3.5 -3.5h7v7h-7z\"/></g>",
                width - 21.0; name = name
            )
        });
        html!(
            "<g class=\"node {}\" transform=\"translate({} {})\"><title>{}: {} {}</title><rect class=\"box\" width=\"{}\" height=\"{}\" rx=\"11\"/>\
             <text class=\"name\" x=\"14\" y=\"25\">{}{}</text><text class=\"doing\" x=\"14\" y=\"43\">{}</text>{}\
             <text class=\"muted\" x=\"14\" y=\"82\">{}</text><text class=\"taint\" x=\"{}\" y=\"82\" text-anchor=\"end\">{}</text>{}</g>",
            class,
            x,
            y,
            name,
            load.doing(),
            load.done(),
            width,
            height,
            name.chars().take(NAME_CHARS).collect::<String>(),
            if name.chars().count() > NAME_CHARS { "…" } else { "" },
            doing,
            cells.collect::<Html>(),
            if taints.as_markup().matches("<tspan").count() > 1 { "" } else { &size },
            width - 14.0,
            taints,
            stop.unwrap_or_default()
        )
    }

    /// The agents that have had a task, as a table, the busiest first.
    pub fn table(&self) -> Html {
        let named =
            |agent: &AgentId| Some(self.node(agent.index(), self.cast.agents.get(agent.index())?));
        let mut nodes: Vec<_> = self.traffic.agents.keys().filter_map(named).collect();
        nodes.sort_by_key(|node| Reverse((node.load.in_hand() > 0, node.load.tokens)));
        let row = |Node { name, load, .. }: &Node| {
            let stop = (self.can_stop && load.in_hand() > 0)
                .then(|| html!("<button class=\"small\" data-stop=\"{}\">Stop</button>", name));
            let words = [
                load.doing(),
                load.done(),
                load.label.map(|label| label.to_string()).unwrap_or_default(),
                number(load.tokens),
            ];
            let cells = words.into_iter().map(|words| html!("{}", words));
            [html!("<b>{}</b>", name)]
                .into_iter()
                .chain(cells)
                .chain([stop.unwrap_or_default()])
                .collect()
        };
        table(
            &["agent", "now", "tasks", "worst label", "tokens", ""],
            4,
            nodes.iter().take(MOST_ROWS).map(row),
        )
    }
}
