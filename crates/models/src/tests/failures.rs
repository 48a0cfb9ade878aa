//! Errors, stalls and retries.

use super::*;
use crate::{
    Billed,
    FailureKind::{Broken, Connect, Overflow, Stalled, Status},
    Retry::{After, Backoff, Never},
};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn error(status: u16, error: Value) -> Response {
    Response::status(status, json!({"error": error}))
}

#[tokio::test]
async fn an_error_status_costs_nothing_and_says_when_to_retry() {
    let bare = |status| Response::status(status, "");
    let wait = |value| bare(429).header("retry-after", value);
    let dated =
        wait("Fri, 01 Jan 2021 00:00:09 GMT").header("date", "Fri, 01 Jan 2021 00:00:02 GMT");
    let saying = |status, message: &str| error(status, json!({"message": message}));
    let delayed = |delay: &str| {
        Response::status(429, json!([{"error": {"details": [{}, {"retryDelay": delay}]}}]))
    };
    let outgrown =
        "Limit 9, Requested 12. The input or output tokens must be reduced in order to run";
    let cases = [
        (delayed("17.5s"), Status(429), After(ms(17_500))),
        (delayed("17s").header("retry-after", 2), Status(429), After(ms(2000))),
        (delayed("0s"), Status(429), Backoff),
        (delayed("-1s"), Status(429), Backoff),
        (saying(429, outgrown), Overflow, Never),
        (
            saying(400, "The prompt (length 9) is longer than the maximum model length of 8"),
            Overflow,
            Never,
        ),
        (saying(400, "However, the model's context length is only 8 tokens"), Overflow, Never),
        (saying(400, "This model's maximum prompt length is 8"), Overflow, Never),
        (saying(400, "The tokens to keep are greater than the context length"), Overflow, Never),
        (saying(400, "Please reduce the length of the messages or completion"), Overflow, Never),
        (bare(400), Status(400), Never),
        (bare(408), Status(408), Backoff),
        (bare(409), Status(409), Backoff),
        (bare(529), Status(529), Backoff),
        (bare(307).header("location", "/elsewhere"), Status(307), Never),
        (bare(400).header("x-should-retry", true), Status(400), Backoff),
        (bare(500).header("x-should-retry", false), Status(500), Never),
        (Response::status(503, "cut off").broken(), Status(503), Backoff),
        (wait("1.5"), Status(429), After(ms(1500))),
        (wait("9").header("retry-after-ms", 250), Status(429), After(ms(250))),
        (dated, Status(429), After(ms(7000))),
        (wait("1e99"), Status(429), After(Duration::MAX)),
        (wait("-1"), Status(429), Backoff),
        (wait("soon"), Status(429), Backoff),
        (error(429, json!({"type": "insufficient_quota"})), Status(429), Never),
        (error(429, json!({"code": "project_spend_limit_exceeded"})), Status(429), Never),
        (error(429, json!({"message": "input token count per minute"})), Status(429), Backoff),
        (error(400, json!({"code": "context_length_exceeded"})), Overflow, Never),
        (error(500, json!({"type": "exceed_context_size_error"})), Overflow, Never),
    ];
    for (response, kind, retry) in cases {
        let (mock, mut task) = serve(response.clone());
        let failure = task.attempt().await.unwrap_err();
        let found = (failure.kind, failure.retry, failure.billed, mock.calls());
        assert_eq!(found, (kind, retry, Billed::Nothing, 1), "{response:?}");
    }
}

#[tokio::test]
async fn a_failure_after_200_may_have_been_billed() {
    let words = || delta(json!({"content": "a"}));
    let late = |error: Value| stream([words(), json!({"error": error})]);
    let megabyte = delta(json!({"content": "a".repeat(1 << 20)}));
    let cases = [
        (Response::say("half of this arrives").broken(), Broken, Backoff, "broke off"),
        (Response::raw_json(words()).broken(), Broken, Backoff, "broke off"),
        (Response::raw_stream([words()]), Broken, Backoff, "ended before"),
        (Response::raw_stream([ending("stop"), words()]), Broken, Backoff, "ended before"),
        (
            Response::raw_stream(["{\"choices\":", "[DONE]"]),
            Broken,
            Backoff,
            "not a chat completion",
        ),
        (stream([]), Broken, Backoff, "no reply"),
        (stream([words(), ending("error")]), Broken, Backoff, "reason `error`"),
        (
            stream([ending("function_call_filter: MALFORMED_FUNCTION_CALL")]),
            Broken,
            Backoff,
            "MALFORMED",
        ),
        (late(json!({"message": "later", "code": "429"})), Status(429), Backoff, "later"),
        (
            late(json!({"message": "later", "type": "too_many_requests"})),
            Status(429),
            Backoff,
            "later",
        ),
        (Response::raw_json(""), Broken, Backoff, "empty"),
        (Response::raw_json("<html>"), Broken, Backoff, "web page"),
        (Response::raw_json(json!({"choices": []})), Broken, Backoff, "no reply"),
        (error(200, json!("busy")), Broken, Backoff, "busy"),
        (Response::raw_bytes(["event: error\ndata: busy\n\n"]), Broken, Backoff, "busy"),
        (late(json!({"message": "no", "code": 403})), Status(403), Never, "200: no"),
        (late(json!({"code": "context_length_exceeded"})), Overflow, Never, "context_length"),
        (stream(vec![megabyte; 17]), Broken, Never, "16 MiB"),
        (Response::raw_json("{".repeat(17 << 20)), Broken, Never, "16 MiB"),
    ];
    for (response, kind, retry, words) in cases {
        let failure = ask(response).await.unwrap_err();
        assert!(failure.message.contains(words), "{words}: {failure}");
        assert_eq!((failure.kind, failure.retry, failure.billed), (kind, retry, Billed::Unknown));
    }
    let counted = json!({"error": "x", "usage": {"prompt_tokens": 5, "completion_tokens": 1}});
    let billed = ask(stream([words(), counted])).await.unwrap_err().billed;
    assert_eq!(billed, Billed::Reported(Tokens::new(5, 1)));
}

#[tokio::test]
async fn a_router_passes_on_the_words_of_its_provider() {
    for raw in ["no such model".into(), json!({"error": {"message": "no such model"}}).to_string()]
    {
        let routed = json!({"message": "Provider returned error", "metadata": {"raw": raw}});
        let failure = ask(error(400, routed)).await.unwrap_err();
        assert!(failure.message.ends_with("returned error: no such model"), "{failure}");
    }
}

#[tokio::test]
async fn a_refused_connection_costs_nothing() {
    // A port that is bound, so that it is nobody else's, but that does not listen.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let host = socket.local_addr().unwrap();
    let failure = Task::of(&spec(format!("http://{host}"))).attempt().await.unwrap_err();
    assert_eq!((failure.kind, failure.billed, failure.retry), (Connect, Billed::Nothing, Backoff));
    assert!(failure.message.starts_with(&format!("{host}: cannot connect")), "{failure}");
}

#[tokio::test]
async fn only_the_models_own_words_are_progress() {
    let slowly = |piece: Value| stream(vec![delta(piece); 30]).every(ms(30));
    let attempt = |response| {
        tokio::spawn(async {
            let (_mock, mut task) = serve(response);
            task.stall = ms(500);
            task.attempt().await.err().map(|failure| (failure.kind, failure.billed))
        })
    };
    let stalled = Some((Stalled("limits.stall"), Billed::Unknown));
    let cases = [
        (Response::hang(), stalled),
        (Response::say("a").silent(), stalled),
        (Response::raw_bytes(vec![" "; 30]).every(ms(30)), stalled),
        (slowly(json!({"content": "", "padding": "xx", "tool_calls": []})), stalled),
        (slowly(json!({"content": "a"})), None),
        (slowly(json!({"reasoning_content": "a"})), None),
        (slowly(json!({"tool_calls": [{"function": {"arguments": "a"}}]})), None),
        (Response::raw_stream([ending("stop")]).silent(), None),
    ];
    let running = cases.map(|(response, expected)| (attempt(response), expected));
    for (nth, (found, expected)) in running.into_iter().enumerate() {
        assert_eq!(found.await.unwrap(), expected, "case {nth}");
    }
}

#[tokio::test]
async fn dropping_an_attempt_closes_it_and_spares_the_conversation() {
    let until = async |mock: &Mock, open| {
        let reached = async {
            while mock.open_streams() != open {
                tokio::time::sleep(ms(5)).await;
            }
        };
        tokio::time::timeout(ms(10_000), reached).await.unwrap();
    };
    for response in [Response::hang(), Response::say("a").silent()] {
        let mock = Mock::start(move |request| match request.task() {
            "go" => response.clone(),
            task => Response::say(task),
        });
        let mut task = Task::of(&spec(mock.url()));
        tokio::select! {
            outcome = task.attempt() => panic!("{outcome:?}"),
            () = until(&mock, 1) => {}
        }
        until(&mock, 0).await;
        task.conversation.push_user("on");
        assert_eq!(task.turn("").await.text, "go\n\non");
    }
}

#[test]
fn delays_grow_spread_and_respect_the_server() {
    let cases = [
        (Backoff, 0, 0.0, Some(500)),
        (Backoff, 1, 1.0, Some(750)),
        (Backoff, u32::MAX, f64::NAN, Some(8000)),
        (After(ms(2000)), 3, -1.0, Some(2000)),
        (After(ms(2000)), 0, 1.0, Some(2500)),
        (After(ms(120_000)), 0, 0.0, Some(120_000)),
        (After(ms(120_001)), 0, 0.0, None),
        (After(Duration::MAX), 0, 1.0, None),
        (Never, 0, 0.0, None),
    ];
    for (retry, retries, random, expected) in cases {
        let failure =
            Failure { message: String::new(), kind: Broken, billed: Billed::Unknown, retry };
        assert_eq!(failure.delay(retries, random), expected.map(ms));
    }
}

/// Cargo sets these variables for tests, which cannot set any themselves.
#[tokio::test]
async fn the_key_is_required_sent_and_never_shown() {
    let key = env!("CARGO_PKG_NAME");
    let echo = format!("bad key {key}\u{1b}[2J\n{}", "é".repeat(5000));
    let (mock, mut keyless) = serve(error(401, json!({"message": echo})));
    let keyed =
        |variable: &str| ModelSpec { api_key_env: Some(variable.into()), ..spec(mock.url()) };
    for (variable, problem) in [("REMUDA_NO_KEY", "is not set"), ("CARGO_PKG_HOMEPAGE", "is empty")]
    {
        let error = Model::new("main", &keyed(variable), &Http::new()).unwrap_err().to_string();
        assert!(error.ends_with(&format!("{variable} {problem}")), "{error}");
    }
    let message = Task::of(&keyed("CARGO_PKG_NAME")).attempt().await.unwrap_err().message;
    assert!(message.starts_with("127.0.0.1:"), "{message}");
    assert!(message.contains(": HTTP 401: bad key [key] [2J é"), "{message}");
    assert!(message.chars().count() < 700);
    keyless.attempt().await.unwrap_err();
    let sent = |nth: usize| mock.requests()[nth].headers.get("authorization").cloned();
    assert_eq!(sent(0).unwrap(), format!("Bearer {key}"));
    assert_eq!(sent(1), None);
}
