//! Where a drawing of a team puts things: agents in columns by their distance from the entry.

use std::collections::VecDeque;

use remuda_types::EdgeKind;

use crate::{html, page::Html};

pub(crate) type Point = (f64, f64);

/// Room around the boxes, for the edges that go back.
const MARGIN: Point = (4.0, 40.0);

/// The size of an agent's box, and the distance from one to the next.
pub(crate) struct Grid {
    pub(crate) size: Point,
    pub(crate) pitch: Point,
}

/// An edge's start and end with their control points, and the direction of its head in degrees.
pub(crate) struct Curve([Point; 4], u32);

impl Grid {
    /// The top left corner of each agent, of which the first is the entry, and the size of the whole.
    pub(crate) fn lay_out<T>(
        &self,
        agents: usize,
        edges: &[((usize, usize), T)],
    ) -> (Vec<Point>, Point) {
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
                places[agent] =
                    (MARGIN.0 + depth as f64 * self.pitch.0, MARGIN.1 + row * self.pitch.1);
            }
        }
        let sideways = edges.iter().any(|&((from, to), _)| depths[from] == depths[to]);
        let width = 2.0 * MARGIN.0
            + (columns.len() as f64 - 1.0) * self.pitch.0
            + self.size.0
            + if sideways { 110.0 } else { 0.0 };
        (places, (width, 2.0 * MARGIN.1 + (tallest - 1.0) * self.pitch.1 + self.size.1))
    }

    /// The way from the box at `from` to the one at `to`.
    pub(crate) fn curve(&self, from: Point, to: Point) -> Curve {
        let (width, middle) = (self.size.0, self.size.1 / 2.0);
        let (points, heading) = if to.0 > from.0 {
            let (a, b) = ((from.0 + width, from.1 + middle), (to.0 - 9.0, to.1 + middle));
            ([a, (a.0 + 60.0, a.1), (b.0 - 60.0, b.1), b], 0)
        } else if to.0 == from.0 {
            let (a, b) = (
                (from.0 + width, from.1 + middle + 16.0),
                (to.0 + width + 9.0, to.1 + middle - 16.0),
            );
            let bulge = if to.1 < from.1 { 80.0 } else { 50.0 };
            ([a, (a.0 + bulge, a.1), (b.0 + bulge, b.1), b], 180)
        } else {
            let (a, b) = ((from.0 + 30.0, from.1), (to.0 + width - 30.0, to.1 - 9.0));
            let top = a.1.min(b.1) - 34.0;
            ([a, (a.0, top), (b.0, top), b], 90)
        };
        Curve(points, heading)
    }
}

impl Curve {
    /// Its line and head. `traffic`, from 0 to 1, sets its width.
    pub(crate) fn arrow(&self, title: &str, kind: EdgeKind, traffic: f64) -> Html {
        let Self([a, b, c, d], heading) = self;
        html!(
            "<title>{}</title><path d=\"M{} {}C{} {} {} {} {x} {y}\" stroke-width=\"{:.1}\" stroke-dasharray=\"{}\"/>\
             <polygon points=\"-1,-5.5 9,0 -1,5.5\" transform=\"translate({x} {y}) rotate({})\"/>",
            title, a.0, a.1, b.0, b.1, c.0, c.1, 1.2 + 3.3 * traffic,
            if kind == EdgeKind::Notify { "6 5" } else { "none" }, heading; x = d.0, y = d.1
        )
    }

    pub(crate) fn label(&self, words: &str) -> Html {
        let Self([a, b, c, d], heading) = self;
        // Edges that fan out are furthest apart at their heads.
        let half_way = |a: f64, b: f64, c: f64, d: f64| (a + 3.0 * (b + c) + d) / 8.0;
        let (x, y, anchor) = match heading {
            0 => (d.0 - 2.0, d.1 + if a.1 < d.1 { 18.0 } else { -10.0 }, "end"),
            _ => (half_way(a.0, b.0, c.0, d.0), half_way(a.1, b.1, c.1, d.1) - 7.0, "middle"),
        };
        html!(
            "<text class=\"muted label\" x=\"{:.1}\" y=\"{:.1}\" text-anchor=\"{}\">{}</text>",
            x,
            y,
            anchor,
            words
        )
    }
}
