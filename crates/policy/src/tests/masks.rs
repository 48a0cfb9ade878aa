//! What is masked, and what is left alone.

use serde_json::json;

use crate::Masker;

fn masker() -> Masker {
    Masker::new(["op\"en/sesame", "sesame-seed", "1"].map(String::from))
}

#[test]
fn secrets_go_and_their_surroundings_stay() {
    let long = "Ab1".repeat(12);
    let cases = [
        ("say op\"en/sesame-seed 1", "say # 1"),
        (r#"{"a":"op\"en/sesame","b":"op\"en\/sesame"}"#, r##"{"a":"#","b":"#"}"##),
        ("key sk-proj-LONG, é", "key #, é"),
        (r"a\nghp_LONG b AIzaLONG", r"a\n# b #"),
        ("Authorization: Basic YTpi\nbearer LONG", "Authorization: Basic #\nbearer #"),
        ("eyJLONG.LONG.LONG!", "#!"),
        ("a -----BEGIN EC PRIVATE KEY-----\nx\n-----END EC PRIVATE KEY----- b", "a # b"),
        ("a -----BEGIN PRIVATE KEY-----\ncut short", "a #"),
        ("DB_PASSWORD=hunter2&x=1 api_key: 'a b'", "DB_PASSWORD=#&x=1 api_key: '#'"),
        (
            r#"{"password": "a \" b", "n": "{\"token\":\"x\"}"}"#,
            r##"{"password": "#", "n": "{\"token\":\"#\"}"}"##,
        ),
        ("postgres://ann:p@ss@db:5432/x", "postgres://ann:#@db:5432/x"),
    ];
    for (text, expected) in cases {
        assert_eq!(masker().mask(&text.replace("LONG", &long)), expected.replace('#', "[masked]"));
    }
}

#[test]
fn hashes_ids_and_prose_stay() {
    let text = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08 \
        123e4567-e89b-12d3-a456-426614174000 task-management-overview-2024 max_tokens: 300 \
        http://localhost:8080/a@b the bearer of news, npm_config_registry_url, token == other";
    assert_eq!(masker().mask(text), text);
    assert_eq!(Masker::none().mask("password=hunter2"), "password=hunter2");
}

#[test]
fn json_is_masked_by_name_and_by_value() {
    let value = json!({"apiKey": 1234, "list": ["a sesame-seed", 7], "secret": false});
    let expected = json!({"apiKey": "[masked]", "list": ["a [masked]", 7], "secret": false});
    assert_eq!(masker().mask_json(&value), expected);
}

#[test]
fn fingerprints_mask_what_the_values_do() {
    let known = Masker::new(["op\"en/sesame", "sésame-seed", "aaaaaa"].map(String::from));
    let mut prints = Vec::new();
    known.fingerprint(&mut prints);
    let stored = json!(prints);
    known.fingerprint(&mut prints);
    assert_eq!(json!(prints), stored);
    assert!(!stored.to_string().contains("same"));

    let blind = Masker::new([]).recognising(&serde_json::from_value::<Vec<_>>(stored).unwrap());
    assert_eq!(blind.mask("sésame-seed"), "[masked]");
    let pieces = ["op\"en/sesame", r#"op\"en\/sesame"#, "sésame-", "seed", "aaaa", "é", " "];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..rng.usize(..12)).map(|_| rng.choice(pieces).unwrap()).collect();
        assert_eq!(blind.mask(&text), known.mask(&text));
    }
}

#[test]
fn a_known_secret_goes_however_json_holds_it() {
    let masker = Masker::new(["pa/ss&wörd".into()]);
    for form in [r"pa/ss&w\u00f6rd", r"pa\/ss&wörd", r"pa/ss\u0026wörd", r"pa/ss\\u0026wörd"] {
        assert_eq!(masker.mask(form), "[masked]");
    }
}
