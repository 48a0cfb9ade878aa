//! Replies, as compatible servers bend them.

use remuda_types::Finish;

use super::*;

/// An entry of `tool_calls`, from `index|id|name|arguments`, where `-` leaves a field out.
fn entry(short: &str) -> Value {
    let mut entry = json!({"function": {}});
    for (field, text) in ["index", "id", "name", "arguments"].into_iter().zip(short.split('|')) {
        match field {
            _ if text == "-" => {}
            "index" => entry[field] = text.parse::<u64>().unwrap().into(),
            "id" => entry[field] = text.into(),
            _ => entry["function"][field] = text.into(),
        }
    }
    entry
}

fn fragments(entries: &[&str], reason: &str) -> Response {
    let chunks = entries.iter().map(|short| delta(json!({"tool_calls": [entry(short)]})));
    stream(chunks.chain([ending(reason)]))
}

/// Checks the calls, and that the strict server takes them back, twice over.
async fn check_calls(response: Response, expected: &[&str]) -> Mock {
    let (mock, mut task) = serve(response.clone());
    for _ in 0..3 {
        assert_eq!(calls(&*task.turn("ok").await), expected, "{response:?}");
    }
    mock
}

#[tokio::test]
async fn streamed_calls_are_put_together() {
    let two = [r#"f{"a":1}"#, r#"f{"a":2}"#];
    let cases: &[(&[&str], &[&str])] = &[
        // Interleaved, by index or by id alone.
        (&[r#"0|x|f|{"a""#, r#"1|y|f|{"a""#, "0|-|-|:1}", "1|-|-|:2}"], &two),
        (&[r#"-|x|f|{"a""#, r#"-|y|f|{"a""#, "-|x|-|:1}", "-|y|-|:2}"], &two),
        // No index, or always 0.
        (&[r#"-|x|f|{"a""#, "-|-|-|:1}", r#"-|y|f|{"a""#, "-|-|-|:2}"], &two),
        (&[r#"0|x|f|{"a""#, "0|-|-|:1}", r#"0|y|f|{"a""#, "0|-|-|:2}"], &two),
        // Ids that are missing, empty or the same.
        (&[r#"-|-|f|{"a":1}"#, r#"-|-|f|{"a":2}"#], &two),
        (&[r#"0||f|{"a":1}"#, r#"0||f|{"a":2}"#], &two),
        (&[r#"0|x|f|{"a":1}"#, r#"1|x|f|{"a""#, "1|x|-|:2}"], &two),
        (&["-|-|f|", "-|-|g|"], &["f", "g"]),
        // A name that is repeated, late or in pieces.
        (&[r#"0|x|f|{"a":"#, "0|x|f|{}", "0|x|f|}"], &[r#"f{"a":{}}"#]),
        (&["0|x|-|", "0|-|f|{}"], &["f{}"]),
        (&["0|x|lo|", "0|-|ok|", "0|-||{}"], &["look{}"]),
        // A new id on each fragment, and the whole call once more at the end.
        (&[r#"0|x|f|{"a""#, "0|y|-|:1}"], &two[..1]),
        (&[r#"0|x|f|{"a""#, "0|-|-|:1}", r#"0|x|f|{"a":1}"#], &two[..1]),
        // What is broken stays broken.
        (&[r#"0|x|no such.tool|{"a":"#, "1|y|-|[1]"], &[r#"no such.tool{"a":"#, "[1]"]),
    ];
    for (entries, expected) in cases {
        for reason in ["tool_calls", "stop", ""] {
            check_calls(fragments(entries, reason), expected).await;
        }
    }
}

#[tokio::test]
async fn whole_calls_are_read_in_any_form() {
    let entries = json!([
        {"id": null, "function": {"name": "f", "arguments": {"a": "\n"}}},
        {"id": "x", "index": 0, "function": {"name": "f", "arguments": null}},
        {"id": "x", "index": 0, "function": {"name": "f", "arguments": ""}},
        {"name": "g", "arguments": "{\"b\": "},
    ]);
    let response = whole(json!({"tool_calls": entries}), "stop");
    let mock = check_calls(response, &[r#"f{"a":"\n"}"#, "f", "f", r#"g{"b": "#]).await;
    let sent = &mock.requests()[1].body["messages"][2]["tool_calls"];
    assert_eq!(sent[2]["function"]["arguments"], "{}");
    assert_eq!(sent[3]["function"]["arguments"], r#"{"invalid_arguments":"{\"b\": "}"#);

    let older = json!({"tool_calls": null, "function_call": {"name": "f", "arguments": "{}"}});
    check_calls(whole(older, "function_call"), &["f{}"]).await;
}

#[tokio::test]
async fn a_cut_reply_marks_calls_not_known_to_be_whole() {
    let cases: &[(&[&str], &[&str])] = &[
        (&[r#"0|x|f|{"a":1}"#, r#"1|y|f|{"a"#], &[r#"f{"a":1}"#, r#"f{"a!"#]),
        (&["0|x|f|{}", "1|y|g|"], &["f{}", "g!"]),
        (&["0|x|f|{}"], &["f{}!"]),
    ];
    for (entries, expected) in cases {
        check_calls(fragments(entries, "length"), expected).await;
    }
}

#[tokio::test]
async fn a_filter_that_names_its_rule_is_a_refusal() {
    let cut = [delta(json!({"content": "half"})), ending("content_filter: PROHIBITED_CONTENT")];
    assert_eq!(ask(stream(cut)).await.unwrap().reply.finish, Finish::Refused);
}

#[tokio::test]
async fn text_is_read_in_any_form() {
    let parts = json!([{"type": "thinking", "text": "?"}, {"type": "text", "text": "a"}, "b"]);
    let say = |text: &str| delta(json!({"content": text}));
    let split = |half| format!(r#"{{"choices":[{{"delta":{{"content":"\u{half}"}}}}]}}"#);
    let untidy = format!(
        "\u{feff}: hi\r\n\r\nevent: ping\r\ndata: alive\r\n\r\ndata:{}\r\n\r\ndata: {}",
        say("é"),
        ending("stop")
    );
    let bytewise = untidy.bytes().map(|byte| vec![byte]);
    let both = json!({"choices": [{"delta": {"content": "b"}, "message": {"content": "ab"}}]});
    let padded = ["\n ", r#"{"choices":[{"message":"#, r#"{"content":"a"}}],"error":null}"#];
    let cases = [
        (Response::say("a \"b\"\n😀"), "a \"b\"\n😀", Finish::Done),
        (whole(json!({"content": parts, "tool_calls": null}), "stop"), "ab", Finish::Done),
        (whole(json!({"content": null, "refusal": "no"}), "stop"), "no", Finish::Refused),
        (whole(json!({"content": "a", "refusal": ""}), "length"), "a", Finish::Length),
        (stream([say("a"), ending("length"), ending("stop")]), "a", Finish::Length),
        (stream([say("a"), both]), "ab", Finish::Done),
        (Response::raw_stream([split("d83d"), split("de00"), "[DONE]".into()]), "😀", Finish::Done),
        (Response::raw_bytes(bytewise), "é", Finish::Done),
        (Response::raw_bytes(padded), "a", Finish::Done),
        (stream([say("a")]).silent(), "a", Finish::Done),
        (Response::raw_stream([say("a"), ending("stop")]).broken(), "a", Finish::Done),
    ];
    for (response, text, finish) in cases {
        let mock = Mock::start(move |_| response.clone());
        for stream in [true, false] {
            let reply = Task::of(&ModelSpec { stream, ..spec(mock.url()) }).turn("").await;
            assert_eq!((&*reply.text, reply.finish), (text, finish));
        }
    }
}

#[tokio::test]
async fn usage_counts_only_when_it_is_complete() {
    let usage =
        |input: u64, output: u64| json!({"prompt_tokens": input, "completion_tokens": output});
    let say = |usage| json!({"choices": [{"delta": {"content": "a"}}], "usage": usage});
    let last =
        |usage| vec![say(Value::Null), ending("stop"), json!({"choices": null, "usage": usage})];
    let with_total = json!({"prompt_tokens": 7, "completion_tokens": 2.0, "total_tokens": 20});
    let cases = [
        (last(usage(7, 2)), Some((7, 2))),
        (last(with_total), Some((7, 13))),
        (last(usage(0, 0)), None),
        (last(json!({"prompt_tokens": 7})), None),
        (last(json!({"prompt_tokens": 7, "completion_tokens": -1})), None),
        (last(Value::Null), None),
        (vec![say(usage(7, 1)), say(usage(7, 2)), ending("stop")], Some((7, 2))),
        (vec![say(usage(7, 1)), json!({"usage": usage(0, 0)})], Some((7, 1))),
        (vec![say(usage(7, 0)), say(Value::Null), ending("stop")], None),
    ];
    for (chunks, expected) in cases {
        let tokens = ask(stream(chunks.clone())).await.unwrap().tokens;
        assert_eq!(tokens.map(|t| (t.input, t.output)), expected, "{chunks:?}");
    }
}

#[tokio::test]
async fn opaque_fields_go_back_to_their_author_alone() {
    let extra = json!({"google": {"thought_signature": "s1"}});
    let call =
        json!({"id": "x", "function": {"name": "f", "arguments": "{}"}, "extra_content": extra});
    let text = |text, signature: Value| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = json!({"type": "reasoning.encrypted", "data": "e", "id": null});
    let expected = json!({
        "role": "assistant", "content": null, "reasoning_content": "so so ", "channel": "c",
        "reasoning_details": [text("ab", json!("s2")), sealed],
        "tool_calls": [{"id": "x", "type": "function", "function": call["function"], "extra_content": extra}],
    });
    let mut message = expected.clone();
    message["annotations"] = json!([]);
    let pieces = [
        json!({"reasoning_content": "so ", "channel": "c", "reasoning_details": [text("a", Value::Null)]}),
        json!({"reasoning_content": "so ", "channel": "c", "reasoning_details": [text("b", json!("s2"))]}),
        json!({"reasoning_content": null, "reasoning_details": [sealed], "audio": {}}),
        json!({"tool_calls": [call], "reasoning_details": []}),
    ];
    for response in [whole(message, "tool_calls"), stream(pieces.map(delta))] {
        let (mock, mut task) = serve(response);
        task.turn("ok").await;
        let stored = serde_json::to_string(&task.conversation.messages()).unwrap();
        task.conversation = Conversation::new(task.model.prompt("worker", "Work.", &[]));
        for message in serde_json::from_str::<Vec<_>>(&stored).unwrap() {
            task.conversation.push(&message);
        }
        task.attempt().await.unwrap();
        task.model = Model::new("other", &spec(mock.url()), &Http::new()).unwrap();
        task.attempt().await.unwrap();

        let sent = |nth: usize| mock.requests()[nth].body["messages"][2].clone();
        assert_eq!(sent(1), expected);
        let plain = json!([{"id": "x", "type": "function", "function": call["function"]}]);
        assert_eq!(sent(2), json!({"role": "assistant", "content": null, "tool_calls": plain}));
    }
}
