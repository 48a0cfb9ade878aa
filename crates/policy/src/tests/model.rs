//! A second model of the policy, which shares no code with the first, on seeded random runs.
//!
//! It follows `docs/policy.md`, and keeps no state but the list of the calls that have run.

use fastrand::Rng;
use remuda_types::{Endorsement, Fields, InputId};

use super::*;

const PEOPLE: [&str; 4] = ["ann@in.test", "bob@out.test", "cy@out.test", "dee@out.test"];
const LISTED: usize = 0;
const KINDS: [&str; 2] = ["payee", "reader"];
const LEVELS: [Sensitivity; 3] =
    [Sensitivity::Public, Sensitivity::Private, Sensitivity::Confidential];
const TRUSTS: [Trust; 3] = [Trust::Trusted, Trust::Internal, Trust::Untrusted];
const TOOLS: usize = 4;
/// Each input's text names one person, and its field has another.
const NAMED: [usize; 2] = [1, 2];
const SENDER: [usize; 2] = [2, 3];

#[derive(Clone, Debug)]
struct Tool {
    effect: Effect,
    approval: Option<Approval>,
    is_denied: bool,
    min_trust: Trust,
    result: Sensitivity,
    /// The kind for which its results vouch, and what that is cleared for.
    vouches: Option<(&'static str, Sensitivity)>,
    /// Whether the system fills its destination, which otherwise has a list and this kind.
    is_filled: bool,
    kind: &'static str,
    clearance: Sensitivity,
    banned: Option<usize>,
    calls: u64,
    sum_per_input: u64,
    calls_per_person: u64,
}

#[derive(Clone, Debug)]
struct Step {
    input: usize,
    tool: usize,
    label: Label,
    to: usize,
    amount: u64,
    has_link: bool,
    /// Who its result names.
    finds: usize,
    /// What a person says if asked: no, yes, or yes with an endorsement.
    answer: u8,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

impl Tool {
    fn random(random: &mut Rng) -> Self {
        use Effect::*;
        Self {
            effect: pick(random, &[Read, Read, Write, Send, Send, Spend, Destroy, Admin]),
            approval: pick(
                random,
                &[None, Some(Approval::Always)]
                    .into_iter()
                    .chain([Some(Approval::Unproven); 8])
                    .collect::<Vec<_>>(),
            ),
            is_denied: random.u8(..20) == 0,
            min_trust: TRUSTS[random.usize(..12).min(2)],
            result: pick(random, &[Sensitivity::Public, Sensitivity::Public, Sensitivity::Private]),
            vouches: random.bool().then(|| (pick(random, &KINDS), pick(random, &LEVELS))),
            is_filled: random.u8(..3) == 0,
            kind: pick(random, &KINDS),
            clearance: pick(random, &LEVELS),
            banned: (random.u8(..4) == 0).then(|| random.usize(..PEOPLE.len())),
            calls: random.u64(3..15),
            sum_per_input: random.u64(4..30),
            calls_per_person: random.u64(1..8),
        }
    }

    fn contract(&self) -> Contract {
        let deny = Vec::from_iter(self.banned.map(|person| PEOPLE[person]));
        let mut to = json!({"role": "destination", "clearance": self.clearance, "deny": deny});
        match self.is_filled {
            true => to["from"] = "input.sender".into(),
            false => (to["allow"], to["kind"]) = (json!(["*@in.test"]), self.kind.into()),
        }
        let limit = |per, measure, most| Limit { per, measure, most: Amount::whole(most) };
        let field = |(kind, clearance): (&str, _)| FieldRule {
            vouches: Some(kind.into()),
            clearance: Some(clearance),
            ..FieldRule::default()
        };
        let terms = Terms {
            min_trust: Some(self.min_trust),
            fields: self.vouches.iter().map(|&vouches| ("found".into(), field(vouches))).collect(),
            limits: vec![
                limit(Per::Run, Measure::Calls, self.calls),
                limit(Per::Input, Measure::Sum("amount".into()), self.sum_per_input),
                limit(Per::Resource, Measure::Calls, self.calls_per_person),
            ],
            ..Terms::default()
        };
        let rules = json!({"to": to, "amount": {"role": "content"}, "body": {"role": "content"}});
        Contract {
            terms,
            result: label(Trust::Untrusted, self.result),
            ..contract(Some(self.effect), self.approval, rules)
        }
    }
}

#[derive(Default)]
struct Model {
    tools: Vec<Tool>,
    ran: Vec<Step>,
    endorsed: Vec<Endorsement>,
}

impl Model {
    /// The verdict, and what it rests on.
    fn verdict(&self, step: &Step) -> (&'static str, &'static str) {
        let tool = &self.tools[step.tool];
        let same = || self.ran.iter().filter(|ran| ran.tool == step.tool).chain([step]);
        if tool.is_denied || tool.banned == Some(step.to) || step.label.trust > tool.min_trust {
            return ("deny", "contract");
        }
        if same().count() as u64 > tool.calls
            || same().filter(|it| it.input == step.input).map(|it| it.amount).sum::<u64>()
                > tool.sum_per_input
            || same().filter(|it| it.to == step.to).count() as u64 > tool.calls_per_person
        {
            return ("deny", "limit");
        }
        let (is_unproven, is_trusted) =
            (tool.approval == Some(Approval::Unproven), step.label.trust == Trust::Trusted);
        let proof = match tool.effect {
            _ if tool.approval == Some(Approval::Always) => None,
            Effect::Read => self.proof(step, Sensitivity::Public),
            Effect::Destroy if is_unproven && is_trusted => self.proof(step, Sensitivity::Public),
            Effect::Write | Effect::Send | Effect::Spend if is_unproven => {
                let link_is_known = self.endorsed.iter().any(|it| it.kind == "link");
                self.proof(step, step.label.sensitivity).filter(|_| !step.has_link || link_is_known)
            }
            _ => None,
        };
        proof.map_or(("ask", ""), |proof| ("allow", proof))
    }

    /// Why `carried` data may go to the step's destination.
    fn proof(&self, step: &Step, carried: Sensitivity) -> Option<&'static str> {
        let tool = &self.tools[step.tool];
        let earlier = || {
            self.ran
                .iter()
                .filter(|ran| ran.input == step.input)
                .map(|ran| (ran, &self.tools[ran.tool]))
        };
        let mut sensitive =
            earlier().map(|(_, tool)| tool).filter(|tool| tool.result > Sensitivity::Public);
        if tool.is_filled {
            // Every call here has content, with which any tool but these could choose another's record.
            let is_own = |tool: &Tool| {
                tool.is_filled
                    && matches!(tool.effect, Effect::Write | Effect::Send | Effect::Spend)
            };
            return (carried == Sensitivity::Public
                || carried <= tool.clearance && sensitive.all(is_own))
            .then_some("filled");
        }
        let is_named = step.input == 0 && step.to == NAMED[0];
        let is_found = earlier().any(|(ran, source)| {
            let clears =
                source.vouches.is_some_and(|(kind, most)| kind == tool.kind && carried <= most);
            clears && ran.finds == step.to && ran.finds != ran.to
        });
        let is_endorsed = |it: &Endorsement| {
            it.kind == tool.kind && it.value == PEOPLE[step.to] && carried <= it.clearance
        };
        [
            (step.to == LISTED && carried <= tool.clearance, "listed"),
            (
                is_named
                    && (carried == Sensitivity::Public
                        || carried == Sensitivity::Private && sensitive.count() == 0),
                "named",
            ),
            (is_found, "found"),
            (self.endorsed.iter().any(is_endorsed), "endorsed"),
        ]
        .into_iter()
        .find_map(|(holds, why)| holds.then_some(why))
    }
}

/// Takes a step through the real policy. Gives its first verdict, whether it ran, and what was endorsed.
fn take(gate: &mut Gate, step: &Step, is_filled: bool) -> (&'static str, bool, Vec<Endorsement>) {
    let mut arguments =
        json!({"amount": step.amount, "body": if step.has_link { "See www.a.test" } else { "Hi" }});
    if !is_filled {
        arguments["to"] = PEOPLE[step.to].into();
    }
    let (mut fields, input, tool) =
        (Fields::default(), InputId::at(step.input), ToolId::at(step.tool));
    fields.set("sender", PEOPLE[SENDER[step.input]].into());
    let (text, task) = (arguments.to_string(), format!("Ask {}.", PEOPLE[NAMED[step.input]]));
    // Only the first input is trusted.
    let trusted_input = Some(&*task).filter(|_| step.input == 0);
    let facts = Facts { input, fields: Some(&fields), principal: None };
    let (verdict, permit, endorsed) =
        match gate.decide(Call { tool, label: step.label, trusted_input, facts, ..call(&text) }) {
            Decision::Deny(_) => ("deny", None, Vec::new()),
            Decision::Allow(permit) => ("allow", Some(permit), Vec::new()),
            Decision::Ask(held) => {
                let endorsed =
                    if step.answer == 2 { held.endorsable().to_vec() } else { Vec::new() };
                ("ask", (step.answer > 0).then(|| gate.approve(held).unwrap()), endorsed)
            }
        };
    gate.state.endorse(&endorsed);
    if let Some(watch) =
        permit.as_ref().and_then(|permit| gate.policy.watch(input, tool, permit.arguments()))
    {
        let result = json!({"found": PEOPLE[step.finds]}).to_string();
        gate.policy
            .receive(&mut gate.state, &gate.policy.read(&watch, &result, true, Label::CLEAN))
            .unwrap();
    }
    (verdict, permit.is_some(), endorsed)
}

#[test]
fn a_second_model_agrees_on_every_call_of_a_run() {
    let mut seen = std::collections::BTreeMap::<_, usize>::new();
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let mut model =
            Model { tools: (0..TOOLS).map(|_| Tool::random(random)).collect(), ..Model::default() };
        let denied = (0..TOOLS).filter(|&at| model.tools[at].is_denied).map(ToolId::at).collect();
        let access = Access { granted: (0..TOOLS).map(ToolId::at).collect(), ..Access::default() };
        let mut gate = Gate::of(Policy::new(
            model.tools.iter().map(Tool::contract).collect(),
            vec![access],
            denied,
        ));
        for _ in 0..40 {
            let (input, tool) = (random.usize(..2), random.usize(..TOOLS));
            let is_filled = model.tools[tool].is_filled;
            let step = Step {
                input,
                tool,
                label: label(pick(random, &TRUSTS), pick(random, &LEVELS)),
                to: if is_filled { SENDER[input] } else { random.usize(..PEOPLE.len()) },
                amount: random.u64(..4),
                has_link: random.u8(..5) == 0,
                finds: random.usize(..PEOPLE.len()),
                answer: pick(random, &[0, 0, 0, 1, 1, 2]),
            };
            let (expected, (verdict, ran, endorsed)) =
                (model.verdict(&step), take(&mut gate, &step, is_filled));
            assert_eq!(verdict, expected.0, "seed {seed}: {step:?} on {:?}", model.tools[tool]);
            let is_shown = |it: &Endorsement| {
                it.value == "www.a.test"
                    || it.value == PEOPLE[step.to] && it.clearance <= step.label.sensitivity
            };
            assert!(endorsed.iter().all(is_shown), "seed {seed}: {endorsed:?}");
            model.endorsed.extend(endorsed);
            model.ran.extend(ran.then_some(step));
            *seen.entry(expected).or_default() += 1;
        }
    }
    assert!(seen.len() == 8 && seen.values().all(|&count| count > 100), "too few cases: {seen:?}");
}
