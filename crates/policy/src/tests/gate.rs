use std::sync::Arc;

use super::*;

fn plain(effect: Effect) -> Contract {
    contract(Some(effect), None, json!({}))
}

fn scoped(effect: Effect, rules: Value) -> Contract {
    let scope = FileScope::new(&[], &[], 16, effect == Effect::Write).unwrap();
    Contract { scope: Some(Arc::new(scope)), ..contract(Some(effect), None, rules) }
}

#[test]
fn each_effect_has_its_default() {
    const ALWAYS: &str = "ask tools.t.approval";
    for (effect, default, always) in [
        (Some(Effect::Compute), "allow", ALWAYS),
        (Some(Effect::Read), "allow", ALWAYS),
        (Some(Effect::Fetch), "deny effect.fetch", "deny effect.fetch"),
        (Some(Effect::Write), "ask effect.write", ALWAYS),
        (Some(Effect::Execute), "deny effect.execute", "deny effect.execute"),
        (Some(Effect::Send), "ask effect.send", ALWAYS),
        (Some(Effect::Spend), "ask effect.spend", ALWAYS),
        (Some(Effect::Destroy), "ask effect.destroy", ALWAYS),
        (Some(Effect::Admin), "ask effect.admin", ALWAYS),
        (None, "ask effect.undeclared", ALWAYS),
    ] {
        check(&contract(effect, None, json!({})), TYPED, None, json!({}), default);
        check(&contract(effect, Some(Approval::Always), json!({})), TYPED, None, json!({}), always);
        if !matches!(effect, Some(Effect::Destroy | Effect::Write)) {
            check(
                &contract(effect, Some(Approval::Unproven), json!({})),
                TYPED,
                None,
                json!({}),
                default,
            );
        }
    }
}

#[test]
fn destroy_is_proven_only_in_a_trusted_task() {
    let tool = contract(
        Some(Effect::Destroy),
        Some(Approval::Unproven),
        json!({"id": listed(&["tmp-*"])}),
    );
    check(&tool, TYPED, None, json!({"id": "tmp-1"}), "allow");
    check(&tool, TYPED, None, json!({"id": "prod"}), "ask tools.t.arguments.id.allow");
    for trust in [Trust::Internal, Trust::Untrusted] {
        check(
            &tool,
            label(trust, Sensitivity::Public),
            None,
            json!({"id": "tmp-1"}),
            "ask effect.destroy",
        );
    }
}

#[test]
fn a_scope_allows_writes_and_rules_see_the_normal_path() {
    let tool = scoped(Effect::Write, json!({"path": {"allow": ["out/*"]}}));
    check(&tool, Label::UNKNOWN, None, json!({"path": "./out/a"}), "allow");
    check(&tool, TYPED, None, json!({"path": "out/../a"}), "deny tools.t.arguments.path.allow");
    check(&tool, TYPED, None, json!({"path": "../a"}), "deny tools.t.root");
    check(&tool, TYPED, None, json!({"path": ["../a"]}), "deny tools.t.parameters");
    assert_eq!(
        Gate::new([tool]).permit(r#"{"path": "out//a"}"#).into_arguments(),
        json!({"path": "out/a"})
    );
}

#[test]
fn a_denial_beats_a_grant_and_says_what_is_left() {
    let contracts =
        (0..5).map(|at| Contract { name: format!("t{at}"), ..plain(Effect::Read) }).collect();
    let access = Access { granted: grants(&[0, 1, 2, 3]), denied: grants(&[2]), check: None };
    let mut gate = Gate::of(Policy::new(contracts, vec![access], grants(&[1])));
    assert_eq!(gate.policy.grants(AgentId(0)), &grants(&[0, 3]));
    assert_eq!(
        (gate.policy.tool_named("t3"), gate.policy.tool_named("T3")),
        (Some(ToolId(3)), None)
    );

    let cap = grants(&[0, 1, 2, 4]);
    let capped = |tool| Call { tool: ToolId(tool), cap: Some(&cap), ..call("") };
    let verdicts = [0, 1, 2, 3, 4, 900].map(|tool| gate.verdict(capped(tool)));
    let ungranted = "deny agents.tools";
    assert_eq!(
        verdicts,
        ["allow", "deny deny_tools", "deny agents.deny_tools", "deny rights", ungranted, ungranted]
    );
    assert_eq!(gate.verdict(Call { agent: AgentId(7), ..call("") }), ungranted);
    assert!(gate.policy.examine(capped(4)).unwrap_err().why.ends_with("You may call: t0."));
}

#[test]
fn arguments_are_an_object_or_nothing() {
    let mut gate = Gate::new([plain(Effect::Compute)]);
    for blank in ["", " \r\n", "{}"] {
        let permit = gate.permit(blank);
        assert_eq!(
            (permit.tool(), &**permit.rule(), permit.arguments()),
            (TOOL, "effect.compute", &json!({}))
        );
    }
    for broken in ["{", r#"{"a": 1"#, "{}{}", "null", "[]", r#""{}""#, "3", &"[".repeat(100_000)] {
        assert_eq!(gate.verdict(call(broken)), "deny tools.t.parameters");
    }
    let strict = Contract {
        schema: Schema::new(json!({"required": ["id"]})).unwrap(),
        ..plain(Effect::Compute)
    };
    assert_eq!(Gate::new([strict]).verdict(call("")), "deny tools.t.parameters");
}

#[test]
fn a_repeated_key_shows_the_gate_and_the_tool_one_value() {
    let mut gate = Gate::new([mail(listed(&["*@example.com"]))]);
    let permit = gate.permit(r#"{"to": "a@evil.test", "to": "b@example.com"}"#);
    assert_eq!(permit.into_arguments().to_string(), r#"{"to":"b@example.com"}"#);
    assert_eq!(
        gate.held(r#"{"to": "b@example.com", "to": "a@evil.test"}"#).arguments()["to"],
        "a@evil.test"
    );
}

#[test]
fn constraints_deny_even_what_a_person_would_be_asked_about() {
    let rules = json!({"mode": {"allow": ["fast", "v*", "3"]}, "table": {"deny": ["users*", "0"]}});
    let tool = contract(Some(Effect::Admin), None, rules);
    for fine in [json!({}), json!({"mode": "v2", "table": "orders"}), json!({"mode": ["fast", 3]})]
    {
        check(&tool, TYPED, None, fine, "ask effect.admin");
    }
    for mode in [
        json!("slow"),
        json!("FAST"),
        json!(["fast", "slow"]),
        json!(4),
        json!({"slow": "fast"}),
        json!(""),
    ] {
        check(&tool, TYPED, None, json!({"mode": mode}), "deny tools.t.arguments.mode.allow");
    }
    for table in [json!(" USERS"), json!(["a", ["users_old"]]), json!({"name": "users"}), json!(0)]
    {
        check(&tool, TYPED, None, json!({"table": table}), "deny tools.t.arguments.table.deny");
    }
}

#[test]
fn limits_are_used_by_permits_and_checked_again_on_approval() {
    let mut gate =
        Gate::new([Contract { terms: Terms::calls(2), ..mail(listed(&["*@example.com"])) }]);
    let [first, second] = [(); 2].map(|()| gate.held(r#"{"to": "a@other.test"}"#));
    gate.permit(r#"{"to": "a@example.com"}"#);
    assert_eq!(gate.approve(second).unwrap().arguments()["to"], "a@other.test");
    assert_eq!(&*gate.approve(first).unwrap_err().rule, "tools.t.limits.calls");
    assert_eq!(gate.verdict(call(r#"{"to": "a@other.test"}"#)), "deny tools.t.limits.calls");

    gate.state = RunState::default();
    gate.permit(r#"{"to": "a@example.com"}"#);
}

#[test]
fn an_unknown_outcome_holds_its_destination_until_a_person_approves() {
    const ANN: &str = r#"{"to": "ann@example.com"}"#;
    let mut gate = Gate::new([mail(listed(&["*@example.com"]))]);
    let attempt = gate.permit(ANN).attempt();
    gate.state.unknown(attempt.clone());
    gate.permit(r#"{"to": "bob@example.com"}"#);
    for again in [
        ANN,
        r#"{"to": ["bob@example.com", "ANN@example.com"]}"#,
        r#"{"to": "Ann <ann@example.com>"}"#,
    ] {
        assert_eq!(gate.verdict(call(again)), "ask outcome.unknown");
    }

    let asked_earlier = gate.held(ANN);
    gate.state.unknown(attempt);
    gate.approve(asked_earlier).unwrap();
    let asked_later = gate.held(ANN);
    gate.approve(asked_later).unwrap();
    gate.permit(ANN);
}

#[test]
fn an_unknown_outcome_with_no_destination_holds_that_tool_alone() {
    let mut gate = Gate::new([scoped(Effect::Write, json!({})), plain(Effect::Read)]);
    let attempt = gate.permit(r#"{"path": "a"}"#).attempt();
    gate.state.unknown(attempt);
    assert_eq!(gate.verdict(call(r#"{"path": "b"}"#)), "ask outcome.unknown");
    assert_eq!(gate.verdict(Call { tool: ToolId(1), ..call("") }), "allow");
}

#[test]
fn senseless_contracts_are_reported_by_key() {
    let keys = |contract: Contract| {
        contract.problems().into_iter().map(|(keys, _)| keys.join(".")).collect::<Vec<_>>()
    };
    assert_eq!(keys(mail(listed(&["*@example.com"]))), [""; 0]);
    for effect in [None, Some(Effect::Send), Some(Effect::Spend), Some(Effect::Admin)] {
        assert_eq!(keys(contract(effect, Some(Approval::Unproven), json!({}))), ["approval"]);
    }
    assert_eq!(
        keys(mail(json!({"role": "destination", "clearance": "secret"}))),
        ["arguments.to.clearance"]
    );

    let mut misspelt = plain(Effect::Read);
    misspelt.arguments.push(("ntoe".into(), ArgumentRule::default()));
    let message = "the tool has no parameter `ntoe`; did you mean `note`?";
    assert_eq!(misspelt.problems(), [(vec!["arguments".into(), "ntoe".into()], message.into())]);
    assert!(serde_json::from_value::<ArgumentRule>(json!({"alow": []})).is_err());
}

#[test]
fn a_check_needs_no_grant_but_meets_every_other_rule() {
    let (none, it) = (grants(&[]), grants(&[0]));
    let checked = Access { check: Some(TOOL), ..Access::default() };
    let denied = Access { denied: it.clone(), ..checked.clone() };
    for (access, team_denies, cap, arguments, expected) in [
        (&checked, &none, None, "{}", None),
        (&checked, &none, Some(&it), "{}", None),
        (&checked, &none, Some(&none), "{}", Some("rights")),
        (&checked, &none, None, "[]", Some("tools.t.parameters")),
        (&checked, &it, None, "{}", Some("deny_tools")),
        (&denied, &none, None, "{}", Some("agents.deny_tools")),
        (&Access::default(), &none, None, "{}", Some("agents.tools")),
    ] {
        let policy =
            Policy::new(vec![plain(Effect::Read)], vec![access.clone()], team_denies.clone());
        let ruling = policy.examine_check(Call { cap, ..call(arguments) }).err();
        assert_eq!(ruling.as_ref().map(|ruling| &*ruling.rule), expected);
        assert!(policy.examine(call(arguments)).is_err(), "its model is granted nothing");
    }
}

#[test]
fn only_an_idempotent_call_is_permitted_again_and_that_uses_no_limit() {
    for idempotent in [false, true] {
        let mut gate =
            Gate::new([Contract { idempotent, terms: Terms::calls(2), ..plain(Effect::Read) }]);
        let permit = gate.permit("{}");
        assert_eq!(gate.policy.again(&permit).is_some(), idempotent);
        assert_eq!(gate.verdict(call("{}")), "allow");
        assert_eq!(gate.verdict(call("{}")), "deny tools.t.limits.calls");
    }
}

#[test]
fn a_write_with_no_destination_is_proven_only_in_a_trusted_task() {
    let write = contract(Some(Effect::Write), Some(Approval::Unproven), json!({}));
    check(&write, TYPED, None, json!({}), "allow");
    check(&write, label(Trust::Internal, Sensitivity::Public), None, json!({}), "ask effect.write");
}
