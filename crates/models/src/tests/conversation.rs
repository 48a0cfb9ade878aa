//! What is sent, and what it can cost.

use bytes::Buf;
use remuda_team::CapField;
use remuda_types::Message;

use super::*;

#[tokio::test]
async fn a_request_says_what_the_spec_and_the_attempt_say() {
    let mock = Mock::start(|_| Response::say("a"));
    let messages =
        json!([{"role": "system", "content": "Work."}, {"role": "user", "content": "go"}]);
    let look = json!({"name": "look", "description": "A \"tool\".", "parameters": {"type": "object", "properties": {}}});
    let mut usual = Task::of(&spec(mock.url() + "/"));
    usual.tools = false;
    usual.turn("").await;
    let other = ModelSpec {
        stream: false,
        temperature: Some(0.5),
        cap_field: Some(CapField::MaxCompletionTokens),
        ..spec(mock.url() + "/chat/completions?api-version=1")
    };
    let mut other = Task::new(Model::new("main", &other, &Http::new()).unwrap(), &[]);
    (other.cap, other.tools) = (7, false);
    other.turn("").await;

    let requests = mock.requests();
    let expected = json!({
        "model": "m", "messages": messages, "max_tokens": 1000, "tool_choice": "none",
        "tools": [{"type": "function", "function": look}],
        "stream": true, "stream_options": {"include_usage": true},
    });
    assert_eq!(requests[0].body, expected);
    let expected =
        json!({"model": "m", "messages": messages, "max_completion_tokens": 7, "temperature": 0.5});
    assert_eq!(requests[1].body, expected);
    assert_eq!(requests[1].target, "/v1/chat/completions?api-version=1");
}

#[tokio::test]
async fn turns_share_a_connection_and_report_the_servers_count() {
    for stream in [true, false] {
        let mock = Mock::start(|request| Response::call("look", json!({"turn": request.turn()})));
        let mut task = Task::of(&ModelSpec { stream, ..spec(mock.url()) });
        let mut total = 0;
        for _ in 0..20 {
            let Tokens { input, output, .. } = task.attempt().await.unwrap().tokens.unwrap();
            total += input + output;
        }
        assert_eq!(total, mock.tokens());
        // The pool may open a spare while a connection is on its way back.
        assert!(mock.connections() <= 3, "{}", mock.connections());
    }
}

#[tokio::test]
async fn any_history_comes_back_whole_and_within_its_bound() {
    const PIECES: [&str; 9] = ["a", "\"", "\\", "\n", "\0", "é", "😀", "\\u0041", "\"}"];
    fn text(random: &mut fastrand::Rng) -> String {
        (0..random.usize(..80)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
    }
    let mock = Mock::start(|request| {
        let random = &mut fastrand::Rng::with_seed(request.bytes);
        let response = match random.usize(..4) {
            0 => Response::say(text(random)),
            count => Response::calls((0..count).map(|_| ("look", text(random)))),
        };
        let response = response.usage(request.bytes, 0);
        if random.usize(..4) == 0 { response.no_usage() } else { response }
    });
    for seed in 0..20 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut task = Task::of(&ModelSpec { stream: random.bool(), ..spec(mock.url()) });
        let mut expected = vec![Message::User("go".into())];
        let mut results = Vec::new();
        for _ in 0..8 {
            for _ in 0..random.usize(..3) {
                let note = Message::User(text(random).into());
                task.conversation.push(&note);
                expected.push(note);
            }
            (task.cap, task.tools) = (u64::from(u32::MAX >> random.u32(..32)), random.bool());
            let (bound, result) = (task.conversation.input_bound(), text(random));
            let reply = task.turn(&result).await;
            let request = mock.requests().pop().unwrap();
            assert!((request.bytes..request.bytes + 256).contains(&bound), "seed {seed}");
            assert_eq!(request.results(), results);

            expected.push(Message::Assistant(reply.clone()));
            for call in &reply.calls {
                expected.push(Message::Result {
                    call: call.id.clone(),
                    content: (&*result).into(),
                    images: Default::default(),
                    failed: false,
                });
                results.push(result.clone());
            }
        }
        assert_eq!(task.conversation.messages(), expected, "seed {seed}");
    }
}

#[tokio::test]
async fn the_history_is_not_copied_from_turn_to_turn() {
    let (_mock, mut task) = serve(Response::call("look", "{}"));
    let request = Request {
        reservation: &reserve(1),
        tools: true,
        patience: patience(Duration::MAX),
        trace: None,
    };
    let mut places = Vec::new();
    for _ in 0..40 {
        task.turn("ok").await;
        let payload = task.conversation.payload(request);
        places.push(payload.first_ref().last_ref().chunk().as_ptr());
    }
    places.dedup();
    assert!(places.len() <= 8, "it moved more often than doubling explains: {places:?}");
}

#[tokio::test]
async fn a_history_of_more_pieces_than_one_write_takes_arrives_whole() {
    let (mock, mut task) = serve(Response::say("a"));
    let mut messages = task.conversation.messages();
    let results: Vec<_> = (0..150).map(|nth| format!("\"é{nth}").repeat(nth * 13)).collect();
    for (nth, result) in results.iter().enumerate() {
        let (id, name) = (format!("c{nth}"), "look".into());
        let calls = vec![remuda_types::ToolCall { id: id.clone(), name, ..Default::default() }];
        let finish = remuda_types::Finish::Done;
        messages.extend([
            Message::Assistant(Arc::new(Reply { text: "b".into(), calls, finish, opaque: None })),
            Message::Result {
                call: id,
                content: (&**result).into(),
                images: Default::default(),
                failed: false,
            },
            Message::User((&**result).into()),
            Message::User("and".into()),
        ]);
    }
    messages[1..].iter().for_each(|message| task.conversation.push(message));
    assert_eq!(task.attempt().await.unwrap().reply.text, "a");
    assert_eq!(mock.requests().pop().unwrap().results(), results);
    assert_eq!(task.conversation.messages(), messages);
}

#[test]
fn the_bound_builds_on_the_last_count() {
    let (_mock, Task { mut conversation, .. }) = serve(Response::hang());
    conversation.observe(Tokens::new(5000, 10));
    assert_eq!(conversation.input_bound(), 5042);
    conversation.observe(Tokens::new(u64::MAX, 10));
    assert_eq!(conversation.input_bound(), u64::MAX);
}

#[test]
fn an_attempt_is_small_and_can_change_threads() {
    let (_mock, mut task) = serve(Response::hang());
    let request = Request {
        reservation: &reserve(1),
        tools: true,
        patience: patience(Duration::MAX),
        trace: None,
    };
    let attempt: &dyn Send = &task.model.complete(&mut task.conversation, request);
    assert!(size_of_val(attempt) <= 1280, "{}", size_of_val(attempt));
}
