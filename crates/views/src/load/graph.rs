//! The team as a drawing, coloured by load: agents in columns by their distance from the entry.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{AgentLoad, EdgeLoad, Report};
use crate::{
    figure::{counted, number, percent, seconds},
    html,
    layout::{Grid, Point},
    page::{Html, Tone},
};

const MOST_AGENTS: usize = 24;
/// With more edges than this, their figures show only under the pointer.
const MOST_LABELS: usize = 12;
const NAME_CHARS: usize = 20;
const BOX: (f64, f64) = (184.0, 68.0);
const GRID: Grid = Grid { size: BOX, pitch: (324.0, 92.0) };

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
    let (places, size) = GRID.lay_out(agents.len(), &edges);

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
fn arrow(edge: &EdgeLoad, from: Point, to: Point, tone: Tone, traffic: f64) -> (Html, Html) {
    let words = match edge.wait.p95 {
        0.0 => number(edge.sent),
        wait => format!("{} · p95 {}", number(edge.sent), seconds(wait)),
    };
    let (curve, title) =
        (GRID.curve(from, to), format!("{} → {} ({}): {words}", edge.from, edge.to, edge.kind));
    (
        html!("<g class=\"edge {}\">{}</g>", tone, curve.arrow(&title, edge.kind, traffic)),
        curve.label(&words),
    )
}
