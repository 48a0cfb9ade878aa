//! Edges: their ends, their terms, and the names that models call them by.

use std::collections::HashMap;

use remuda_policy::Condition;
use remuda_topology::Edge;
use remuda_types::{EdgeKind, Trust};

use super::{
    Checker,
    tools::{CALL_NAME_BYTES, callable},
};
use crate::{EdgeSpec, EdgeTerms, bounds, problem::quoted, report::At};

pub(super) const EDGES: At<'_> = At::top("edges");

impl Checker<'_> {
    /// The terms of every edge, and those edges whose ends exist.
    pub(super) fn edges(&mut self) -> (Vec<EdgeTerms>, Vec<Edge>) {
        let (mut terms, mut links) = (Vec::new(), Vec::new());
        let (mut seen, mut called, mut conditions) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for (index, spec) in self.spec.edges.iter().enumerate() {
            let at = EDGES.index(index);
            let EdgeSpec {
                kind, trust, reply_trust, clearance, rights, rate, burst, history, ..
            } = *spec;
            let from = self.agent_named(&at.key("from"), &spec.from);
            let to = self.agent_named(&at.key("to"), &spec.to);
            let call_name = call_name(kind, &spec.to);
            self.pace(&at, spec);
            self.share(&at.key("share"), spec.share);
            if !self.report.doubts(&at.key("kind")) {
                self.terms(&at, spec);
            }

            if let Some((from, to)) = from.zip(to) {
                links.push(Edge {
                    from,
                    to,
                    kind,
                    trust,
                    reply_trust,
                    clearance,
                    rights,
                    rate,
                    burst,
                });
                // Two `next` edges may differ in their conditions alone.
                let when = spec.when.as_ref().filter(|_| kind == EdgeKind::Next);
                let first = *seen.entry((from, to, kind, when)).or_insert(index);
                let doubted = |edge| {
                    ["kind", "when"]
                        .iter()
                        .any(|key| self.report.doubts(&EDGES.index(edge).key(key)))
                };
                if first != index && !doubted(first) && !doubted(index) {
                    let (from, to) = (quoted(&spec.from), quoted(&spec.to));
                    let added = self
                        .report
                        .error(&at, format!("duplicate {kind} edge from {from} to {to}"));
                    added.hint(format!("it repeats edge {} of the list", first + 1));
                }
                if let Some(name) = &call_name {
                    let owner = *called.entry(name.clone()).or_insert(to);
                    if owner != to || self.spec.tools.contains_key(name) {
                        let message =
                            format!("models would call this edge `{name}`, but that name is taken");
                        self.report
                            .error(&at.key("to"), message)
                            .hint("rename the agent, or what has the name");
                    }
                }
            }

            let when = spec.when.as_ref().filter(|_| kind == EdgeKind::Next).and_then(|text| {
                let compile = || Condition::new(text, &["answer", "json", "task"]);
                let report = |why| {
                    self.report
                        .error(&at.key("when"), format!("`when` is not a valid condition: {why}"));
                };
                conditions.entry(text).or_insert_with(compile).clone().map_err(report).ok()
            });
            let returns =
                spec.returns.as_ref().and_then(|schema| self.schema(&at.key("returns"), schema));
            terms.push(EdgeTerms { call_name, returns, when, history });
        }
        (terms, links)
    }

    fn terms(&mut self, at: &At<'_>, spec: &EdgeSpec) {
        let answered = spec.kind != EdgeKind::Notify;
        let moves = matches!(spec.kind, EdgeKind::Handoff | EdgeKind::Next);
        let keys = [
            ("when", spec.when.is_some() && spec.kind != EdgeKind::Next),
            ("handle", spec.handle && spec.kind != EdgeKind::Delegate),
            ("history", spec.history && !moves),
            ("dedupe", spec.dedupe.is_some() && answered),
            ("returns", spec.returns.is_some() && !answered),
            ("reply_trust", spec.reply_trust != Trust::Trusted && !answered),
        ];
        self.stray(at, &format!("a `{}` edge", spec.kind), &keys);
    }

    fn pace(&mut self, at: &At<'_>, spec: &EdgeSpec) {
        let Some(rate) = spec.rate else {
            if !self.report.doubts(&at.key("rate")) {
                self.stray(at, "an edge without a `rate`", &[("burst", spec.burst != 1)]);
            }
            return;
        };
        self.within(&at.key("burst"), spec.burst, 1..=bounds::MANY);
        // The limiter counts in nanoseconds, from one message to a whole burst.
        let gap = rate.period / rate.count.get();
        if gap.is_zero() || rate.period > bounds::DURATION {
            self.report
                .error(&at.key("rate"), "`rate` must be from one a year to a billion a second");
        } else if gap.saturating_mul(spec.burst) > bounds::DURATION {
            self.report
                .error(&at.key("burst"), "`burst` may be at most what `rate` allows in a year");
        }
    }
}

/// The name that a model calls an edge by. Where providers would refuse the agent's name, what is
/// left of it is made unique by a hash, which depends on nothing else in the team.
fn call_name(kind: EdgeKind, agent: &str) -> Option<String> {
    let verb = match kind {
        EdgeKind::Delegate => "delegate_to_",
        EdgeKind::Handoff => "handoff_to_",
        EdgeKind::Notify => "notify_",
        EdgeKind::Next => return None,
    };
    let name = format!("{verb}{agent}");
    if name.len() <= CALL_NAME_BYTES && name.chars().all(callable) {
        return Some(name);
    }
    // FNV-1a, since the standard hasher may change between releases.
    let hash = agent.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    let hash = format!("_{:012x}", (hash ^ hash >> 48) & 0xffff_ffff_ffff);
    let mut name: String = name.chars().map(|c| if callable(c) { c } else { '_' }).collect();
    name.truncate(CALL_NAME_BYTES - hash.len());
    Some(format!("{}{hash}", name.trim_end_matches('_')))
}
