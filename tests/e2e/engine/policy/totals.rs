//! Limits on what calls add up to.

use remuda::{CallStatus, Resume};

use super::*;

fn limited(limits: &str) -> String {
    format!("tools: {{t: {{effect: read, limits: {{{limits}}}}}}}")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn fifty_workers_together_cannot_pass_a_limit_of_three() {
    for limits in [
        "calls: 3",
        "per_input: {calls: 3}",
        "sum: {n: 0.3}",
        "bytes_sent: 23",
        "per_resource: {calls: 3}, resource: [id]",
    ] {
        for approval in ["", ", approval: always"] {
            let yaml = format!(
                "tools: {{t: {{effect: read, {}, limits: {{{limits}}}{approval}}}}}
                 agents: {{lead: {{prompt: p}}, worker: {{prompt: p, tools: [t], replicas: 50}}}}
                 edges: [{{from: lead, to: worker}}]; approvals: {{per_input: 50}}",
                takes("n id")
            );
            let script = |turn: &Turn| match (turn.agent(), turn.number()) {
                ("lead", 0) => fan("delegate_to_worker", 50),
                ("worker", 0) => Step::call("t", json!({"n": 0.1, "id": "door"})),
                _ => Step::say("done"),
            };
            let ran = stubbed(&yaml, script).answering(Decision::Approve).typed("go").await;
            let refused = ran
                .calls("worker")
                .iter()
                .filter(|it| it.content.contains("would pass the limit"))
                .count();
            assert_eq!(
                (started(&ran), refused, ran.answer()),
                (3, 47, "done"),
                "{limits}{approval}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_sum_is_exact_and_no_spelling_of_a_number_dodges_it() {
    let n = |n: Value, verdict| ("t", json!({"rows": [{"n": n}]}), verdict);
    const OVER: &str = "deny limits.sum.rows.n";
    let cases = [
        n(json!(0.1), "allow"),
        n(json!("0.2"), "allow"),
        n(json!(-9), "allow"),
        n(json!(1), OVER),
        n(json!("1e-1"), OVER),
        n(json!(1e300), OVER),
        n(json!(null), OVER),
        ("t", json!({"rows": [{"n": 0.4}, {"n": 0.4}]}), OVER),
        n(json!(0.7), "allow"),
        n(json!(1e-300), OVER),
    ];
    check(
        &format!(
            "tools: {{t: {{effect: read, {}, limits: {{sum: {{rows.n: 10}}}}}}}}",
            takes("rows")
        ),
        "go",
        &cases,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn rows_and_bytes_that_are_sent_add_up() {
    for (key, most) in [("rows_sent", 5), ("bytes_sent", 9)] {
        for (limits, rule) in [
            (format!("{key}: {most}"), format!("deny limits.{key}")),
            (format!("per_input: {{{key}: {most}}}"), format!("deny limits.per_input.{key}")),
        ] {
            let cases = [
                ("t", json!({"a": "1\n2\n3"}), "allow"),
                ("t", json!({"a": ["11", "22", "33"]}), &rule),
                ("t", json!({"a": ["11", "22"]}), "allow"),
                ("t", json!({"a": "1"}), &rule),
            ];
            check(&limited(&limits), "go", &cases).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_table_has_its_rows_in_any_wrapping() {
    let table = json!([{"n": 1}, {"n": 2}, {"n": 3}]);
    let wrapped = [
        json!([{"page": {"rows": table}}]),
        json!([table]),
        json!(table.to_string()),
        json!([{"json": table.to_string()}]),
        json!(["1\n2\n3"]),
        json!("1\r2\r3"),
    ];
    let mut cases = wrapped.map(|it| ("t", json!({"a": it}), "deny limits.rows_sent")).to_vec();
    let row = json!({"tags": [1, 2, 3], "body": "1\n2\n3"});
    cases.push(("t", json!({"a": [row, [1, 2, 3]]}), "allow"));
    check(&limited("rows_sent: 2"), "go", &cases).await;
}

#[tokio::test(start_paused = true)]
async fn a_result_that_would_pass_a_limit_is_withheld() {
    for limits in [
        "rows_read: 5",
        "bytes_read: 24",
        "per_input: {rows_read: 5}",
        "per_input: {bytes_read: 24}",
    ] {
        let calls = [3, 3, 2, 1].map(|rows| ("t", json!({"a": vec![7; rows]}))).into();
        let ran = acting(&limited(limits), &calls).typed("go").await;
        let results = ran.calls("lead");
        let shown: Vec<_> = results.iter().map(|result| result.content.contains("[7")).collect();
        assert_eq!(
            (shown, results[3].status),
            (vec![true, false, true, false], CallStatus::Refused),
            "{limits}"
        );
        has(&results[1].content, &["withheld", "_read"]);
    }
}

#[tokio::test(start_paused = true)]
async fn each_input_has_its_own_share_and_the_run_has_one() {
    let yaml = format!(
        "tools: {{t: {{effect: read, {}, limits: {{calls: 5, per_input: {{calls: 3, sum: {{n: 2}}}}}}}}}}; limits: {{live_inputs: 1}}",
        takes("n")
    );
    let ran = acting(&yaml, &vec![("t", json!({"n": 1})); 3]).batch(3).await;
    let (own, all) = ("deny tools.t.limits.per_input.sum.n", "deny tools.t.limits.calls");
    assert_eq!(verdicts(&ran), ["allow", "allow", own, "allow", "allow", own, "allow", all, all]);
}

#[tokio::test(start_paused = true)]
async fn no_spelling_makes_another_resource() {
    let yaml = format!(
        "tools: {{t: {{effect: read, {}, limits: {{resource: [id], per_resource: {{calls: 1}}}}}}}}",
        takes("id")
    );
    let spellings = [
        json!([
            "Price-List 7",
            "price_list_007",
            " PRICELIST7\n",
            "Príce\u{200b}List 7",
            "Ｐrice%20List 7",
            ["a", "pricelist7"],
            "b, pricelist7"
        ]),
        json!([42, "42", "042", 42.0, "4.2e1", "#42", "+42"]),
        json!(["docs/a.txt", "./docs//a.txt", "docs/x/../a.txt", "DOCS\\A.TXT", "/docs/a.txt/"]),
        json!(["ann@a.test", "Ann+x@A.test", "Ann <ann@a.test>", "mailto:a.n.n@a.test"]),
        json!(["https://a.test/p", "http://www.a.test:80/p#top", "https://me@A.test/q/../p/"]),
        json!(["https://a.test/p?a=1&b=2", "https://a.test/p?b=2&a=1", "a.test/p?b=2&&a=1&a=1"]),
        json!(["https://a.test/p?a=5,6&b=7,8", "https://a.test/p?b=7,8&a=5,6"]),
        json!(["INV-2024-007", "inv 2024/7", "INV2024007"]),
        json!(["2024-01-15", "2024-1-15", "20240115"]),
        json!(["2024-11-05"]),
        json!(["1.0.1", "1.00.01"]),
        json!(["1.1.0"]),
        json!([null, "", []]),
    ];
    let each = spellings.iter().flat_map(|same| same.as_array().unwrap().iter().enumerate());
    let verdict = |at| if at == 0 { "allow" } else { "deny limits.per_resource.calls" };
    check(
        &yaml,
        "go",
        &each.map(|(at, id)| ("t", json!({"id": id}), verdict(at))).collect::<Vec<_>>(),
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn small_changes_by_two_tools_add_up_on_one_resource() {
    let tool = format!(
        "{{effect: read, {}, limits: {{shared: price, resource: [id], per_resource: {{sum: {{by: 10}}}}}}}}",
        takes("id by")
    );
    let change = |tool, id, verdict| (tool, json!({"id": id, "by": 4}), verdict);
    let over = "deny limits.per_resource.sum.by";
    let cases = [
        change("t", "a", "allow"),
        change("u", "a", "allow"),
        change("u", "b", "allow"),
        change("t", "A", over),
    ];
    check(&format!("tools: {{t: {tool}, u: {tool}}}"), "go", &cases).await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_event_frees_nothing() {
    for limits in [
        "sum: {n: 2}",
        "per_input: {calls: 2}",
        "resource: [n], per_resource: {calls: 2}",
        "rows_read: 2",
    ] {
        let yaml = format!("tools: {{t: {{effect: read, {}, limits: {{{limits}}}}}}}", takes("n"));
        let plan = || acting(&yaml, &vec![("t", json!({"n": 1})); 4]);
        let whole = plan().typed("go").await;
        for kept in 2..whole.events.len() {
            let ran = plan()
                .after(&whole.run, &whole.events[..kept])
                .resume(&whole.run, Resume::default())
                .await;
            let shown =
                ran.calls("lead").iter().filter(|result| result.content.starts_with('{')).count();
            // A result that was counted and then lost is read, and counted, again.
            let is_lost = matches!(whole.events[kept - 1].kind, EventKind::Found { .. });
            assert_eq!(shown, 2 - usize::from(is_lost), "{limits}, after {kept} events");
        }
    }
}
