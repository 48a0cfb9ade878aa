//! The three wire formats, each against a server that refuses what its vendor does.

use remuda::{Agent, EventKind, Status, Usd};
use remuda_mock::{Mock, Request, Response};
use serde_json::{Value, json};

use super::{crashes::up_to, support::*};

pub(super) const FORMATS: [&str; 3] = ["openai-chat", "openai-responses", "anthropic"];
const LOOKER: &str = "agents: {lead: {prompt: lead, tools: [look]}}";

/// Reasons and looks in each of so many turns, and then answers.
fn looking(turns: usize) -> impl Fn(&Request) -> Response {
    move |request| match request.turn() {
        turn if turn < turns => Response::call("look", task(turn)).thinking("Hm, \"é\"\n😀."),
        _ => Response::say("done"),
    }
}

fn reasons(request: &Request) -> usize {
    request.body.to_string().matches("Hm, ").count()
}

#[tokio::test]
async fn a_team_delegates_and_calls_tools_with_its_reasoning_going_back() {
    for (format, stream) in FORMATS.into_iter().flat_map(|format| [(format, true), (format, false)])
    {
        let yaml = format!(
            "models: {{default: {{provider: {format}, stream: {stream}}}}}
            agents: {{worker: {{prompt: worker, tools: [look]}}}}; edges: [{{from: lead, to: worker}}]"
        );
        let ran = wired(&yaml, |request| match (request.prompt(), request.turn()) {
            ("lead", 0) => wire_fan("delegate_to_worker", 2).thinking("Hm, two."),
            ("worker", 0 | 1) => looking(2)(request),
            _ => wire_relay(request).thinking("So."),
        });
        let ran = ran.run("go").await;
        assert_eq!(ran.answer(), "lead[worker[seen]|worker[seen]]", "{format}");
        assert_eq!(
            (ran.usage.tokens(), ran.usage.estimated, ran.overruns),
            (ran.mock().tokens(), false, 0),
            "{format}"
        );
        assert!(ran.usage.reasoning_tokens > 0 && ran.usage.model_calls == 8, "{format}");
        assert!(
            ran.mock().requests().iter().all(|request| reasons(request) == request.turn()),
            "{format}"
        );
    }
}

#[tokio::test]
async fn the_pool_holds_in_every_format_when_all_input_is_written_to_the_cache() {
    for format in FORMATS {
        let yaml = format!(
            "models: {{default: {{provider: {format}, max_output_tokens: 16, price: {{input: 1, output: 1, cache_write: 20}}}}}}
            budget: {{usd: 1}}; {LOOKER}"
        );
        // A token for every byte is the most that a tokenizer can count.
        let dear = |request: &Request| {
            looking(1)(request).usage(request.bytes, 16).cached(0, request.bytes)
        };
        let ran = wired(&yaml, dear).batch(100).await;
        ran.stopped_by("budget.usd");
        let billed: u64 =
            ran.mock().requests().iter().map(|request| request.bytes * 20_000 + 16_000).sum();
        assert_eq!((ran.usage.usd.nanos, ran.overruns), (billed, 0), "{format}");
        assert!(
            (Usd::new(0.8)..=Usd::new(1.0)).contains(&ran.usage.usd),
            "{format}: {}",
            ran.usage.usd
        );
    }
}

#[tokio::test]
async fn cache_reads_and_writes_have_their_own_prices() {
    // The keys, and the millionths of a dollar for 100 tokens uncached, 200 read, 400 written and 10 out.
    let cases = [
        ("provider: openai-chat", "", 720.0),
        ("provider: openai-chat, preset: openai", "", 820.0),
        ("provider: openai-responses, preset: openai", "cache_read: 0.1, cache_write: 1", 540.0),
        ("provider: anthropic", "cache_read: 0.1", 640.0),
        ("provider: anthropic, cache: 1h", "", 1120.0),
    ];
    for (keys, price, millionths) in cases {
        let yaml =
            format!("models: {{default: {{{keys}, price: {{input: 1, output: 2, {price}}}}}}}");
        let ran =
            wired(&yaml, |_| Response::say("a").usage(700, 10).cached(200, 400)).run("go").await;
        let usage = ran.usage;
        assert_eq!(
            (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens),
            (700, 200, 400)
        );
        assert_eq!(usage.usd, Usd::new(millionths / 1e6), "{keys}");
    }
}

#[tokio::test]
async fn each_request_reads_from_anthropics_cache_all_that_the_one_before_held() {
    let team = |cache| {
        wired(
            &format!("models: {{default: {{provider: anthropic, {cache}}}}}; {LOOKER}"),
            looking(4),
        )
        .build()
    };
    let rig = team("");
    let usage = picked!(rig.run("one").await, "lead", ModelReplied { usage } => *usage);
    assert_eq!((usage.len(), usage[0].cache_read_tokens), (5, 0));
    let blocks = |request: &Request| {
        request.body["messages"].to_string().replace(r#""cache_control":{"type":"ephemeral"},"#, "")
    };
    for (pair, usage) in rig.mock().requests().windows(2).zip(&usage[1..]) {
        assert!(blocks(&pair[1]).starts_with(blocks(&pair[0]).trim_end_matches(']')));
        assert!(
            usage.cache_read_tokens > usage.cache_write_tokens && usage.cache_write_tokens > 0,
            "{usage:?}"
        );
    }
    let another = picked!(rig.run("two").await, "lead", ModelReplied { usage } => *usage);
    assert!(another[0].cache_read_tokens > 0, "tasks share the tools and the prompt");
    let uncached = team("cache: none").run("one").await.usage;
    assert_eq!((uncached.cache_read_tokens, uncached.cache_write_tokens), (0, 0));
}

#[tokio::test]
async fn reasoning_survives_a_resume_from_stored_events() {
    for format in FORMATS {
        let team =
            || wired(&format!("models: {{default: {{provider: {format}}}}}; {LOOKER}"), looking(3));
        let whole = team().run("go").await;
        let kept = up_to(&whole, |kind| matches!(kind, EventKind::CallFinished { .. }));
        let stored: Vec<_> = serde_json::from_str(&json!(kept).to_string()).unwrap();
        let ran = team().after(&whole.run, &stored).resume(&whole.run, Default::default()).await;
        assert_eq!(ran.answer(), "done");
        let first = &ran.mock().requests()[0];
        assert_eq!(first.body, whole.mock().requests()[first.turn()].body, "{format}");
        assert!(reasons(first) > 0);
    }
}

#[tokio::test]
async fn reasoning_goes_neither_with_a_handoff_nor_to_a_fallback() {
    for (first, second) in
        FORMATS.into_iter().flat_map(|first| FORMATS.map(|second| (first, second)))
    {
        let yaml = format!(
            "models: {{default: {{provider: {first}, retries: 0, fallback: spare}}, spare: {{provider: {second}}}}}
            agents: {{lead: {{prompt: lead, tools: [look]}}, heir: {{prompt: heir, model: spare}}}}
            edges: [{{from: lead, to: heir, kind: handoff, history: true}}]"
        );
        let ran = wired(&yaml, |request| match (request.prompt(), request.turn()) {
            ("lead", 0) => Response::call("look", "{broken").thinking("Hm, first."),
            _ if request.body["model"] == "default" => Response::status(500, "down"),
            ("lead", _) => {
                Response::call("handoff_to_heir", task("take it")).thinking("Hm, second.")
            }
            _ => Response::say("done"),
        });
        let ran = ran.run("go").await;
        assert_eq!(ran.answer(), "done");
        let seen: Vec<_> = ran
            .mock()
            .requests()
            .iter()
            .map(|request| (request.turn(), reasons(request)))
            .collect();
        assert_eq!(seen, [(0, 0), (1, 1), (1, 0), (2, 0)], "{first} to {second}");
    }
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Finding {
    line: u8,
    note: Option<String>,
}

#[tokio::test]
async fn a_typed_answer_is_asked_for_natively_and_repaired_at_a_charge() {
    for format in FORMATS {
        let ran = wired(&format!("models: {{default: {{provider: {format}}}}}"), |request| {
            Response::say(
                json!({"line": if request.turn() == 0 { 300 } else { 3 }, "note": null})
                    .to_string(),
            )
        });
        let ran = ran.agent("lead", Agent::llm("lead").returns::<Finding>()).run("go").await;
        assert_eq!(ran.answer_as(), Ok(Finding { line: 3, note: None }));
        assert_eq!((ran.usage.model_calls, ran.usage.tokens()), (2, ran.mock().tokens()));
        for request in ran.mock().requests() {
            assert_eq!(request.schema().unwrap()["required"], json!(["line", "note"]), "{format}");
        }
    }
}

const COUNT: &str = "{type: object, properties: {n: {type: integer}}, required: [n]}";

#[tokio::test]
async fn an_edges_schema_goes_beside_tools_only_where_that_is_known_to_work() {
    let cases = [
        ("", "[]", true),
        ("", "[look]", false),
        ("preset: openai", "[look]", true),
        ("structured_output: true", "[look]", true),
        ("structured_output: false", "[]", false),
    ];
    for (keys, tools, is_sent) in cases {
        let yaml = format!(
            "models: {{default: {{{keys}}}}}; agents: {{worker: {{prompt: worker, tools: {tools}}}}}
            edges: [{{from: lead, to: worker, returns: {COUNT}}}]"
        );
        let ran = wired(&yaml, |request| {
            if request.prompt() == "lead" {
                wire_relay(request)
            } else {
                Response::say(r#"{"n": 1}"#)
            }
        });
        let ran = ran.run("go").await;
        assert_eq!(ran.requests("worker")[0].schema().is_some(), is_sent, "{keys} {tools}");
        assert_eq!(ran.requests("lead")[0].schema(), None);
    }
}

#[tokio::test]
async fn a_server_that_refuses_a_schema_is_asked_without_it_unless_the_team_insists() {
    let team = |keys| {
        let yaml = format!(
            "models: {{default: {{retries: 0, {keys}}}}}; agents: {{lead: {{prompt: p, returns: {COUNT}}}}}"
        );
        wired(&yaml, |request| match request.schema() {
            Some(_) => Response::status(400, "this type is unavailable"),
            None => Response::say(r#"{"n": 1}"#),
        })
        .build()
    };
    let rig = team("");
    for calls in [2, 1] {
        let ran = rig.run("go").await;
        assert_eq!((ran.answer(), ran.usage.model_calls), (r#"{"n":1}"#, calls));
    }
    team("structured_output: true").run("go").await.ended(Status::Failed, "unavailable");
}

#[tokio::test]
async fn fields_and_headers_pass_through() {
    let yaml = format!(
        "models: {{default: {{provider: anthropic, api_key_env: CARGO_PKG_NAME, headers: {{X-Title: Tests}},
        'headers_env': {{X-Tenant: CARGO_PKG_LICENSE}}, extra: {{top_k: 5, output_config: {{effort: low}}}}}}}}
        agents: {{lead: {{prompt: p, returns: {COUNT}}}}}"
    );
    let echo =
        |request: &Request| Response::status(403, format!("{:?}", request.headers["x-tenant"]));
    let ran = wired(&yaml, echo).run("go").await;
    ran.ended(Status::Failed, "[key]");
    lacks(&json!(ran.events).to_string(), env!("CARGO_PKG_LICENSE"));
    let Request { headers, body, .. } = &ran.mock().requests()[0];
    let sent = ["x-api-key", "x-title", "x-tenant"].map(|name| headers[name].to_str().unwrap());
    assert_eq!(sent, [env!("CARGO_PKG_NAME"), "Tests", env!("CARGO_PKG_LICENSE")]);
    assert_eq!((&body["top_k"], &body["output_config"]["effort"]), (&json!(5), &json!("low")));
    assert!(body["output_config"]["format"].is_object() && !headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_budget_for_thinking_stays_below_a_cap_that_the_pool_lowered() {
    for (pool, budget) in [(9000, json!(4000)), (2400, json!(1024)), (1000, Value::Null)] {
        let yaml = format!(
            "budget: {{tokens: {pool}}}
            models: {{default: {{provider: anthropic, extra: {{thinking: {{type: enabled, budget_tokens: 4000}}}}}}}}"
        );
        let ran = wired(&yaml, wire_relay).run("go").await;
        assert_eq!(
            (ran.answer(), &ran.mock().requests()[0].body["thinking"]["budget_tokens"]),
            ("lead[go]", &budget)
        );
    }
}

#[tokio::test]
async fn presets_bring_their_paths_headers_and_fields() {
    let mock = Mock::start(looking(1));
    let host = mock.url().replace("/v1", "");
    let cases = [
        ("preset: azure", "", "/openai/v1/chat/completions", "api-key", "max_completion_tokens"),
        (
            "preset: azure, provider: openai-responses",
            "/",
            "/openai/v1/responses",
            "api-key",
            "max_output_tokens",
        ),
        (
            "preset: gemini",
            "/v1",
            "/v1/chat/completions",
            "authorization",
            "skip_thought_signature_validator",
        ),
        (
            "preset: openrouter, provider: anthropic",
            "/v1",
            "/v1/messages",
            "authorization",
            "max_tokens",
        ),
        ("provider: anthropic", "", "/v1/messages", "x-api-key", "max_tokens"),
    ];
    for (keys, path, target, header, field) in cases {
        let yaml = format!(
            "models: {{default: {{{keys}, model: m, base_url: '{host}{path}', api_key_env: CARGO_PKG_NAME}}}}; {LOOKER}"
        );
        assert_eq!(Plan::new(&yaml, ".".as_ref()).run("go").await.answer(), "done");
        let request = mock.requests().pop().unwrap();
        assert_eq!(
            (&*request.target, request.headers.contains_key(header)),
            (target, true),
            "{keys}"
        );
        has(&request.body.to_string(), &[field]);
    }
}

#[tokio::test]
async fn a_draft_holds_the_text_so_far_of_whoever_may_answer() {
    for (format, kind) in FORMATS.into_iter().zip(["handoff", "next", "handoff"]) {
        let yaml = format!(
            "models: {{default: {{provider: {format}}}}}
            edges: [{{from: lead, to: worker}}, {{from: lead, to: heir, kind: {kind}}}]"
        );
        let rig = wired(&yaml, move |request| {
            let slowly =
                |text: &str| Response::say(text.repeat(30)).thinking("hidden").every(SECOND / 200);
            match (request.prompt(), request.turn(), kind) {
                ("lead", 0, _) => Response::call("delegate_to_worker", task("hidden")),
                ("lead", _, "handoff") => Response::call("handoff_to_heir", task("hidden")),
                ("lead", ..) => Response::say("\"é\"\n"),
                ("worker", ..) => slowly("hidden"),
                _ => slowly("\"é\"\n"),
            }
        })
        .build();
        let new = rig.engine.run("go");
        let (draft, run) = (new.draft(), new.start());
        until("a part of the answer", || {
            lacks(&draft.text(), "hidden");
            draft.text().starts_with("\"é\"\n\"é\"\n")
        })
        .await;
        assert_eq!((rig.wait(&run).await.answer().len(), draft.text()), (150, String::new()));
    }
}

#[tokio::test]
async fn a_draft_shows_nothing_that_an_edge_would_withhold() {
    for (clearance, is_cleared) in [("secret", true), ("confidential", false)] {
        let yaml = format!(
            "agents: {{heir: {{prompt: heir, tools: [vault]}}}}
            edges: [{{from: lead, to: heir, kind: handoff, clearance: {clearance}}}]"
        );
        let rig = wired(&yaml, |request| match (request.prompt(), request.turn()) {
            ("heir", 1) => Response::say("It is hunter2. ".repeat(10)).every(SECOND / 200),
            _ => wire_relay(request),
        })
        .build();
        let new = rig.engine.run("go");
        let (draft, run) = (new.draft(), new.start());
        let shown = until("the draft", || draft.text().contains("hunter2"));
        let is_shown = tokio::select! { () = shown => true, _ = run.report() => false };
        let is_given = rig.wait(&run).await.output.is_some();
        assert_eq!((is_shown, is_given), (is_cleared, is_cleared));
    }
}

#[tokio::test]
async fn a_schema_that_providers_refuse_is_sent_in_a_form_that_they_take_and_still_checked_whole() {
    let by_id = json!({"properties": {"id": {"type": "integer"}}, "required": ["id"]});
    let by_tags = json!({
        "properties": {"tags": {"type": "array"}, "id": {"$ref": "#/oneOf/0/properties/id"}},
        "required": ["tags"],
    });
    let parameters = json!({"type": "object", "oneOf": [by_id, {"$ref": "#/$defs/tags"}], "$defs": {"tags": by_tags}});
    for (format, preset) in FORMATS.into_iter().zip(["openai", "llama-cpp", "anthropic"]) {
        let yaml = format!(
            "models: {{default: {{provider: {format}, preset: {preset}}}}}
            tools: {{find: {{command: [cat], description: d, effect: read, parameters: {parameters} }}}}
            agents: {{lead: {{prompt: lead, tools: [find]}}}}"
        );
        let ran = wired(&yaml, |request| match request.turn() {
            0 => Response::call("find", json!({})),
            1 => Response::call("find", json!({"id": 7})),
            _ => Response::say("done"),
        });
        let ran = ran.run("go").await;
        assert_eq!((ran.answer(), ran.usage.tool_calls), ("done", 1), "{format}");
        let request = &ran.mock().requests()[0];
        let sent = request.parameters()[0];
        has(sent["description"].as_str().unwrap(), &[r#""required":["id"]"#]);
        let target = sent["properties"]["id"]["anyOf"][1]["$ref"].as_str().unwrap();
        assert_eq!(sent.pointer(&target[1..]), Some(&json!({"type": "integer"})));
        assert_eq!(sent["properties"]["tags"].get("items").is_some(), preset == "openai");
    }
}

/// Whether each result in a request to Anthropic is marked as an error.
fn errors(request: &Request) -> Vec<bool> {
    let messages = request.body["messages"].as_array().unwrap();
    let blocks = messages.iter().flat_map(|message| message["content"].as_array().unwrap());
    let results = blocks.filter(|block| block["type"] == "tool_result");
    results.map(|result| result["is_error"] == true).collect()
}

#[tokio::test]
async fn anthropic_is_told_which_calls_failed_after_a_resume_and_a_handoff_too() {
    for first in FORMATS {
        let yaml = format!(
            "models: {{default: {{provider: {first}}}, spare: {{provider: anthropic}}}}
            agents: {{lead: {{prompt: lead, tools: [look]}}, heir: {{prompt: heir, model: spare}}}}
            edges: [{{from: lead, to: heir, kind: handoff, history: true}}]"
        );
        let team = || {
            wired(&yaml, |request| match (request.prompt(), request.turn()) {
                ("lead", 0) => Response::calls([("look", "{}"), ("no_such_tool", "{}")]),
                ("lead", _) => Response::call("handoff_to_heir", task("take it")),
                _ => Response::say("done"),
            })
        };
        let whole = team().run("go").await;
        assert_eq!(errors(&whole.requests("heir")[0]), [false, true, false], "{first}");
        for stop in [
            |kind: &EventKind| matches!(kind, EventKind::CallFinished { .. }),
            |kind: &EventKind| matches!(kind, EventKind::TaskSent { parent: Some(_), .. }),
        ] {
            let kept = json!(up_to(&whole, stop)).to_string();
            let stored: Vec<_> = serde_json::from_str(&kept).unwrap();
            let ran =
                team().after(&whole.run, &stored).resume(&whole.run, Default::default()).await;
            assert_eq!(errors(&ran.requests("heir")[0]), [false, true, false], "{first}");
        }
    }
}

/// A turn that pauses in a search of the provider's own.
fn paused() -> Response {
    let searching =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}});
    Response::raw_stream([
        json!({"type": "content_block_start", "content_block": {"type": "text", "text": "Searching."}}),
        json!({"type": "content_block_start", "content_block": searching}),
        json!({"type": "content_block_delta", "delta": {"partial_json": r#"{"query":"tea"}"#}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ])
}

#[tokio::test]
async fn a_paused_turn_is_sent_back_as_it_came_and_counts_as_a_turn() {
    let yaml = "models: {default: {provider: anthropic}}; limits: {turns: 3}";
    let team =
        || wired(yaml, |request| if request.turn() < 2 { paused() } else { Response::say("done") });
    let whole = team().run("go").await;
    assert_eq!((whole.answer(), whole.told("lead").len()), ("done", 0));
    let sent = &whole.mock().requests()[1].body;
    let [_, reply] = &sent["messages"].as_array().unwrap()[..] else { panic!("{sent}") };
    assert_eq!(reply["content"][1]["input"], json!({"query": "tea"}));

    let kept = up_to(&whole, |kind| matches!(kind, EventKind::ModelReplied { .. }));
    let ran = team().after(&whole.run, kept).resume(&whole.run, Default::default()).await;
    assert_eq!((ran.answer(), &ran.mock().requests()[0].body), ("done", sent));
    wired(yaml, |_| paused()).run("go").await.stopped_by("limits.turns");
}

#[tokio::test]
async fn a_fallback_is_told_to_go_on_from_another_models_pause() {
    for spare in FORMATS {
        let yaml = format!(
            "models: {{default: {{provider: anthropic, retries: 0, fallback: spare}}, spare: {{provider: {spare}}}}}"
        );
        let ran = wired(&yaml, |request| match request.turn() {
            0 => paused(),
            _ if request.body["model"] == "default" => Response::status(500, "down"),
            _ => Response::say(request.messages().last().unwrap()["content"].as_str().unwrap()),
        });
        assert_eq!(ran.run("go").await.answer(), "Go on with the task.", "{spare}");
    }
}

#[tokio::test]
async fn anthropic_is_told_once_to_go_on_when_it_says_nothing_after_a_result() {
    for answer in ["done", ""] {
        let yaml = format!("models: {{default: {{provider: anthropic}}}}; {LOOKER}");
        let ran = wired(&yaml, move |request| match request.turn() {
            0 => Response::call("look", "{}"),
            1 => Response::say(""),
            _ => Response::say(answer),
        });
        let ran = ran.run("go").await;
        assert_eq!((ran.answer(), ran.usage.model_calls), (answer, 3));
    }
}
