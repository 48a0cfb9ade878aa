//! The budget is hard: each key, its default, and calls whose cost is not plainly reported.

use remuda::{Error, Limits, Status, Step, Turn, Usd};
use remuda_mock::{Request, Response};
use serde_json::json;

use super::support::*;

const LOOKER: &str = "agents: {lead: {prompt: lead, tools: [look]}}";

#[tokio::test]
async fn eight_parallel_workers_make_no_more_calls_than_the_limit() {
    for limit in [0, 1, 5, 9] {
        let yaml = format!("budget: {{model_calls: {limit}}}; edges: [{{from: lead, to: worker}}]");
        let ran = wired(&yaml, wire_opening(wire_fan("delegate_to_worker", 8))).run("go").await;
        let finished = ran.stopped_by("budget.model_calls").matches("worker[").count();
        assert_eq!((ran.mock().calls(), ran.usage.model_calls), (limit, limit as u64));
        assert_eq!(finished, limit.saturating_sub(1), "what was finished is returned");
    }
    let ran = wired("budget: {model_calls: 5}", wire_relay).batch(8).await;
    let completed: Vec<_> =
        ran.results.iter().map(|result| result.status == Status::Completed).collect();
    assert_eq!((ran.mock().calls(), completed), (5, [[true; 5].as_slice(), &[false; 3]].concat()));
}

#[tokio::test]
async fn each_key_stops_a_model_that_never_would() {
    let cases =
        [("tokens", 5_000), ("usd", 2), ("model_calls", 7), ("tool_calls", 4), ("tool_calls", 0)];
    for (key, limit) in cases {
        let yaml = format!(
            "budget: {{{key}: {limit}}}; {LOOKER}
             models: {{default: {{max_output_tokens: 200, price: {{input: 500, output: 1000}}}}}}"
        );
        let ran = wired(&yaml, |_| wire_fan("look", 3)).run("go").await;
        ran.stopped_by(&format!("budget.{key}"));
        let usage = ran.usage;
        assert_eq!(usage.tokens(), ran.mock().tokens());
        assert_eq!(usage.usd.nanos, usage.input_tokens * 500_000 + usage.output_tokens * 1_000_000);
        match key {
            // One more reservation is a large part of so small a pool.
            "tokens" => assert!((limit / 2..=limit).contains(&usage.tokens()), "{usage:?}"),
            "usd" => assert!((1.0..=2.0).contains(&usage.usd.dollars()), "{usage:?}"),
            "model_calls" => assert_eq!(usage.model_calls, limit),
            _ => assert_eq!(usage.tool_calls, limit),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_not_set_has_a_default_for_each_input() {
    let greedy = async |more: &str, step: Step| {
        let yaml = format!("limits: {{turns: 5000, repeats: 1M}}; {LOOKER}; {more}");
        let ran = scripted(&yaml, move |_| step.clone()).batch(2).await;
        assert_eq!(ran.results[0].reason, ran.results[1].reason);
        assert_eq!(ran.results[0].usage, ran.results[1].usage);
        ran
    };
    let crowd = |budget: &str| {
        let yaml = format!(
            "{budget}; limits: {{calls_per_turn: 1500}}; edges: [{{from: lead, to: worker}}]
            models: {{default: {{max_output_tokens: 20k}}}}"
        );
        scripted(&yaml, opening(fan("delegate_to_worker", 1500), SECOND))
    };
    let ran = crowd("").run("go").await;
    ran.stopped_by("budget.model_calls");
    has(ran.detail.as_deref().unwrap(), &["is not set, so each input has 1000"]);
    assert_eq!(ran.usage.model_calls, 1_000);
    // Under a limit on spend, the count of calls is only a backstop.
    assert_eq!(crowd("budget: {tokens: 1M}").run("go").await.agents["worker"].completed, 1500);

    let ran = greedy("", fan("look", 60)).await;
    ran.stopped_by("budget.tool_calls");
    assert_eq!(ran.usage.tool_calls, 2 * 2_000);

    let long = Step::call("look", task("x".repeat(8_000)));
    let ran = greedy("", long.clone()).await;
    ran.stopped_by("budget.tokens");
    assert!((1_800_000..=2_000_000).contains(&ran.results[0].usage.tokens()));

    let ran = greedy("models: {default: {price: {input: 100, output: 100}}}", long).await;
    ran.stopped_by("budget.usd");
    assert!((7.0..=10.0).contains(&ran.results[0].usage.usd.dollars()));
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_more_than_a_hundred_must_set_a_limit() {
    let cases = [
        ("", 100, true),
        ("", 101, false),
        ("time: 1h, tool_calls: 5", 101, false),
        ("tokens: 1M", 101, true),
        ("usd: 5", 101, true),
        ("model_calls: 101", 101, true),
    ];
    for (budget, inputs, runs) in cases {
        let yaml = format!(
            "budget: {{{budget}}}; models: {{default: {{price: {{input: 1, output: 1}}}}}}"
        );
        let rig = scripted(&yaml, relay).build();
        match rig.engine.batch(vec!["go"; inputs]) {
            Ok(run) => {
                assert!(runs && rig.finish(run).await.status == Status::Completed, "{budget}")
            }
            Err(error) => {
                assert!(!runs, "{error}");
                has(&error.to_string(), &["101", "tokens", "usd", "model_calls"]);
            }
        }
    }
}

#[test]
fn a_limit_on_money_needs_a_price() {
    let pool = Limits { usd: Some(Usd::new(1.0)), ..Limits::default() };
    let pooled = scripted("", relay).with(|team| team.pool(pool)).try_build();
    assert!(matches!(pooled, Err(Error::NoPrice(model)) if model == "default"));
    has(&scripted("budget: {usd: 1}", relay).try_build().err().unwrap().to_string(), &["price"]);
}

#[tokio::test]
async fn nested_agents_are_counted_alone_and_with_their_subtrees() {
    let yaml =
        "models: {default: {retries: 0}}; edges: [{from: lead, to: mid}, {from: mid, to: leaf}]";
    let ran = wired(yaml, |request| match (request.prompt(), request.task(), request.turn()) {
        ("lead", _, 0) => wire_fan("delegate_to_mid", 3).usage(100, 0),
        ("lead", ..) => wire_relay(request).usage(100, 0),
        ("mid", "0", 1) | ("leaf", "1", _) => Response::status(500, "down"),
        ("mid", ..) => wire_relay(request).usage(10, 0),
        _ => wire_relay(request).usage(1, 0),
    })
    .run("go")
    .await;
    let totals = |name: &str| {
        [ran.agents[name].usage, ran.agents[name].subtree]
            .map(|usage| (usage.model_calls, usage.tokens()))
    };
    assert_eq!(totals("leaf"), [(3, 2), (3, 2)]);
    assert_eq!(totals("mid"), [(6, 50), (9, 52)]);
    assert_eq!(totals("lead"), [(2, 200), (11, 252)]);
    assert_eq!((ran.mock().calls(), ran.mock().tokens()), (11, 252));
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_calls_itself_is_counted_once_in_its_subtree() {
    let ran = scripted("edges: [{from: lead, to: b}, {from: b, to: lead}]", relay).run("go").await;
    assert_eq!(ran.agents["lead"].subtree, ran.usage);
}

#[tokio::test]
async fn a_call_with_no_count_is_charged_at_its_reservation() {
    let reply = Response::say("an answer of some length");
    let cases = [(reply.clone(), false), (reply.clone().no_usage(), true), (reply.broken(), true)];
    for ((response, estimated), stream) in
        cases.iter().flat_map(|case| [(case, true), (case, false)])
    {
        let yaml = format!("models: {{default: {{stream: {stream}, retries: 0}}}}");
        let ran = wired(&yaml, wire_opening(response.clone())).run("go").await;
        let reserved = picked!(ran, "lead", ModelRequested { reserved } => reserved.input + reserved.output)
            [0];
        assert!(ran.mock().tokens() <= reserved);
        let charged = if *estimated { reserved } else { ran.mock().tokens() };
        assert_eq!(
            (ran.usage.tokens(), ran.usage.estimated),
            (charged, *estimated),
            "{response:?}"
        );
    }
}

#[tokio::test]
async fn a_provider_that_never_counts_is_still_held_to_the_pool() {
    let yaml = format!(
        "budget: {{tokens: 8000}}; models: {{default: {{max_output_tokens: 200}}}}; {LOOKER}"
    );
    let greedy =
        |request: &Request| wire_fan("look", 1).usage(request.bytes, request.cap()).no_usage();
    let ran = wired(&yaml, greedy).batch(3).await;
    ran.stopped_by("budget.tokens");
    assert!(ran.usage.estimated && (ran.mock().tokens()..=8_000).contains(&ran.usage.tokens()));
}

#[tokio::test]
async fn every_attempt_is_a_call_and_a_refused_one_costs_no_tokens() {
    let cases = [
        ("", 3, Status::Failed, "busy"),
        ("models: {default: {retries: 4}}", 5, Status::Failed, "busy"),
        ("budget: {model_calls: 2}", 2, Status::Stopped, "budget.model_calls"),
    ];
    for (yaml, calls, status, reason) in cases {
        let busy = |_: &Request| Response::status(429, "busy").header("retry-after-ms", 1);
        let ran = wired(yaml, busy).run("go").await;
        ran.ended(status, reason);
        assert_eq!((ran.mock().calls() as u64, ran.usage.model_calls), (calls, calls));
        assert_eq!((ran.usage.tokens(), ran.usage.estimated), (0, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_frees_the_provider_while_it_waits_and_is_not_a_turn() {
    let script = |turn: &Turn| match (turn.task(), turn.attempt()) {
        ("0", 0..2) => Step::fail(503),
        _ => relay(turn),
    };
    let ran =
        scripted("models: {default: {concurrency: 1}}; limits: {turns: 1}", script).batch(2).await;
    ran.answer();
    let answers = picked!(ran, "lead", ModelReplied { reply } => reply.text.as_str());
    assert_eq!((answers, ran.usage.model_calls), (vec!["lead[1]", "lead[0]"], 4));
    assert!((1.125..=1.51).contains(&ran.elapsed.as_secs_f64()), "{:?}", ran.elapsed);
}

#[tokio::test]
async fn a_nearly_spent_pool_lowers_the_cap_and_then_stops() {
    let whole_cap = |request: &Request| Response::say("done").usage(request.bytes, request.cap());
    let ran = wired("budget: {tokens: 6000}", whole_cap).batch(3).await;
    ran.stopped_by("budget.tokens");
    let caps: Vec<_> = ran.requests("lead").iter().map(Request::cap).collect();
    assert!(matches!(caps[..], [4_096, 1_000..1_904]), "{caps:?}");
    assert!(ran.mock().tokens() <= 6_000);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_cut_off_names_the_limit_that_cut_it() {
    let cases = [
        ("budget: {tokens: 1000}", "budget.tokens"),
        ("models: {default: {max_output_tokens: 500}}", "max_output_tokens"),
    ];
    for (yaml, key) in cases {
        let ran = scripted(yaml, |_| Step::say("word ".repeat(2_000))).run("go").await;
        has(ran.stopped_by(key), &["word word"]);
    }
}

#[tokio::test]
async fn a_bill_above_the_reservation_is_recorded_and_allowed_for_after() {
    let padded =
        |request: &Request| Response::say("done").usage(request.bytes + 3_000, request.cap());
    let yaml =
        "budget: {tokens: 12000}; models: {default: {max_output_tokens: 200, concurrency: 1}}";
    let ran = wired(yaml, padded).batch(10).await;
    ran.stopped_by("budget.tokens");
    assert_eq!((ran.overruns, ran.usage.tokens()), (1, ran.mock().tokens()));
    assert_eq!(ran.mock().calls(), 3, "a fourth would pass the pool");
}

#[tokio::test]
async fn one_freak_bill_does_not_shut_an_engine_down_for_good() {
    let freak = |request: &Request| match request.task() {
        "freak" => Response::say("done").usage(1_000_000, 1),
        _ => Response::say("done"),
    };
    let rig = wired("budget: {tokens: 50k}", freak).build();
    assert_eq!(rig.run("freak").await.overruns, 1);
    rig.run("go").await.stopped_by("budget.tokens");
    tokio::time::pause();
    tokio::time::advance(10 * MINUTE).await;
    tokio::time::resume();
    assert_eq!(rig.run("go").await.answer(), "done");
}

#[tokio::test]
async fn the_entry_agent_writes_up_from_what_was_kept_back() {
    let cases = [("tokens", "100k"), ("usd", "0.1"), ("model_calls", "20"), ("tool_calls", "20")];
    for (key, limit) in cases {
        let yaml = format!(
            "limits: {{repeats: 100}}; budget: {{{key}: {limit}}}; edges: [{{from: lead, to: worker}}]
             models: {{default: {{max_output_tokens: 2500, price: {{input: 1, output: 1}}}}}}
             agents: {{worker: {{prompt: worker, tools: [look]}}}}"
        );
        let ran =
            wired(&yaml, |request| match (request.prompt(), request.task(), request.turn()) {
                ("lead", _, 0) => wire_fan("delegate_to_worker", 2),
                ("lead", ..) => Response::say(format!("From {}", request.results()[0])),
                (_, "0", _) => Response::say("a finding"),
                _ => wire_fan("look", 1).usage(100, request.cap()),
            })
            .run("go")
            .await;
        assert_eq!(ran.stopped_by(&format!("budget.{key}")), "From a finding");
        assert!(ran.mock().tokens() <= 100_000);
    }
}

#[tokio::test]
async fn a_write_up_makes_no_calls_whatever_the_model_proposes() {
    let yaml = "budget: {model_calls: 20}; edges: [{from: lead, to: worker}]
        agents: {lead: {prompt: lead, tools: [mail]}}";
    let ran = wired(yaml, |request| match (request.prompt(), request.turn()) {
        ("lead", 0) => wire_fan("delegate_to_worker", 30),
        ("lead", _) => Response::calls([("mail", letter("hello")), ("look", json!({}))]),
        _ => wire_relay(request),
    })
    .run("go")
    .await;
    assert_eq!(ran.stopped_by("budget.model_calls").matches("worker[").count(), 18);
    assert_eq!((ran.mock().calls(), ran.effects.len()), (20, 0));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_fits_its_budget_exactly_is_completed() {
    let yaml = "budget: {model_calls: 22}; edges: [{from: lead, to: worker}]";
    let ran = scripted(yaml, opening(fan("delegate_to_worker", 20), SECOND)).run("go").await;
    has(ran.answer(), &["worker[19]"]);
}

#[tokio::test]
async fn a_write_up_that_cannot_afford_its_conversation_is_made_from_a_digest() {
    let yaml = "budget: {tokens: 50k}; models: {default: {max_output_tokens: 2000}}; edges: [{from: lead, to: worker}]";
    let ran = wired(yaml, |request| match (request.prompt(), request.tools().is_empty()) {
        ("lead", false) => wire_fan("delegate_to_worker", 40),
        ("lead", true) => Response::say(format!("Summary of {}", request.task().len())),
        _ => Response::say("a finding. ".repeat(100)).usage(100, 2000),
    })
    .run("go")
    .await;
    has(ran.stopped_by("budget.tokens"), &["Summary of"]);
    has(ran.requests("lead")[1].task(), &["go", "a finding.", "The rest is cut"]);
    assert!(ran.mock().tokens() <= 50_000);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_the_pool_cannot_reserve_for_is_cut_and_the_task_goes_on() {
    let yaml = "budget: {tokens: 50k}; tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t]}}";
    let script =
        |turn: &remuda::Turn| if turn.number() == 0 { fan("t", 1) } else { Step::say("done") };
    let ran = scripted(yaml, script).t(|_, _: &str| Ok("x".repeat(60_000))).run("go").await;
    assert_eq!(ran.answer(), "done");
    has(&ran.calls("lead")[0].content, &["Cut at byte 2", "read_more"]);
}

#[tokio::test(start_paused = true)]
async fn a_supervisor_that_fails_keeps_what_its_delegates_found() {
    let script = |turn: &remuda::Turn| match (turn.agent(), turn.number()) {
        ("lead", 1) => Step::fail(400),
        _ => relay(turn),
    };
    let ran = scripted("edges: [{from: lead, to: worker}]", script).run("go").await;
    assert_eq!(ran.ended(Status::Failed, "400"), "worker[go]");
}
