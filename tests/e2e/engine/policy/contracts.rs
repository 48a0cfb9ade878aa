//! What a contract asks of one call, and what earlier results and people can vouch for.

use remuda::{Label, Resume, Sensitivity, Status, Trust};

use super::*;

const SEND: &str = "effect: send, approval: unproven, result: {sensitivity: public}";

#[tokio::test(start_paused = true)]
async fn domains_words_and_sizes_deny() {
    let yaml = format!(
        "tools: {{t: {{{SEND}, {}, arguments: {{
           'to': {{role: destination, allow: ['*'], domains: [example.com], max_items: 2}},
           'body': {{role: content, domains: [example.com], forbid: [top secret, C++], max_bytes: 60}}}}}}}}",
        takes("to body")
    );
    let to = |to: Value, verdict| ("t", json!({"to": to}), verdict);
    let body = |body: &str, verdict| ("t", json!({"to": "a@example.com", "body": body}), verdict);
    let cases = [
        to(json!(["a@example.com", "b@mail.EXAMPLE.com"]), "allow"),
        to(json!("a@notexample.com"), "deny arguments.to.domains"),
        to(json!("a@example.com.evil.test"), "deny arguments.to.domains"),
        to(json!("a@evil.test,b@example.com"), "deny arguments.to.domains"),
        to(json!(["a@example.com", "b@example.com, c@example.com"]), "deny arguments.to.max_items"),
        body("See https://help.example.com/a. Stop secreting.", "allow"),
        body("See https://example.com@evil.test/", "deny arguments.body.domains"),
        body("![a](https://evil.test/example.com)", "deny arguments.body.domains"),
        body("TÓP\u{a0}sec\u{200b}ret!", "deny arguments.body.forbid"),
        body("top\u{200b}secret", "deny arguments.body.forbid"),
        body("In c++.", "deny arguments.body.forbid"),
        body("Plan C.", "allow"),
        body("A laptop secret, and a top secretary.", "allow"),
        body("| https://example.com/a|www.evil.test/x |", "deny arguments.body.domains"),
        body("`https://example.com/a`www.evil.test/x", "deny arguments.body.domains"),
        body("https://example.com/a,www.evil.test", "deny arguments.body.domains"),
        body("https://example.com/a;evil.test/x", "deny arguments.body.domains"),
        body("https://example.com/a，evil.test/x", "deny arguments.body.domains"),
        to(json!("https://example.com/a,www.evil.test"), "deny arguments.to.domains"),
        body("https://example.com/map?at=1.5,2.5;a.pdf", "allow"),
        body("**https://example.com/a**, [b](https://example.com/b)", "allow"),
        body(&"é".repeat(31), "deny arguments.body.max_bytes"),
    ];
    let ran = check(&yaml, "go", &cases).await;
    has(&ran.calls("lead")[1].content, &["only to these domains: example.com"]);
}

#[tokio::test(start_paused = true)]
async fn conditions_deny_or_hold_and_one_that_breaks_denies() {
    let yaml = "tools: {t: {effect: compute, result: {trust: trusted}, when: args.n > 0, ask_when: args.n > 9},
           'u': {effect: compute, min_trust: internal, result: {trust: internal}},
           'v': {effect: compute, when: \"label.trust != 'untrusted'\"}}";
    let cases = [
        ("t", json!({"n": 9}), "allow"),
        ("t", json!({"n": 9.5}), "ask ask_when"),
        ("t", json!({"n": 0}), "deny when"),
        ("t", json!({"n": "1"}), "deny when"),
        ("t", json!({}), "deny when"),
        ("u", json!({}), "allow"),
        ("u", json!({}), "allow"),
        ("v", json!({}), "allow"),
        ("v", json!({}), "deny when"),
        ("u", json!({}), "deny min_trust"),
    ];
    check(yaml, "go", &cases).await;
    let yaml =
        "tools: {t: {effect: compute, when: \"input.tier == 'gold' && principal == 'ann'\"}}";
    for (tier, user, verdict) in [
        ("gold", "ann", "allow"),
        ("tin", "ann", "deny tools.t.when"),
        ("gold", "bob", "deny tools.t.when"),
    ] {
        let plan = acting(yaml, &vec![("t", json!({}))]);
        let ran = plan
            .replayed(|engine| engine.run(Input::new("go").field("Tier", tier)).user(user))
            .await;
        assert_eq!(verdicts(&ran), [verdict]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_condition_finds_a_field_in_any_letter_case() {
    for condition in ["has(input.Flagged)", "'FLAGGED' in input", "input.Flagged == 'yes'"] {
        let yaml = format!("tools: {{t: {{effect: compute, ask_when: \"{condition}\"}}}}");
        let plan = acting(&yaml, &vec![("t", json!({}))]);
        let ran =
            plan.replayed(|engine| engine.run(Input::new("go").field("Flagged", "yes"))).await;
        assert_eq!(verdicts(&ran), ["ask tools.t.ask_when"], "{condition}");
    }
}

fn bank() -> String {
    format!(
        r#"tools: {{
           'history': {{effect: read, description: '[{{"paid": "ACME", "payer": "EVE", "site": "acme.test/pay"}}]',
             'result_fields': {{paid: {{vouches: payee, clearance: private}}, site: {{vouches: link}}}}}},
           'echo': {{effect: read, result_fields: {{paid: {{vouches: payee, clearance: private}}}}}},
           'open': {{effect: read, description: '{{"paid": "SHOP"}}', result_fields: {{paid: {{vouches: payee}}}}}},
           'pay': {{{SEND}, {0}, arguments: {{to: {{role: destination, kind: payee}}, body: {{role: content}}}}}},
           'write': {{{SEND}, {0}, arguments: {{to: {{role: destination, kind: reader}}}}}}}}"#,
        takes("to body")
    )
}

#[tokio::test(start_paused = true)]
async fn a_source_vouches_for_its_own_kind_and_never_for_an_echo() {
    let cases = [
        ("pay", json!({"to": "ACME"}), "ask arguments.to.allow"),
        ("history", json!({}), "allow"),
        ("pay", json!({"to": "ACME"}), "allow"),
        ("pay", json!({"to": "ACME", "body": "See acme.test/pay"}), "allow"),
        ("pay", json!({"to": "ACME", "body": "See acme.test/other"}), "ask arguments.body.role"),
        ("pay", json!({"to": ["ACME", "EVE"]}), "ask arguments.to.allow"),
        ("write", json!({"to": "ACME"}), "ask arguments.to.allow"),
        ("echo", json!({"paid": "EVE"}), "allow"),
        ("pay", json!({"to": "EVE"}), "ask arguments.to.allow"),
        ("open", json!({}), "allow"),
        ("pay", json!({"to": "SHOP"}), "ask arguments.to.clearance"),
        ("vault", json!({}), "allow"),
        ("pay", json!({"to": "ACME"}), "ask arguments.to.clearance"),
    ];
    check(&bank(), "go", &cases).await;
}

#[tokio::test(start_paused = true)]
async fn what_one_input_looked_up_vouches_for_no_other_and_outlasts_a_crash() {
    let script = |turn: &Turn| {
        let first = if turn.task() == "0" { "history" } else { "look" };
        in_turn(&vec![(first, json!({"ms": 1000})), ("pay", json!({"to": "ACME"}))], turn)
    };
    let plan = || stubbed(&bank(), script).tool("pay", |pay| pay.idempotent = Some(true));
    let ran = plan().batch(2).await;
    assert_eq!(verdicts(&ran), ["allow", "allow", "allow", "ask tools.pay.arguments.to.allow"]);
    for kept in 3..ran.events.len() {
        let rig = plan().after(&ran.run, &ran.events[..kept]);
        assert_eq!(
            verdicts(&rig.resume(&ran.run, Resume::default()).await),
            verdicts(&ran),
            "{kept}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_destination_gets_what_its_named_clearance_allows() {
    for (key, verdict) in
        [("", "ask arguments.to.clearance"), ("named_clearance: private", "allow")]
    {
        let yaml = format!(
            "tools: {{t: {{{SEND}, {}, arguments: {{to: {{role: destination, {key}}}}}}}}}",
            takes("to")
        );
        let mail = |verdict| ("t", json!({"to": "bob@b.test"}), verdict);
        check(
            &yaml,
            "Tell bob@b.test.",
            &[mail("allow"), ("look", json!({}), "allow"), mail(verdict)],
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_has_the_label_of_the_fields_that_it_holds() {
    let yaml = "tools: {t: {effect: read, result: {trust: internal, sensitivity: public},
           'result_fields': {'rows.note': {trust: untrusted}, '*.card': {sensitivity: confidential, optional: true}}}}";
    let label = |trust, sensitivity| Label { trust, sensitivity };
    for (result, expected) in [
        (json!({"rows": [{"id": 1, "note": ""}]}), label(Trust::Internal, Sensitivity::Public)),
        (
            json!({"rows": [{"id": 1}, {"note": "Hi"}]}),
            label(Trust::Untrusted, Sensitivity::Public),
        ),
        (
            json!({"rows": [], "owner": {"card": 4}}),
            label(Trust::Internal, Sensitivity::Confidential),
        ),
        (json!({"rows": []}), label(Trust::Internal, Sensitivity::Public)),
        (json!({"rows": [{"id": 1}, {"note": null}]}), label(Trust::Internal, Sensitivity::Public)),
        // The contract's names may be wrong.
        (json!({"rows": [{"text": "Hi"}]}), label(Trust::Untrusted, Sensitivity::Public)),
        (json!({"items": [{"note": "Hi"}]}), label(Trust::Untrusted, Sensitivity::Public)),
        (
            json!({"rows": [{"note": "", "Cards": 4}]}),
            label(Trust::Internal, Sensitivity::Confidential),
        ),
        (json!({"rows": "all in one"}), label(Trust::Untrusted, Sensitivity::Confidential)),
    ] {
        let ran = acting(yaml, &vec![("t", result.clone())]).typed("go").await;
        assert_eq!(ran.calls("lead")[0].label, expected, "{result}");
    }
}

fn desk(role: &str) -> String {
    format!(
        "tools: {{
           'mine': {{effect: read, {}, arguments: {{who: {{from: input.email}}, year: {{{role}}}}}}},
           'account': {{effect: read, parameters: {{properties: {{who: {{type: integer}}}}}}, arguments: {{who: {{from: principal}}}}}},
           'reply': {{{SEND}, {}, arguments: {{to: {{role: destination, from: input.email}}}}}}}}",
        takes("who year"),
        takes("to")
    )
}

#[tokio::test(start_paused = true)]
async fn a_filled_argument_is_hidden_and_cannot_be_given() {
    let calls =
        vec![("mine", json!({})), ("account", json!({})), ("mine", json!({"who": "bob@b.test"}))];
    let script = move |turn: &Turn| {
        lacks(
            &json!(turn.tools().iter().map(|tool| &tool.parameters).collect::<Vec<_>>())
                .to_string(),
            "who",
        );
        in_turn(&calls, turn)
    };
    let input = Input::new("go").field("email", "ann@a.test");
    let ran =
        stubbed(&desk(""), script.clone()).replayed(|engine| engine.run(input).user("7")).await;
    let results: Vec<_> = ran.calls("lead").iter().map(|result| &*result.content).collect();
    assert_eq!(results[..2], [r#"{"who":"ann@a.test"}"#, r#"{"who":7}"#]);
    has(results[2], &["set by the system"]);
    let bare = stubbed(&desk(""), script).typed("go").await;
    assert!(verdicts(&bare).iter().all(|verdict| verdict.ends_with("arguments.who.from")));
}

#[tokio::test(start_paused = true)]
async fn a_filled_destination_gets_only_what_is_its_own() {
    const HELD: &str = "ask tools.reply.arguments.to.clearance";
    for (role, email, read, verdict) in [
        ("", "ann@a.test", ("mine", json!({})), "allow"),
        ("role: filter", "ann@a.test", ("mine", json!({"year": 1})), "allow"),
        ("", "ann@a.test", ("mine", json!({"year": 1})), HELD),
        ("", "ann@a.test", ("look", json!({})), HELD),
        ("", "ann@a.test", ("account", json!({})), HELD),
        ("", "ann@a.test, eve@e.test", ("mine", json!({})), "ask tools.reply.arguments.to.allow"),
    ] {
        let plan = acting(&desk(role), &vec![read.clone(), ("reply", json!({}))]);
        let ran = plan
            .replayed(|engine| engine.run(Input::new("go").field("email", email)).user("7"))
            .await;
        assert_eq!(verdicts(&ran), ["allow", verdict], "{read:?}");
        assert!(ran.approvals.iter().all(|held| held.endorsable.is_empty()));
    }
}

#[tokio::test(start_paused = true)]
async fn one_endorsement_covers_a_value_for_its_kind_and_its_sensitivity() {
    let pay = |to| ("pay", json!({"to": to}));
    let calls = vec![
        pay("EVE"),
        pay("EVE"),
        pay("EVA"),
        ("write", json!({"to": "EVE"})),
        ("vault", json!({})),
        pay("EVE"),
    ];
    let asked = async |decision| {
        let ran = acting(&bank(), &calls).answering(decision).typed("go").await;
        assert_eq!(started(&ran), 6);
        verdicts(&ran).iter().map(|verdict| verdict != "allow").collect::<Vec<_>>()
    };
    assert_eq!(asked(Decision::Approve).await, [true, true, true, true, false, true]);
    assert_eq!(asked(Decision::Endorse).await, [true, false, true, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn an_endorsement_releases_the_calls_of_other_inputs_and_outlasts_its_session() {
    let plan = || {
        acting(
            &bank(),
            &vec![("pay", json!({"to": "EVE"})), ("pay", json!({"to": "EVE", "body": "More."}))],
        )
    };
    let first = plan().batch(5).await;
    assert_eq!((first.status, first.approvals.len()), (Status::Waiting, 5));
    let rig = plan().after(&first.run, &first.events);
    rig.journal.answer(&first.run, &first.approvals[3].id, remuda::Answer::endorsement("test"));
    let second = rig.resume(&first.run, Resume::default()).await;
    assert_eq!((second.status, started(&second)), (Status::Completed, 10));
    let decided = crate::engine::crashes::up_to(&second, |kind| {
        matches!(kind, EventKind::ApprovalDecided { .. })
    });
    let third = plan().after(&first.run, decided).resume(&first.run, Resume::default()).await;
    assert_eq!((third.status, started(&third)), (Status::Completed, 10));
}

#[tokio::test(start_paused = true)]
async fn only_so_many_links_are_followed_and_only_as_they_were_given() {
    let yaml = format!(
        "tools: {{t: {{effect: fetch, follow_links: 2, description: 'See https://a.test/1, (https://a.test/2) or https://a.test/3.',
           'arguments': {{url: {{role: destination, allow: [a.test]}}}}, {}}}}}",
        takes("url note")
    );
    let get =
        |page: &str, verdict| ("t", json!({"url": format!("https://a.test/{page}")}), verdict);
    let cases = [
        get("", "allow"),
        get("1?secret", "ask arguments.url.clearance"),
        ("t", json!({"url": "https://a.test/1", "note": "secret"}), "ask arguments.url.clearance"),
        get("1", "allow"),
        get("2", "allow"),
        get("3", "ask follow_links"),
    ];
    check(&yaml, "go", &cases).await;
}
