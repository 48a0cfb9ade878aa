//! The scopes within a run's pool: quotas of agents and tasks, shares, and deadlines that shrink.

use remuda::{Status, Step, Turn, Usage};
use serde_json::json;

use super::support::*;

const PRICED: &str = "models: {default: {max_output_tokens: 100, price: {input: 10, output: 10}}}";

/// `lead` sends out two tasks, in which `worker` takes a second for each look and never ends.
fn two_greedy(turn: &Turn) -> Step {
    match (turn.agent(), turn.number()) {
        ("lead", 0) => fan("delegate_to_worker", 2),
        ("lead", _) => relay(turn),
        _ => onward("look", turn).after(SECOND),
    }
}

#[tokio::test(start_paused = true)]
async fn each_resource_of_a_quota_stops_a_worker_and_its_caller_goes_on() {
    type Used = fn(Usage) -> f64;
    let cases: [(&str, f64, Used); 6] = [
        ("tokens: 4000", 4000.0, |usage| usage.tokens() as f64),
        ("usd: 0.04", 0.04, |usage| usage.usd.nanos as f64 / 1e9),
        ("model_calls: 6", 6.0, |usage| usage.model_calls as f64),
        ("tool_calls: 6", 6.0, |usage| usage.tool_calls as f64),
        // A look moves the 14 bytes of its arguments and the 4 of its result.
        ("bytes: 108", 6.0, |usage| usage.tool_calls as f64),
        ("time: 6500ms", 14.0, |usage| usage.model_calls as f64),
    ];
    for (limit, most, used) in cases {
        for (section, tasks) in [("quota", 1.0), ("task_quota", 2.0)] {
            let yaml = format!(
                "{PRICED}; agents: {{worker: {{prompt: p, tools: [look], {section}: {{{limit}}}}}}}
                edges: [{{from: lead, to: worker}}]"
            );
            let ran = scripted(&yaml, two_greedy).run("go").await;
            let key = format!("agents.worker.{section}.{}", limit.split(':').next().unwrap());
            has(ran.answer(), &["worker was stopped", &key]);
            assert_eq!(ran.endings("worker"), [&key, &key]);
            // The two tasks work side by side, so either kind of time runs out at once for both.
            let most = if limit.starts_with("time") { most } else { most * tasks };
            let used = used(ran.agents["worker"].usage);
            assert!(used <= most && used > most / 2.0, "{key}: {used} of {most}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tasks_quota_covers_what_it_sends_on_and_an_agents_only_its_own_calls() {
    let script = |turn: &Turn| match turn.agent() {
        "worker" if turn.number() < 9 => onward("look", turn),
        "worker" => Step::say("found"),
        _ => relay(turn),
    };
    for (keys, ending) in [
        ("quota: {model_calls: 5}", "completed"),
        ("task_quota: {model_calls: 5}", "agents.middle.task_quota.model_calls"),
    ] {
        let yaml = format!(
            "agents: {{middle: {{prompt: p, {keys}}}, worker: {{prompt: p, tools: [look]}}}}
            edges: [{{from: lead, to: middle}}, {{from: middle, to: worker}}]"
        );
        assert_eq!(scripted(&yaml, script).run("go").await.endings("worker"), [ending]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_agents_quota_spans_a_batch_starts_afresh_in_each_run_and_adds_nothing_to_the_pool() {
    let yaml = "agents: {lead: {prompt: p, quota: {model_calls: 3}}}";
    let rig = scripted(yaml, relay).build();
    for _ in 0..2 {
        let ran = rig.finish(rig.engine.batch(["a", "b", "c", "d"]).unwrap()).await;
        ran.stopped_by("agents.lead.quota.model_calls");
        assert_eq!(ran.completed(), 3);
    }
    let ran = scripted(&format!("{yaml}; budget: {{model_calls: 2}}"), relay).batch(4).await;
    ran.stopped_by("budget.model_calls");
    assert_eq!(ran.usage.model_calls, 2);
}

#[tokio::test(start_paused = true)]
async fn an_agents_time_is_that_in_which_it_works() {
    let yaml = "agents: {lead: {prompt: p, quota: {time: 5s}}}; edges: [{from: lead, to: worker}]";
    scripted(yaml, opening(fan("delegate_to_worker", 1), MINUTE)).run("go").await.answer();
    let yaml = format!("{yaml}; limits: {{live_inputs: 1}}");
    let ran = scripted(&yaml, |turn| relay(turn).after(SECOND)).batch(4).await;
    ran.stopped_by("agents.lead.quota.time");
    assert_eq!(ran.completed(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_quota_of_messages_or_bytes_refuses_what_is_sent_past_it() {
    for (keys, key) in [
        ("quota: {messages: 3}", "agents.lead.quota.messages"),
        ("task_quota: {messages: 3}", "agents.lead.task_quota.messages"),
        ("quota: {bytes: 3}", "agents.lead.quota.bytes"),
    ] {
        let yaml =
            format!("agents: {{lead: {{prompt: p, {keys}}}}}; edges: [{{from: lead, to: w}}]");
        let ran = scripted(&yaml, opening(fan("delegate_to_w", 5), SECOND)).run("go").await;
        assert_eq!((ran.agents["w"].tasks, ran.undelivered("lead")), (3, vec![key, key]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_past_the_quota_of_bytes_reaches_no_model() {
    let yaml =
        "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t], quota: {bytes: 1KB}}}";
    let ran = scripted(yaml, relay).t(|_, _| Ok("x".repeat(2000))).run("go").await;
    ran.stopped_by("agents.lead.quota.bytes");
    lacks(&ran.calls("lead")[0].content, "xxx");
}

#[tokio::test(start_paused = true)]
async fn an_agents_own_turns_replace_the_teams() {
    for (limit, turns) in [(2, 5), (9, 3)] {
        let yaml = format!(
            "limits: {{turns: {limit}}}; agents: {{lead: {{prompt: p, tools: [look], turns: {turns}}}}}"
        );
        let ran = scripted(&yaml, |turn| onward("look", turn)).run("go").await;
        ran.stopped_by("agents.lead.turns");
        assert_eq!(ran.usage.model_calls, turns);
    }
}

#[tokio::test(start_paused = true)]
async fn an_edges_share_covers_all_work_sent_over_it_of_a_set_pool_or_a_default_one() {
    for (budget, share) in [("budget: {model_calls: 40}", "share: 25%"), ("", "share: 0.01")] {
        let yaml = format!(
            "{budget}; agents: {{worker: {{prompt: p, tools: [look]}}}}
            edges: [{{from: lead, to: other}}, {{from: lead, to: worker, {share}}}]"
        );
        let script = |turn: &Turn| match (turn.agent(), turn.number()) {
            ("lead", 1) => fan("delegate_to_other", 15),
            ("other", _) => relay(turn),
            _ => two_greedy(turn),
        };
        let ran = scripted(&yaml, script).run("go").await;
        ran.answer();
        assert_eq!(ran.endings("worker"), ["edges[1].share"; 2]);
        assert_eq!(
            (ran.agents["worker"].usage.model_calls, ran.agents["other"].completed),
            (10, 15)
        );
    }
}

/// Task `0` looks so many times at once. Any other looks once, for `ms`.
fn one_greedy(looks: usize, ms: u64) -> impl Fn(&Turn) -> Step {
    move |turn| match (turn.task(), turn.number()) {
        ("go", 0) => fan("delegate_to_lead", 3),
        ("0", number) if number < looks => onward("look", turn).after(SECOND),
        ("1" | "2", 0) => Step::call("look", json!({"ms": ms})),
        _ => Step::say("done"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_greedy_task_or_input_is_stopped_at_its_share_only_while_others_are_under_way() {
    let team = |limits: &str, looks, ms| {
        let yaml = format!(
            "budget: {{model_calls: 40}}; limits: {{{limits}}}; edges: [{{from: lead, to: lead}}]
            agents: {{lead: {{prompt: p, tools: [look]}}}}"
        );
        scripted(&yaml, one_greedy(looks, ms))
    };
    for (limits, share) in [("", 30), ("task_share: 20%", 8)] {
        let ran = team(limits, 99, 50_000).run("go").await;
        assert_eq!(
            ran.endings("lead"),
            ["limits.task_share", "completed", "completed", "completed"]
        );
        assert!((share..=share + 1).contains(&(ran.usage.model_calls - 6)), "{:?}", ran.usage);

        let ran = team(limits, 99, 50_000).batch(3).await;
        assert_eq!(ran.endings("lead"), ["limits.task_share", "completed", "completed"]);

        // The last one left may use all that remains.
        assert_eq!(team(limits, 31, 0).run("go").await.agents["lead"].completed, 4);
        assert_eq!(team(limits, 31, 0).batch(3).await.status, Status::Completed);
    }
}

#[tokio::test(start_paused = true)]
async fn deadlines_shrink_down_the_tree_so_that_each_caller_has_time_to_answer() {
    let script = |turn: &Turn| match turn.agent() {
        "worker" => Step::say("late").after(HOUR),
        _ => relay(turn).after(SECOND),
    };
    for (budget, keys, key) in [
        ("budget: {time: 100s}", "", "budget.time"),
        ("", "task_quota: {time: 100s}", "agents.lead.task_quota.time"),
    ] {
        // A longer limit further down extends nothing.
        let yaml = format!(
            "{budget}; edges: [{{from: lead, to: middle}}, {{from: middle, to: worker}}]
            agents: {{worker: {{prompt: p, task_quota: {{time: 1h}}}}, lead: {{prompt: p, {keys}}}}}"
        );
        let ran = scripted(&yaml, script).run("go").await;
        assert_eq!(ran.endings("worker"), [key]);
        has(ran.output.as_deref().unwrap(), &["lead[", "middle[Error: worker was stopped", key]);
        assert!((70..100).contains(&ran.elapsed.as_secs()), "{:?}", ran.elapsed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_senders_deadline_binds_over_every_kind_of_edge() {
    for kind in ["handoff", "notify", "next"] {
        let yaml = format!(
            "agents: {{lead: {{prompt: p, task_quota: {{time: 10s}}}}}}
            edges: [{{from: lead, to: worker, kind: {kind}}}]"
        );
        let script =
            |turn: &Turn| relay(turn).after(if turn.agent() == "lead" { SECOND } else { MINUTE });
        let ran = scripted(&yaml, script).run("go").await;
        assert_eq!(ran.endings("worker"), ["agents.lead.task_quota.time"], "{kind}");
        assert_eq!(ran.elapsed.as_secs(), 10, "{kind}");
    }
}
