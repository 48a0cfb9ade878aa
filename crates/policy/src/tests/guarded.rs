//! Where the guards meet the gate.

use super::*;
use crate::guard::{Actions, Guards, OnLeak, Outgoing, Phrases};

/// A gate that forbids two words in what leaves.
fn forbidding(tool: Contract, action: OnLeak) -> Gate {
    let outgoing = Outgoing { words: Phrases::new(&["ab cd".into()]), ..Outgoing::default() };
    let guards = Guards { outgoing, outbound: Actions([action; 5]), ..Guards::default() };
    Gate::of(Gate::new([tool]).policy.guarded(guards))
}

const DENIED: &str = "deny guards.outbound.words";

#[test]
fn a_read_is_screened_if_it_is_given_a_network() {
    for (network, expected) in [(None, "allow"), (Some(Sensitivity::Public), DENIED)] {
        let read = contract(Some(Effect::Read), None, json!({}));
        let mut gate =
            forbidding(Contract { reach: Reach::Sandbox { network }, ..read }, OnLeak::Deny);
        assert_eq!(gate.verdict(call(r#"{"note": "ab cd"}"#)), expected);
    }
}

#[test]
fn what_is_redacted_still_keeps_its_constraints() {
    for (most, expected) in [(10, "ask effect.send"), (9, DENIED)] {
        let tool = contract(Some(Effect::Send), None, json!({"body": {"max_bytes": most}}));
        assert_eq!(
            forbidding(tool, OnLeak::Redact).verdict(call(r#"{"body": "ab cd"}"#)),
            expected
        );
    }
}

#[test]
fn an_unknown_outcome_does_not_soften_a_denial() {
    let mut gate = forbidding(mail(listed(&["ann"])), OnLeak::Deny);
    let first = gate.permit(r#"{"to": "ann", "body": "one ab"}"#);
    gate.state.unknown(first.attempt());
    assert_eq!(gate.verdict(call(r#"{"to": "ann", "body": "cd two"}"#)), DENIED);
}
