use super::*;

#[test]
fn a_message_names_the_place_and_quotes_nothing_of_the_value() {
    const LEAK: &str = "IGNORE";
    let schema = Schema::new(json!({
        "required": ["id"],
        "additionalProperties": false,
        "properties": {
            "id": {"type": "integer"},
            "rows": {"items": {"properties": {"kind": {"enum": ["a", "b"]}}}},
            "map": {"additionalProperties": {"type": "integer"}},
            "names": {"propertyNames": {"maxLength": 2}},
            "none": {"additionalProperties": false},
            "pair": {"prefixItems": [{}], "unevaluatedItems": false},
            "mail": {"format": "email"},
            "either": {"anyOf": [{"type": "null"}, {"pattern": "^x"}]},
        },
    }))
    .unwrap();
    assert_eq!(schema.check(&json!({"id": 1})), Ok(()));
    for (value, expected) in [
        (json!({}), "lacks the required property \"id\""),
        (json!({"id": LEAK}), "`id` is not of type \"integer\""),
        (json!({"id": 1, LEAK: 1}), "the schema lists either, id,"),
        (json!({"id": 1, "rows": [{}, {"kind": LEAK}]}), "`rows.1.kind` is not one of"),
        (json!({"id": 1, "map": {LEAK: LEAK}}), "`map.*`"),
        (json!({"id": 1, "names": {LEAK: 1}}), "`names`"),
        (json!({"id": 1, "none": {LEAK: LEAK}}), "`none`"),
        (json!({"id": 1, "pair": [1, LEAK]}), "`pair`"),
        (json!({"id": 1, "mail": LEAK}), "`mail`"),
        (json!({"id": 1, "either": LEAK}), "`either`"),
    ] {
        let message = schema.check(&value).unwrap_err();
        assert!(message.contains(expected) && !message.contains(LEAK), "{value}: {message}");
    }
    let wide = Schema::new(json!({"const": "é".repeat(10_000)})).unwrap();
    assert!(wide.check(&json!(1)).unwrap_err().chars().count() <= 301);
}

#[test]
fn final_text_may_stand_in_one_fence() {
    let schema = Schema::new(json!({"type": "boolean"})).unwrap();
    for text in [
        " true\n",
        "```json\ntrue\n```",
        "```JSON\r\ntrue\r\n```\n",
        "```\ntrue\n```",
        "```true```",
    ] {
        assert_eq!(schema.check_text(text), Ok(json!(true)), "{text}");
    }
    for text in [
        "",
        "```",
        "1",
        "It is true",
        "```json\ntrue\n``` or not",
        "```\ntrue\n```\n```\nfalse\n```",
        "```aéé```",
    ] {
        assert!(schema.check_text(text).is_err(), "{text}");
    }
}

#[test]
fn bad_schemas_are_errors() {
    let on_disk = concat!("file://", env!("CARGO_MANIFEST_DIR"), "/src/tests/schema.json");
    let deep = (0..100).fold(json!({}), |inner, _| json!({"not": inner}));
    for schema in [
        json!({"type": "text"}),
        json!({"pattern": "("}),
        json!({"$ref": "#/no"}),
        json!({"$ref": on_disk}),
        deep,
    ] {
        assert!(Schema::new(schema.clone()).is_err(), "{schema}");
    }
}

#[test]
fn references_that_loop_or_run_long_do_not_overflow() {
    let looping = Schema::new(json!({"type": "object", "allOf": [{"$ref": "#"}]})).unwrap();
    assert!(looping.check(&json!({})).is_ok() && looping.check(&json!(1)).is_err());

    for (length, expected) in [(127, "is not of type"), (3000, "more than 128")] {
        let mut chain =
            json!({"$ref": "#/$defs/0", "$defs": {length.to_string(): {"type": "null"}}});
        for at in 0..length {
            chain["$defs"][at.to_string()] =
                json!({"allOf": [{"$ref": format!("#/$defs/{}", at + 1)}]});
        }
        let error = Schema::new(chain).and_then(|schema| schema.check(&json!(1))).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_deep_mistake_under_a_recursive_schema_is_refused_at_once() {
    let of = |op| json!({"properties": {"op": {"const": op}, "of": {"items": {"$ref": "#/$defs/filter"}}}});
    let filter = json!({"anyOf": [of("and"), of("or"), of("not")]});
    let schema =
        json!({"properties": {"where": {"$ref": "#/$defs/filter"}}, "$defs": {"filter": filter}});
    let schema = Schema::new(schema).unwrap();
    let nested = |depth, op| json!({"where": (0..depth).fold(json!({"op": op}), |inner, _| json!({"op": "and", "of": [inner]}))});
    assert_eq!(schema.check(&nested(40, "or")), Ok(()));
    assert!(schema.check(&nested(3, "xor")).unwrap_err().contains("`where`"));
    assert!(schema.check(&nested(40, "xor")).unwrap_err().contains("too involved"));
    assert_eq!(schema.misfit(&nested(40, "xor")), None);
}

#[test]
fn an_answer_keeps_its_long_numbers_and_a_listed_word_needs_no_quotes() {
    let any = Schema::new(json!({})).unwrap();
    assert_eq!(
        any.tidy_text(
            "```json\n{\"b\": 1, \"b\": [123456789012345678901234567890, 1.50], \"a\": 2}\n```"
        ),
        Ok(r#"{"a":2,"b":[123456789012345678901234567890,1.5]}"#.into())
    );
    let listed = Schema::new(json!({"enum": ["yes", "no"]})).unwrap();
    assert_eq!(listed.tidy_text(" yes\n"), Ok(r#""yes""#.into()));
    assert!(listed.check_text("yes, and more").is_err() && any.check_text("yes").is_err());
}
