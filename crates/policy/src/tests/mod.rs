//! Tests through the public API. Nothing here connects to an address that it names.

mod conditions;
mod destinations;
mod gate;
mod guarded;
mod masks;
mod model;
mod names;
mod properties;
mod reach;
mod schemas;
mod scopes;

use remuda_types::{AgentId, Effect, Label, Sensitivity, ToolId, Trust};
use serde_json::{Value, json};

use crate::*;

const TOOL: ToolId = ToolId(0);
const TYPED: Label = label(Trust::Trusted, Sensitivity::Private);

const fn label(trust: Trust, sensitivity: Sensitivity) -> Label {
    Label { trust, sensitivity }
}

/// A tool named `t`, whose parameters are those that have `rules`, and `note`.
fn contract(effect: Option<Effect>, approval: Option<Approval>, rules: Value) -> Contract {
    let rules = rules.as_object().unwrap();
    let mut properties = json!({"note": {}});
    rules.keys().for_each(|name| properties[name] = json!({}));
    Contract {
        idempotent: false,
        name: "t".into(),
        effect,
        approval,
        schema: Schema::new(json!({"properties": properties})).unwrap(),
        arguments: rules
            .iter()
            .map(|(name, rule)| (name.clone(), serde_json::from_value(rule.clone()).unwrap()))
            .collect(),
        result: Label::UNKNOWN,
        terms: Terms::default(),
        scope: None,
        served: None,
        remote: None,
        reach: crate::Reach::Declared,
    }
}

fn mail(to: Value) -> Contract {
    contract(
        Some(Effect::Send),
        Some(Approval::Unproven),
        json!({"to": to, "body": {"role": "content"}}),
    )
}

fn listed(allow: &[&str]) -> Value {
    json!({"role": "destination", "allow": allow})
}

fn grants(tools: &[u32]) -> Grants {
    tools.iter().copied().map(ToolId).collect()
}

fn call(arguments: &str) -> Call<'_> {
    Call {
        agent: AgentId(0),
        tool: TOOL,
        arguments,
        label: TYPED,
        cap: None,
        trusted_input: None,
        facts: Facts::default(),
    }
}

/// A policy, and one run under it.
struct Gate {
    policy: Policy,
    state: RunState,
}

impl Gate {
    /// One agent, which is granted every tool.
    fn new<const N: usize>(contracts: [Contract; N]) -> Self {
        let access = Access { granted: (0..N).map(ToolId::at).collect(), ..Access::default() };
        Self::of(Policy::new(contracts.into(), vec![access], Grants::default()))
    }

    fn of(policy: Policy) -> Self {
        Self { policy, state: RunState::default() }
    }

    fn decide(&mut self, call: Call<'_>) -> Decision {
        self.policy
            .examine(call)
            .map_or_else(Decision::Deny, |proposal| self.policy.decide(&mut self.state, proposal))
    }

    /// `allow`, or the verdict and its rule.
    fn verdict(&mut self, call: Call<'_>) -> String {
        match self.decide(call) {
            Decision::Allow(_) => "allow".into(),
            Decision::Ask(held) => format!("ask {}", held.ruling().rule),
            Decision::Deny(ruling) => format!("deny {}", ruling.rule),
        }
    }

    fn permit(&mut self, arguments: &str) -> Permit {
        let Decision::Allow(permit) = self.decide(call(arguments)) else {
            panic!("{arguments} is not allowed")
        };
        permit
    }

    fn held(&mut self, arguments: &str) -> Held {
        let Decision::Ask(held) = self.decide(call(arguments)) else {
            panic!("{arguments} is not held")
        };
        held
    }

    fn approve(&mut self, held: Held) -> Result<Permit, Ruling> {
        self.policy.approved(&mut self.state, held)
    }
}

/// Checks the verdict on the first call of a run.
#[track_caller]
fn check(contract: &Contract, label: Label, input: Option<&str>, arguments: Value, expected: &str) {
    let text = arguments.to_string();
    let verdict =
        Gate::new([contract.clone()]).verdict(Call { label, trusted_input: input, ..call(&text) });
    assert_eq!(verdict, expected, "{text} in a task that is {label}");
}
