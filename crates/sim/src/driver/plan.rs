//! The calls that one task makes, and the turns that it makes them in.

use fastrand::Rng;
use remuda_team::Team;
use remuda_types::AgentId;
use smallvec::SmallVec;

use super::kit::{Kit, Move};
use crate::{
    chance::{Spread, one_of, rounded},
    invent::BYTES_PER_TOKEN,
    places::Place,
    scenario::AgentTerms,
};

const CALL_TOKENS: Spread = Spread::Even(30.0, 80.0);
const LOOK_UPS: Spread = Spread::Even(1.0, 3.0);
/// How often a task goes back to an agent that it came through, if it has not done so before.
const RETURNS: f64 = 0.25;
/// How often a task that has work of its own to do ends with a handoff.
const HANDOFF_AFTER_WORK: f64 = 0.3;
/// No task plans more calls than this.
const MOST_CALLS: usize = 1 << 20;

pub(super) struct Plan {
    /// Positions in the kit's moves.
    calls: Vec<usize>,
    /// Where each turn's calls end.
    ends: SmallVec<[usize; 8]>,
    pub(super) call_bytes: u64,
    /// The calls that one reply can hold.
    pub(super) most_calls: usize,
}

/// Whom a task may send to without going round in circles or past the hop limit.
pub(super) struct Reach<'a> {
    lineage: &'a [AgentId],
    has_hops: bool,
    may_return: bool,
}

impl<'a> Reach<'a> {
    pub(super) fn draw(team: &Team, place: &'a Place, dice: &mut Rng) -> Self {
        let lineage = &place.lineage[..];
        let has_returned = || (1..lineage.len()).any(|at| lineage[..at].contains(&lineage[at]));
        let has_hops = lineage.len() <= team.graph().max_hops() as usize;
        Self { lineage, has_hops, may_return: dice.f64() < RETURNS && !has_returned() }
    }

    fn has(&self, agent: AgentId) -> bool {
        self.has_hops && (self.may_return || !self.lineage.contains(&agent))
    }
}

impl Plan {
    pub(super) fn draw(team: &Team, kit: &Kit, place: &Place, dice: &mut Rng) -> Self {
        let (terms, reach) = (&kit.terms, Reach::draw(team, place, dice));
        let call_bytes = match &terms.call_tokens {
            Some(tokens) => tokens.count(dice) * BYTES_PER_TOKEN,
            None => (CALL_TOKENS.count(dice) * BYTES_PER_TOKEN).min(kit.room_bytes / 2),
        }
        .min(kit.room_bytes);
        let fitting = (kit.room_bytes / call_bytes.max(kit.longest_call)) as usize;
        let most_calls = fitting.min(team.spec().limits.calls_per_turn as usize).max(1);
        let turns = terms.turns.as_ref().map(|turns| turns.count(dice).saturating_sub(1) as usize);
        let calls = choose(kit, &reach, turns, dice);

        let wanted = turns
            .or(terms.calls_per_turn.map(|each| rounded(calls.len() as f64 / each, dice) as usize));
        let mut ends: SmallVec<[usize; 8]> = match wanted {
            Some(wanted) => {
                let turns = wanted.min(calls.len()).max(calls.len().div_ceil(most_calls));
                (1..=turns).map(|turn| calls.len() * turn / turns).collect()
            }
            // A tool has a turn to itself, and messages of one kind go out together.
            None => {
                let together = |&a: &usize, &b: &usize| matches!((kit.moves[a].1, kit.moves[b].1), (Move::Edge(a, _), Move::Edge(b, _)) if a == b);
                let turns = calls.chunk_by(together).flat_map(|alike| alike.chunks(most_calls));
                let mut end = 0;
                turns
                    .map(|turn| {
                        end += turn.len();
                        end
                    })
                    .collect()
            }
        };
        // Only a scenario that asks for so many turns runs a task into its limit.
        if turns.is_none() {
            ends.truncate(kit.most_turns.saturating_sub(1));
        }
        let mut plan = Self { calls, ends, call_bytes, most_calls };
        plan.calls.truncate(plan.ends.last().copied().unwrap_or(0));
        plan.hand_off(team, kit, &reach, dice);
        plan
    }

    fn hand_off(&mut self, team: &Team, kit: &Kit, reach: &Reach<'_>, dice: &mut Rng) {
        let target = |&at: &usize| match kit.moves[at].1 {
            Move::Edge(_, to) => Some((at, Some(to))),
            Move::Tool(_) => None,
        };
        let targets: Vec<_> = kit.handoffs.iter().filter_map(target).collect();
        // An agent that can do nothing else is there to route, unless it was routed to itself.
        let is_desk = kit.handoffs.len() == kit.moves.len() && reach.lineage.len() == 1;
        let chance = kit.terms.handoff.unwrap_or(if is_desk { 1.0 } else { HANDOFF_AFTER_WORK });
        if let Some(handoff) = route(team, &kit.terms, reach, &targets, chance, dice) {
            self.calls.push(handoff);
            self.ends.push(self.calls.len());
        }
    }

    /// The calls of a turn, or `None` once it is time to answer.
    pub(super) fn turn(&self, number: usize) -> Option<&[usize]> {
        let start = number.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        self.calls.get(*start..*self.ends.get(number)?)
    }
}

/// The calls of a task that has so many `turns` before its answer, in the order of the kit's moves.
fn choose(kit: &Kit, reach: &Reach<'_>, turns: Option<usize>, dice: &mut Rng) -> Vec<usize> {
    let (terms, mut calls) = (&kit.terms, Vec::new());
    let named = |at: usize| terms.calls.get(&kit.moves[at].0).and_then(|counts| counts.0.as_ref());
    let is_free = |&at: &usize| {
        named(at).is_none() && !matches!(kit.moves[at].1, Move::Edge(_, to) if !reach.has(to))
    };
    let free = |groups: &[&[usize]]| -> SmallVec<[usize; 8]> {
        groups.iter().copied().flatten().copied().filter(is_free).collect()
    };
    // Deals so many calls round the moves, starting anywhere.
    let deal = |calls: &mut Vec<usize>, moves: &[usize], count: u64, dice: &mut Rng| {
        let dealt = moves.iter().cycle().skip(dice.usize(..moves.len().max(1)));
        calls.extend(dealt.take((count as usize).min(MOST_CALLS - calls.len())));
    };
    for at in (0..kit.moves.len()).filter(|_| !terms.calls.is_empty()) {
        if let Some(count) = named(at).map(|counts| counts.count(dice)) {
            deal(&mut calls, &[at], count, dice);
        }
    }
    // With one turn, it answers at once unless the scenario also says what it calls.
    let unless_idle = |usual: u64| if turns == Some(0) { 0 } else { usual };
    let amount = |given: &Option<Spread>, usual: u64, dice: &mut Rng| {
        given.as_ref().map_or(unless_idle(usual), |given| given.count(dice))
    };

    // Further down, each uses only those that are its own, or a dense graph would multiply its tasks.
    let delegates = free(&[&kit.delegations]);
    let usual = match reach.lineage.len() {
        1 => delegates.len() as u64 + dice.u64(..=2),
        _ => kit.own_delegates.min(delegates.len() as u64).max(1),
    };
    deal(&mut calls, &delegates, amount(&terms.fan_out, usual, dice), dice);
    deal(&mut calls, &free(&[&kit.notices]), amount(&terms.notices, 1, dice), dice);
    let tools = free(&[&kit.look_ups, &kit.actions]);
    match (&terms.tool_calls, turns) {
        (Some(count), _) => deal(&mut calls, &tools, count.count(dice), dice),
        (None, Some(turns)) => {
            let spare = turns.saturating_sub(usize::from(!calls.is_empty())) as u64;
            let short =
                turns.saturating_sub(calls.len()) as u64 * u64::from(terms.fan_out.is_none());
            if tools.is_empty() {
                deal(&mut calls, &delegates, short, dice)
            } else {
                deal(&mut calls, &tools, spare, dice)
            }
        }
        (None, None) => {
            deal(&mut calls, &free(&[&kit.look_ups]), LOOK_UPS.count(dice), dice);
            deal(&mut calls, &free(&[&kit.actions]), 1, dice);
        }
    }
    calls.sort_unstable();
    calls
}

/// Picks one of the ways that a task can go, each with the agent that it leads to. Those that the
/// scenario's `routes` name have their own chances, and the rest share `chance` of what is left.
pub(super) fn route(
    team: &Team,
    terms: &AgentTerms,
    reach: &Reach<'_>,
    ways: &[(usize, Option<AgentId>)],
    chance: f64,
    dice: &mut Rng,
) -> Option<usize> {
    let named = |to: Option<AgentId>| terms.routes.get(&*team.graph().node(to?).name)?.0;
    let given = one_of(ways.iter().filter_map(|&(way, to)| Some((way, named(to)?))), dice);
    given.or_else(|| {
        let others =
            ways.iter().filter(|(_, to)| named(*to).is_none() && to.is_none_or(|to| reach.has(to)));
        let others: SmallVec<[usize; 4]> = others.map(|(way, _)| *way).collect();
        dice.choice(others).filter(|_| dice.f64() < chance)
    })
}
