use super::*;

fn holds(source: &str) -> Result<bool, String> {
    let json = json!({"n": 3, "x": 0.5, "whole": 2.0, "big": u64::MAX, "tags": ["a"], "none": null, "all": vec![0; 1000]});
    let condition = Condition::new(source, &["answer", "json"])?;
    assert_eq!(condition.source(), source);
    condition.holds(&[("answer", &json!("PASS: fine")), ("json", &json)])
}

#[test]
fn conditions_read_json_naturally() {
    for source in [
        "json.n == 3 && json.n == 3.0 && json.n > 2.5 && json.n + 1 == 4 && json.n in [3]",
        "json.x < 1 && json.x >= 0.5 && json.whole == 2 && json.big > 0",
        "answer.startsWith('PASS') && answer.matches('f.ne$') && size(answer) == 10",
        "json.tags.exists(tag, tag == 'a') && !has(json.other) && json.none == null",
        "type(json) == map && json != null && int('3') == json['n']",
    ] {
        assert_eq!(holds(source), Ok(true), "{source}");
    }
    assert_eq!(holds("json.n > 3"), Ok(false));
}

#[test]
fn mistakes_are_found_when_compiling() {
    for (source, expected) in [
        ("", "of the condition"),
        ("json.n >", "at 1:"),
        ("anwser == ''", "did you mean `answer`?"),
        ("answer.beginsWith('a')", "unknown function `beginsWith`"),
        (&"a".repeat(3000), "longer than"),
    ] {
        let error = Condition::new(source, &["answer", "json"]).unwrap_err();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn what_cannot_be_evaluated_is_an_error() {
    for source in [
        "json.other == 1",
        "answer",
        "json.n / 0 == 1",
        "answer > 1",
        "json.all.all(a, json.all.all(b, a == b))",
    ] {
        assert!(
            Condition::new(source, &["answer", "json"]).is_ok() && holds(source).is_err(),
            "{source}"
        );
    }
}

#[test]
fn nesting_is_refused_before_it_overflows() {
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("{1:", "}"),
        ("f(", ")"),
        ("1+", ""),
        ("", ".a"),
        ("", "[0]"),
        ("a?b:", ""),
        ("-", ""),
        ("!-", ""),
        ("", ".all(a,a)"),
        ("(", ""),
    ] {
        let times = 2000 / (open.len() + close.len());
        assert!(
            holds(&format!("{}json{}", open.repeat(times), close.repeat(times))).is_err(),
            "{open}{close}"
        );
    }
    for (open, close) in
        [("(", ")"), ("!(!", ")"), ("[1].all(a, ", ")"), ("bool(", ")"), ("true && (true == ", ")")]
    {
        let nested = |times| holds(&format!("{}true{}", open.repeat(times), close.repeat(times)));
        assert!((0..6).all(|times| nested(times) == Ok(true)), "{open}");
        assert!((6..100).all(|times| nested(times) != Ok(false)), "{open}");
    }
    assert_eq!(holds(&format!("{}true", "false||".repeat(280))), Ok(true));
    assert_eq!(holds(&format!("{}true", "!".repeat(2000))), Ok(true));
}

#[test]
fn no_source_panics() {
    let pieces = [
        "json",
        "answer",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ".",
        ",",
        ":",
        "?",
        "'",
        "\"",
        "\\",
        "é",
        "-",
        "!",
        "9223372036854775808",
        "1",
        "b'",
        "\\u",
        "has",
        "all",
        "==",
        "\n",
        "`",
        "0x",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let sources = (0..1000).map(|_| {
        (0..random.usize(1..8)).map(|_| random.choice(pieces).unwrap()).collect::<String>()
    });
    assert!(
        sources.filter_map(|source| holds(&source).err()).all(|error| error.chars().count() <= 301)
    );
}
