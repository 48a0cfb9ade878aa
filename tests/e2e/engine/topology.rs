//! The graph is the law: hops, undeclared edges and rights.

use remuda::{CallStatus, Status, Step, Trust, Turn};
use remuda_mock::Response;

use super::support::*;

#[tokio::test]
async fn agents_that_always_call_each_other_stop_at_the_hop_limit() {
    for (kind, calls) in
        [("delegate", 1), ("delegate", 2), ("handoff", 1), ("notify", 1), ("next", 0)]
    {
        let all = if kind == "notify" { ", dedupe: 0s" } else { "" };
        let yaml = format!(
            "limits: {{max_hops: 3}}
             edges: [{{from: lead, to: b, kind: {kind}{all}}}, {{from: b, to: lead, kind: {kind}{all}}}]"
        );
        let ran = wired(&yaml, move |request| match request.tools().first() {
            Some(edge) => wire_fan(edge, calls),
            None => Response::say("again"),
        })
        .run("go")
        .await;
        ran.stopped_by("limits.max_hops");
        has(ran.detail.as_deref().unwrap(), &["lead -> b -> lead -> b"]);
        assert_eq!(picked!(ran, "b", TaskSent { hops } => *hops).into_iter().max(), Some(3));
        assert_eq!(picked!(ran, "lead", TaskSent { hops } => *hops).into_iter().max(), Some(2));
        assert!(ran.mock().calls() < 200, "{kind}: {} calls", ran.mock().calls());
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_is_refused_a_hop_reads_the_path_and_can_still_answer() {
    for (hops, path) in [(0, "lead -> lead"), (2, "lead -> lead -> lead -> lead")] {
        let yaml = format!("limits: {{max_hops: {hops}}}; edges: [{{from: lead, to: lead}}]");
        let ran = scripted(&yaml, relay).run("go").await;
        has(ran.answer(), &[path, "limits.max_hops"]);
        assert_eq!(ran.agents["lead"].tasks, hops + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn replies_are_not_hops() {
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0..5) => fan("delegate_to_worker", 1),
        _ => relay(turn),
    };
    let ran = scripted("limits: {max_hops: 1}; edges: [{from: lead, to: worker}]", script)
        .run("go")
        .await;
    assert_eq!((ran.answer(), ran.agents["worker"].completed), ("lead[worker[0]]", 5));
}

#[tokio::test]
async fn a_call_over_no_edge_delivers_nothing_and_lists_the_real_targets() {
    let yaml =
        "edges: [{from: lead, to: worker}, {from: lead, to: sibling}, {from: worker, to: helper},
        {from: worker, to: sibling, kind: next, when: 'false'}]";
    let wrong = [
        "delegate_to_sibling",
        "next_sibling",
        "delegate_to_lead",
        "delegate_to_helpr",
        "delegate_to_Helper",
        "handoff_to_helper",
        "notify_helper",
        "helper",
    ];
    let ran = wired(yaml, move |request| match (request.prompt(), request.turn()) {
        ("lead", 0) => wire_fan("delegate_to_worker", 1),
        ("worker", 0) => Response::calls(wrong.map(|name| (name, task("go")))),
        _ => Response::say("done"),
    })
    .run("go")
    .await;
    ran.answer();
    assert_eq!(ran.agents.values().map(|agent| agent.tasks).sum::<u64>(), 2);
    assert_eq!(ran.agents["worker"].refused, wrong.len() as u64);
    let after = &ran.requests("worker")[1];
    assert_eq!(after.tools(), ["delegate_to_helper"]);
    after.results().into_iter().for_each(|result| has(result, &["Refused", "delegate_to_helper"]));
}

/// The last agent of `edges` mails, and `lead` is granted `tools`.
async fn mail_through(tools: &str, edges: &str, more: &str) -> Ran {
    let yaml = format!(
        "agents: {{lead: {{prompt: p, tools: [{tools}]}}, mid: {{prompt: p, tools: [mail]}}, worker: {{prompt: p, tools: [mail]}}}}
         edges: [{edges}]; {more}"
    );
    let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.tools().last()) {
        ("worker", 0, _) => Step::call("mail", letter("hello")),
        (_, 0, Some(edge)) if edge.name != "mail" => fan(&edge.name, 1),
        _ => relay(turn),
    };
    scripted(&yaml, script).run(remuda::Input::typed("go")).await
}

#[tokio::test(start_paused = true)]
async fn rights_say_whether_the_callers_grants_cap_the_workers() {
    let chain = "{from: lead, to: mid, rights: caller}, {from: mid, to: worker, rights: caller}";
    let cases = [
        ("", "{from: lead, to: worker}", "", None),
        ("", "{from: lead, to: worker, rights: own}", "", None),
        ("mail", "{from: lead, to: worker, rights: caller}", "", None),
        ("", "{from: lead, to: worker, rights: caller}", "", Some("rights")),
        ("", "{from: lead, to: worker, rights: caller, kind: handoff}", "", Some("rights")),
        ("", "{from: lead, to: worker, rights: caller, kind: notify}", "", Some("rights")),
        ("", "{from: lead, to: worker, rights: caller, kind: next}", "", Some("rights")),
        ("", chain, "", Some("rights")),
        ("mail", chain, "", None),
        ("", "{from: lead, to: worker, rights: own}", "deny_tools: [mail]", Some("deny_tools")),
        (
            "mail",
            "{from: lead, to: worker, rights: caller}",
            "deny_tools: ['m*']",
            Some("deny_tools"),
        ),
    ];
    for (tools, edges, more, rule) in cases {
        let ran = mail_through(tools, edges, more).await;
        let result = ran.calls("worker")[0];
        assert_eq!(ran.effects.len(), usize::from(rule.is_none()), "{edges}: {result:?}");
        if let Some(rule) = rule {
            assert_eq!(result.status, CallStatus::Refused);
            has(&result.content, &[&format!("rule: {rule}")]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn labels_apply_under_either_rights() {
    for rights in ["own", "caller"] {
        let edge = format!("{{from: lead, to: worker, rights: {rights}, trust: untrusted}}");
        let ran = mail_through("mail", &edge, "input: {sensitivity: confidential}").await;
        ran.ended(Status::Waiting, "");
        assert_eq!((ran.approvals[0].label.trust, ran.effects.len()), (Trust::Untrusted, 0));
    }
}
