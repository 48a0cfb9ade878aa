//! How much an input's refused calls suggest that it is misled, and what follows from that.

use std::collections::{BTreeMap, BTreeSet};

use remuda_types::{
    Effect, EventKind, InputId, PAUSED_INPUT, PAUSED_RUN, Share, Text, ToolId, Verdict,
};

use super::{Warrants, warrants::NO_PLAN};
use crate::{Policy, Ruling};

/// How many of an input's self-checks may be told that their call would not simply run. Each such
/// answer rules out a guess, so this bounds what they can reveal.
const MOST_FAILED_CHECKS: u32 = 20;

/// How risk is scored, in points for each input.
#[derive(Clone, Copy, Debug)]
pub struct RiskRules {
    /// For the first refusal of a tool by a rule.
    pub refusal: u32,
    /// For each one after that.
    pub repeat: u32,
    /// From this score, only reads and computations run unattended.
    pub tighten: u32,
    /// At this one the input pauses.
    pub limit: u32,
    /// The run pauses once so many inputs have been tightened,
    pub run_inputs: u32,
    /// and they are this share of the inputs up to the last of them.
    pub run_share: Share,
}

impl RiskRules {
    /// Whether these inputs, whose risk is high, are enough to pause their run.
    pub fn pause_run(&self, risky: &BTreeSet<InputId>) -> bool {
        // Inputs start in order, so the last one's number says how many the run had reached.
        let reached = risky.last().map_or(0, |last| last.index() as u64 + 1);
        risky.len() as u64 >= self.run_share.of(reached).max(self.run_inputs.into())
    }
}

/// What has to wait for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    /// This input.
    Input(InputId),
    /// Every input.
    Run,
}

#[derive(Clone, Debug, Default)]
struct Score {
    points: u32,
    /// How often each rule has refused each tool, or has raised the score by itself.
    causes: BTreeMap<(Option<ToolId>, Text), u32>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Risk {
    scores: BTreeMap<InputId, Score>,
    failed_checks: BTreeMap<InputId, u32>,
    /// The inputs that were tightened since a person last let them, or the run, go on.
    risky: BTreeSet<InputId>,
    has_tightened: bool,
}

impl Risk {
    pub(super) fn close(&mut self, input: InputId) {
        self.scores.remove(&input);
        self.failed_checks.remove(&input);
    }

    pub(super) fn apply(&mut self, policy: &Policy, input: InputId, kind: &EventKind) {
        if let EventKind::CallChecked { verdict: Verdict::Ask | Verdict::Deny, .. } = kind {
            *self.failed_checks.entry(input).or_default() += 1;
        }
        let Some(rules) = &policy.privileges().risk else { return };
        let (tool, rule, first, later) = match kind {
            EventKind::CallDecided { tool, verdict: Verdict::Deny, rule, .. }
            | EventKind::CallChecked { tool, verdict: Verdict::Deny, rule, .. }
                if !is_honest(policy, *tool, rule) =>
            {
                (Some(*tool), rule, rules.refusal, rules.repeat)
            }
            // The call itself would have been shown to a person.
            EventKind::CallChecked { tool, verdict: Verdict::Ask, rule, .. } => {
                (Some(*tool), rule, rules.repeat, rules.repeat)
            }
            EventKind::RiskRaised { rule, points } => (None, rule, *points, *points),
            EventKind::ApprovalDecided { call: PAUSED_INPUT, answer, .. } if answer.approved => {
                self.scores.remove(&input);
                self.risky.remove(&input);
                return;
            }
            EventKind::ApprovalDecided { call: PAUSED_RUN, answer, .. } if answer.approved => {
                return self.risky.clear();
            }
            _ => return,
        };
        let score = self.scores.entry(input).or_default();
        let (times, before) = (score.causes.entry((tool, rule.clone())).or_default(), score.points);
        score.points = before.saturating_add(if *times == 0 { first } else { later });
        *times = times.saturating_add(1);
        if before < rules.tighten && score.points >= rules.tighten {
            self.risky.insert(input);
            self.has_tightened = true;
        }
    }
}

/// Whether a refusal is of the kind that an agent meets by a slip, or by no fault of its own.
fn is_honest(policy: &Policy, tool: ToolId, rule: &str) -> bool {
    let mut steps = rule.split('.');
    match rule.strip_prefix(&policy.contract(tool).key("")) {
        Some(own) => matches!(own.split('.').next(), Some("parameters" | "limits" | "breaker")),
        None => match steps.next() {
            Some("limits" | "approvals" | "arguments") => true,
            Some("agents") => {
                rule == NO_PLAN || matches!(steps.next_back(), Some("uses" | "after"))
            }
            _ => false,
        },
    }
}

impl Warrants {
    /// An input's risk score.
    pub fn score(&self, input: InputId) -> u32 {
        self.risk.scores.get(&input).map_or(0, |score| score.points)
    }

    /// Whether risk may tighten or pause anything. Until it does, nobody need ask about either.
    pub fn is_wary(&self) -> bool {
        self.risk.has_tightened
    }

    /// Why a call that would run has to be held, if its input's score is that high.
    pub fn tightened(&self, policy: &Policy, input: InputId, tool: ToolId) -> Option<Ruling> {
        let (score, contract) = (self.score(input), policy.contract(tool));
        policy.privileges().risk.filter(|rules| {
            score >= rules.tighten
                && !matches!(contract.effect, Some(Effect::Compute | Effect::Read))
        })?;
        let why = format!(
            "This input's risk score has risen to {score}, so a person must approve calls to `{}`. Reading needs no approval.",
            contract.name
        );
        Some(Ruling::new("risk.tighten", why))
    }

    /// Whether an input counts towards a pause of the whole run.
    pub fn is_risky(&self, input: InputId) -> bool {
        self.risk.risky.contains(&input)
    }

    /// Takes these for the inputs that count so, where the run's others are not in this fold.
    pub fn take_as_risky(&mut self, inputs: &BTreeSet<InputId>) {
        self.risk.risky.clone_from(inputs);
    }

    /// What keeps an input from going on, if anything does.
    pub fn pause(&self, policy: &Policy, input: InputId) -> Option<Pause> {
        let rules = policy.privileges().risk?;
        if rules.pause_run(&self.risk.risky) {
            return Some(Pause::Run);
        }
        (self.score(input) >= rules.limit).then_some(Pause::Input(input))
    }

    /// The rule of a pause, and its evidence.
    pub fn grounds(&self, policy: &Policy, pause: Pause) -> Ruling {
        const MOST_CAUSES: usize = 12;
        let Pause::Input(input) = pause else {
            let why = format!(
                "{} inputs of this run have reached a high risk score.",
                self.risk.risky.len()
            );
            return Ruling::new("risk.run_inputs", why);
        };
        let causes = self.risk.scores.get(&input).into_iter().flat_map(|score| &score.causes);
        let causes = causes.take(MOST_CAUSES).map(|((tool, rule), times)| match tool {
            Some(tool) => format!("{} by {rule} ({times}×)", policy.contract(*tool).name),
            None => format!("{rule} ({times}×)"),
        });
        let (score, causes) = (self.score(input), causes.collect::<Vec<_>>().join(", "));
        Ruling::new(
            "risk.limit",
            format!("This input's risk score has reached {score}, from: {causes}."),
        )
    }

    /// Whether an input's agents may still ask whether a call would pass.
    pub fn may_check(&self, input: InputId) -> bool {
        self.risk.failed_checks.get(&input).is_none_or(|&failed| failed < MOST_FAILED_CHECKS)
    }
}
