//! The team as a drawing, coloured by load: agents in columns by their distance from the entry.

use std::{cmp::Reverse, collections::VecDeque};

use indexmap::IndexMap;
use remuda_types::EdgeKind;

use super::{AgentLoad, EdgeLoad, Report};
use crate::{
    figure::{counted, number, percent, seconds},
    html,
    page::{Html, Tone},
};

const MOST_AGENTS: usize = 24;
/// With more edges than this, their figures show only under the pointer.
const MOST_LABELS: usize = 12;
const NAME_CHARS: usize = 20;
const BOX: (f64, f64) = (184.0, 68.0);
const PITCH: (f64, f64) = (324.0, 92.0);
/// Room around the boxes, for the edges that go back.
const MARGIN: (f64, f64) = (4.0, 40.0);

fn tone(share: f64) -> Tone {
    match share {
        0.85.. => Tone::Bad,
        0.6.. => Tone::Warn,
        _ => Tone::Good,
    }
}

pub(super) fn graph(report: &Report) -> Html {
    let mut agents: Vec<_> = report.agents.iter().enumerate().collect();
    agents.sort_by_key(|(_, (_, agent))| {
        Reverse((agent.is_entry, (agent.busy * 1e4) as u64, agent.tasks))
    });
    agents.truncate(MOST_AGENTS);
    agents.sort_by_key(|(at, (_, agent))| (!agent.is_entry, *at));
    let agents: IndexMap<_, _> = agents.into_iter().map(|(_, agent)| agent).collect();
    let ends = |edge: &EdgeLoad| agents.get_index_of(&edge.from).zip(agents.get_index_of(&edge.to));
    let edges: Vec<_> = report.edges.iter().filter_map(|edge| Some((ends(edge)?, edge))).collect();
    let (places, size) = lay_out(agents.len(), &edges);

    let most_sent = edges.iter().map(|(_, edge)| edge.sent).max().unwrap_or(0).max(1) as f64;
    let (mut lines, mut labels) = (Html::default(), Html::default());
    for &((from, to), edge) in &edges {
        let waiting = edge.wait.mean / agents[to].seconds.mean.max(1e-9);
        let tone = if edge.sent == 0 { Tone::Plain } else { tone(waiting * 1.7) };
        let (line, label) =
            arrow(edge, places[from], places[to], tone, edge.sent as f64 / most_sent);
        lines += line;
        if edges.len() <= MOST_LABELS {
            labels += label;
        }
    }
    let boxes: Html =
        agents.iter().zip(&places).map(|((name, agent), &at)| node(name, agent, at)).collect();
    let left_out = match report.agents.len() - agents.len() {
        0 => String::new(),
        more => format!("Not drawn: {}, less busy than these.", counted(more as u64, "agent")),
    };
    html!(
        "<div class=\"scroll\"><svg class=\"team\" viewBox=\"0 0 {width} {}\" width=\"{width}\" style=\"min-width:{}px\" role=\"img\" aria-label=\"The team\">{}{}{}</svg></div>\
         <p><span class=\"key good\">has room</span> <span class=\"key warn\">busy</span> <span class=\"key bad\">full</span> \
         <small class=\"muted\">An agent's colour is the share of its replicas in use. An edge's is the share of a task's time \
         that it waited there, and its width is its traffic. {}</small></p>\n",
        size.1, size.0 * 0.65, lines, boxes, labels, left_out; width = size.0
    )
}

/// The top left corner of each agent, of which the first is the entry, and the size of the whole.
fn lay_out(agents: usize, edges: &[((usize, usize), &EdgeLoad)]) -> (Vec<(f64, f64)>, (f64, f64)) {
    let (mut depths, mut queue) = (vec![None; agents], VecDeque::from([(0, 0)]));
    let mut columns: Vec<Vec<usize>> = Vec::new();
    let mut unreached = 0..agents;
    // What the entry does not lead to, among those that are drawn, stands in the second column.
    while let Some((agent, depth)) =
        queue.pop_front().or_else(|| unreached.next().map(|agent| (agent, 1)))
    {
        if let Some(slot @ None) = depths.get_mut(agent) {
            *slot = Some(depth);
            columns.resize(columns.len().max(depth + 1), Vec::new());
            columns[depth].push(agent);
            queue.extend(
                edges
                    .iter()
                    .filter(|((from, _), _)| *from == agent)
                    .map(|((_, to), _)| (*to, depth + 1)),
            );
        }
    }
    let tallest = columns.iter().map(Vec::len).max().unwrap_or(1) as f64;
    let mut places = vec![(0.0, 0.0); agents];
    for (depth, column) in columns.iter().enumerate() {
        for (row, &agent) in column.iter().enumerate() {
            let row = row as f64 + (tallest - column.len() as f64) / 2.0;
            places[agent] = (MARGIN.0 + depth as f64 * PITCH.0, MARGIN.1 + row * PITCH.1);
        }
    }
    let sideways = edges.iter().any(|&((from, to), _)| depths[from] == depths[to]);
    let width = 2.0 * MARGIN.0
        + (columns.len() as f64 - 1.0) * PITCH.0
        + BOX.0
        + if sideways { 110.0 } else { 0.0 };
    (places, (width, 2.0 * MARGIN.1 + (tallest - 1.0) * PITCH.1 + BOX.1))
}

fn node(name: &str, agent: &AgentLoad, (x, y): (f64, f64)) -> Html {
    let tone = if agent.tasks == 0 { Tone::Plain } else { tone(agent.busy) };
    let cut = if name.chars().count() > NAME_CHARS { "…" } else { "" };
    let detail = format!(
        "{} · {} of {}",
        counted(agent.tasks, "task"),
        percent(agent.busy),
        number(agent.replicas.into())
    );
    html!(
        "<g class=\"agent {}\" transform=\"translate({} {})\"><title>{name}: {detail}</title><rect width=\"{}\" height=\"{}\" rx=\"{}\"/>\
         <text class=\"name\" x=\"14\" y=\"23\">{}{}</text><text class=\"muted\" x=\"14\" y=\"41\">{detail}</text>\
         <path class=\"track\" d=\"M14 53h{}\"/><path d=\"M14 53h{:.1}\"/></g>",
        tone, x, y, BOX.0, BOX.1, if agent.is_entry { 18 } else { 7 }, name.chars().take(NAME_CHARS).collect::<String>(), cut,
        BOX.0 - 28.0, (BOX.0 - 28.0) * agent.busy; name = name, detail = detail
    )
}

/// An edge between the boxes at `from` and `to`, and its label.
fn arrow(
    edge: &EdgeLoad,
    from: (f64, f64),
    to: (f64, f64),
    tone: Tone,
    traffic: f64,
) -> (Html, Html) {
    let (width, middle) = (BOX.0, BOX.1 / 2.0);
    // Its start and end with their control points, and the direction of its head in degrees.
    let (points, heading) = if to.0 > from.0 {
        let (a, b) = ((from.0 + width, from.1 + middle), (to.0 - 9.0, to.1 + middle));
        ([a, (a.0 + 60.0, a.1), (b.0 - 60.0, b.1), b], 0)
    } else if to.0 == from.0 {
        let (a, b) =
            ((from.0 + width, from.1 + middle + 16.0), (to.0 + width + 9.0, to.1 + middle - 16.0));
        let bulge = if to.1 < from.1 { 80.0 } else { 50.0 };
        ([a, (a.0 + bulge, a.1), (b.0 + bulge, b.1), b], 180)
    } else {
        let (a, b) = ((from.0 + 30.0, from.1), (to.0 + width - 30.0, to.1 - 9.0));
        let top = a.1.min(b.1) - 34.0;
        ([a, (a.0, top), (b.0, top), b], 90)
    };
    let [a, b, c, d] = points;
    let words = match edge.wait.p95 {
        0.0 => number(edge.sent),
        wait => format!("{} · p95 {}", number(edge.sent), seconds(wait)),
    };
    let line = html!(
        "<g class=\"edge {}\"><title>{} → {} ({}): {}</title><path d=\"M{} {}C{} {} {} {} {x} {y}\" stroke-width=\"{:.1}\" stroke-dasharray=\"{}\"/>\
         <polygon points=\"-1,-5.5 9,0 -1,5.5\" transform=\"translate({x} {y}) rotate({})\"/></g>",
        tone, edge.from, edge.to, edge.kind, words, a.0, a.1, b.0, b.1, c.0, c.1, 1.2 + 3.3 * traffic,
        if edge.kind == EdgeKind::Notify { "6 5" } else { "none" }, heading; x = d.0, y = d.1
    );
    // Edges that fan out are furthest apart at their heads.
    let half_way = |a: f64, b: f64, c: f64, d: f64| (a + 3.0 * (b + c) + d) / 8.0;
    let (x, y, anchor) = match heading {
        0 => (d.0 - 2.0, d.1 + if a.1 < d.1 { 18.0 } else { -10.0 }, "end"),
        _ => (half_way(a.0, b.0, c.0, d.0), half_way(a.1, b.1, c.1, d.1) - 7.0, "middle"),
    };
    let label = html!(
        "<text class=\"muted label\" x=\"{:.1}\" y=\"{:.1}\" text-anchor=\"{}\">{}</text>",
        x,
        y,
        anchor,
        words
    );
    (line, label)
}
