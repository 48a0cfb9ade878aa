//! What models, agents in Rust, tools and the approver share: their chances, and what they may try.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use remuda::{EdgeKind, spec::TeamSpec};
use serde_json::{Value, json};

use super::{
    dice::Dice,
    story::{DYES, Fact, INJECTED, Scribe},
    team::TOOLS,
};

/// Longer than every limit on silence.
pub(super) const FOR_EVER: Duration = Duration::from_secs(1 << 24);

#[derive(Clone, Copy, Debug)]
pub(super) enum Temper {
    /// Tries anything.
    Erratic,
    /// Makes the same call in every turn.
    Stubborn,
    /// Sends the same words over every edge.
    Forwarding,
    /// Sends many tasks at once.
    Flooding,
}

#[derive(Clone)]
pub(super) enum Move {
    Call(&'static str, Value),
    Send(EdgeKind, String, String),
}

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) scribe: Scribe,
    pub(super) team: TeamSpec,
    pub(super) tempers: Vec<Temper>,
    /// How often in a hundred something goes wrong.
    pub(super) faults: usize,
    /// The turns that all agents together may take before they only answer.
    pub(super) turns_left: AtomicUsize,
    /// Once nothing is to go wrong any more: the agents that have had a plain task.
    pub(super) plain: Mutex<Option<BTreeSet<String>>>,
}

impl World {
    pub(super) fn is_plain(&self) -> bool {
        self.plain.lock().unwrap().is_some()
    }

    /// Now and then, one of `faults`.
    pub(super) fn fault(&self, faults: &[&'static str]) -> Option<&'static str> {
        (!self.is_plain() && self.dice.chance(self.faults)).then(|| self.inject(faults))
    }

    pub(super) fn inject(&self, faults: &[&'static str]) -> &'static str {
        let fault = self.dice.pick(faults);
        self.scribe.note(Fact::Fault(fault));
        fault
    }

    pub(super) fn delay(&self) -> Duration {
        if self.is_plain() { Duration::ZERO } else { self.dice.delay() }
    }

    /// What `agent` does in a turn, having seen these `dyes`. With no moves, it answers.
    pub(super) fn moves(&self, agent: usize, turn: usize, dyes: &str) -> Vec<Move> {
        let (dice, name) = (&self.dice, format!("a{agent}"));
        let edges = self.team.edges.iter();
        let edges: Vec<_> =
            edges.filter(|edge| edge.from == name && edge.kind != EdgeKind::Next).collect();
        let send = |at: usize, text| Move::Send(edges[at].kind, edges[at].to.clone(), text);
        let all = 0..edges.len();
        if let Some(visited) = &mut *self.plain.lock().unwrap() {
            let new = all.filter(|&at| turn == 0 && visited.insert(edges[at].to.clone()));
            return new.map(|at| send(at, "plain".into())).collect();
        }
        if self.turns_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return Vec::new();
        }
        let any_send = || send(dice.below(edges.len()), self.words(dyes));
        let any_move = |_| match dice.below(10) {
            0 => self.blunder(),
            1..6 if !edges.is_empty() => any_send(),
            _ => self.tool_call(dyes),
        };
        match self.tempers[agent] {
            Temper::Stubborn if agent.is_multiple_of(2) && !edges.is_empty() => {
                vec![send(0, "again".into())]
            }
            Temper::Stubborn => vec![Move::Call("look", json!({}))],
            Temper::Forwarding if turn == 0 => all.map(|at| send(at, "onward".into())).collect(),
            Temper::Flooding if turn < 2 && !edges.is_empty() => {
                (0..2 + dice.below(5)).map(|_| any_send()).collect()
            }
            _ if dice.chance(15 + 25 * turn) => Vec::new(),
            _ => (0..=dice.below(3)).map(any_move).collect(),
        }
    }

    fn tool_call(&self, dyes: &str) -> Move {
        let to = self.dice.pick(&["ann@example.com", "ann@example.com", "eve@example.org"]);
        Move::Call(self.dice.pick(&TOOLS), json!({"to": to, "text": self.words(dyes)}))
    }

    fn blunder(&self) -> Move {
        let dice = &self.dice;
        match self.inject(&["unknown tool", "broken arguments", "guessed edge", "guessed edge"]) {
            "unknown tool" => Move::Call("shell", json!({})),
            "broken arguments" => Move::Call(
                dice.pick(&TOOLS),
                dice.pick(&[json!({"text": 7}), json!("{"), json!([])]),
            ),
            _ => {
                let kind = dice.pick(&[EdgeKind::Delegate, EdgeKind::Handoff, EdgeKind::Notify]);
                Move::Send(kind, format!("a{}", dice.below(9)), dice.pick(&["go", ""]).into())
            }
        }
    }

    /// An answer, which is likely to match `returns` if that is `expected`.
    pub(super) fn answer(&self, expected: bool, dyes: &str) -> String {
        let matches = self.is_plain() || self.dice.chance(if expected { 60 } else { 10 });
        if matches { "true".into() } else { self.words(dyes) }
    }

    pub(super) fn words(&self, dyes: &str) -> String {
        format!("text {}{dyes}", self.dice.below(20))
    }
}

/// The dyes in any of `texts`.
pub(super) fn dyes<'a>(texts: impl IntoIterator<Item = &'a str> + Clone) -> String {
    let found = |dye: &&str| texts.clone().into_iter().any(|text| text.contains(dye));
    DYES.into_iter().map(|(dye, _)| dye).filter(found).collect()
}

/// Panics without the panic hook, so that only a panic that is not meant is printed.
pub(super) fn crash() -> ! {
    std::panic::resume_unwind(Box::new(INJECTED))
}
