//! Anthropic's Messages and Responses, where a server does what the strict one never does.

use remuda_team::Provider::{self, Anthropic, OpenaiChat, OpenaiResponses};
use remuda_types::{Finish, Image, Message, ToolCall};

use super::*;
use crate::{Billed, FailureKind, Retry, checked_image};

const FORMATS: [Provider; 3] = [OpenaiChat, OpenaiResponses, Anthropic];
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

fn on(provider: Provider, mock: &Mock) -> Task {
    Task::of(&ModelSpec { provider, ..spec(mock.url()) })
}

async fn hear(provider: Provider, response: Response) -> Outcome {
    on(provider, &Mock::start(move |_| response.clone())).attempt().await
}

fn begun(usage: Value) -> Value {
    json!({"type": "message_start", "message": {"usage": usage}})
}

fn block(start: Value) -> Value {
    json!({"type": "content_block_start", "index": 0, "content_block": start})
}

fn input(piece: &str) -> Value {
    json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": piece}})
}

fn stopped(reason: Option<&str>, usage: Value) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
}

#[tokio::test]
async fn anthropics_counts_are_running_totals_that_leave_the_cache_out() {
    let first = json!({"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": null, "output_tokens": 1});
    let done = |usage| stopped(Some("end_turn"), usage);
    let cases = [
        (
            vec![stopped(None, json!({"output_tokens": 4})), done(json!({"output_tokens": 9}))],
            Some((105, 9, 0)),
        ),
        (
            vec![done(
                json!({"input_tokens": 7, "cache_creation_input_tokens": 20, "output_tokens": 9}),
            )],
            Some((127, 9, 20)),
        ),
        (vec![done(json!({"input_tokens": 0, "output_tokens": 9}))], Some((105, 9, 0))),
        (vec![done(Value::Null)], None),
    ];
    for (rest, expected) in cases {
        let events = [begun(first.clone()), block(json!({"type": "text", "text": "a"}))]
            .into_iter()
            .chain(rest);
        let Completion { reply, tokens } =
            hear(Anthropic, Response::raw_stream(events)).await.unwrap();
        assert_eq!(
            (&*reply.text, tokens.map(|count| (count.input, count.output, count.cache_write))),
            ("a", expected)
        );
    }
}

#[tokio::test]
async fn a_call_that_was_cut_is_marked() {
    let used = json!({"type": "tool_use", "id": "a", "name": "look", "input": {}});
    let streamed = |piece, reason| {
        Response::raw_stream([
            block(used.clone()),
            input(piece),
            stopped(Some(reason), Value::Null),
        ])
    };
    let item = |arguments: &str| json!([{"type": "function_call", "call_id": "a", "name": "look", "arguments": arguments}]);
    let at_cap = json!({"input_tokens": 1, "output_tokens": 1000});
    let cases = [
        (Anthropic, streamed("", "tool_use"), "look{}", Finish::Done),
        (Anthropic, streamed("", "max_tokens"), "look{}!", Finish::Length),
        (Anthropic, streamed("{\"a", "max_tokens"), "look{\"a!", Finish::Length),
        (Anthropic, streamed("{\"a\":1}", "max_tokens"), "look{\"a\":1}", Finish::Length),
        (Anthropic, streamed("", "pause_turn"), "look{}", Finish::Paused),
        (
            Anthropic,
            Response::raw_json(json!({"content": [used], "stop_reason": "max_tokens"})),
            "look{}!",
            Finish::Length,
        ),
        (
            OpenaiResponses,
            Response::raw_json(json!({"status": "incomplete", "output": item("{\"a")})),
            "look{\"a!",
            Finish::Length,
        ),
        (
            OpenaiResponses,
            Response::raw_json(
                json!({"status": "completed", "output": item("{}"), "usage": at_cap}),
            ),
            "look{}!",
            Finish::Length,
        ),
        (
            OpenaiResponses,
            Response::raw_stream([
                json!({"type": "response.completed", "response": {"output": item("")}}),
            ]),
            "look",
            Finish::Done,
        ),
    ];
    for (provider, response, call, finish) in cases {
        let reply = hear(provider, response).await.unwrap().reply;
        assert_eq!((calls(&reply), reply.finish), (vec![call.to_owned()], finish));
    }
}

#[tokio::test]
async fn each_providers_errors_are_read_by_its_own_rules() {
    use {FailureKind::*, Retry::*};
    let error = |kind: &str, message: &str| json!({"type": "error", "error": {"type": kind, "message": message}});
    let failed = |code: &str| {
        let response = json!({"error": {"code": code, "message": "no"}, "usage": {"input_tokens": 5, "output_tokens": 1}});
        Response::raw_stream([json!({"type": "response.failed", "response": response})])
    };
    let bare = json!({"type": "response.failed", "response": {"status": "failed", "error": null, "usage": null}});
    let cause = json!({"type": "error", "error": {"code": "rate_limit_exceeded"}});
    let capped = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let full = [
        begun(json!({"input_tokens": 5})),
        stopped(Some("model_context_window_exceeded"), json!({"output_tokens": 1})),
    ];
    let counted = Billed::Reported(Tokens::new(5, 1));
    let cases = [
        (
            Anthropic,
            Response::status(529, error("overloaded_error", "")),
            Status(529),
            Backoff,
            Billed::Nothing,
        ),
        (Anthropic, Response::status(429, capped), Status(429), Never, Billed::Nothing),
        (
            Anthropic,
            Response::status(400, error("invalid_request_error", "prompt is too long: 9 > 8")),
            Overflow,
            Never,
            Billed::Nothing,
        ),
        (
            Anthropic,
            Response::status(413, error("request_too_large", "")),
            Overflow,
            Never,
            Billed::Nothing,
        ),
        (
            Anthropic,
            Response::raw_stream([error("overloaded_error", "")]),
            Status(529),
            Backoff,
            Billed::Unknown,
        ),
        (
            Anthropic,
            Response::raw_stream([error("permission_error", "")]),
            Status(403),
            Never,
            Billed::Unknown,
        ),
        (Anthropic, Response::raw_stream(full), Overflow, Never, counted),
        (Anthropic, Response::raw_stream([input("{")]), Broken, Backoff, Billed::Unknown),
        (Anthropic, Response::raw_json(json!({"choices": []})), Broken, Backoff, Billed::Unknown),
        (Anthropic, Response::say("a long reply").broken(), Broken, Backoff, Billed::Unknown),
        (
            OpenaiResponses,
            Response::raw_stream([bare.clone(), cause]),
            Status(429),
            Backoff,
            Billed::Unknown,
        ),
        (OpenaiResponses, Response::raw_stream([bare]), Broken, Backoff, Billed::Unknown),
        (OpenaiResponses, failed("server_error"), Broken, Backoff, counted),
        (OpenaiResponses, failed("rate_limit_exceeded"), Status(429), Backoff, counted),
        (OpenaiResponses, failed("server_is_overloaded"), Status(503), Backoff, counted),
        (OpenaiResponses, failed("bio_policy"), Status(400), Never, counted),
        (OpenaiResponses, failed("invalid_base64_image"), Status(400), Never, counted),
        (
            Anthropic,
            Response::raw_stream([error("invalid_request_error", "")]),
            Status(400),
            Never,
            Billed::Unknown,
        ),
        (OpenaiResponses, failed("context_length_exceeded"), Overflow, Never, counted),
        (
            OpenaiResponses,
            Response::raw_stream([json!({"type": "error", "code": "insufficient_quota"})]),
            Broken,
            Never,
            Billed::Unknown,
        ),
        (
            OpenaiResponses,
            Response::raw_json(json!({"status": "queued", "output": []})),
            Broken,
            Backoff,
            Billed::Unknown,
        ),
        (OpenaiResponses, Response::say("a long reply").broken(), Broken, Backoff, Billed::Unknown),
    ];
    for (provider, response, kind, retry, billed) in cases {
        let failure = hear(provider, response).await.unwrap_err();
        assert_eq!(
            (failure.kind, failure.retry, failure.billed),
            (kind, retry, billed),
            "{failure}"
        );
    }
}

#[tokio::test]
async fn a_stop_reason_means_the_same_in_each_format_and_a_refused_reply_has_no_calls() {
    let used = json!({"type": "tool_use", "id": "a", "name": "look", "input": {"n": 1}});
    let called = json!({"type": "function_call", "name": "look", "arguments": "{\"n\":1}"});
    for (reason, expected) in [
        ("pause_turn", Ok((Finish::Paused, 1))),
        ("max_tokens", Ok((Finish::Length, 1))),
        ("refusal", Ok((Finish::Refused, 0))),
        ("content_filter", Ok((Finish::Refused, 0))),
        ("sensitive", Ok((Finish::Refused, 0))),
        ("network_error", Err(FailureKind::Broken)),
        ("model_context_window_exceeded", Err(FailureKind::Overflow)),
    ] {
        let details = json!({"reason": reason});
        let responses = [
            whole(json!({"tool_calls": [called]}), reason),
            Response::raw_json(
                json!({"status": "incomplete", "incomplete_details": details, "output": [called]}),
            ),
            Response::raw_json(json!({"content": [used], "stop_reason": reason})),
        ];
        for (provider, response) in FORMATS.into_iter().zip(responses) {
            let heard = hear(provider, response).await.map_err(|failure| failure.kind);
            let heard = heard.map(|it| (it.reply.finish, it.reply.calls.len()));
            assert_eq!(heard, expected, "{reason} in {provider:?}");
        }
    }
}

#[tokio::test]
async fn an_error_within_a_stream_is_retried_after_the_wait_that_the_server_asks_for() {
    let late = |error: Value| Response::raw_stream([json!({"type": "error", "error": error})]);
    let limited = |message: &str| late(json!({"code": "rate_limit_exceeded", "message": message}));
    let after = |millis| Retry::After(Duration::from_millis(millis));
    for (response, retry) in [
        (late(json!({"type": "overloaded_error"})).header("Retry-After", 7), after(7000)),
        (limited("Please try again in 9s.").header("retry-after-ms", 250), after(250)),
        (limited("Please try again in 1.5s."), after(1500)),
        (limited("Please try again in 20ms."), after(20)),
        (limited("Please retry after 3 seconds."), after(3000)),
        (limited("Please try again in 1 moment."), Retry::Backoff),
        (late(json!({"code": 429, "details": [{"retryDelay": "4s"}]})), after(4000)),
        (late(json!({"type": "permission_error"})).header("retry-after", 7), Retry::Never),
    ] {
        for provider in FORMATS {
            let failure = hear(provider, response.clone()).await.unwrap_err();
            assert_eq!(failure.retry, retry, "{provider:?}: {response:?}");
        }
    }
    let served = hear(Anthropic, Response::say("a").header("retry-after", 7)).await;
    assert_eq!(served.unwrap().reply.text, "a");
}

#[tokio::test]
async fn reasoning_goes_back_as_it_came_and_where_it_stood() {
    let blocks = json!([
        {"type": "redacted_thinking", "data": "a/+="}, {"type": "text", "text": "é"},
        {"type": "redacted_thinking", "data": "b"}, {"type": "tool_use", "id": "a", "name": "look", "input": {"n": 1}},
        {"type": "text", "text": "and"},
    ]);
    let reply = json!({"content": blocks, "stop_reason": "tool_use"});
    let mock = Mock::start(move |request| {
        if request.turn() == 0 { Response::raw_json(&reply) } else { Response::say("a") }
    });
    let mut task = on(Anthropic, &mock);
    assert_eq!(task.turn("").await.text, "éand");
    task.turn("").await;
    assert_eq!(mock.requests()[1].body["messages"][1]["content"], blocks);
}

#[tokio::test]
async fn reasoning_that_no_longer_holds_is_dropped_once_it_is_refused() {
    let mock = Mock::start(|_| Response::say("a").thinking("Hm."));
    let mut task = on(Anthropic, &mock);
    task.turn("").await;
    task.conversation.push_user("and");
    task.conversation.offer(ToolDefinition {
        name: "new".into(),
        description: String::new(),
        parameters: json!({}),
    });
    assert_eq!(task.attempt().await.unwrap_err().kind, FailureKind::Mended(400));
    assert_eq!(task.attempt().await.unwrap().reply.text, "a");
}

#[tokio::test]
async fn any_history_is_taken_in_any_format_and_comes_back_whole_and_within_its_bound() {
    const PIECES: [&str; 8] = ["", " ", "a", "\"", "\\", "\n", "😀", "\"}]"];
    let mock = Mock::start(|_| Response::say("a"));
    for seed in 0..90 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
        };
        let mut task = on(FORMATS[seed as usize % 3], &mock);
        let (mut messages, mut images) = (task.conversation.messages(), 0);
        for turn in 0..6 {
            let call = |nth| ToolCall {
                id: format!("f.{turn}:{nth}"),
                name: text(random),
                arguments: text(random),
                ..Default::default()
            };
            let calls: Vec<_> = (0..(seed + turn) % 3).map(call).collect();
            messages.push(Message::Assistant(Arc::new(Reply {
                text: text(random),
                calls: calls.clone(),
                finish: Finish::Done,
                opaque: None,
            })));
            for call in &calls {
                let own = vec![
                    Image { media_type: "image/png".into(), data: PNG.into() };
                    random.usize(..3)
                ];
                images += own.len();
                messages.push(Message::Result {
                    call: call.id.clone(),
                    content: text(random).into(),
                    images: own.into(),
                    failed: random.bool(),
                });
            }
            messages.extend(
                (0..random.usize(usize::from(calls.is_empty())..3))
                    .map(|_| Message::User(text(random).into())),
            );
        }
        messages[1..].iter().for_each(|message| task.conversation.push(message));
        let bound = task.conversation.input_bound();
        let billed = task.attempt().await.unwrap().tokens.unwrap().input;
        assert_eq!(
            (mock.requests().pop().unwrap().images().len(), task.conversation.messages()),
            (images, messages),
            "seed {seed}"
        );
        assert!(billed <= bound, "seed {seed}");
    }
}

#[tokio::test]
async fn a_model_that_takes_no_images_is_told_of_them() {
    for (image_tokens, refusals) in [(Some(0), 0), (None, 1)] {
        let mock = Mock::start(|request| match request.images().len() {
            0 => Response::call("look", "{}"),
            _ => Response::status(500, "image input is not supported"),
        });
        let mut task = Task::of(&ModelSpec { image_tokens, ..spec(mock.url()) });
        let reply = Arc::new(task.attempt().await.unwrap().reply);
        task.conversation.push_reply(&reply);
        task.conversation.push_result(
            &reply.calls[0].id,
            "seen",
            &vec![Image { media_type: "image/png".into(), data: PNG.into() }].into(),
            false,
        );
        for _ in 0..refusals {
            assert_eq!(task.attempt().await.unwrap_err().kind, FailureKind::Mended(500));
        }
        task.attempt().await.unwrap();
        assert!(
            mock.requests().pop().unwrap().results()[0]
                .starts_with("seen\n[The result has 1 image")
        );
    }
}

#[test]
fn an_image_is_judged_by_its_bytes() {
    let wide = PNG.replacen("AAAAEAAAAB", "AAQAEAAAAB", 1);
    let cases = [
        (PNG, Ok("image/png")),
        ("not base 64", Err("base 64")),
        ("PHN2ZyB4bWxucz0iIi8+", Err("not a PNG")),
        (&wide, Err("pixels")),
        (&"A".repeat(6 << 20), Err("larger")),
    ];
    for (data, expected) in cases {
        match (
            checked_image(&Image { media_type: "image/jpeg".into(), data: data.into() }),
            expected,
        ) {
            (Ok(image), Ok(media_type)) => assert_eq!(&*image.media_type, media_type),
            (Err(why), Err(words)) => assert!(why.contains(words), "{why}"),
            (found, _) => panic!("{found:?} is not {expected:?}"),
        }
    }
}

#[test]
fn a_schema_is_sent_only_in_a_form_that_keeps_its_meaning() {
    let object = |a: Value, required: &[&str]| json!({"type": "object", "properties": {"a": a}, "required": required});
    let cases = [
        (
            object(json!({"type": "integer", "minimum": 1}), &["a"]),
            Some(json!({"type": "integer"})),
        ),
        (
            object(json!({"type": ["string", "null"]}), &[]),
            Some(json!({"type": ["string", "null"]})),
        ),
        (
            object(json!({"oneOf": [{"enum": ["x"]}]}), &["a"]),
            Some(json!({"anyOf": [{"enum": ["x"], "type": "string"}]})),
        ),
        (object(json!({"type": "string"}), &[]), None),
        (object(json!({"type": "string"}), &["a", "b"]), None),
        (object(json!({"type": "object"}), &["a"]), None),
        (object(json!({"type": "array"}), &["a"]), None),
        (object(json!({"$ref": "#"}), &["a"]), None),
        (json!({"type": "boolean"}), None),
    ];
    for (schema, a) in cases {
        let closed = a.map(|a| json!({"type": "object", "properties": {"a": a}, "required": ["a"], "additionalProperties": false}));
        assert_eq!(crate::shape::strict(&schema), closed, "{schema}");
    }
}

#[tokio::test]
async fn commentary_goes_back_to_its_model_and_is_no_part_of_an_answer() {
    let said = |phase: &str, text: &str| json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let ending = |output| Response::raw_json(json!({"status": "completed", "output": output}));
    let alone = ending(json!([said("commentary", "Looking.")]));
    assert_eq!(hear(OpenaiResponses, alone).await.unwrap().reply.text, "Looking.");

    let both = ending(json!([said("commentary", "Looking."), said("final_answer", "true")]));
    let mock = Mock::start(move |_| both.clone());
    let mut task = on(OpenaiResponses, &mock);
    assert_eq!(task.turn("").await.text, "true");
    task.conversation.push_user("And now?");
    task.turn("").await;
    let sent = &mock.requests()[1].body["input"];
    assert_eq!(
        (&sent[1], &sent[2]["phase"]),
        (&said("commentary", "Looking."), &json!("final_answer"))
    );
}
